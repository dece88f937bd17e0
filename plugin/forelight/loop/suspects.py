"""A span that was found faulty stays suspect until there is evidence of repair. New routes keep off it if they can."""

from collections import defaultdict
from collections.abc import Callable

from forelight.clock import Clock
from forelight.diagnosis.findings import Finding
from forelight.events import EventStream
from forelight.network.plant import Plant
from forelight.restoration.health import Health
from forelight.restoration.record import Suspicion
from forelight.restoration.records import Records

SOUND_FOR_S = 120.0
"""Longer than most faults that come and go stay away."""
UNSURE = "unsure"


class Suspects:
    """Each suspicion is kept with the service that suffered, so that it outlasts a restart."""

    def __init__(
        self,
        plant: Plant,
        records: Records,
        health: Health,
        is_sound: Callable[[str], bool | None],
        clock: Clock,
        events: EventStream,
    ) -> None:
        self._plant = plant
        self._records = records
        self._health = health
        self._is_sound = is_sound
        self._clock = clock
        self._events = events
        self._causes: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By service, and then by span."""
        self._sound_since_s: dict[tuple[str, str], float] = {}

    def load(self) -> None:
        """Call it on taking the lead, and whenever the services have changed."""
        spans, before = self._plant.topology.link_of_span, self._causes
        self._causes = defaultdict(dict)
        for name, state in self._records.services.items() if before else ():
            for old in before.keys() & {name, *state.former_names}:
                self._causes[name] |= {span: cause for span, cause in before[old].items() if span in spans}
        for name, state in self._records.services.items():
            if known := [one for one in state.suspects if one.span in self._plant.topology.link_of_span]:
                self._causes[name] = {one.span: one.cause for one in known} | self._causes[name]
        self._publish()

    def note(self, service: str, finding: Finding) -> None:
        known = self._causes[service]
        if finding.sure:
            route = self._plant.spans(self._records.services[service].working)
            causes = {span: cause for span, cause in known.items() if cause != UNSURE or span not in route}
            causes |= dict.fromkeys(finding.spans, finding.cause)
        else:
            causes = dict.fromkeys(finding.spans, UNSURE) | known
        for span in finding.spans:
            self._sound_since_s.pop((service, span), None)
        if causes != known:
            self._causes[service] = causes
            self._publish()

    def review(self) -> None:
        """Acquits the spans that have been repaired, and saves the rest."""
        now_s, before = self._clock.now_s(), self._health.suspect_spans
        for service, causes in list(self._causes.items()):
            for span, cause in list(causes.items()):
                if not self._looks_repaired(service, span, cause):
                    self._sound_since_s.pop((service, span), None)
                elif now_s >= self._sound_since_s.setdefault((service, span), now_s) + SOUND_FOR_S:
                    del causes[span], self._sound_since_s[service, span]
            suspects = tuple(Suspicion(span=span, cause=cause) for span, cause in sorted(causes.items()))
            self._records.change_service(service, suspects=suspects)
            if not causes:
                del self._causes[service]
        self._publish()
        for span in sorted(before - self._health.suspect_spans):
            self._events.emit("span.repaired", now_s, span)

    def _looks_repaired(self, service: str, span: str, cause: str) -> bool:
        """Powers can only clear a fault that showed in them. Otherwise it takes the service's own good signal."""
        is_sound = self._is_sound(span)
        if is_sound is False or (is_sound and cause != UNSURE):
            return is_sound
        over_it = (path for path in self._records.services[service].lit if span in self._plant.spans(path))
        return any(len(self._health.readings(path)) == 2 and not self._health.alarms_on(path) for path in over_it)

    def _publish(self) -> None:
        self._health.suspect_spans = frozenset().union(*self._causes.values())
