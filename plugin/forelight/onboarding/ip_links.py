"""Whether each IP link could be drained now, and whether one is drained that no record explains."""

from collections.abc import Iterator

from forelight.discovery.scan import on_each
from forelight.network.ip_layer import IpLink, ip_link
from forelight.onboarding.attachment import AttachedNetwork
from forelight.restoration.drains.ip_view import IpView
from forelight.restoration.drains.role import read_with_bundles
from forelight.restoration.drains.room import shortage
from forelight.restoration.record import Drain

LOOK_AGAIN_S = 1.0


class IpLinks:
    def __init__(self, attached: AttachedNetwork, watch_s: float) -> None:
        """Watches the counters until every load is known, for at most `watch_s`."""
        self._attached, self._links, self.view = attached, attached.loop.routers.links(), IpView()
        clock, self._drains = attached.loop.clock, self._recorded()
        end_s = clock.now_s() + watch_s
        self._read()
        while clock.now_s() < end_s and any(one.load_bps is None for one in self.view.directions(self._links)):
            attached.wait(LOOK_AGAIN_S)
            self._read()
        self._explained = self._drains | self._recorded()

    def obstacles(self, name: str) -> Iterator[str]:
        """It is judged as a fault anywhere on its route would find it: without the links that share a risk with it."""
        plant, states, view = self._attached.plant, self._attached.loop.records.view.services, self.view
        link, risk = ip_link(plant.services[name]), plant.sharing_risk(plant.spans(states[name].working))
        if problem := view.problem(link):
            yield problem
            return
        if not view.is_adjacent(link):
            yield "its routers have no adjacency over it"
        at_risk = {one for one in self._links if one.service and risk & plant.spans(states[one.service].working)}
        limit = self._attached.config.ip.max_utilisation
        if short := shortage(view.directions(self._links), link, view.drained(self._links) | at_risk, limit):
            yield f"no room for a drain: {short.reason}"

    def unexplained(self) -> Iterator[tuple[IpLink, str]]:
        for link in self._links:
            for end in link.ends if link.service not in self._explained else ():
                state = self.view.state(end)
                if state and any(metric.configured == metric.drained for metric in state.metrics.values()):
                    yield link, f"{end} has the metric of a drain, but no record says what to put back"
                elif (
                    state and not (state.metrics or state.bundle) and any(one.bundle for one in self.view.states(link))
                ):
                    yield link, f"{end} is out of its bundle, but no record says to put it back"

    def _recorded(self) -> dict[str, Drain]:
        return (
            {name: state.drain for name, state in self._attached.states().items() if state.drain} if self._links else {}
        )

    def _read(self) -> None:
        wanted, loop = self.view.to_read(self._links, self._drains.values()), self._attached.loop
        readable = wanted.keys() - self.view.unreadable.keys()
        found, problems = on_each(
            lambda router: read_with_bundles(loop.routers.routers, router, wanted[router]), sorted(readable)
        )
        for router, interfaces in found.items():
            self.view.note(router, interfaces, loop.clock.now_s())
        self.view.unreadable |= problems
