"""The swing, for a service with one line port: stage, wait, break, make, settle, verify. It costs an outage."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from forelight.alarms.alarm import FAILURES
from forelight.errors import BusyError, RefusedError, UnreachableError
from forelight.network.lightpath import Lightpath
from forelight.restoration.record import Hold, Obstacle, Phase
from forelight.restoration.roles import Work
from forelight.restoration.run import Run
from forelight.restoration.sequence import RECHECK_S, RETRY_S, Sequence
from forelight.telemetry.reading import BLOCKS_HOLD_S

_STAYS = "it stays, as going back would cost another outage"


@dataclass(frozen=True)
class Swing(Sequence):
    """Once the old path is gone, rolling back means swinging again, the other way."""

    has_route: Callable[[Run, frozenset[str]], bool]
    propose: Callable[[Run, frozenset[str]], None]

    async def step(self, run: Run) -> float:
        return await {
            Phase.STAGE: self.stage,
            Phase.READY: self.stand_by,
            Phase.BREAK: self.break_old,
            Phase.MAKE: self.make,
            Phase.SETTLE: self.settle,
            Phase.VERIFY: self.verify,
            Phase.ROLLBACK: self.roll_back,
        }[run.status.phase](run)

    async def stage(self, run: Run) -> float:
        if (wait_s := await self.drive(run, self.paths.stage, run.new, run.old)) is not None:
            return wait_s
        run.enter(Phase.READY)
        return 0

    async def stand_by(self, run: Run) -> float:
        self.refuse_suspect_route(run)
        if not self.may_move(run):
            return RECHECK_S
        asked = run.request
        if hold := await self.outage_hold(run):
            run.status.hold = hold
            return RETRY_S if asked.accept_outage else RECHECK_S
        # The last chance to find a device dead, or the new route spoilt, at no cost.
        await self.write(run, self.paths.stage, Work(run.new, other=run.old))
        self._require_both_ends(run)
        if run.request.cancelled_by or run.request.goal != asked.goal:
            return 0  # It was called off while the devices were being asked.
        run.status.switched_s = self.clock.now_s()
        self.note_outage(run)
        run.enter(Phase.BREAK)
        return 0

    async def outage_hold(self, run: Run) -> Hold | None:
        """Why the light may not be taken away now."""
        if not run.request.accept_outage:
            return Hold(by=Obstacle.OUTAGE, reason="with one line port, it waits for the path to fail")
        if _is_for_lost_traffic(run) and not await self._is_losing_traffic(run):
            return Hold(by=Obstacle.OUTAGE, reason="with one line port, it waits until traffic is really lost")
        return None

    async def is_in_use_again(self, run: Run) -> bool | None:
        """The path may have recovered in a pause or a restart before the break. None if that cannot be told yet."""
        if not _is_for_lost_traffic(run):
            return False
        verdict = await self.signal(run, run.old)
        return verdict.measured and not verdict.is_lost

    async def break_old(self, run: Run) -> float:
        is_in_use = run.next_stage == 0 and not run.status.returning and await self.is_in_use_again(run)
        if is_in_use is None:
            return RETRY_S
        if is_in_use:
            run.status.switched_s = run.status.outage_s = None
            run.enter(Phase.READY)
            return RETRY_S
        if run.status.returning:
            self._require_both_ends(run)  # Or nothing would show that someone has built the path anew.
        # Before the old path can be built again, nothing of it may be left.
        remove = partial(self.drive, run, self.paths.remove) if run.status.returning else partial(self.remove, run)
        if (wait_s := await remove(run.old, run.new)) is not None:
            return wait_s
        run.enter(Phase.MAKE)
        return 0

    async def make(self, run: Run) -> float:
        source, target = self._from_to(run)
        try:
            if (wait_s := await self.drive(run, self.paths.make, target, source)) is not None:
                return wait_s
        except RefusedError as error:
            if isinstance(error, BusyError) or not (run.status.returning and self._goes_forward(run, error)):
                raise
            return 0
        if not run.status.returning:
            self.refuse_suspect_route(run)
        run.enter(Phase.SETTLE)
        return 0

    async def settle(self, run: Run) -> float:
        source, target = self._from_to(run)
        if (wait_s := await self.drive(run, self.paths.settle, target, source)) is not None:
            return wait_s
        run.enter(Phase.VERIFY)
        return 0

    async def verify(self, run: Run) -> float:
        if run.status.returning:
            return await self._await_old_light(run)
        try:
            if not await self.verified(run):
                return RETRY_S
        except RefusedError as error:
            # Swinging back would cost a second outage, so only a path that carries nothing is given up.
            verdict = await self.signal(run, run.new)
            if verdict.problem and verdict.measured:
                raise
            run.status.reason = f"{error}; {_STAYS}"
        self._end_outage(run, run.new)
        return self.complete(run)

    async def roll_back(self, run: Run) -> float:
        has_failed_late = run.status.failed and run.status.switched_s is not None and run.next_stage == 0
        if has_failed_late and not (await self.signal(run, run.new)).problem:
            run.status.failed, run.status.reason = False, f"{run.status.reason}; {_STAYS}"
            self._end_outage(run, run.new)
            return self.complete(run)
        if (wait_s := await self.remove(run, run.new, run.old)) is not None:
            return wait_s
        if run.status.switched_s is None:
            return self.rolled_back(run)
        self.records.set_leftover(run.old, run, is_left=False)
        run.status.returning = True
        run.enter(Phase.BREAK)
        return 0

    def rolled_back(self, run: Run) -> float:
        run.enter(Phase.ROLLED_BACK)
        return 0

    def _require_both_ends(self, run: Run) -> None:
        for port in run.old.ports:
            if problem := self.health.unreachable.get(port.device):
                raise UnreachableError(problem)

    def _goes_forward(self, run: Run, error: RefusedError) -> bool:
        """Someone may have taken the old path's spectrum meanwhile. Then only a new path brings the traffic back."""
        closed = self.situation().closed_spans(run.request)
        if run.troubled_for_s() < self.settings.retry_after_s or not self.has_route(run, closed):
            return False
        self.propose(run, closed)
        # All that is left of the old path is what was made in trying to build it again.
        run.status.old = run.old.model_copy(update={"ownership": "made", "objects": ()})
        run.status.returning, run.status.failed, run.status.irreversible = False, False, True
        run.enter(Phase.BREAK, f"the old path cannot be built again: {error}")
        return True

    async def _is_losing_traffic(self, run: Run) -> bool:
        """With light, it takes two reads in a row. The first few may show blocks that were lost a poll period ago."""
        verdict, was_lost = await self.signal(run, run.old), run.was_losing_traffic
        run.was_losing_traffic = verdict.is_lost
        has_lasted = run.troubled_for_s() >= BLOCKS_HOLD_S and was_lost
        return verdict.is_dark or (verdict.is_lost and has_lasted)

    async def _await_old_light(self, run: Run) -> float:
        """A path that was levelled in the dark stays dark once its fibre is mended. So level it until light comes."""
        verdict = await self.signal(run, run.old)
        is_dark = verdict.problem and verdict.measured and verdict.margin_db is None
        others = (other.request for other in self.records.runs() if other is not run)
        is_asked_for = any(other.service == run.request.service and not other.automatic for other in others)
        # Once a person has rejected the move, no other follows it for the same fault.
        may_try_again = not (run.request.trigger and run.request.rejected_by)
        closed = self.situation().closed_spans(run.request)
        has_way_out = is_asked_for or (may_try_again and self.has_route(run, closed))
        if is_dark and not has_way_out:
            run.status.hold = Hold(
                by=Obstacle.OLD_PATH, reason=f"the old path is built again, but has {verdict.problem}"
            )
            if run.troubled_for_s() >= self.settings.retry_after_s:
                run.enter(Phase.SETTLE)
            return RECHECK_S
        self._end_outage(run, run.old)
        return self.rolled_back(run)

    def _end_outage(self, run: Run, working: Lightpath) -> None:
        swing_s = max(self.clock.now_s() - (run.status.switched_s or 0), 0)
        was_empty = run.status.drain and run.status.drain.was_empty
        run.status.outage_s = None if was_empty else round((run.status.outage_s or 0) + swing_s, 3)
        self.health.start_afresh(working)
        self.records.change_service(run.request.service, run, working=working)
        self.records.on_service_change(run.request.service)

    def _from_to(self, run: Run) -> tuple[Lightpath, Lightpath]:
        return (run.new, run.old) if run.status.returning else (run.old, run.new)


def _is_for_lost_traffic(run: Run) -> bool:
    return run.request.trigger is not None and run.request.trigger.kind in FAILURES
