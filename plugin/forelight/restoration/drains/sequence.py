"""The drain, for an IP link with one line port: drain, swing, undrain, soak. Any step may be run twice.

The metrics to put back are part of the service's state. So a restoration may end while its link is unfit for traffic:
the next one takes the drain over, and if none comes, the loop asks for an `undrain` once the alarms have cleared.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from forelight.errors import DeviceError, RefusedError
from forelight.network.ip_layer import Interface, IpLink, ip_link
from forelight.network.lightpath import Lightpath
from forelight.network.routes import NoRouteError
from forelight.restoration.drains.role import MetricChange
from forelight.restoration.drains.room import Shortage, shortage
from forelight.restoration.drains.watch import RouterWatch
from forelight.restoration.guards import before_start, before_switch
from forelight.restoration.planning import suspect_spans
from forelight.restoration.record import FORELIGHT, Drain, Hold, Obstacle, Phase, SavedMetric
from forelight.restoration.run import Run
from forelight.restoration.sequence import RECHECK_S, RETRY_S
from forelight.restoration.swing import Swing
from forelight.scheduling import Urgency

FULL = 0.98
"""A drained link is given back when a link that took its traffic is this full."""
MEASURING_S = 4.0
"""A load that is unknown for no longer than this is not worth a word."""
_WRITTEN, _EMPTY = 1, 2
"""The stages of the drain phase. A restart begins it again."""


@dataclass(frozen=True)
class DrainAndSwing(Swing):
    watch: RouterWatch
    propose: Callable[[Run, frozenset[str]], None]

    async def step(self, run: Run) -> float:
        own = {Phase.DRAIN: self.drain, Phase.UNDRAIN: self.undrain, Phase.SOAK: self.soak}
        return await own.get(run.status.phase, super().step)(run)

    def can_roll_back(self, run: Run) -> bool:
        return super().can_roll_back(run) and run.status.phase not in (Phase.UNDRAIN, Phase.SOAK)

    async def preview(self, run: Run) -> float | None:
        """For a proposal, so that whoever reads it learns whether there would be room."""
        if run.status.phase != Phase.PENDING or run.status.old is None or not self.records.holds(run):
            return None
        link = self._link(run)
        await self.watch.refresh(link)
        if not self.records.holds(run) or run.request.service not in self.plant.services:
            return None
        short = await self._shortage(run, with_failing=True)
        problem = self.watch.view.problem(link) or (_no_room(short).reason if short else None)
        if run.status.phase == Phase.PENDING and self.records.holds(run) and problem != run.status.drain_problem:
            run.status.drain_problem = problem
            self.records.save(run)
        return RECHECK_S if short and short.kind == "unknown" else None

    async def drain(self, run: Run) -> float:
        if run.next_stage < _EMPTY:
            await self._refresh(run)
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
        await self._refresh(run)
        hold = self._traffic_hold(run)
        if hold is None and (short := await self._shortage(run, with_failing=run.request.trigger is None)):
            hold = None if _is_overruled(run, short) else _no_room(short)
        if run.status.drain:
            run.status.drain = run.status.drain.model_copy(update={"was_empty": hold is None})
        return hold if hold and await super().outage_hold(run) else None

    async def stand_by(self, run: Run) -> float:
        if await self._gives_back(run):
            return 0
        wait_s = await super().stand_by(run)
        if run.status.phase == Phase.BREAK and not _is_written(run):
            run.status.method = "break-before-make"
        elif (
            run.status.hold and run.request.goal != "prepare" and self._is_waited_out(run) and not run.request.automatic
        ):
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

    async def undrain(self, run: Run) -> float:
        if (drain := self._saved(run)) is None:
            return self._end(run)
        path, status = self._working(run), run.status
        status.drain = status.drain or drain
        await self._refresh(run)
        if self._is_undrained(run, drain):
            layer = self.watch.layer
            # Automation that has been asked for a drain may still carry it out.
            is_in_doubt = not drain.is_written and any(layer.router(one.router).automation for one in drain.metrics)
            return RECHECK_S if is_in_doubt and not self._is_waited_out(run) else self._back_in_use(run, drain)
        is_needed = await self._need(run) is not None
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
        await self._write(run, drain, is_draining=False)
        run.next_stage = _WRITTEN
        await self._refresh(run)
        if self._is_undrained(run, drain):
            return self._back_in_use(run, drain)
        status.hold = Hold(by=Obstacle.ROUTER, reason="the routers do not show the old metrics yet")
        return RECHECK_S

    async def soak(self, run: Run) -> float:
        """A new alarm ends it, since the restoration that the alarm asks for drains the link again."""
        if alarm := self.health.threat_to(self._working(run)):
            _add_reason(run, f"the link had an alarm in its soak: {alarm}")
            return self._end(run)
        await self._refresh(run)
        if self.watch.view.problem(self._link(run)) is None and (problem := self._ip_problem(run)):
            if await self._shortage(run, with_failing=False) is None:
                await self._drain(run, self._save_metrics(run))
                problem += ", so it is drained again"
            _add_reason(run, f"the link failed in its soak: {problem}")
            return self._end(run)
        left_s = run.phase_began_s + self.soak_s - self.clock.now_s()
        return min(left_s, RETRY_S) if left_s > 1e-6 else self._end(run)

    async def _raise_metrics(self, run: Run) -> float | None:
        """Returns how long to wait, or None to go on."""
        view, link, status = self.watch.view, self._link(run), run.status
        hold, is_measuring = None, False
        if problem := view.problem(link):
            hold = Hold(by=Obstacle.ROUTER, reason=problem)
        else:
            run.claims_room = True
            short = None if self._traffic_hold(run) is None else await self._shortage(run, with_failing=True)
            if short and not _is_overruled(run, short):
                hold, is_measuring = _no_room(short, self._deadline(run)), short.kind == "unknown"
                if not run.request.automatic and (other := self._other_move(run)):
                    run.claims_room, run.troubled_since_s = False, None
                    status.hold = Hold(by=Obstacle.BUSY, reason=f"no room for a drain while {other} is under way")
                    return RECHECK_S
        is_bound_to_go = hold is not None and await super().outage_hold(run) is None
        if not problem and (hold is None or is_bound_to_go):
            if run.request.cancelled_by or (guard := before_switch(run.record, self.situation())):
                run.claims_room, status.hold = False, None if run.request.cancelled_by else guard
                return RETRY_S
            try:
                await self._drain(run, status.drain or self._save_metrics(run))
                run.next_stage, run.troubled_since_s, status.hold = _WRITTEN, None, None
                return None
            except DeviceError as error:
                hold, is_bound_to_go = Hold(by=Obstacle.ROUTER, reason=str(error)), not await super().outage_hold(run)
        run.claims_room = False
        if is_bound_to_go:
            return None
        assert hold
        may_pass = is_measuring or hold.by == Obstacle.ROUTER
        if not run.request.automatic and (not may_pass or self._is_waited_out(run)):
            return self._give_up(run, hold.reason)
        if run.troubled_for_s() >= MEASURING_S or not is_measuring:
            status.hold = hold
        return RETRY_S if is_measuring or run.troubled_for_s() < self.settings.patience_s else RECHECK_S

    async def _await_counters(self, run: Run) -> float | None:
        if (hold := self._traffic_hold(run)) is None:
            run.status.hold = run.troubled_since_s = None
            return None
        is_waited_out = self._is_waited_out(run)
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
        if self._saved(run) is None or self.health.is_down(run.old) or (need := await self._need(run)) is None:
            return False
        is_accepted = _is_overruled(run, need) or (run.request.accept_outage and not run.request.trigger)
        if is_accepted or (await self.signal(run, run.old)).problem:
            return False
        run.enter(Phase.ROLLBACK, f"the link is needed again: {need.reason}")
        return True

    async def _need(self, run: Run) -> Shortage | None:
        short = await self._shortage(run, with_failing=False, limit=FULL)
        return short if short and short.kind != "unknown" and not self.watch.view.unreadable else None

    async def _shortage(self, run: Run, *, with_failing: bool, limit: float | None = None) -> Shortage | None:
        links, view = self.watch.links(), self.watch.view
        away = {other.request.service for other in self.records.runs() if other.claims_room}
        away |= set(self._failing(run, links)) if with_failing else set()
        gone = {
            link
            for link in links
            if link.service in away
            or (link.service and self.records.services[link.service].drain)
            or any(state.is_drained for state in view.states(link))
        }
        check = partial(shortage, view.directions(links), self._link(run), gone)
        return await self.owner.call(Urgency.RESTORATION, check, limit or self.watch.layer.max_utilisation)

    def _failing(self, run: Run, links: list[IpLink]) -> Iterator[str]:
        """The links with an alarm, and those that the same fault may strike."""
        suspects = suspect_spans(self.plant, run.request, run.old) if run.request.trigger else frozenset()
        for name in filter(None, (link.service for link in links)):
            path = self.records.services[name].working
            if self.health.threat_to(path) or suspects & self.plant.spans(path):
                yield name

    def _traffic_hold(self, run: Run) -> Hold | None:
        traffic_bps = self.watch.view.traffic_bps(self._link(run))
        if traffic_bps is None:
            reason = self.watch.view.problem(self._link(run)) or "its counters do not show that the traffic has left"
        elif not (saved := self._saved(run)) or not saved.is_written:
            reason = "the link is not drained"
        elif traffic_bps > 1000 * self.watch.layer.idle_kbps:
            reason = "traffic stays on the link in spite of its metrics, so the wavelength is not touched"
        elif self.clock.now_s() < self.watch.view.new_metric_s(self._link(run)) + self.watch.layer.converge_s:
            reason = "the routers may still be choosing new paths"
        else:
            return None
        return Hold(by=Obstacle.TRAFFIC, reason=reason)

    async def _unfit(self, run: Run, min_margin_db: float) -> str | None:
        problem = self.watch.view.problem(self._link(run)) or self._ip_problem(run)
        return (await self.signal(run, self._working(run), min_margin_db)).problem or problem

    def _ip_problem(self, run: Run) -> str | None:
        view, link = self.watch.view, self._link(run)
        before, run.link_errors = run.link_errors, sum(state.errors for state in view.states(link))
        if not view.is_adjacent(link):
            return "the routers have no adjacency over it"
        return "the routers count errors on it" if before is not None and run.link_errors > before else None

    def _save_metrics(self, run: Run) -> Drain:
        """An earlier restoration may have left some raised. Any other that is high is someone else's drain."""
        view, link, earlier = self.watch.view, self._link(run), self._saved(run)
        metrics = list(filter(self._is_ours, earlier.metrics if earlier else ()))
        for end, state in zip(link.ends, view.states(link), strict=True):
            metrics += [
                SavedMetric(**dict(end), setting=name, old=metric.configured, drained=metric.drained)
                for name, metric in state.metrics.items()
                if metric.in_effect < metric.drained
            ]
        speed_bps = min((state.speed_bps for state in view.states(link) if state.speed_bps), default=None)
        run.status.drain = drain = Drain(
            metrics=tuple(metrics),
            since_s=earlier.since_s if earlier else self.clock.now_s(),
            capacity_gbps=speed_bps and speed_bps / 1e9,
            before_failure=view.is_adjacent(link) and not self.health.is_down(self._working(run)),
        )
        self.records.change_service(run.request.service, run, drain=drain)
        self.records.save(run)
        return drain

    async def _drain(self, run: Run, drain: Drain) -> None:
        await self._write(run, drain, is_draining=True)
        await self._refresh(run)
        if unset := next((one for one in drain.metrics if self._has_value(one, one.old)), None):
            raise RefusedError(f"{unset.router} has not raised the metric of {unset.interface}")
        run.status.drain = drain.model_copy(update={"is_written": True})
        self.records.change_service(run.request.service, run, drain=run.status.drain)
        self.records.save(run)

    async def _write(self, run: Run, drain: Drain, *, is_draining: bool) -> None:
        changes: dict[str, list[MetricChange]] = {}
        for one in drain.metrics:
            values = (one.old, one.drained) if is_draining else (one.drained, one.old)
            changes.setdefault(one.router, []).append(MetricChange(one.interface, one.setting, *values))
        await self.call(
            run, self.owner.map, lambda router: self.watch.routers.replace_metrics(router, changes[router]), changes
        )

    def _is_ours(self, saved: SavedMetric) -> bool:
        return self._has_value(saved, saved.drained)

    def _has_value(self, saved: SavedMetric, value: int | None) -> bool:
        state = self.watch.view.state(Interface(router=saved.router, interface=saved.interface))
        metric = state and state.metrics.get(saved.setting)
        return bool(metric and metric.configured == value)

    def _is_undrained(self, run: Run, drain: Drain) -> bool:
        return len(self.watch.view.states(self._link(run))) == 2 and not any(map(self._is_ours, drain.metrics))

    def _back_in_use(self, run: Run, drain: Drain) -> float:
        assert run.status.drain
        away_s = round(max(self.clock.now_s() - drain.since_s, 0), 3)
        run.status.drain = run.status.drain.model_copy(update={"away_s": away_s})
        self.records.change_service(run.request.service, run, drain=None)
        if run.next_stage < _WRITTEN or self.health.threat_to(self._working(run)):
            return self._end(run)
        run.enter(Phase.SOAK)
        return 0

    def _end(self, run: Run) -> float:
        status = run.status
        if status.new and self._working(run).name == status.new.name:
            return super().complete(run)
        has_begun = status.drain is not None or status.new is not None or run.request.cancelled_by
        run.enter(
            Phase.COMPLETED if run.request.goal == "undrain" else Phase.ROLLED_BACK if has_begun else Phase.REFUSED
        )
        return 0

    def _give_up(self, run: Run, reason: str) -> float:
        """A person wants an answer now, not a move at some later moment."""
        run.enter(Phase.ROLLBACK, reason)
        return 0

    def _other_move(self, run: Run) -> str | None:
        """One that has taken another link out of use, and will soon bring it back."""
        others = (one for one in self.records.runs() if one is not run and (one.claims_room or one.status.drain))
        moving = (one for one in others if one.request.goal != "prepare" and (one.is_queueing or not one.status.hold))
        return next((one.name for one in moving), None)

    def _has_successor(self, run: Run) -> bool:
        others = (other for other in self.records.runs() if other is not run)
        return any(other.request.service == run.request.service and other.is_queueing for other in others)

    def _is_waited_out(self, run: Run) -> bool:
        return run.troubled_for_s() >= self.watch.layer.drain_timeout_s

    def _deadline(self, run: Run) -> str:
        if not run.request.automatic:
            return "; accept an outage to move it all the same"
        return "; the link is about to fail anyway" if self.health.threat_to(run.old) else ""

    async def _refresh(self, run: Run) -> None:
        began_s = self.clock.monotonic_s()
        await self.watch.refresh(self._link(run))
        run.stopwatch.device_spans_s.append((began_s, self.clock.monotonic_s()))

    def _link(self, run: Run) -> IpLink:
        return ip_link(self.service(run))

    def _working(self, run: Run) -> Lightpath:
        return self.records.services[run.request.service].working

    def _saved(self, run: Run) -> Drain | None:
        return self.records.services[run.request.service].drain


def _is_written(run: Run) -> bool:
    return run.status.drain is not None and run.status.drain.is_written


def _no_room(short: Shortage, advice: str = "") -> Hold:
    return Hold(by=Obstacle.NO_ROOM, reason=f"no room for a drain: {short.reason}{advice}")


def _is_overruled(run: Run, short: Shortage) -> bool:
    """By an approval that came after the start, and so after the person could read what it would cost."""
    approval = run.request.approval
    return approval is not None and approval.time_s > (run.status.started_s or 0) and short.kind != "cut-off"


def _add_reason(run: Run, reason: str) -> None:
    run.status.reason = "; ".join(filter(None, (run.status.reason, reason)))
