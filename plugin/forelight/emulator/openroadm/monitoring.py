"""Performance monitoring and alarms, written as text from templates, because polls are most of a device's work."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import NamedTuple
from xml.sax.saxutils import escape

from forelight.emulator.openroadm.releases import ALARM, DEVICE, PM, Release
from forelight.emulator.server import timestamp
from forelight.emulator.span_end import SpanEnd
from forelight.emulator.transceiver import BIN_S, Transceiver


class _Measure(NamedTuple):
    kind: str
    direction: str
    unit: str
    value: str
    """A %-format."""
    granularity: str = "notApplicable"


_POWERS = (_Measure("opticalPowerInput", "rx", "dBm", "%.2f"), _Measure("opticalPowerOutput", "tx", "dBm", "%.2f"))
_LASER = (*_POWERS, _Measure("laserBiasCurrent", "tx", "mA", "%.2f"))
_QUALITY = (_Measure("opticalSignalNoiseRatio", "rx", "dB", "%.2f"), _Measure("preFECbitErrorRate", "rx", "", "%.17f"))
_COUNTERS = tuple(
    _Measure(kind, "rx", "count", "%d", "15min") for kind in ("preFECCorrectedErrors", "FECUncorrectableBlocks")
)


class PmWriter:
    """Writes the entries of one `current-pm-list`."""

    def __init__(self, release: Release, now_s: float) -> None:
        self._now_s = now_s
        self._has_gauges = release.name == "18.0"
        bin_start = timestamp(now_s - now_s % BIN_S)
        self._times = f"<start-time>{bin_start}</start-time>" * (release.name == "7.1")
        self._times += f"<retrieval-time>{timestamp(now_s)}</retrieval-time>"
        templates = _templates(bin_start if self._has_gauges else "")
        self._powers, self._output, self._laser, self._quality, self._counters = templates
        self._parts = [f'<current-pm-list xmlns="{PM}">']

    def add_line_port(self, port: Transceiver, och: str, otu: str | None, counter_refresh_s: float) -> None:
        gauges = port.measure()
        values = self._laser % gauges[:3] if self._has_gauges else self._powers % gauges[:2]
        if self._has_gauges and gauges.osnr_db is not None:
            values += self._quality % gauges[3:]
        self._add(och, values)
        if otu:
            self._add(otu, self._counters % port.counters(counter_refresh_s))

    def add_span_end(self, end: SpanEnd, ots: str) -> None:
        self._add(ots, self._powers % end.powers_dbm(self._now_s))

    def add_channel(self, nmc: str, output_dbm: float) -> None:
        self._add(nmc, self._output % output_dbm)

    def xml(self) -> str:
        return "".join([*self._parts, "</current-pm-list>"])

    def _add(self, interface: str, values: str) -> None:
        self._parts += (_entry_start(interface), self._times, values, "</current-pm-entry>")


@lru_cache(maxsize=4)
def _templates(start_time: str) -> tuple[str, ...]:
    start = f"<start-time>{start_time}</start-time>" if start_time else ""
    return tuple(
        "".join(
            f"<current-pm><type>{one.kind}</type><extension/><location>nearEnd</location>"
            f"<direction>{one.direction}</direction><measurement><granularity>{one.granularity}</granularity>"
            f"<pmParameterValue>{one.value}</pmParameterValue>"
            + (f"<pmParameterUnit>{one.unit}</pmParameterUnit>" if one.unit else "")
            + f"<validity>{'partial' if one.granularity == '15min' else 'complete'}</validity>{start}"
            "</measurement></current-pm>"
            for one in measures
        )
        for measures in (_POWERS, _POWERS[1:], _LASER, _QUALITY, _COUNTERS)
    )


@lru_cache(maxsize=65_536)
def _entry_start(interface: str) -> str:
    quote = '"' if "'" in interface else "'"
    return (
        "<current-pm-entry><pm-resource-type>interface</pm-resource-type><pm-resource-type-extension/>"
        f'<pm-resource-instance xmlns:d="{DEVICE}">'
        f"/d:org-openroadm-device/d:interface[d:name={quote}{escape(interface)}{quote}]</pm-resource-instance>"
    )


class DeviceAlarm(NamedTuple):
    resource_type: str
    resource: str
    cause: str


class AlarmList:
    """At most one alarm for each owner: a line port or a selector."""

    def __init__(self, node_id: str, notify: Callable[[str], None]) -> None:
        self._node_id, self._notify = node_id, notify
        self._numbers = count(1)
        self._active: dict[object, tuple[DeviceAlarm, int, float]] = {}

    def set(self, owner: object, alarm: DeviceAlarm | None, now_s: float) -> None:
        standing = self._active.get(owner)
        if standing and standing[0] != alarm:
            del self._active[owner]
            self._announce(self._content(standing[0], standing[1], now_s, cleared=True))
        if alarm and owner not in self._active:
            self._active[owner] = alarm, next(self._numbers), now_s
            self._announce(self._content(*self._active[owner]))

    def xml(self) -> str:
        alarms = "".join(f"<activeAlarms>{self._content(*active)}</activeAlarms>" for active in self._active.values())
        return f'<active-alarm-list xmlns="{ALARM}">{alarms}</active-alarm-list>'

    def _announce(self, content: str) -> None:
        self._notify(f'<alarm-notification xmlns="{ALARM}">{content}</alarm-notification>')

    def _content(self, alarm: DeviceAlarm, number: int, time_s: float, cleared: bool = False) -> str:
        kind, is_signal = alarm.resource_type, alarm.resource_type == "interface"
        return (
            f"<id>{number}</id><resource><device><node-id>{self._node_id}</node-id></device>"
            f"<resource><{kind}-name>{escape(alarm.resource)}</{kind}-name></resource>"
            f"<resourceType><type>{kind}</type></resourceType></resource>"
            f"<probableCause><cause>{alarm.cause}</cause><direction>{'rx' if is_signal else 'notApplicable'}"
            f"</direction><location>nearEnd</location></probableCause><raiseTime>{timestamp(time_s)}</raiseTime>"
            f"<severity>{'clear' if cleared else 'critical' if is_signal else 'warning'}</severity>"
        )
