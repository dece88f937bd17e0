"""What the steps of a drain ask of the routers: fresh readings, the room, and the metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from forelight.errors import RefusedError
from forelight.network.ip_layer import Interface, IpLink, ip_link
from forelight.network.lightpath import Lightpath
from forelight.restoration.drains.role import BUNDLED, MEMBER_OF, TAKEN_OUT, MetricChange
from forelight.restoration.drains.room import Shortage, shortage
from forelight.restoration.drains.watch import RouterWatch
from forelight.restoration.planning import suspect_spans
from forelight.restoration.record import Drain, SavedMetric
from forelight.restoration.run import Run
from forelight.restoration.swing import Swing
from forelight.scheduling import Urgency

FULL = 0.98
"""A drained link is given back when a link that took its traffic is this full."""


@dataclass(frozen=True)
class LinkSteps(Swing):
    watch: RouterWatch

    def ip_link(self, run: Run) -> IpLink:
        return ip_link(self.service(run))

    def working(self, run: Run) -> Lightpath:
        return self.records.services[run.request.service].working

    def saved_drain(self, run: Run) -> Drain | None:
        return self.records.services[run.request.service].drain

    async def refresh(self, run: Run, *, after_a_write: bool = False) -> None:
        began_s = self.clock.monotonic_s()
        await self.watch.refresh(self.ip_link(run), after_a_write=after_a_write)
        run.stopwatch.device_spans_s.append((began_s, self.clock.monotonic_s()))

    async def lack_of_room(self, run: Run, *, with_failing: bool, limit: float | None = None) -> Shortage | None:
        links, view = self.watch.links(), self.watch.view
        away = {other.request.service for other in self.records.runs() if other.claims_room}
        away |= set(self._failing(run, links)) if with_failing else set()
        gone = view.drained(links) | {
            link
            for link in links
            if link.service in away or (link.service and self.records.services[link.service].drain)
        }
        check = partial(shortage, view.directions(links), self.ip_link(run), gone)
        return await self.owner.call(Urgency.RESTORATION, check, limit or self.watch.layer.max_utilisation)

    async def need(self, run: Run) -> Shortage | None:
        short = await self.lack_of_room(run, with_failing=False, limit=FULL)
        return short if short and short.kind != "unknown" and not self.watch.view.unreadable else None

    def save_metrics(self, run: Run) -> Drain:
        """An earlier restoration may have left some raised. Any other that is high is someone else's drain."""
        view, link, earlier = self.watch.view, self.ip_link(run), self.saved_drain(run)
        metrics = list(filter(self.is_ours, earlier.metrics if earlier else ()))
        for end, state in zip(link.ends, view.states(link), strict=True):
            metrics += [
                SavedMetric(**dict(end), setting=name, old=metric.configured, drained=metric.drained)
                for name, metric in state.metrics.items()
                if metric.in_effect < metric.drained
            ]
            if state.bundle:
                metrics.append(
                    SavedMetric(**dict(end), setting=MEMBER_OF + state.bundle, old=BUNDLED, drained=TAKEN_OUT)
                )
        speed_bps = view.speed_bps(link)
        run.status.drain = drain = Drain(
            metrics=tuple(metrics),
            since_s=earlier.since_s if earlier else self.clock.now_s(),
            capacity_gbps=speed_bps and speed_bps / 1e9,
            before_failure=view.is_adjacent(link) and not self.health.is_down(self.working(run)),
        )
        self.records.change_service(run.request.service, run, drain=drain)
        self.records.save(run)
        return drain

    async def raise_saved(self, run: Run, drain: Drain) -> None:
        await self.write_metrics(run, drain, is_draining=True)
        await self.refresh(run, after_a_write=True)
        if unset := next((one for one in drain.metrics if self._has_value(one, one.old)), None):
            raise RefusedError(f"{unset.router} has not drained {unset.interface}")
        run.status.drain = drain.model_copy(update={"is_written": True})
        self.records.change_service(run.request.service, run, drain=run.status.drain)
        self.records.save(run)

    async def write_metrics(self, run: Run, drain: Drain, *, is_draining: bool) -> None:
        changes: dict[str, list[MetricChange]] = {}
        for one in drain.metrics:
            values = (one.old, one.drained) if is_draining else (one.drained, one.old)
            changes.setdefault(one.router, []).append(MetricChange(one.interface, one.setting, *values))
        await self.call(
            run, self.owner.map, lambda router: self.watch.routers.replace_metrics(router, changes[router]), changes
        )

    def is_ours(self, saved: SavedMetric) -> bool:
        return self._has_value(saved, saved.drained)

    def is_waited_out(self, run: Run) -> bool:
        return run.troubled_for_s() >= self.watch.layer.drain_timeout_s

    def _has_value(self, saved: SavedMetric, value: int | None) -> bool:
        state = self.watch.view.state(Interface(router=saved.router, interface=saved.interface))
        return state is not None and state.has(saved.setting, value)

    def _failing(self, run: Run, links: list[IpLink]) -> Iterator[str]:
        """The links with an alarm, and those that the same fault may strike."""
        suspects = suspect_spans(self.plant, run.request, run.old) if run.request.trigger else frozenset()
        for name in filter(None, (link.service for link in links)):
            path = self.records.services[name].working
            if self.health.threat_to(path) or suspects & self.plant.spans(path):
                yield name
