"""What the loop sees at this moment, as far as a restoration needs to know it."""

import math
from collections import defaultdict
from collections.abc import Iterable

from forelight.alarms.alarm import Alarm, Kind
from forelight.models.forecast.levels import lit_margins_db
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.plant import Plant
from forelight.restoration.record import ServiceState
from forelight.telemetry.reading import Reading

DARK = "dark"
"""Stands for a path, on the line ports that a protection switch has been forced onto though they have none."""


class Health:
    """It belongs to the decision job, and others get a `copy`. So its values are replaced, never changed in place."""

    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self.latest: dict[str, Reading] = {}
        """Only readings that still hold."""
        self.stale: dict[str, float] = {}
        """Since when each watched receiver that has no such reading has gone unmeasured."""
        self.alarms: dict[str, dict[Kind, Alarm]] = {}
        self.watching: dict[str, str] = {}
        """The lightpath that each receiver's readings and alarms are about."""
        self.unreachable: dict[str, str] = {}
        """Why each device that does not answer cannot be read."""
        self.polled_s: dict[str, float] = {}
        """When the last poll of each device began, of those whose readings are in `latest`."""
        self.vibrating: dict[str, tuple[Alarm, frozenset[str]]] = {}
        """The standing alarm of each vibration sensor that has one, and the spans that it hears."""
        self.cut_spans: dict[str, str] = {}
        """By link: a span that light enters and does not leave, whether or not a service uses it."""
        self.surveyed: frozenset[str] = frozenset()
        """The ROADMs that have been read for other people's channels."""
        self.suspect_spans: frozenset[str] = frozenset()
        self.selected: dict[str, tuple[str, tuple[Lightpath, ...]]] = {}
        """By service: the name of its working path, and the paths that its selectors were found on instead."""
        self.unheard: frozenset[str] = frozenset()
        """Receivers that had an alarm before a restart, and have not been read since."""
        self.selectors_read_s: dict[str, float] = {}
        self.active_ports: dict[str, list[LinePort]] = {}
        """By service: when the audits last read its selectors, and the ports that those were on."""
        self.awaited = False
        """A restoration is waiting for the next readings."""

    def copy(self) -> "Health":
        other = Health(self._plant)
        vars(other).update(
            {name: value.copy() if isinstance(value, dict) else value for name, value in vars(self).items()}
        )
        return other

    def readings(self, lightpath: Lightpath) -> list[Reading]:
        return [reading for subject in self._subjects(lightpath) if (reading := self.latest.get(subject))]

    def margins_db(self, lightpaths: Iterable[Lightpath]) -> dict[str, float]:
        """By service, at the worse lit end. All that share a mode cost little more than one."""
        by_mode: defaultdict[str | None, list[tuple[str, Reading]]] = defaultdict(list)
        for path in lightpaths:
            by_mode[path.mode] += [(path.service, one) for one in self.readings(path)]
        worst: dict[str, float] = {}
        for name, ends in by_mode.items():
            if ends and (mode := self._plant.modes.get(name or "")):
                margins = lit_margins_db([reading for _, reading in ends], mode).tolist()
                for (service, _), margin in zip(ends, margins, strict=True):
                    if margin < worst.get(service, math.inf):
                        worst[service] = margin
        return worst

    def alarms_on(self, lightpath: Lightpath) -> list[Alarm]:
        return [alarm for subject in self._subjects(lightpath) for alarm in self.alarms.get(subject, {}).values()]

    def is_unheard(self, lightpath: Lightpath) -> bool:
        return any(port.subject in self.unheard and port.subject not in self.stale for port in lightpath.ports)

    def is_down(self, lightpath: Lightpath) -> bool:
        """An `errored` alarm also stands between its bursts, while the traffic flows."""
        failures = [alarm for alarm in self.alarms_on(lightpath) if alarm.is_failure]
        is_errored_now = any(reading.uncorrectable_blocks for reading in self.readings(lightpath))
        return any(alarm.kind != "errored" or is_errored_now for alarm in failures)

    def threat_to(self, lightpath: Lightpath) -> Kind | None:
        """An alarm which says that it has failed, or may fail soon."""
        alarms = [*self.alarms_on(lightpath), *(alarm for alarm, _ in self.vibrating_over(lightpath))]
        return min((alarm.kind for alarm in alarms if alarm.kind not in ("degradation", "ageing")), default=None)

    def time_left_s(self, lightpath: Lightpath, now_s: float) -> float:
        """Until it may fail, going by its alarms: 0 only if it is down, and little if they do not say."""
        if self.is_down(lightpath):
            return 0
        alarms = [alarm for alarm in self.alarms_on(lightpath) if alarm.kind != "degradation"]
        alarms += [alarm for alarm, _ in self.vibrating_over(lightpath)]
        ends_s = (alarm.time_s + float(alarm.details.get("ttf_low_s", 0)) for alarm in alarms)
        return max(min(ends_s, default=math.inf) - now_s, 1)

    def carrying(self, state: ServiceState) -> tuple[Lightpath, ...]:
        """Selectors act on their own, and each end alone, so the record may be behind."""
        working, paths = self.selected.get(state.name, (None, ()))
        if working == state.working.name:
            return paths
        # A switch that is forced onto dark ports stays there when the path on the others is replaced.
        return (state.working, *(path for path in paths if path.name == DARK and path.ports != state.working.ports))

    def has_light(self, path: Lightpath) -> bool:
        """At either end, whether or not it is watched."""
        readings = (self.latest.get(port.subject) for port in path.ports)
        return any(reading and not reading.loss_of_signal for reading in readings)

    def has_no_news(self, device: str, since_s: float) -> bool:
        """Whether a device that answers has not been read since then."""
        return device not in self.unreachable and self.polled_s.get(device, math.inf) <= since_s

    def vibrating_spans(self) -> frozenset[str]:
        """With all that share a risk group with them."""
        return self._plant.sharing_risk(frozenset().union(*(spans for _, spans in self.vibrating.values())))

    def vibrating_over(self, lightpath: Lightpath) -> list[tuple[Alarm, frozenset[str]]]:
        return [
            (alarm, spans)
            for alarm, spans in self.vibrating.values()
            if self._plant.sharing_risk(spans) & self._plant.spans(lightpath)
        ]

    def start_afresh(self, lightpath: Lightpath) -> None:
        """What its receivers have seen so far was our own doing."""
        for port in lightpath.ports:
            self.watching.pop(port.subject, None)

    def _subjects(self, lightpath: Lightpath) -> list[str]:
        return [port.subject for port in lightpath.ports if self.watching.get(port.subject) == lightpath.name]
