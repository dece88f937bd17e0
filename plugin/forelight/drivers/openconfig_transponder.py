"""One end of a lightpath, on an OpenConfig terminal device.

Nothing is created here: a line port is tuned and enabled. So Forelight shows that it has lit a port by adding the
lightpath's name to a description, in the same edit. That is never the logical channel's own, by which others find it.
"""

from forelight.drivers.openroadm_device import MADE_BY_US
from forelight.drivers.transponder import Laser, Transponder
from forelight.errors import BusyError, RefusedError
from forelight.netconf import openconfig_config as xml
from forelight.netconf.batches import Steps, alone, shared
from forelight.netconf.dialects import is_openconfig
from forelight.netconf.openconfig_lines import LineChannel, read_lines
from forelight.netconf.openroadm_edits import leaf
from forelight.netconf.session import Session, Transaction
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.modes import Mode

_USUAL_TRANSMIT_DBM = 0.0
_SAME_FREQUENCY_MHZ = 1000


def split_mark(description: str) -> tuple[str, str]:
    """The operator's own text, and Forelight's mark after it."""
    text, start, name = description.rpartition(MADE_BY_US)
    return (text.rstrip(), start + name) if start else (description, "")


def mark_of(line: LineChannel) -> str:
    """Release 0.1.0 put it on the logical channel."""
    return next(filter(None, (split_mark(note.text)[1] for note in line.notes)), "")


def label_of(line: LineChannel) -> str:
    """What the operator calls the port."""
    return split_mark(line.notes[0].text)[0] if line.notes else ""


def _marking(line: LineChannel, mark: str) -> str:
    """The edit that leaves this mark on the last of its notes, and no other."""
    wanted = [split_mark(note.text)[0] for note in line.notes]
    wanted[-1:] = [f"{text} {mark}".strip() for text in wanted[-1:]]
    return "".join(note.rewritten(text) for note, text in zip(line.notes, wanted, strict=True) if text != note.text)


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
        if not line.notes:
            raise RefusedError(f"{self._port.subject} has no logical channel, so no traffic can use it")
        if line.is_enabled and not self._owns(line):
            # One of our own earlier paths is on its way out, so waiting may help.
            error = BusyError if mark_of(line) else RefusedError
            raise error(f"{self._port.subject} is in use: {line.port} is enabled")
        if not (line.is_enabled and self._is_tuned(line)):
            turning_on = "".join(switch.turned(True) for switch in line.switches if not switch.is_on)
            write.edit(xml.merged(self._tuning(line.name) + turning_on + _marking(line, self._mark)))
        return [self._as_object(line, self._mark)]

    def add_odus(self, mode: Mode) -> Steps[None]:
        """Its logical channels are there for good."""
        yield from ()

    def retune(self) -> Steps[None]:
        return alone(lambda write: write.edit(self._tuning(self._read(write).name)))

    def set_power(self, add_port_max_dbm: float | None) -> Steps[None]:
        """Only where there is none."""

        def set_unless_set(write: Transaction) -> None:
            if not (line := self._read(write)).has_own_power:
                power_dbm = min(_USUAL_TRANSMIT_DBM, add_port_max_dbm or _USUAL_TRANSMIT_DBM)
                write.edit(
                    xml.components(xml.optical_channel(line.name, leaf("target-output-power", f"{power_dbm:.2f}")))
                )

        return alone(set_unless_set)

    def find(self) -> list[DeviceObject]:
        line = self._read(self._session)
        return [self._as_object(line, mark_of(line))] if line.is_enabled else []

    def laser(self) -> Steps[Laser]:
        line = (yield from shared(read_lines)).get(self._port.name)
        return Laser(line.frequency_mhz / 1e6, line.is_enabled) if line and line.frequency_mhz else Laser(None, False)

    def remove(self) -> Steps[None]:
        return alone(self._remove)

    def _remove(self, write: Transaction) -> None:
        line = self._read(write)
        if not self._owns(line):
            return
        if line.is_enabled and not line.switches:
            raise RefusedError(f"{self._port.subject} shows no way to turn its laser off")
        if edit := (line.switches[0].turned(False) if line.is_enabled else "") + _marking(line, ""):
            write.edit(xml.merged(edit))

    def _owns(self, line: LineChannel) -> bool:
        mark, lightpath = mark_of(line), self._lightpath
        is_adopted = lightpath.ownership == "adopted" and self._as_object(line, mark) in lightpath.objects
        return mark == self._mark or (is_adopted and self._is_tuned(line))

    def _is_tuned(self, line: LineChannel) -> bool:
        return abs((line.frequency_mhz or 0) - self._frequency_mhz) < _SAME_FREQUENCY_MHZ

    def _as_object(self, line: LineChannel, mark: str) -> DeviceObject:
        description = f"{label_of(line)} {mark}".strip()
        return DeviceObject(device=self._port.device, kind="optical-channel", name=line.name, description=description)

    def _tuning(self, channel: str) -> str:
        return xml.components(xml.optical_channel(channel, leaf("frequency", self._frequency_mhz)))

    def _read(self, via: Session | Transaction) -> LineChannel:
        if line := read_lines(via).get(self._port.name):
            return line
        raise RefusedError(f"{self._port.device} has no optical channel {self._port.name} on a line port")


def transponder_at(session: Session, port: LinePort, lightpath: Lightpath) -> Transponder | OpenConfigTransponder:
    """It connects, since the hello decides."""
    return (OpenConfigTransponder if is_openconfig(session) else Transponder)(session, port, lightpath)
