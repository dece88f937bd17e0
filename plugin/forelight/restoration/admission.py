"""Letting pending restorations start: by priority, one for each service, past the guards, with spectrum reserved."""

from collections.abc import Callable
from contextlib import suppress

from forelight.clock import Clock
from forelight.errors import InputError
from forelight.network.routes import NoRouteError
from forelight.restoration.guards import Situation, before_drain, before_start, before_write, lacks_room
from forelight.restoration.health import Health
from forelight.restoration.ownership import with_ownership
from forelight.restoration.planning import Planner, suspect_spans
from forelight.restoration.record import FORELIGHT, RETIRING, Hold, Obstacle, Phase
from forelight.restoration.records import Records
from forelight.restoration.reservations import Holder
from forelight.restoration.run import QUEUES, Run

MAX_GATHER_S = 1.0
"""How long a service waits for news of where its fault is, and of more important services that it may have hit."""

_MOVES = ("move", "revert")
_UNUSED = (Phase.STAGE, Phase.MAKE, Phase.SETTLE, Phase.VERIFY, Phase.READY)
_ON_ITS_WAY = (*_UNUSED, Phase.DRAIN, Phase.SWITCH, Phase.BREAK)


def outage_hold(run: Run) -> Hold | None:
    if run.status.method == "break-before-make" and not (run.request.automatic or run.request.accept_outage):
        return Hold(by=Obstacle.OUTAGE, reason="it has no selector or second line port, so accept an outage to move it")
    return None


