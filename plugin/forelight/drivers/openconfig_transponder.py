"""One end of a lightpath, on an OpenConfig terminal device.

Nothing is created here: a line port is tuned and enabled. So Forelight shows that it has lit a port by adding the
lightpath's name to the description of the port's logical channel, in the same edit.
"""

from forelight.drivers.openroadm_device import MADE_BY_US
from forelight.drivers.transponder import Laser, Transponder
from forelight.errors import BusyError, RefusedError
from forelight.netconf import openconfig_config as xml
from forelight.netconf.batches import Steps, alone, shared
from forelight.netconf.dialects import is_openconfig
from forelight.netconf.openconfig_config import LineChannel, read_lines
from forelight.netconf.openroadm_edits import FIRST_TRANSMIT_DBM, leaf
from forelight.netconf.session import Session, Transaction
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.modes import Mode

_USUAL_TRANSMIT_DBM = 0.0
_SAME_FREQUENCY_MHZ = 1000


def split_mark(description: str) -> tuple[str, str]:
    """The operator's own text, and Forelight's mark after it."""
    text, start, name = description.rpartition(MADE_BY_US)
    return (text.rstrip(), start + name) if start else (description, "")


class OpenConfigTransponder:
    def __init__(self, session: Session, port: LinePort, lightpath: Lightpath) -> None:
        self._session, self._port, self._lightpath = session, port, lightpath
        self._mark = MADE_BY_US + lightpath.name
        self._frequency_mhz = round(lightpath.slots.centre_thz * 1e6)

    def configure(self, mode: Mode) -> Steps[list[DeviceObject]]:
        """The port keeps its `operational-mode`, whose numbers are each vendor's own."""
        return alone(self._configure)

    def _configure(self, write: Transaction) -> list[DeviceObject]:
        line = self._read(write)
        if line.channel_index is None:
            raise RefusedError(f"{self._port.subject} has no logical channel, so no traffic can use it")
        text, mark = split_mark(line.description)
        marked = f"{text} {self._mark}".lstrip()
        if line.is_enabled and not self._owns(line):
            # One of our own earlier paths is on its way out, so waiting may help.
            raise (BusyError if mark else RefusedError)(f"{self._port.subject} is in use: {line.port} is enabled")
        if not (line.is_enabled and self._is_tuned(line)):
            tuning = leaf("frequency", self._frequency_mhz) + _power(FIRST_TRANSMIT_DBM)
            parts = xml.optical_channel(line.name, tuning), xml.port_state(line.port, "ENABLED")
            write.edit(xml.components(*parts) + xml.description(line.channel_index, marked))
        return [self._as_object(line._replace(description=marked))]

    def retune(self) -> Steps[None]:
        return self._set(leaf("frequency", self._frequency_mhz))

    def set_power(self, add_port_max_dbm: float | None) -> Steps[None]:
        return self._set(_power(min(_USUAL_TRANSMIT_DBM, add_port_max_dbm or _USUAL_TRANSMIT_DBM)))

    def find(self) -> list[DeviceObject]:
        line = self._read(self._session)
        return [self._as_object(line)] if line.is_enabled else []

    def laser(self) -> Steps[Laser]:
        line = (yield from shared(read_lines)).get(self._port.name)
        return Laser(line.frequency_mhz / 1e6, line.is_enabled) if line and line.frequency_mhz else Laser(None, False)

    def remove(self) -> Steps[None]:
        return alone(self._remove)

    def _remove(self, write: Transaction) -> None:
        line = self._read(write)
        text, mark = split_mark(line.description)
        if self._owns(line) and (line.is_enabled or mark):
            unmark = xml.description(line.channel_index, text) if mark and line.channel_index else ""
            write.edit(xml.components(xml.port_state(line.port, "DISABLED")) + unmark)

    def _owns(self, line: LineChannel) -> bool:
        is_adopted = self._lightpath.ownership == "adopted" and self._as_object(line) in self._lightpath.objects
        return split_mark(line.description)[1] == self._mark or (is_adopted and self._is_tuned(line))

    def _is_tuned(self, line: LineChannel) -> bool:
        return abs((line.frequency_mhz or 0) - self._frequency_mhz) < _SAME_FREQUENCY_MHZ

    def _as_object(self, line: LineChannel) -> DeviceObject:
        return DeviceObject(
            device=self._port.device, kind="optical-channel", name=line.name, description=line.description
        )

    def _set(self, setting: str) -> Steps[None]:
        return alone(lambda write: write.edit(xml.components(xml.optical_channel(self._read(write).name, setting))))

    def _read(self, via: Session | Transaction) -> LineChannel:
        if line := read_lines(via).get(self._port.name):
            return line
        raise RefusedError(f"{self._port.device} has no optical channel {self._port.name} on a line port")


def transponder_at(session: Session, port: LinePort, lightpath: Lightpath) -> Transponder | OpenConfigTransponder:
    """It connects, since the hello decides."""
    return (OpenConfigTransponder if is_openconfig(session) else Transponder)(session, port, lightpath)


def _power(power_dbm: float) -> str:
    return leaf("target-output-power", f"{power_dbm:.2f}")
