"""The reconciler: runs a restoration's steps, saves it after each, and decides what a failure leads to."""

from collections.abc import Callable, Mapping

from forelight.clock import Clock
from forelight.errors import BusyError, DeviceError, StoreError, UnreachableError, WritesStoppedError, describe_failure
from forelight.events import EventStream
from forelight.restoration.guards import before_write, intervened
from forelight.restoration.ledger import Step
from forelight.restoration.make_before_break import MakeBeforeBreak
from forelight.restoration.record import FORELIGHT, Hold, Obstacle, Phase
from forelight.restoration.records import Records
from forelight.restoration.run import Run
from forelight.restoration.sequence import RECHECK_S, RETRY_S
from forelight.restoration.swing import Swing

_STOPS = (Obstacle.OBSERVE, Obstacle.PAUSE, Obstacle.INTERVENTION)
_PASSING = (*_STOPS, Obstacle.DEVICE)
_STEP_OF: dict[Phase, Step] = {
    Phase.DRAIN: "drain",
    Phase.UNDRAIN: "undrain",
    Phase.STAGE: "make",
    Phase.MAKE: "make",
    Phase.SETTLE: "settle",
    Phase.VERIFY: "verify",
    Phase.READY: "persistence",
    Phase.SWITCH: "switch",
    Phase.SOAK: "soak",
    Phase.BREAK: "break",
    Phase.ROLLBACK: "rollback",
}


class Reconciler:
    def __init__(
        self,
        records: Records,
        sequences: Mapping[str | None, MakeBeforeBreak | Swing],
        clock: Clock,
        events: EventStream,
        patience_s: float,
        before_step: Callable[[Run], None],
    ) -> None:
        self._before_step = before_step
        self._events = events
        self._records = records
        self._sequences = sequences
        self._clock = clock
        self._patience_s = patience_s

    async def reconcile(self, run: Run, on_progress: Callable[[Phase], None]) -> float | None:
        """Go as far as possible without waiting. Returns the seconds until there is more to do."""
        if run.record.finished or not self._records.holds(run):
            return None
        run.wake()
        if run.status.started_s is not None and all(row.step != "record" for row in run.status.ledger):
            await self._records.saved(run)
            run.stopwatch.worked("record")
        while True:
            status = run.status
            before = (status.phase, status.hold, status.stage, status.new, status.old)
            step: Step = "rollback" if status.returning and status.phase != Phase.UNDRAIN else _STEP_OF[status.phase]
            awaited = run.awaited_step
            wait_s = await self._attempt(run)
            if awaited and awaited == run.awaited_step:
                step = awaited
            # The step that ends the wait for a confirmation is not booked as part of that wait.
            last_look: Step = "drain" if status.method == "drain" else "reconcile"
            run.stopwatch.worked(last_look if step == "persistence" and status.phase != Phase.READY else step)
            if (
                before[:2] != (status.phase, status.hold)
                or (wait_s > 0 and before[2] != status.stage)
                or before[3:] != (status.new, status.old)
            ):
                self._records.save(run)
                on_progress(before[0])
            if run.record.finished:
                return None
            if wait_s > 0:
                run.sleep(step, wait_s)
                return wait_s

    async def _attempt(self, run: Run) -> float:
        status = run.status
        sequence = self._sequences[status.method]
        if not self._records.holds(run):
            raise WritesStoppedError("this move is no longer this process's")
        if hold := before_write(run.record, sequence.situation()):
            status.hold = hold
            return RECHECK_S
        reversible = status.can_roll_back
        if (by := run.request.cancelled_by) and reversible and not status.irreversible:
            run.enter(Phase.ROLLBACK, "no longer needed" if by == FORELIGHT else f"cancelled by {by}")
            return 0
        if (remaining_s := run.not_before_s - self._clock.now_s()) > 1e-6:
            status.hold = None if status.hold and status.hold.by in _STOPS else status.hold
            return remaining_s
        try:
            hold = status.hold
            self._before_step(run)
            wait_s = await sequence.step(run)
            if status.hold is hold and hold and hold.by in _PASSING:
                status.hold = run.troubled_since_s = None
        except WritesStoppedError as error:
            if not self._records.holds(run):
                raise
            status.hold = intervened(run.record, sequence.situation()) or Hold(by=Obstacle.PAUSE, reason=str(error))
            return RETRY_S
        except DeviceError as error:
            return self._after_failure(run, error, reversible)
        except StoreError:
            raise
        except Exception as error:
            # Nobody knows what it did to the devices, just as when one does not answer.
            failure = UnreachableError(describe_failure(error))
            if status.hold != Hold(by=Obstacle.DEVICE, reason=str(failure)):
                self._events.emit("loop.error", self._clock.now_s(), "loop", job=run.name, reason=str(failure))
            return self._after_failure(run, failure, reversible)
        return wait_s

    def _after_failure(self, run: Run, error: DeviceError, reversible: bool) -> float:
        status = run.status
        may_pass = isinstance(error, UnreachableError | BusyError)
        is_patient = may_pass and run.troubled_for_s() < self._patience_s
        # Silence is no reason to move traffic back to a path that was failing.
        has_moved = status.method == "make-before-break" and status.phase in (Phase.SOAK, Phase.BREAK)
        if is_patient or not reversible or (may_pass and has_moved):
            status.hold = Hold(by=Obstacle.DEVICE, reason=str(error))
            return RETRY_S if is_patient else RECHECK_S
        status.failed = True
        run.enter(Phase.ROLLBACK, str(error))
        return RETRY_S if status.irreversible else 0
