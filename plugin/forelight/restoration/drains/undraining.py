"""The end of a drain: the metrics go back on evidence, and the link soaks.

The metrics to put back are part of the service's state. So a restoration may end while its link is unfit for traffic:
the next one takes the drain over, and if none comes, the loop asks for an `undrain` once the alarms have cleared.
"""

from forelight.restoration.drains.link_steps import LinkSteps
from forelight.restoration.record import FORELIGHT, Drain, Hold, Obstacle, Phase
from forelight.restoration.run import Run
from forelight.restoration.sequence import RECHECK_S, RETRY_S

_WRITTEN = 1


class Undraining(LinkSteps):
    async def undrain(self, run: Run) -> float:
        if (drain := self.saved_drain(run)) is None:
            return self._end(run)
        path, status, layer = self.working(run), run.status, self.watch.layer
        status.drain = status.drain or drain
        await self.refresh(run, after_a_write=True)
        if self._is_undrained(run, drain):
            # Automation that has been asked for a drain may still carry it out.
            was_asked = not drain.is_written and any(layer.router(one.router).automation for one in drain.metrics)
            if not was_asked or self.is_waited_out(run):
                return self._back_in_use(run, drain)
            return self._end(run) if self.health.threat_to(path) or self._has_successor(run) else RECHECK_S
        is_needed = await self.need(run) is not None
        problem = await self._unfit(run, 0 if is_needed else self.settings.min_margin_db)
        is_wanted_back = is_needed or run.request.cancelled_by not in (None, FORELIGHT)
        alarm = None if is_wanted_back and not self.health.is_down(path) else self.health.threat_to(path)
        if alarm or (self._has_successor(run) and not is_needed):
            _add_reason(run, f"the link stays drained{f', as it has an alarm: {alarm}' if alarm else ''}")
            return self._end(run)
        if problem:
            run.phase_began_s = self.clock.now_s()
            if run.troubled_for_s() < self.settings.verify_timeout_s:
                return RETRY_S
            status.hold = Hold(by=Obstacle.UNFIT, reason=f"the link stays drained: {problem}")
            return RECHECK_S
        status.hold = run.troubled_since_s = None
        if (left_s := run.phase_began_s + self.soak_s - self.clock.now_s()) > 1e-6 and not is_needed:
            return min(left_s, RECHECK_S)
        # Saved first, or after a crash the old metrics would look like a person's doing, and there would be no soak.
        status.stage = run.next_stage = _WRITTEN
        self.records.save(run)
        await self.write_metrics(run, drain, is_draining=False)
        await self.refresh(run, after_a_write=True)
        if self._is_undrained(run, drain):
            return self._back_in_use(run, drain)
        status.hold = Hold(by=Obstacle.ROUTER, reason="the routers do not show the old metrics yet")
        return RECHECK_S

    async def soak(self, run: Run) -> float:
        """A new alarm ends it, since the restoration that the alarm asks for drains the link again."""
        if alarm := self.health.threat_to(self.working(run)):
            _add_reason(run, f"the link had an alarm in its soak: {alarm}")
            return self._end(run)
        await self.refresh(run)
        if self.watch.view.problem(self.ip_link(run)) is None and (problem := self._ip_problem(run)):
            if await self.lack_of_room(run, with_failing=False) is None:
                await self.raise_saved(run, self.save_metrics(run))
                problem += ", so it is drained again"
            _add_reason(run, f"the link failed in its soak: {problem}")
            return self._end(run)
        left_s = run.phase_began_s + self.soak_s - self.clock.now_s()
        return min(left_s, RETRY_S) if left_s > 1e-6 else self._end(run)

    async def _unfit(self, run: Run, min_margin_db: float) -> str | None:
        problem = self.watch.view.problem(self.ip_link(run)) or self._ip_problem(run)
        return (await self.signal(run, self.working(run), min_margin_db)).problem or problem

    def _ip_problem(self, run: Run) -> str | None:
        view, link = self.watch.view, self.ip_link(run)
        before, run.link_errors = run.link_errors, sum(state.errors for state in view.states(link))
        if not view.is_adjacent(link):
            return "the routers have no adjacency over it"
        return "the routers count errors on it" if before is not None and run.link_errors > before else None

    def _is_undrained(self, run: Run, drain: Drain) -> bool:
        return len(self.watch.view.states(self.ip_link(run))) == 2 and not any(map(self.is_ours, drain.metrics))

    def _back_in_use(self, run: Run, drain: Drain) -> float:
        assert run.status.drain
        away_s = round(max(self.clock.now_s() - drain.since_s, 0), 3)
        run.status.drain = run.status.drain.model_copy(update={"away_s": away_s})
        self.records.change_service(run.request.service, run, drain=None)
        if run.next_stage < _WRITTEN or self.health.threat_to(self.working(run)):
            return self._end(run)
        run.enter(Phase.SOAK)
        return 0

    def _end(self, run: Run) -> float:
        status = run.status
        if status.new and self.working(run).name == status.new.name:
            return super().complete(run)
        has_begun = status.drain is not None or status.new is not None or run.request.cancelled_by
        run.enter(
            Phase.COMPLETED if run.request.goal == "undrain" else Phase.ROLLED_BACK if has_begun else Phase.REFUSED
        )
        return 0

    def _has_successor(self, run: Run) -> bool:
        others = (other for other in self.records.runs() if other is not run)
        return any(other.request.service == run.request.service and other.is_queueing for other in others)


def _add_reason(run: Run, reason: str) -> None:
    run.status.reason = "; ".join(filter(None, (run.status.reason, reason)))