class Admission:
    def __init__(
        self, records: Records, planner: Planner, health: Health, clock: Clock, wake: Callable[[Run], None]
    ) -> None:
        self._records = records
        self._planner = planner
        self._health = health
        self._clock = clock
        self._wake = wake

    def admit(self, now: Situation) -> None:
        def urgency(run: Run) -> tuple[object, ...]:
            service = now.plant.services.get(run.request.service)
            is_leisurely = run.request.goal in ("protect", "revert")
            return is_leisurely, -(service.priority if service else 0), run.request.automatic, run.status.created_s

        for run in sorted((run for run in self._records.runs() if run.status.phase == Phase.PENDING), key=urgency):
            # The route of one that waits for room is chosen again when there is some.
            if run.awaits_room and not run.request.cancelled_by and lacks_room(run.record, now):
                continue
            # Its alarm is from before a restart, and may be over.
            state = self._records.services.get(run.request.service) if run.request.trigger else None
            if state and self._health.is_unheard(state.working) and not self._health.alarms_on(state.working):
                continue
            if self._review(run, now) or run.status.phase != Phase.PENDING:
                self._records.save(run)
                self._wake(run)

    def _review(self, run: Run, now: Situation) -> bool:
        """Returns whether its hold is worth a write."""
        began_s, was_held = self._clock.monotonic_s(), run.status.hold is not None
        before = (run.status.hold, run.status.new and run.status.new.route, run.announced[2:])
        if awaited := run.awaited_step:
            run.stopwatch.waited(awaited, began_s, run.awaited_person)
        self._consider(run, now)
        has_begun_or_ended = run.status.phase != Phase.PENDING
        if not awaited and (has_begun_or_ended or run.awaited_step):
            run.stopwatch.waited("playbook", began_s) if was_held else run.stopwatch.worked("reconcile", began_s)
        if has_begun_or_ended:
            run.stopwatch.worked("route")
        is_fleeting = run.status.hold is not None and run.status.hold.by == Obstacle.LOCATING
        after = (run.status.hold, run.status.new and run.status.new.route, (run.request.goal,))
        return before != after and not is_fleeting

    def _consider(self, run: Run, now: Situation) -> None:
        if run.request.cancelled_by:
            run.enter(Phase.CANCELLED, f"cancelled by {run.request.cancelled_by}")
            return
        if run.request.service in self._records.departed and run.request.goal in RETIRING:
            self._retire(run, now)
            return
        if run.request.service not in now.plant.services:
            run.enter(Phase.REFUSED, f"there is no service {run.request.service}")
            return
        if overtaken := self._overtaken(run):
            run.enter(Phase.REFUSED, overtaken)
            return
        run.status.asks_first = now.asks_first(run.request)
        due_s = self._records.services[run.request.service].revert_at_s
        if run.request.automatic and run.request.goal == "revert" and (due_s is None or now.now_s < due_s):
            run.enter(Phase.CANCELLED, "the service has moved again since its wait-to-restore ended")
            return
        try:
            if run.request.goal == "retire":
                raise InputError(f"{run.request.service} is still in the config")
            if run.request.goal in ("adopt", "release"):
                self._hand_over(run, now)
                return
            if not self._busy(run) and self._changes_nothing(run, now):
                run.enter(Phase.COMPLETED, "it is off those spans already, so nothing was moved")
                return
            hold = self._busy(run) or self._obstacle(run, now)
        except InputError as error:
            run.enter(Phase.REFUSED, str(error))
            return
        if hold is None and run.status.method == "drain":
            # The route is chosen once the traffic has left, when more is known of the fault.
            run.status.started_s, run.status.new = self._clock.now_s(), None
            run.enter(Phase.UNDRAIN if run.request.goal == "undrain" else Phase.DRAIN)
        elif hold is None:
            run.status.started_s = self._clock.now_s()
            run.status.joined = run.status.was_lit
            lighting = Phase.MAKE if run.status.method == "make-before-break" else Phase.STAGE
            run.enter(Phase.VERIFY if run.status.was_lit else lighting)
        elif run.request.automatic or hold.by in QUEUES:
            run.status.hold = hold
        else:
            # A person wants an answer now, not a move at some later moment.
            run.enter(Phase.REFUSED, hold.reason)

    def _obstacle(self, run: Run, now: Situation) -> Hold | None:
        service, request = now.plant.services[run.request.service], run.request
        if request.goal == "undrain":
            run.status.method = "drain"
            return before_write(run.record, now)
        if service.moves_by_drain and request.may_await_repair:
            with suppress(NoRouteError):
                self._planner.propose(run, now.closed_spans(request))
            return before_drain(run.record, now)
        return self._gathering(run, now) or self._plan(run, now) or outage_hold(run)

    def _overtaken(self, run: Run) -> str | None:
        """A person who asks for a move off the present route must not undo another that has got there first."""
        request, working = run.request, self._records.services[run.request.service].working
        if request.is_leaders or not (request.from_route or (request.goal == "move" and not request.avoid)):
            return None
        others = [one for one in self._records.recent() if one.request.service == request.service]
        if request.from_route not in (None, working.route):
            moves = (one for one in others if one.status.switched_s is not None)
            last = max(moves, key=lambda one: one.status.switched_s or 0, default=None)
            mover = f"{last.request.requested_by} has moved it ({last.name})" if last else "it has been moved"
            return f"{mover}, and it now runs over {working.route_text}"
        for other in self._records.runs():
            is_moving = other.request.goal in _MOVES and other.status.phase in _ON_ITS_WAY and not other.awaits_a_person
            is_meant = other.request.service == request.service and not other.request.cancelled_by
            if is_meant and is_moving and other.status.old == working and not other.status.returning:
                return f"{other.request.requested_by} is already moving it ({other.name})"
        return None

    def _changes_nothing(self, run: Run, now: Situation) -> bool:
        request, working = run.request, self._records.services[run.request.service].working
        if request.trigger or request.goal != "move" or not request.avoid:
            return False
        return suspect_spans(now.plant, request, working).isdisjoint(now.plant.spans(working))

    def _hand_over(self, run: Run, now: Situation) -> None:
        name = run.request.service
        if busy := self._busy(run):
            raise InputError(busy.reason)
        state = with_ownership(self._records.services[name], now.plant.services[name], run.request)
        self._records.change_service(name, run, working=state.working, standby=state.standby)
        run.enter(Phase.COMPLETED)

    def _retire(self, run: Run, now: Situation) -> None:
        """The audits remove its paths, as they do any leftover."""
        state = self._records.departed[run.request.service]
        if run.request.goal == "release":
            self._records.retire(state.name)
            run.enter(Phase.COMPLETED)
        elif lack := next(filter(None, map(now.plant.lack_of, state.made)), None):
            run.enter(Phase.REFUSED, f"the config no longer has {lack}, so its paths can only be released")
        elif now.autonomy == "observe":
            run.enter(Phase.REFUSED, "Forelight only observes; set `autonomy` to approve, prepare or act")
        else:
            changes = {"working": state.home, "standby": None, "leftovers": state.made}
            self._records.change_service(state.name, run, retired_by=run.request.requested_by, **changes)
            run.enter(Phase.COMPLETED)

    def _busy(self, run: Run) -> Hold | None:
        for other in self._records.runs():
            if other.request.service == run.request.service and other.status.phase != Phase.PENDING:
                is_waiting = other.request.goal == "prepare" or other.awaits_a_person
                if not run.request.automatic and is_waiting and run.request.goal in _MOVES:
                    self._cancel(other)
                return Hold(by=Obstacle.BUSY, reason=f"{other.name} is under way")
        return None

    def _plan(self, run: Run, now: Situation) -> Hold | None:
        if run.request.automatic and (guard := before_start(run.record, now)) and guard.by == Obstacle.MOVES_AT_ONCE:
            return guard
        try:
            self._planner.propose(run, now.closed_spans(run.request))
        except NoRouteError as error:
            guard = before_start(run.record, now)
            if guard is None and self._displaces_others(run, now):
                return Hold(by=Obstacle.PRIORITY, reason="less important services are giving up their standbys")
            if guard and not run.request.automatic and guard.by not in QUEUES:
                return guard
            return Hold(by=Obstacle.NO_SAFE_ROUTE, reason=f"no safe route: {error}")
        return before_start(run.record, now)

    def _displaces_others(self, run: Run, now: Situation) -> bool:
        """Free spectrum that less important services hold but do not use yet, if that would give `run` a route."""
        priority = now.plant.services[run.request.service].priority
        lesser = {
            Holder("restoration", other.name): other
            for other in self._records.runs()
            if other.request.automatic
            and other.status.phase in _UNUSED
            and other.status.method == "make-before-break"
            and now.plant.services[other.request.service].priority < priority
        }
        try:
            self._planner.propose(run, now.closed_spans(run.request), ignoring=lesser)
        except NoRouteError:
            return False
        wanted = run.new
        for fibre in now.plant.fibres(wanted.route, wanted.ports):
            for holder, mask in self._records.reservations.on(fibre).items():
                if holder in lesser and mask & wanted.slots.mask:
                    self._cancel(lesser[holder])
        return True

    def _gathering(self, run: Run, now: Situation) -> Hold | None:
        trigger, state = run.request.trigger, self._records.services[run.request.service]
        if trigger is None or state.standby or abs(now.now_s - trigger.time_s) >= MAX_GATHER_S:
            return None
        if trigger.cause is None:
            return Hold(by=Obstacle.LOCATING, reason="reading the powers along the route")
        priority = now.plant.services[state.name].priority
        known = {other.request.service for other in self._records.runs()}
        for name in self._records.reservations.services_on(state.working.route):
            if name not in known and now.plant.services[name].priority > priority:
                ports = self._records.services[name].working.ports
                if any(self._health.has_no_news(port.device, trigger.time_s) for port in ports):
                    self._health.awaited = True
                    return Hold(by=Obstacle.PRIORITY, reason=f"waiting for news of {name}, which is more important")
        return None

    def _cancel(self, run: Run) -> None:
        if not run.request.cancelled_by:
            self._records.amend(run, cancelled_by=FORELIGHT)
            self._wake(run)
