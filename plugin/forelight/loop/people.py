"""People come first. Before a loss of signal is taken for a fault, the devices are asked whether someone meant it."""

import math
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from forelight.drivers.context import Context
from forelight.network.lightpath import Lightpath
from forelight.restoration.health import Health
from forelight.restoration.record import FORELIGHT, Intervention, InterventionKind, Obstacle, Phase, ServiceState
from forelight.restoration.records import Records
from forelight.restoration.roles import Inquiry, Inspection, Inspector
from forelight.restoration.run import Run
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner, result_of
from forelight.telemetry.reads import Reads

PATIENCE_S = 3.0
"""With a few replies' time. A device that hangs must not keep traffic down; its late answer still stops a move."""
REPLIES_AWAITED = 4
LOOK_LASTS_S = 2.0
LOOK_AGAIN_S = 30.0
SET_UPS_AWAITED = 2
"""A path that someone has just configured is dark for a while. After this long, that is a fault like any other."""
MOST_IDLE_LOOKS = 8
"""At a time, into services that have lost nothing, since looks make polls later."""
_WEIGHTY = (Phase.STAGE, Phase.MAKE, Phase.BREAK)


@dataclass
class _Look:
    path: str
    began_s: float
    asked_s: float
    """On the monotonic clock."""
    is_of_a_loss: bool
    is_first: bool
    """Of this loss."""
    answered: Future[None] = field(default_factory=Future)
    """Or no longer waited for."""
    answered_s: float = math.inf
    has_ended: bool = False


