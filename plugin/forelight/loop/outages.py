"""The spells in which each service is down, and those in which anybody is watching it at all."""

import math
from collections.abc import Callable, Iterable, Mapping

from forelight.clock import Clock
from forelight.history.entries import Spell, ends_of
from forelight.loop.reception import UP, Reception, Verdict
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.plant import Plant
from forelight.restoration.health import Health
from forelight.restoration.record import ServiceState
from forelight.restoration.records import Records
from forelight.restoration.run import Run
from forelight.telemetry.reading import Reading

FOLLOWED_WITHIN_S = 5.0
MANY = 100
"""Services. Fewer are looked at in every review, as that costs little."""


class Outages:
    def __init__(
        self,
        plant: Plant,
        records: Records,
        health: Health,
        clock: Clock,
        path_of: Mapping[str, Lightpath],
        incident_of: Callable[[str], str | None],
        reading_lasts_s: Callable[[str], float],
        poll_period_s: float,
    ) -> None:
        self.on_outage: Callable[[], None] = lambda: None
        """Called when one begins or ends."""
        self.ended_s: dict[str, float] = {}
        """By service, the length of all the outages that this loop has seen end."""
        self._plant, self._records, self._health, self._clock = plant, records, health, clock
        self._path_of, self._incident_of, self._reading_lasts_s = path_of, incident_of, reading_lasts_s
        self._poll_s = max(poll_period_s, clock.speed)
        self._watched: dict[str, Spell] = {}
        self._down: dict[str, Spell] = {}
        """Both by the service's ends, while they last."""
        self._last_watched_s: dict[str, float] = {}
        self._last_unseen_s: dict[str, float] = {}
        self._up_since_s: dict[str, float] = {}
        self._reception = Reception(plant, records, health)
        self._down_on: dict[str, Lightpath] = {}
        self._switched_s: dict[str, float] = {}
        """By service: the path on which it was last seen down, and when it was switched away from that."""
        self._shown_down_s: dict[str, float] = {}
        self._presumed_up: dict[str, tuple[float, tuple[LinePort, ...]]] = {}
        """By ends: when an outage was last seen to last, and since when selectors should have left which receivers."""
        self._interventions_s: dict[str, float] = {}
        self._ends: dict[str, str] = {}
        """By service."""
        self._unsettled: set[str] = set()
        """The services that are looked at in each review."""
        self._unsaved: dict[tuple[str, str, float], Spell] = {}
        self._reviewed_s, self._began_s = -math.inf, clock.now_s()

    def follow(self, service: str) -> None:
        """It is new, has moved or has gone."""
        if state := self._records.services.get(service):
            self._ends[service] = ends_of(self._plant.services[service])
            if (lost := self._down_on.get(service)) and lost.ports != state.working.ports:
                self._note_other_ports(state, lost)
            if state.intervention and self._interventions_s.get(service) != state.intervention.time_s:
                self._interventions_s[service] = state.intervention.time_s
                self._doubt_last_readings(state)
            self._unsettled.add(service)
            return
        self._down_on.pop(service, None)
        self._interventions_s.pop(service, None)
        if (ends := self._ends.pop(service, None)) and ends not in self._ends.values():
            self._presumed_up.pop(ends, None)
            self._stop_watching(ends, self._clock.now_s())
            self._end_outage(ends, self._last_watched_s.pop(ends, 0.0))

    def review(self, readings: Iterable[Reading]) -> None:
        """Call it with the new readings, once they are in the health."""
        health, now_s = self._health, self._clock.now_s()
        subjects = [one.subject for one in readings if one.loss_of_signal or one.uncorrectable_blocks]
        due = set[str]()
        if now_s >= self._reviewed_s + self._clock.speed or len(self._unsettled) < MANY:
            stale = self._services_at(health.stale) & self._ends.keys()
            unseen = self._pass_over_unseen(stale, now_s)
            due, self._unsettled, self._reviewed_s = (self._unsettled | stale) - unseen, unseen, now_s
        due |= self._services_at((*subjects, *health.alarms))
        moves = {run.request.service: run for run in self._records.runs() if run.status.joined}
        for service in due & self._ends.keys():
            self._look_at(self._records.services[service], moves.get(service), now_s)

    def take_unsaved(self) -> dict[tuple[str, str, float], Spell]:
        for ends, spell in self._down.items():
            if spell.incident is None and (incident := self._incident_of(spell.service)):
                self._down[ends] = self._save(spell._replace(incident=incident))
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def recall(self, spells: list[Spell], last_seen_s: float) -> None:
        """Go on from the spells of an earlier loop, which watched until `last_seen_s`."""
        for spell in (one for one in spells if one.kind == "watched"):
            if spell.end_s is None:
                spell = self._save(spell._replace(end_s=max(last_seen_s, spell.start_s)))
            self._last_watched_s[spell.ends] = spell.end_s or 0.0
        known = set(self._ends.values())
        for spell in (one for one in spells if one.kind == "down" and one.end_s is None):
            own = self._down.get(spell.ends)
            if own:
                self._unsaved.pop(own[:3], None)
            self._down[spell.ends] = spell
            if spell.ends not in known or (spell.ends in self._watched and not own):
                self._end_outage(spell.ends, self._last_watched_s.get(spell.ends, 0.0))

    def start_afresh(self) -> None:
        """Another replica has kept the record meanwhile."""
        self._watched, self._down, self._unsaved, self._unsettled = {}, {}, {}, set(self._ends)
        self._shown_down_s, self._presumed_up = {}, {}
        self._began_s = self._clock.now_s()

    def _services_at(self, subjects: Iterable[str]) -> set[str]:
        return {path.service for subject in subjects if (path := self._path_of.get(subject))}

    def _pass_over_unseen(self, stale: set[str], now_s: float) -> set[str]:
        """Late polls leave thousands stale, just when CPU is short. Their time stays unknown, unless a loss is read."""
        unseen = {name for name in stale if (ends := self._ends[name]) not in self._watched and ends not in self._down}
        if len(unseen) < MANY:
            return set()
        self._last_unseen_s |= {self._ends[name]: now_s for name in unseen}
        return unseen

    def _note_other_ports(self, state: ServiceState, lost: Lightpath) -> None:
        now_s, spell = self._clock.now_s(), self._down.get(self._ends[state.name])
        if state.standby and state.standby.name == lost.name:
            self._switched_s.setdefault(state.name, now_s)
        # Someone else has moved it, and the path that went dark may have carried nothing by then.
        if spell and state.working.ownership == "foreign" and now_s < spell.start_s + FOLLOWED_WITHIN_S:
            self._end_outage(spell.ends, spell.start_s)

    def _doubt_last_readings(self, state: ServiceState) -> None:
        """A receiver that someone has deleted shows no loss. It falls silent, and its last reading holds a while."""
        if (ends := self._ends[state.name]) not in self._down:
            lasts_s = max(self._reading_lasts_s(port.device) for port in state.working.ports)
            self._stop_watching(ends, self._clock.now_s() - lasts_s)

    def _look_at(self, state: ServiceState, move: Run | None, now_s: float) -> None:
        ends, verdict = self._ends[state.name], self._reception.verdict(state, move, now_s)
        self._check_presumption(ends, verdict, now_s)
        if (down_since_s := verdict.down_since_s) is None:
            shown_s = self._shown_down_s.pop(ends, now_s)
            if (unseen_s := self._reception.unseen_since_s(state, move, now_s)) is not None:
                self._leave_out_gap(ends, shown_s, unseen_s)
                self._stop_watching(ends, unseen_s)
                self._last_unseen_s[ends] = now_s
        elif down_since_s == UP:
            self._down_on.pop(state.name, None)
            back_s = self._switched_s.pop(state.name, now_s)
            if ends in self._down:
                self._leave_out_gap(ends, self._shown_down_s.get(ends, back_s), back_s)
                self._end_outage(ends, back_s if ends in self._watched else self._last_watched_s.get(ends, 0.0))
        else:
            self._down_on[state.name] = state.working
            self._switched_s.pop(state.name, None)
            if ends not in self._down:
                start_s = min(max(down_since_s, self._up_since_s.get(ends, -math.inf)), now_s)
                self._down[ends] = self._save(Spell("down", ends, start_s, None, state.name))
                self.on_outage()
            self._shown_down_s[ends] = max(verdict.shown_s, self._shown_down_s.get(ends, min(down_since_s, now_s)))
        if down_since_s is not None and ends not in self._watched:
            start_s = max(min(down_since_s, now_s), self._last_watched_s.get(ends, -math.inf), self._began_s)
            # An alarm may be older than a gap, and does not say what happened in it.
            start_s = max(start_s, self._last_unseen_s.pop(ends, -math.inf))
            self._watched[ends] = self._save(Spell("watched", ends, min(start_s, now_s), None, state.name))
        if down_since_s != UP or self._reception.counts_on_standby(state.name):
            self._unsettled.add(state.name)

    def _check_presumption(self, ends: str, verdict: Verdict, now_s: float) -> None:
        """Time on a standby counts as up only if the selectors are then seen to have taken it."""
        if verdict.is_presumed:
            self._presumed_up.setdefault(ends, (now_s, verdict.selected))
        elif presumed := self._presumed_up.pop(ends, None):
            since_s, left = presumed
            is_borne_out = verdict.down_since_s == UP and verdict.selected != left
            if not is_borne_out and now_s > since_s + self._poll_s:
                self._stop_watching(ends, since_s)

    def _leave_out_gap(self, ends: str, shown_down_s: float, until_s: float) -> None:
        """An outage may have ended at any time since it was last seen, and the record is good to two polls."""
        if until_s > shown_down_s + 2 * self._poll_s:
            self._stop_watching(ends, shown_down_s)

    def _stop_watching(self, ends: str, time_s: float) -> None:
        if spell := self._watched.pop(ends, None):
            self._last_watched_s[ends] = end_s = max(time_s, spell.start_s)
            self._save(spell._replace(end_s=end_s))

    def _end_outage(self, ends: str, time_s: float) -> None:
        self._shown_down_s.pop(ends, None)
        if spell := self._down.pop(ends, None):
            self._save(
                spell._replace(
                    end_s=max(time_s, spell.start_s), incident=spell.incident or self._incident_of(spell.service)
                )
            )
            self.ended_s[spell.service] = self.ended_s.get(spell.service, 0) + max(time_s - spell.start_s, 0)
            self._up_since_s[ends] = math.nextafter(self._clock.now_s(), math.inf)
            self.on_outage()

    def _save(self, spell: Spell) -> Spell:
        self._unsaved[spell[:3]] = spell
        return spell
