"""A window's way: clear the place, wait for the fibre, bring the services home.

It looks at how things are, and returns the new status and what to ask for. So a restart loses nothing.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forelight.diagnosis.line import SOUND_DB
from forelight.maintenance.fibre import Measure, judge_fibre, noted
from forelight.maintenance.places import known_spans, services_at, strangers, unknown_places, unread_links
from forelight.maintenance.plan import rivals_of, way_off
from forelight.maintenance.trials import Trial, request_for, try_out
from forelight.network.plant import Plant
from forelight.restoration.guards import Situation
from forelight.restoration.health import Health
from forelight.restoration.planning import Planner
from forelight.restoration.record import EXPIRY, FORELIGHT, Goal, Obstacle, Phase, Request, Restoration, ServiceState
from forelight.restoration.records import Records
from forelight.restoration.run import QUEUES, Run
from forelight.restoration.window import Displaced, Maintenance, Stage, WindowStatus

CLEARING = (Stage.CLEARING, Stage.CLEAR)
REST_S = 3600.0
"""A service does not go home if it would have to leave again sooner than this."""
MAX_RETRY_S = 900.0
MIN_STEADY_S = 10.0
NOTE_LOSS_FOR_S = 60.0
"""After the start, which for a window from now is the first chance."""
MOVING, WATCHED = "it is being moved", "being watched until it has been steady"


class Step(NamedTuple):
    status: WindowStatus
    requests: Collection[Request] = ()
    goal: Goal | None = None
    """Its moves with any other goal are no longer wanted."""


@dataclass
class Progress:
    plant: Plant
    records: Records
    planner: Planner
    health: Health
    measure: Measure
    is_sound: Callable[[str], bool | None]
    retry_after_s: float
    _back: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """By window and span: since when it has looked whole, and the least added loss since then."""

    def step(self, work: Maintenance, others: Collection[Maintenance], now: Situation) -> Step:
        status, window, now_s = work.status, work.window, now.now_s
        if work.finished and not window.is_over(now_s):
            return Step(WindowStatus())  # It was given new times.
        begin_s = window.start_s if work.begin_s is None else work.begin_s
        # A window that is put off by a little keeps its place clear.
        is_due = not window.is_over(now_s) and now_s >= begin_s - REST_S * (status.phase in CLEARING)
        if is_due:
            return self._clear(_Moves(self, work, "move", now), others)
        if status.phase != Stage.SCHEDULED:
            return self._return(_Moves(self, work, "revert", now), others)
        if not window.is_over(now_s):
            return Step(status)
        notes = () if window.cancelled_by else ("it had ended before a loop could clear it",)
        return Step(_ended(work, status.model_copy(update={"notes": notes}), now_s))

    def _clear(self, moves: "_Moves", others: Collection[Maintenance]) -> Step:
        work, now, plant = moves.work, moves.now, self.plant
        status, spans, rivals = work.status, known_spans(plant, work.window.places), rivals_of(work, others, now)
        # A restart forgets what was read, which is no reason to take an all-clear back.
        was_clear = status.phase == Stage.CLEAR
        for state in services_at(plant, self.records, spans):
            if spans.isdisjoint(plant.spans(state.working)):
                is_unread = not was_clear and state.name not in self.health.selectors_read_s
                if any(spans & plant.spans(path) for path in self.health.carrying(state)):
                    moves.left[state.name] = "a selector has taken it there"
                elif state.standby and spans & plant.spans(state.standby) and is_unread:
                    moves.left[state.name] = "its standby runs there, and its selectors have not been read yet"
                continue
            if state.working.runs_like(state.home):
                moves.displace(state)
            if moves.may_ask(state):
                moves.ask(state, way_off(work, state.name, spans, rivals, self.planner, now))
        # Until a move has ended, it may fall back to its old path.
        for run in self.records.runs():
            paths = (run.status.old, run.status.new) if run.status.phase != Phase.PENDING else ()
            if run.status.awaits_repair:
                moves.left.pop(run.request.service, None)
            elif any(path and spans & plant.spans(path) for path in paths):
                moves.left.setdefault(run.request.service, MOVING)
        moves.left |= unknown_places(plant, work.window.places) | strangers(plant, self.records, spans)
        if not was_clear:
            moves.left |= unread_links(plant, self.health.surveyed, spans)
        is_early = now.now_s < work.window.start_s + NOTE_LOSS_FOR_S or status.phase == Stage.SCHEDULED
        return moves.step(
            phase=Stage.CLEARING if moves.left else Stage.CLEAR,
            was_open=status.was_open or work.window.is_open(now.now_s),
            losses_before=noted(spans if is_early else (), self.measure, status.losses_before),
            awaited={},
        )

    def _return(self, moves: "_Moves", others: Collection[Maintenance]) -> Step:
        work, now_s = moves.work, moves.now.now_s
        status, window, spans = work.status, work.window, known_spans(self.plant, work.window.places)
        if window.cancelled_by and not window.return_home:
            return Step(_ended(work, status.model_copy(update={"left": {}, "awaited": {}}), now_s))
        was_open = status.was_open or (status.phase in CLEARING and now_s >= window.start_s)
        awaited, worse_db = self._verify(work, spans if was_open else frozenset(), moves.now)
        # What is opened again in this very step is still closed in the situation.
        opened = (spans if status.phase in CLEARING else status.awaited.keys()) - awaited.keys()
        moves.now = moves.now._replace(booked_spans=moves.now.booked_spans - opened)
        for state in moves.displaced_states() if window.return_home else ():
            if not state.working.runs_like(state.home) and moves.may_ask(state):
                self._go_home(moves, state, spans, awaited, others)
        under_way = [run.record for run in self.records.runs() if run.request.maintenance == work.name]
        # A rescue that is taking a service off the place will leave it to be brought home.
        away = {state.name: state for state in moves.displaced_states() if window.return_home}
        strayed = [name for name, state in away.items() if self.health.carrying(state) != (state.working,)]
        runs = (run for run in self.records.runs() if run.request.service in away)
        rescues = [run.record for run in runs if _is_taking_traffic(run, run.request.service in strayed)]
        moves.left |= {record.request.service: _state_of(record) for record in (*under_way, *rescues)}
        phase = Stage.VERIFYING if awaited else Stage.RETURNING
        step = moves.step(phase=phase, was_open=was_open, awaited=awaited, worse_db=worse_db)
        if awaited or under_way or moves.left.keys() - moves.given_up.keys():
            return step if window.return_home else step._replace(goal=None)
        if not window.is_over(now_s):
            return Step(WindowStatus())  # It was put off.
        notes = (f"a selector has taken {name} off its path" for name in strayed if name not in moves.left)
        status = step.status.model_copy(update={"notes": (*step.status.notes, *notes)})
        return Step(_ended(work, self._compared(status, spans if was_open else ()), now_s))

    def _verify(
        self, work: Maintenance, spans: frozenset[str], now: Situation
    ) -> tuple[dict[str, str], dict[str, float]]:
        """Returns the spans that are not back yet, and those that are back but worse."""
        now_s, steady_s = now.now_s, max(now.waits.soak_s, MIN_STEADY_S)
        status, awaited, worse_db = work.status, dict[str, str](), dict(work.status.worse_db)
        for span in sorted(spans):
            verdict = judge_fibre(self.plant, span, self.measure, status.losses_before)
            since_s, added_db = self._back.pop((work.name, span), (now_s, math.inf))
            if verdict.fault:
                awaited[span] = verdict.fault
            elif status.phase in CLEARING or span in status.awaited:
                added_db = min(added_db, verdict.added_db or 0)
                if verdict.is_silent:
                    awaited[span] = "giving no readings"
                elif now_s < since_s + steady_s:
                    awaited[span], self._back[work.name, span] = WATCHED, (since_s, added_db)
                elif added_db > SOUND_DB:
                    worse_db[span] = round(added_db, 1)
                else:
                    worse_db.pop(span, None)
        return awaited, worse_db

    def _go_home(
        self,
        moves: "_Moves",
        state: ServiceState,
        spans: frozenset[str],
        awaited: Collection[str],
        others: Collection[Maintenance],
    ) -> None:
        work, now, home = moves.work, moves.now, self.plant.spans(state.home)
        soon = (one for one in others if (one.begin_s or one.window.start_s) < now.now_s + REST_S and one is not work)
        wanted = (one.name for one in soon if not one.window.is_over(now.now_s) and self._is_on(one, home))
        faulty = [span for span in self.health.suspect_spans & home - spans if self.is_sound(span) is False]
        if not home.isdisjoint(awaited):
            moves.left[state.name] = "it waits for the fibre"
        elif other := next(wanted, None):
            moves.left[state.name] = f"it waits for {other}, which takes its home route next"
        elif faulty:
            moves.left[state.name] = f"{min(faulty)}, on its home route, has not been repaired"
        else:
            trial = try_out(request_for(work, state.name, "revert"), self.planner, now)
            if trial.hold and trial.hold.by == Obstacle.OUTAGE:
                moves.give_up(state, trial.hold.reason)
            elif trial.status.method != "make-before-break" and not self._are_lit(home & spans):
                moves.give_up(state, "a swing is not risked on a fibre that cannot be measured")
            else:
                moves.ask(state, trial)

    def _is_on(self, work: Maintenance, spans: frozenset[str]) -> bool:
        return not spans.isdisjoint(known_spans(self.plant, work.window.places))

    def _are_lit(self, spans: frozenset[str]) -> bool:
        return all(judge_fibre(self.plant, span, self.measure, ()).is_lit for span in spans)

    def _compared(self, status: WindowStatus, spans: Collection[str]) -> WindowStatus:
        """A last look, as an idle span may show its loss only now that it carries light again."""
        worse_db, notes = dict(status.worse_db), list(status.notes)
        for span in sorted(spans):
            added_db = judge_fibre(self.plant, span, self.measure, status.losses_before).added_db
            if added_db is None and span not in worse_db:
                notes.append(f"the loss of {span} could not be compared with before")
            elif added_db and added_db > SOUND_DB:
                worse_db.setdefault(span, round(added_db, 1))
        return status.model_copy(update={"worse_db": worse_db, "notes": tuple(notes)})


class _Moves:
    """One look at a window's services: who is to be moved now, and why the others are not."""

    def __init__(self, progress: Progress, work: Maintenance, goal: Goal, now: Situation) -> None:
        self.work, self.now, self.left = work, now, dict[str, str]()
        self._progress, self._goal, self._requests = progress, goal, list[Request]()
        self.given_up = dict(work.status.given_up) if (goal == "move") == (work.status.phase in CLEARING) else {}
        self._notes = list(work.status.notes)
        self._past: defaultdict[str, list[Restoration]] = defaultdict(list)
        for record in now.recent:
            self._past[record.request.service].append(record)
        self._displaced: dict[str, ServiceState] = {}
        for one in work.status.displaced:
            self._follow(one)

    def displace(self, state: ServiceState) -> None:
        self._displaced[state.name] = state

    def displaced_states(self) -> list[ServiceState]:
        return list(self._displaced.values())

    def give_up(self, state: ServiceState, why: str) -> None:
        self.given_up[state.name] = self.left[state.name] = why

    def may_ask(self, state: ServiceState) -> bool:
        """If not, it notes why."""
        past = self._records_of(state)
        tries = [one for one in past if (one.request.maintenance, one.request.goal) == (self.work.name, self._goal)]
        ended = sorted((one for one in tries if one.finished), key=lambda one: one.status.finished_s or 0)
        earlier = map(self.given_up.get, self._names_of(state))
        if why := next(filter(None, earlier), None) or (ended and self._why_never_again(ended[-1], state)):
            self.give_up(state, why)
        elif other := next(filter(_is_in_the_way, past), None):
            self.left[state.name] = _state_of(other)
        elif ended and self.now.now_s < (ended[-1].status.finished_s or 0) + self._wait_s(len(ended)):
            self.left[state.name] = f"it will be tried again: {ended[-1].status.reason or ended[-1].status.phase}"
        return state.name not in self.left

    def ask(self, state: ServiceState, trial: Trial) -> None:
        self.left[state.name] = trial.hold.reason if trial.hold else MOVING
        if trial.hold is None:
            # A service that was waiting to go home after a fault goes on waiting.
            waits = self._goal == "move" and state.revert_at_s is not None
            after_s = max((state.revert_at_s or 0) - self.now.now_s, 1) if waits else None
            self._requests.append(trial.request.model_copy(update={"revert_after_s": after_s}))

    def step(self, **changes: Any) -> Step:
        displaced = tuple(
            Displaced(service=state.name, port=state.home.ports[0].subject, path=state.working.name)
            for state in self._displaced.values()
        )
        changes |= {"left": self.left, "given_up": self.given_up, "displaced": displaced, "notes": tuple(self._notes)}
        return Step(self.work.status.model_copy(update=changes), self._requests, self._goal)

    def _follow(self, one: Displaced) -> None:
        """Where a person has put a service, it stays."""
        services = self._progress.records.services
        named = [services[one.service]] if one.service in services else []
        states = (state for group in (named, services.values()) for state in group)
        state = next((state for state in states if one.port in (port.subject for port in state.home.ports)), None)
        if state is None or state.name not in self._progress.plant.services:
            return
        past = (record for record in self._records_of(state) if _has_led_to(record, state.working.name))
        last = max(past, key=lambda record: record.status.started_s or 0, default=None)
        if state.working.name == one.path or (last and last.request.is_leaders):
            self.displace(state)
        elif not state.working.runs_like(state.home):
            self._notes.append(f"{state.name} was moved by someone else, and stays there")

    def _names_of(self, state: ServiceState) -> list[str]:
        return [state.name, *(name for name in state.former_names if name not in self._progress.records.services)]

    def _records_of(self, state: ServiceState) -> list[Restoration]:
        return [record for name in self._names_of(state) for record in self._past[name]]

    def _why_never_again(self, last: Restoration, state: ServiceState) -> str | None:
        status = last.status
        if last.request.cancelled_by not in (None, FORELIGHT, EXPIRY):
            return f"{last.request.cancelled_by} cancelled its move"
        if status.failed and status.outage_s:
            return f"its move failed, and another would cost another outage: {status.reason}"
        if (
            self._goal == "revert"
            and status.phase == Phase.COMPLETED
            and status.new
            and status.new.name == state.working.name
        ):
            return "it could not have its own route or slots back"
        return None

    def _wait_s(self, tries: int) -> float:
        return min(self._progress.retry_after_s * 2.0 ** min(tries - 1, 10), MAX_RETRY_S)


def _state_of(record: Restoration) -> str:
    hold = record.status.hold
    return f"its move is held: {hold.reason}" if hold and hold.by not in QUEUES else MOVING


def _has_led_to(record: Restoration, path: str) -> bool:
    status = record.status
    return status.new is not None and status.new.name == path and (status.switched_s is not None or status.joined)


def _is_taking_traffic(run: Run, has_strayed: bool) -> bool:
    """The service's record names the new path only once the move is all but over."""
    return run.has_swung or (run.status.joined and (has_strayed or run.status.switched_s is not None))


def _is_in_the_way(record: Restoration) -> bool:
    """A playbook's request that is held, or only keeps a standby ready, gives way."""
    gives_way = record.request.automatic and (record.status.phase == Phase.PENDING or record.request.goal == "prepare")
    return not (record.finished or gives_way)


def _ended(work: Maintenance, status: WindowStatus, now_s: float) -> WindowStatus:
    phase = Stage.CANCELLED if work.window.cancelled_by and not status.was_open else Stage.DONE
    return status.model_copy(update={"phase": phase, "finished_s": now_s})
