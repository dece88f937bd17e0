"""A standing subscription to one device's OpenROADM alarms, of which only loss of signal is passed on."""

import threading
from collections.abc import Callable
from contextlib import suppress

from forelight.clock import Clock
from forelight.errors import ForelightError, RefusedError
from forelight.netconf.dialects import is_openconfig
from forelight.netconf.ports import Port, Resource, last_port_map, port_map
from forelight.netconf.session import BackOff, Session
from forelight.netconf.xml import NOTIFICATION, STREAMS, BadXmlError, leaves, parse, text_at

_DARK_CAUSES = ("lossOfSignal", "portLossOfLight")
_STREAM = "OPENROADM"


def dark_resource(notification: bytes) -> Resource | None:
    """The port or interface that a notification says has lost its incoming light, if it says so."""
    if not any(cause.encode() in notification for cause in _DARK_CAUSES):
        return None
    try:
        alarm = parse(notification).find("{*}alarm-notification")
    except BadXmlError:
        return None
    if alarm is None or text_at(alarm, "severity") == "clear":
        return None
    cause, resource = alarm.find("{*}probableCause"), alarm.find("{*}resource/{*}resource")
    if cause is None or resource is None:
        return None
    said = leaves(cause)
    if said.get("cause") not in _DARK_CAUSES or said.get("direction") == "tx" or said.get("location") == "farEnd":
        return None
    if interface := text_at(resource, "interface-name"):
        return Resource(interface, is_interface=True)
    if port := text_at(resource, "port/port-name"):
        return Resource.of_port(Port(text_at(resource, "port/circuit-pack-name"), port))
    if number := text_at(resource, "amp-number"):
        return Resource.of_amplifier(number)
    return None


class AlarmWatch:
    """Calls `on_dark` with the name of each port that loses its light."""

    def __init__(self, session: Session, clock: Clock, on_dark: Callable[[str], None]) -> None:
        self._session = session
        self._on_dark = on_dark
        self._back_off = BackOff(clock)
        self._subscribing = threading.Lock()
        self._subscribed = False
        self._hello_without_alarms: tuple[str, ...] | None = None

    def keep_up(self) -> None:
        """Subscribe, unless that is done or is to wait. It raises nothing: polls see a loss too, only later."""
        if self._subscribed or self._back_off.waiting or not self._subscribing.acquire(blocking=False):
            return
        try:
            if not self._subscribed and self._session.capabilities is not self._hello_without_alarms:
                self._subscribe()
        except ForelightError:
            self._subscribed = False
            self._back_off.fail()
        finally:
            self._subscribing.release()

    def _subscribe(self) -> None:
        session = self._session
        if is_openconfig(session) or not session.offers("notification"):
            self._hello_without_alarms = session.capabilities
            return
        port_map(session)
        streams = []
        with suppress(RefusedError):
            streams = [name.text for name in session.get(f'<netconf xmlns="{STREAMS}"/>').iter("{*}name")]
        stream = f"<stream>{_STREAM}</stream>" if _STREAM in streams else ""
        self._subscribed = True
        # The back-off grows until a notification proves the subscription, lest a device that drops it be hammered.
        session.subscribe(
            f'<create-subscription xmlns="{NOTIFICATION}">{stream}</create-subscription>', self._notified, self._lost
        )

    def _notified(self, notification: bytes) -> None:
        self._back_off.reset()
        resource = dark_resource(notification)
        if resource and (home := last_port_map(self._session).home_of(resource)):
            self._on_dark(home.name)

    def _lost(self) -> None:
        self._back_off.fail()
        self._subscribed = False
