"""The drain, for an IP link with one line port: drain, swing, undrain, soak. Any step may be run twice."""

from forelight.errors import DeviceError, RefusedError
from forelight.network.routes import NoRouteError
from forelight.restoration.drains.room import Shortage
from forelight.restoration.drains.undraining import Undraining
from forelight.restoration.guards import before_start, before_switch
from forelight.restoration.record import Hold, Obstacle, Phase
from forelight.restoration.run import Run
from forelight.restoration.sequence import RECHECK_S, RETRY_S

MEASURING_S = 4.0
"""A load that is unknown for no longer than this is not worth a word."""
_WRITTEN, _EMPTY = 1, 2
"""The stages of the drain phase. A restart begins it again."""


class DrainAndSwing(Undraining):
    async def step(self, run: Run) -> float:
        own = {Phase.DRAIN: self.drain, Phase.UNDRAIN: self.undrain, Phase.SOAK: self.soak}
        return await own.get(run.status.phase, super().step)(run)

    async def preview(self, run: Run) -> float | None:
        """For a proposal, so that whoever reads it learns whether there would be room."""
        if run.status.phase != Phase.PENDING or run.status.old is None or not self.records.holds(run):
            return None
        link = self.ip_link(run)
        await self.watch.refresh(link)
        if not self.records.holds(run) or run.request.service not in self.plant.services:
            return None
        short = await self.lack_of_room(run, with_failing=True)
        problem = self.watch.view.problem(link) or (_no_room(short).reason if short else None)
        if run.status.phase == Phase.PENDING and self.records.holds(run) and problem != run.status.drain_problem:
            run.status.drain_problem = problem
            self.records.save(run)
        return RECHECK_S if short and short.kind == "unknown" else None

    async def drain(self, run: Run) -> float:
        if run.next_stage < _EMPTY:
            await self.refresh(run)
            if run.next_stage < _WRITTEN and (wait_s := await self._raise_metrics(run)) is not None:
                return wait_s
            if (wait_s := await self._await_counters(run)) is not None:
                return wait_s
            run.next_stage = _EMPTY
        elif await self._gives_back(run):
            return 0
        return self._choose_route(run)

    async def outage_hold(self, run: Run) -> Hold | None:
        """An empty link that the others can spare costs nothing. Any other is swung as if it had no routers."""
        await self.refresh(run)
        hold = self._traffic_hold(run)
        if hold is None and (short := await self.lack_of_room(run, with_failing=run.request.trigger is None)):
            hold = None if _is_overruled(run, short) else _no_room(short)
        if run.status.drain:
            run.status.drain = run.status.drain.model_copy(update={"was_empty": hold is None})
        return hold if hold and await super().outage_hold(run) else None

    async def stand_by(self, run: Run) -> float:
        if await self._gives_back(run):
            return 0
        wait_s, is_awaited = await super().stand_by(run), not run.request.automatic and run.request.goal != "prepare"
        if run.status.phase == Phase.BREAK and not _is_written(run):
            run.status.method = "break-before-make"
        elif run.status.hold and is_awaited and self.is_waited_out(run):
            raise RefusedError(run.status.hold.reason)
        return wait_s

    async def is_in_use_again(self, run: Run) -> bool | None:
        if not (run.status.drain and run.status.drain.was_empty):
            return await super().is_in_use_again(run)
        if 0 <= self.clock.now_s() - (run.status.switched_s or 0) <= RETRY_S:
            return False
        # The first reading after a restart counts for nothing.
        if not (verdict := await self.signal(run, run.old)).measured and not self.has_lasted(run, run.old):
            return None
        # A path without light may be half taken down already, and the only way is on.
        return not verdict.is_lost and await self.outage_hold(run) is not None

    async def roll_back(self, run: Run) -> float:
        return await super().roll_back(run) if run.status.new else self.rolled_back(run)

    def complete(self, run: Run) -> float:
        run.enter(Phase.UNDRAIN)
        return 0

    rolled_back = complete

    async def _raise_metrics(self, run: Run) -> float | None:
        """Returns how long to wait, or None to go on."""
        view, link, status = self.watch.view, self.ip_link(run), run.status
        hold, is_measuring, is_last_member = None, False, False
        if problem := view.problem(link):
            hold = Hold(by=Obstacle.ROUTER, reason=problem)
        else:
            run.claims_room = True
            short = None if self._traffic_hold(run) is None else await self.lack_of_room(run, with_failing=True)
            if short and not _is_overruled(run, short):
                hold, is_measuring = _no_room(short, self._deadline(run)), short.kind == "unknown"
                is_last_member = short.kind == "minimum"
                if not run.request.automatic and (other := self._other_move(run)):
                    run.claims_room, run.troubled_since_s = False, None
                    status.hold = Hold(by=Obstacle.BUSY, reason=f"no room for a drain while {other} is under way")
                    return RECHECK_S
        is_bound_to_go = hold is not None and await super().outage_hold(run) is None
        if not (problem or is_last_member) and (hold is None or is_bound_to_go):
            if run.request.cancelled_by or (guard := before_switch(run.record, self.situation())):
                run.claims_room, status.hold = False, None if run.request.cancelled_by else guard
                return RETRY_S
            try:
                await self.raise_saved(run, status.drain or self.save_metrics(run))
                run.next_stage, run.troubled_since_s, status.hold = _WRITTEN, None, None
                return None
            except DeviceError as error:
                hold, is_bound_to_go = Hold(by=Obstacle.ROUTER, reason=str(error)), not await super().outage_hold(run)
        run.claims_room = False
        if is_bound_to_go:
            return None
        assert hold
        may_pass = is_measuring or hold.by == Obstacle.ROUTER
        if not run.request.automatic and (not may_pass or self.is_waited_out(run)):
            return self._give_up(run, hold.reason)
        if run.troubled_for_s() >= MEASURING_S or not is_measuring:
            status.hold = hold
        return RETRY_S if is_measuring or run.troubled_for_s() < self.settings.patience_s else RECHECK_S

    async def _await_counters(self, run: Run) -> float | None:
        if (hold := self._traffic_hold(run)) is None:
            run.status.hold = run.troubled_since_s = None
            return None
        is_waited_out = self.is_waited_out(run)
        is_hopeless = is_waited_out or run.next_stage < _WRITTEN or self.health.is_down(run.old)
        if is_hopeless and await super().outage_hold(run) is None:
            return None
        if not is_waited_out:
            return RETRY_S
        if not run.request.automatic:
            return self._give_up(run, hold.reason)
        run.status.hold = hold
        return 0 if await self._gives_back(run) else RECHECK_S

    def _choose_route(self, run: Run) -> float:
        status, now = run.status, self.situation()
        try:
            self.propose(run, now.closed_spans(run.request))
            hold = before_start(run.record, now)
        except NoRouteError as error:
            waits = "; it stays drained until its path is mended" * (_is_written(run) and run.request.may_await_repair)
            hold = Hold(by=Obstacle.NO_SAFE_ROUTE, reason=f"no safe route: {error}{waits}")
        if hold is None:
            run.enter(Phase.STAGE)
            return 0
        status.new, status.hold = None, hold
        if not (run.is_queueing or run.request.may_await_repair):
            return self._give_up(run, hold.reason)
        run.next_stage = _EMPTY if _is_written(run) else 0
        return RETRY_S if run.is_queueing else RECHECK_S

    async def _gives_back(self, run: Run) -> bool:
        """Other links may fail or fill up while this one waits, still fit for use."""
        if self.saved_drain(run) is None or self.health.is_down(run.old) or (need := await self.need(run)) is None:
            return False
        is_accepted = _is_overruled(run, need) or (run.request.accept_outage and not run.request.trigger)
        if is_accepted or (await self.signal(run, run.old)).problem:
            return False
        run.enter(Phase.ROLLBACK, f"the link is needed again: {need.reason}")
        return True

    def _traffic_hold(self, run: Run) -> Hold | None:
        traffic_bps = self.watch.view.traffic_bps(self.ip_link(run))
        if traffic_bps is None:
            reason = self.watch.view.problem(self.ip_link(run)) or "its counters do not show that the traffic has left"
        elif not (saved := self.saved_drain(run)) or not saved.is_written:
            reason = "the link is not drained"
        elif traffic_bps > 1000 * self.watch.layer.idle_kbps:
            reason = "traffic stays on the link in spite of its metrics, so the wavelength is not touched"
        elif self.clock.now_s() < self.watch.view.new_setting_s(self.ip_link(run)) + self.watch.layer.converge_s:
            reason = "the routers may still be choosing new paths"
        else:
            return None
        return Hold(by=Obstacle.TRAFFIC, reason=reason)

    def _give_up(self, run: Run, reason: str) -> float:
        """A person wants an answer now, not a move at some later moment."""
        run.enter(Phase.ROLLBACK, reason)
        return 0

    def _other_move(self, run: Run) -> str | None:
        """One that has taken another link out of use, and will soon bring it back."""
        others = (one for one in self.records.runs() if one is not run and (one.claims_room or one.status.drain))
        moving = (one for one in others if one.request.goal != "prepare" and (one.is_queueing or not one.status.hold))
        return next((one.name for one in moving), None)

    def _deadline(self, run: Run) -> str:
        if not run.request.automatic:
            return "; accept an outage to move it all the same"
        return "; the link is about to fail anyway" if self.health.threat_to(run.old) else ""


def _is_written(run: Run) -> bool:
    return run.status.drain is not None and run.status.drain.is_written


def _no_room(short: Shortage, advice: str = "") -> Hold:
    return Hold(by=Obstacle.NO_ROOM, reason=f"no room for a drain: {short.reason}{advice}")


def _is_overruled(run: Run, short: Shortage) -> bool:
    """By an approval that came after the start, and so after the person could read what it would cost."""
    approval = run.request.approval
    return (
        approval is not None and approval.time_s > (run.status.started_s or 0) and short.kind in ("overload", "unknown")
    )
