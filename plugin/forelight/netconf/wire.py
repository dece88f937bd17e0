"""The transport seam: whole NETCONF messages to and from one device, over SSH, through gNMI or in memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from forelight.network.inventory import Device

if TYPE_CHECKING:
    from forelight.netconf.gauges import Feed

Reply = Callable[[], bytes]
"""Waits for an `<rpc-reply>`."""


class Wire(Protocol):
    """One session, after both hellos. Every method but `close` raises `UnreachableError` once it is lost."""

    capabilities: tuple[str, ...]
    session_id: str
    feed: "Feed | None" = None

    def send(self, request: bytes, timeout_s: float) -> Reply:
        """Send one `<rpc>`, even if earlier ones are still open: a device answers in order (RFC 6241, 4.5).

        Senders take turns. The timeout counts from the reply before.
        """

    def exchange(self, request: bytes, timeout_s: float) -> bytes:
        return self.send(request, timeout_s)()

    def listen(self, on_notification: Callable[[bytes], None], on_loss: Callable[[], None]) -> None:
        """From now on, pass on each `<notification>`. Call it after `create-subscription`, and send no more."""

    def close(self) -> None: ...


Connect = Callable[[Device], Wire]
