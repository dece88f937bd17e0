"""gNMI behind the transport seam, so that sessions, queues, the write gate and all OpenConfig logic serve it too.

A read becomes a `Get`, and an edit one `Set`. gNMI has no locks, so asking for one costs nothing and holds nothing.
"""

from collections.abc import Callable
from xml.sax.saxutils import escape

from forelight.clock import Clock
from forelight.errors import UnreachableError
from forelight.gnmi.channel import Channel, StatusError
from forelight.gnmi.feed import GnmiFeed
from forelight.gnmi.paths import pb
from forelight.gnmi.requests import Requests
from forelight.gnmi.subtrees import as_xml, edit_changes, filter_paths
from forelight.gnmi.values import leaves_in, parsed
from forelight.netconf.wire import Reply, Wire
from forelight.netconf.xml import (
    AMPLIFIER,
    APS,
    PLATFORM,
    SYSTEM,
    TERMINAL_DEVICE,
    TRANSCEIVER,
    Element,
    local_name,
    parse,
)
from forelight.network.inventory import Device

_NAMESPACES = {
    "openconfig-terminal-device": TERMINAL_DEVICE,
    "openconfig-platform-transceiver": TRANSCEIVER,
    "openconfig-system": SYSTEM,
    "openconfig-alarms": SYSTEM,
    "openconfig-optical-amplifier": AMPLIFIER,
    "openconfig-transport-line-protection": APS,
}
_ERROR_TAGS = {"INVALID_ARGUMENT": "invalid-value", "ABORTED": "in-use", "PERMISSION_DENIED": "access-denied"}


class GnmiWire(Wire):
    def __init__(self, channel: Channel, device: Device, clock: Clock, timeout_s: float) -> None:
        try:
            self._requests = Requests(channel, device.gnmi, timeout_s)
        except BaseException as error:
            channel.close()
            raise UnreachableError(str(error)) if isinstance(error, StatusError) else error from None
        models = self._requests.models or _NAMESPACES
        listed = (f"{namespace}?module={name}" for name, namespace in _NAMESPACES.items() if name in models)
        self.capabilities, self.session_id = (PLATFORM, *listed), ""
        self.feed = GnmiFeed(self._requests, self.capabilities, clock)

    def send(self, request: bytes, timeout_s: float) -> Reply:
        rpc = parse(request)
        method, content = self._begin(rpc[0], timeout_s)

        def reply() -> bytes:
            try:
                body = content()
            except StatusError as error:
                # gRPC itself says INTERNAL of a stream that broke, and by then the write may have been made.
                if error.is_no_answer or (method, error.code) == ("Set", "INTERNAL"):
                    raise UnreachableError(str(error)) from None
                tag, said = _ERROR_TAGS.get(error.code, "operation-failed"), escape(f"{method} gave {error}")
                body = f"<rpc-error><error-tag>{tag}</error-tag><error-message>{said}</error-message></rpc-error>"
            return f'<rpc-reply message-id="{rpc.get("message-id")}">{body}</rpc-reply>'.encode(errors="replace")

        return reply

    def listen(self, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        raise UnreachableError("gNMI has no NETCONF notifications")

    def close(self) -> None:
        self._requests.channel.close()

    def _begin(self, operation: Element, timeout_s: float) -> tuple[str, Callable[[], str]]:
        name, requests = local_name(operation), self._requests
        if name in ("lock", "unlock"):
            return name, lambda: "<ok/>"
        if name == "get":
            response = requests.get(filter_paths(operation[-1]), timeout_s)

            def data() -> str:
                notifications, origin = parsed(pb.GetResponse, response()).notification, requests.settings.origin
                return f"<data>{as_xml(leaf for one in notifications for leaf in leaves_in(one, origin))}</data>"

            return "Get", data
        if name == "edit-config":
            check = requests.set(edit_changes(operation[-1]), timeout_s)

            def outcome() -> str:
                check()
                return "<ok/>"

            return "Set", outcome
        return name, lambda: "<rpc-error><error-tag>operation-not-supported</error-tag></rpc-error>"
