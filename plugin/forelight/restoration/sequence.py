"""What the two sequences of steps, make-before-break and the swing, have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from forelight.clock import Clock
from forelight.errors import DeviceError, RefusedError, WritesStoppedError
from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath
from forelight.network.plant import Plant
from forelight.restoration.guards import Situation, before_switch, intervened
from forelight.restoration.health import Health
from forelight.restoration.planning import suspect_spans
from forelight.restoration.record import Phase
from forelight.restoration.records import Records
from forelight.restoration.roles import PathDriver, Position, Progress, Selector, Work
from forelight.restoration.run import Run
from forelight.restoration.settings import RestorationSettings
from forelight.restoration.verification import Verdict, Verifier
from forelight.scheduling import Urgency
from forelight.scheduling.metering import DeviceMeter, charged_to
from forelight.scheduling.owner import Owner, result_of

RETRY_S = 1.0
RECHECK_S = 5.0
NEIGHBOUR_DROP_DB = 1.0
VERDICT_LASTS_S = 2.0
SAME_BEAT_S = 0.01
"""The two ends of a service are polled at one moment, but not in one instant."""

Result = TypeVar("Result")


@dataclass(frozen=True)
class Sequence:
    """Each step does what it can now. It returns the seconds to wait, or 0 to go straight on."""

    owner: Owner
    plant: Plant
    records: Records
    paths: PathDriver
    selector: Selector
    verifier: Verifier
    health: Health
    clock: Clock
    settings: RestorationSettings
    soak_s: float
    situation: Callable[[], Situation]

    def service(self, run: Run) -> Service:
        return self.plant.services[run.request.service]

    async def call(self, run: Run, method: Callable[..., Result], *arguments: object) -> Result:
        """Has a worker call the driver, once the record is saved."""
        await self.records.saved(run)
        meter = DeviceMeter(self.clock)
        try:
            return await self.owner.call(Urgency.RESTORATION, charged_to([meter])(method), *arguments)
        finally:
            run.charge(meter)

    async def positions(self, run: Run) -> tuple[Position, Position]:
        return await self.call(run, self.selector.read, self.service(run))

    async def drive(
        self, run: Run, action: Callable[[Work], Progress], path: Lightpath, other: Lightpath
    ) -> float | None:
        """Run the driver's next stage. Returns the wait that it needs, or None once it is done."""
        progress = await self.write(run, action, Work(path, run.next_stage, self._avoided(run), other))
        if progress.built and path is run.status.new:
            run.status.new = progress.built
        elif progress.built:
            run.status.old = progress.built
        if progress.wait_s is not None:
            run.status.stage, run.next_stage = run.next_stage, run.next_stage + (not progress.repeats)
            run.not_before_s = self.clock.now_s() + progress.wait_s
        return progress.wait_s

    async def write(self, run: Run, action: Callable[..., Progress], *arguments: object) -> Progress:
        if run.inspected and not run.inspected.done():
            began_s = self.clock.monotonic_s()
            await result_of(run.inspected)
            run.stopwatch.device_spans_s.append((began_s, self.clock.monotonic_s()))
        state = self.records.services.get(run.request.service)
        if state and state.intervention and (hold := intervened(run.record, self.situation())):
            raise WritesStoppedError(hold.reason)
        progress = await self.call(run, action, *arguments)
        if progress.plan and progress.plan not in run.status.plans:
            run.status.plans.append(progress.plan)
        return progress

    def refuse_suspect_route(self, run: Run) -> None:
        """A controller may have built another route than it was asked for, and suspicion may have spread since."""
        suspects = self._avoided(run) | self.situation().closed_spans(run.request)
        if crossed := suspects & self.plant.spans(run.new):
            raise RefusedError(f"the new path runs over {min(crossed)}, which it has to avoid")

    def has_lasted(self, run: Run, path: Lightpath, *, is_traffic_lost: bool = False) -> bool:
        """Whether the trouble with the signal on `path` has outlasted the time that its devices need to measure."""
        measuring_s = 0 if is_traffic_lost else self.verifier.measuring_time_s(path)
        return run.troubled_for_s() >= self.settings.verify_timeout_s + measuring_s

    def frozen_span(self, path: Lightpath) -> str | None:
        return min(self.plant.topology.spans_of(self.situation().guards.frozen) & self.plant.spans(path), default=None)

    async def signal(
        self, run: Run, path: Lightpath, min_margin_db: float = 0.0, since_s: float | None = None
    ) -> Verdict:
        """Going by reads that begin after the step did, or after the monotonic `since_s`."""
        mode = self.plant.mode_of(self.service(run))
        if mode is None:
            return Verdict("the transceiver mode is not known", measured=False)
        await self.records.saved(run)
        began_s, since_s = self.clock.monotonic_s(), since_s or math.nextafter(run.stopwatch.mark_s, math.inf)
        verdict = await self.verifier.check(path, mode, min_margin_db, since_s)
        run.stopwatch.device_spans_s.append((began_s, self.clock.monotonic_s()))
        return verdict

    async def verified(self, run: Run) -> bool:
        """Whether the new path is good now. Raises once it has not been for too long."""
        verdict = await self._verdict_of_recent_poll(run) or await self.signal(
            run, run.new, self.settings.min_margin_db
        )
        run.status.measured_margin_db = verdict.margin_db and round(verdict.margin_db, 2)
        problem = verdict.problem or self._harmed_neighbour(run)
        if problem is None:
            run.verified_s, run.troubled_since_s = self.clock.now_s(), None
            if run.status.set_up_s is None and not run.status.was_lit:
                run.status.set_up_s = run.verified_s - (run.status.started_s or 0)
        elif self.has_lasted(run, run.new):
            raise RefusedError(f"the new path failed verification: {problem}")
        return problem is None

    def may_move(self, run: Run) -> bool:
        run.status.hold = before_switch(run.record, self.situation()) if run.request.goal != "prepare" else None
        return run.request.goal != "prepare" and run.status.hold is None

    async def remove(self, run: Run, path: Lightpath, other: Lightpath) -> float | None:
        """Like `drive`, but what cannot be removed now is left to the loop's audits."""
        try:
            # A swing that has begun needs the ports of its old path.
            if path.ports != other.ports and (span := self.frozen_span(path)):
                raise RefusedError(f"{span} is frozen")
            return await self.drive(run, self.paths.remove, path, other)
        except DeviceError as error:
            self.records.set_leftover(path, run, is_left=True)
            note = f"clean-up of {path.route_text} waits, with its spectrum reserved: {error}"
            run.status.reason = "; ".join(filter(None, (run.status.reason, note)))
            return None

    def note_outage(self, run: Run) -> None:
        """How long the old path has been down, going by the alarms that stand on it."""
        began_s = [alarm.since_s for alarm in self.health.alarms_on(run.old) if alarm.is_failure]
        if began_s and self.health.is_down(run.old):
            run.status.outage_s = round(self.clock.now_s() - min(began_s), 3)

    def complete(self, run: Run) -> float:
        after_s = run.request.revert_after_s
        if run.request.goal != "protect":
            self.records.change_service(run.request.service, run, revert_at_s=after_s and self.clock.now_s() + after_s)
        run.enter(Phase.COMPLETED)
        return 0

    async def _verdict_of_recent_poll(self, run: Run) -> Verdict | None:
        """A poll that is on its way, or the one that raised the alarm, may pass a path. Only a new read may fail it."""
        since_s = self.verifier.open_since_s(run.new)
        if run.status.was_lit or run.has_joined:
            since_s = min(since_s, run.alarm_polled_s - SAME_BEAT_S)
        run.alarm_polled_s = math.inf
        if not 0 <= self.clock.monotonic_s() - since_s < VERDICT_LASTS_S / 2:
            return None
        verdict = await self.signal(run, run.new, self.settings.min_margin_db, since_s)
        return None if verdict.problem else verdict

    def _avoided(self, run: Run) -> frozenset[str]:
        suspects = suspect_spans(self.plant, run.request, run.old)
        return suspects - self.plant.spans(run.new) if run.status.last_resort else suspects

    def _harmed_neighbour(self, run: Run) -> str | None:
        before, services = run.status.neighbour_margins_db, self.records.services
        neighbours = [services[name].working for name in before if name in services]
        for name, now_db in self.health.margins_db(neighbours).items():
            if now_db < min(before[name] - NEIGHBOUR_DROP_DB, self.settings.min_margin_db):
                return f"the margin of its neighbour {name} fell from {before[name]:.1f} to {now_db:.1f} dB"
        return None