class People:
    def __init__(
        self,
        context: Context,
        owner: Owner,
        records: Records,
        health: Health,
        reads: Reads,
        inspector: Inspector | None,
    ) -> None:
        self.on_change: Callable[[str], None] = lambda service: None
        self._context, self._plant, self._clock, self._owner = context, context.plant, owner.clock, owner
        self._records, self._health, self._reads, self._inspector = records, health, reads, inspector
        self._looks: dict[str, _Look] = {}
        self._whole_since_s: dict[str, float] = {}
        self._rebooted: dict[str, set[str]] = {}
        self._started_s = self._clock.now_s()

    def review(self, troubled: Collection[str]) -> set[str]:
        """Has each new alarm or stale reading looked into. Returns the services whose loss is not yet explained."""
        services = self._records.services
        for name, look in list(self._looks.items()):
            state = services.get(name)
            look.is_of_a_loss &= bool(state and self._lost_s(state.working))
            is_recent = self._clock.monotonic_s() <= look.answered_s + LOOK_LASTS_S
            if look.has_ended and not is_recent and not (state and (state.intervention or name in troubled)):
                del self._looks[name]
                self._rebooted.pop(name, None)
        room = MOST_IDLE_LOOKS - sum(not (look.is_of_a_loss or look.answered.done()) for look in self._looks.values())
        for state in (services[name] for name in sorted(troubled) if not services[name].intervention):
            if self._lost_s(state.working) and not self._has_looked(state):
                self._begin(state, Urgency.RESTORATION)
            elif room > 0 and self._has_new_sign(state):
                self._begin(state, Urgency.POLL)
                room -= 1
        return {name for name, look in self._looks.items() if look.is_first and not look.answered.done()}

    def round(self) -> None:
        """An intervention ends once the service has its signal back, on the path that the devices show."""
        for state in [state for state in self._records.services.values() if state.half_built]:
            if self._is_lit(state.working):
                self._records.change_service(state.name, half_built=None)
        for state in [state for state in self._records.services.values() if state.intervention]:
            look = self._looks.get(state.name)
            if look is None or self._is_lit(state.working) or self._clock.now_s() >= look.began_s + LOOK_AGAIN_S:
                self._begin(state, Urgency.POLL)

    def look_into(self, service: str) -> None:
        """For a service that seems to run elsewhere, though it has lost nothing."""
        if self._records.leading and (state := self._records.services.get(service)):
            self._begin(state, Urgency.AUDIT)

    async def look_again(self, service: str) -> None:
        """Returns once the devices have answered, or are no longer waited for."""
        if (state := self._records.services.get(service)) and (look := self._begin(state, Urgency.POLL)):
            await result_of(look.answered)

    def read_s(self, service: str) -> list[tuple[float, float]]:
        """When the devices were last asked, for the ledger."""
        look = self._looks.get(service)
        return [(look.asked_s, look.answered_s)] if look and look.answered.done() else []

    def before_step(self, run: Run) -> None:
        """Someone may step in between two polls, or while a path that is dark already is being replaced.

        The step's own reads go out beside this look. Only its writes wait for it.
        """
        state, status = self._records.services[run.request.service], run.status
        signs_s = self._signs_s(state.working)
        signs_s += [run.phase_began_s] if status.phase == Phase.ROLLBACK and status.switched_s is not None else []
        # A standby that the selectors have already is theirs to take, so the switch to it need not wait.
        is_weighty = status.phase in _WEIGHTY or (
            status.phase == Phase.VERIFY and not (status.was_lit or run.has_joined)
        )
        # A swing on its way back has no other way out of a step that keeps failing.
        is_stuck = status.returning and status.hold is not None and status.hold.by == Obstacle.DEVICE
        look = self._looks.get(state.name)
        # Levelling takes minutes, and a path that is dark already gives no new sign.
        is_due = not run.next_stage or (signs_s and look and self._clock.now_s() >= look.began_s + LOOK_AGAIN_S)
        if state.intervention or not (is_stuck or (is_due and (signs_s or is_weighty))):
            return
        is_old = look and self._clock.monotonic_s() > look.answered_s + LOOK_LASTS_S
        if look is None or is_old or look.path != state.working.name or look.began_s < max(signs_s, default=-math.inf):
            look = self._begin(state, Urgency.RESTORATION)
        run.inspected = look.answered if look else None

    def _lost_s(self, path: Lightpath) -> list[float]:
        return [alarm.time_s for alarm in self._health.alarms_on(path) if alarm.is_failure]

    def _stale_s(self, path: Lightpath) -> list[float]:
        """A receiver whose interfaces were deleted is no longer measured, and so raises no alarm."""
        stale, unreachable = self._health.stale, self._health.unreachable
        return [stale[port.subject] for port in path.ports if port.subject in stale and port.device not in unreachable]

    def _is_lit(self, path: Lightpath) -> bool:
        readings = self._health.readings(path)
        return len(readings) == 2 and not (any(one.loss_of_signal for one in readings) or self._lost_s(path))

    def _signs_s(self, path: Lightpath) -> list[float]:
        return self._lost_s(path) + self._stale_s(path)

    def _has_new_sign(self, state: ServiceState) -> bool:
        last, signs_s = self._looks.get(state.name), self._signs_s(state.working)
        if last is None:
            return bool(signs_s or self._health.alarms_on(state.working))
        return last.has_ended and last.began_s < max(signs_s, default=-math.inf)

    def _has_looked(self, state: ServiceState) -> bool:
        look = self._looks.get(state.name)
        return look is not None and look.is_of_a_loss and look.path == state.working.name

    def _begin(self, state: ServiceState, urgency: Urgency) -> _Look | None:
        name, path, last = state.name, state.working, self._looks.get(state.name)
        if self._inspector is None or not self._records.leading:
            return None
        if last and not last.has_ended:
            return last
        is_lost = bool(self._lost_s(path))
        is_first = is_lost and not self._has_looked(state)
        look = self._looks[name] = _Look(path.name, self._clock.now_s(), self._clock.monotonic_s(), is_lost, is_first)
        self._owner.run(("inspect", name), partial(self._inspect, state, look, urgency))
        reply_s = max(self._reads.paces[port.device].response_s for port in path.ports)
        patience_s = PATIENCE_S * self._clock.speed + REPLIES_AWAITED * reply_s
        self._owner.run(("inspected", id(look)), partial(self._stop_waiting, name, look), patience_s)
        return look

    def _stop_waiting(self, service: str, look: _Look) -> None:
        if not look.answered.done():
            look.answered_s = self._clock.monotonic_s()
            look.answered.set_result(None)
            self.on_change(service)

    async def _inspect(self, state: ServiceState, look: _Look, urgency: Urgency) -> None:
        name, path, version = state.name, state.working, self._plant.version
        try:
            if self._inspector and (service := self._plant.services.get(name)):
                moves = (run.status.new for run in self._runs_of(name) if run.status.phase != Phase.PENDING)
                others = (*state.lit[1:], *state.leftovers, *(one for one in moves if one and one.name != path.name))
                silent, is_swinging = frozenset(self._health.unreachable), self._is_swinging(name)
                is_taken_down, lit_s = self._is_taken_down(name, path), self._lit_s(path)
                inquiry = Inquiry(service, path, others, silent, lit_s, is_swinging, is_taken_down, state.leftovers)
                found = await self._owner.call(urgency, self._inspector.inspect, inquiry)
                now = self._records.services.get(name)
                # Forelight itself may have changed the path meanwhile.
                may_be_ours = found.elsewhere and is_taken_down and not self._is_taken_down(name, path)
                if now and now.working.name == path.name and is_swinging == self._is_swinging(name) and not may_be_ours:
                    self._take(now, found)
        except LookupError:
            if version == self._plant.version:
                raise
        finally:
            look.has_ended = True
            self._stop_waiting(name, look)

    def _lit_s(self, path: Lightpath) -> float:
        """The path had a signal no later than this, as far as this process has seen."""
        alarms = (alarm for alarm in self._health.alarms_on(path) if alarm.is_failure)
        began_s = min([*(alarm.since_s for alarm in alarms), *self._stale_s(path)], default=math.inf)
        unseen_s = self._context.config.poll_period_s + max(
            self._reads.paces[one.device].refresh_s for one in path.ports
        )
        return max(began_s - 2 * unseen_s, self._started_s)

    def _take(self, state: ServiceState, found: Inspection) -> None:
        now_s, standing = self._clock.now_s(), state.intervention
        by_hand = [one for one in found.alterations if one.kind != "rebooted" or standing]
        is_removed = any(one.kind == "removed" for one in by_hand)
        if found.elsewhere:
            self._follow(state, found.elsewhere, is_former_whole=not found.alterations)
        elif is_removed and state.standby and self._is_moved_back(state):
            self._follow(state, state.standby, is_former_whole=False)
        elif by_hand:
            self._whole_since_s.pop(state.name, None)
            reason = "; ".join(one.what for one in by_hand[:3])
            if standing is None or standing.reason != reason:
                self._mark(state, "removed" if is_removed else "shut-down", reason)
        elif standing and self._is_lit(state.working):
            self._end(state, "its signal is back")
        elif standing and self._is_swinging(state.name):
            self._end(state, "its line ports are in service")
        elif standing:
            waits = self._context.config.waits
            awaited_s = SET_UPS_AWAITED * waits.set_up_s(len(state.working.route))
            if now_s > self._whole_since_s.setdefault(state.name, now_s) + awaited_s:
                self._end(state, "it is configured and in service, so its loss is taken for a fault")
        for one in found.alterations if not (by_hand or found.elsewhere) else ():
            if one.device not in (told := self._rebooted.setdefault(state.name, set())):
                told.add(one.device)
                self._context.events.emit("device.lost-config", now_s, one.device, service=state.name, reason=one.what)

    def _is_moved_back(self, state: ServiceState) -> bool:
        """In the middle of a move, which keeps the audits from following the selectors."""
        is_moving = any(run.status.phase != Phase.PENDING for run in self._runs_of(state.name))
        return is_moving and self._health.carrying(state) == state.lit[1:] and self._is_lit(state.lit[-1])

    def _follow(self, state: ServiceState, path: Lightpath, is_former_whole: bool) -> None:
        """What is left of the former path stays as it is."""
        for run in self._runs_of(state.name):
            if run.status.phase == Phase.PENDING:
                continue
            status = run.status
            if status.method != "make-before-break" or (status.switched_s is None and path.ports == run.old.ports):
                status.old, status.switched_s, status.returning = path, None, False
                run.enter(Phase.ROLLBACK, f"someone else has moved {state.name}")
                self._records.save(run)
                self._records.amend(run, cancelled_by=run.request.cancelled_by or FORELIGHT)
            else:
                self._records.give_up(run, f"someone else has moved {state.name}; its paths stay as they are")
        for leftover in self._records.services[state.name].leftovers:
            if leftover.ownership == "adopted" and leftover.ports == path.ports and leftover.runs_like(path):
                self._records.set_leftover(leftover, is_left=False)
        lit = self._records.services[state.name].lit[0 if is_former_whole else 1 :]
        # Whoever moved it may have taken the standby down too. The audits look for one that is not ours.
        unowned = {"ownership": "foreign", "objects": ()}
        standby = next((one.model_copy(update=unowned) for one in lit if one.ports != path.ports), None)
        self._records.change_service(state.name, working=path, standby=standby, revert_at_s=None)
        self._whole_since_s[state.name] = self._clock.now_s()
        reason = f"it now runs over {path.route_text}, on slots {path.slots}"
        self._mark(state, "moved", reason, route=list(path.route))

    def _mark(self, state: ServiceState, kind: InterventionKind, reason: str, **details: object) -> None:
        now_s, runs, standing = self._clock.now_s(), self._runs_of(state.name), state.intervention
        interrupted = standing.interrupted if standing and kind != "moved" else tuple(run.name for run in runs)
        found = Intervention(kind=kind, reason=reason, time_s=now_s, interrupted=interrupted)
        self._records.change_service(state.name, intervention=found)
        for run in runs:
            # A request to move it was about the path that it has left.
            is_outdated = run.request.is_leaders or (kind == "moved" and run.request.goal in ("move", "revert"))
            if run.status.phase == Phase.PENDING and is_outdated and not run.request.cancelled_by:
                self._records.amend(run, cancelled_by=FORELIGHT)
        self._context.events.emit("intervention.found", now_s, state.name, kind=kind, reason=reason, **details)
        self.on_change(state.name)

    def _end(self, state: ServiceState, reason: str) -> None:
        self._whole_since_s.pop(state.name, None)
        self._records.change_service(state.name, intervention=None)
        for run in self._runs_of(state.name):
            # It may have been levelled while its lasers were off.
            if run.status.phase == Phase.VERIFY and not run.was_verified:
                run.enter(Phase.SETTLE)
                self._records.save(run)
        self._context.events.emit("intervention.ended", self._clock.now_s(), state.name, reason=reason)
        self.on_change(state.name)

    def _runs_of(self, service: str) -> list[Run]:
        return [run for run in self._records.runs() if run.request.service == service]

    def _is_taken_down(self, service: str, path: Lightpath) -> bool:
        return any(_has_taken_down(run, path) for run in self._runs_of(service))

    def _is_swinging(self, service: str) -> bool:
        """Its one path is then being taken down by Forelight itself, or was left unfinished by it."""
        if (state := self._records.services.get(service)) and state.half_built == state.working.name:
            return True
        statuses = (run.status for run in self._runs_of(service))
        return any(one.method != "make-before-break" and one.switched_s is not None for one in statuses)


def _has_taken_down(run: Run, path: Lightpath) -> bool:
    """Whether a swing has removed this path, and has not begun to build it again."""
    is_removed = run.has_swung or (run.status.returning and run.status.phase == Phase.BREAK)
    # The service's state is saved before the move's, so after a crash it may name the new path already.
    return is_removed and not (run.status.new and run.status.new.name == path.name)
