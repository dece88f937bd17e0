"""What the routers last said about the IP links. It does no I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from forelight.network.ip_layer import Interface, IpLink
from forelight.restoration.drains.counters import SHORTEST_WINDOW_S, Counters
from forelight.restoration.drains.role import InterfaceState
from forelight.restoration.drains.room import Direction


def interfaces_by_router(links: Iterable[IpLink]) -> dict[str, list[str]]:
    interfaces = defaultdict[str, list[str]](list)
    for end in (end for link in links for end in link.ends):
        interfaces[end.router].append(end.interface)
    return interfaces


class IpView:
    def __init__(self) -> None:
        self.unreadable: dict[str, str] = {}
        """Why, by router."""
        self._states: dict[str, Mapping[str, InterfaceState]] = {}
        self._counters: defaultdict[tuple[str, str], Counters] = defaultdict(Counters)
        self._changed_s: dict[tuple[str, str], float] = {}
        self._new_metric_s: dict[tuple[str, str], float] = {}
        self._rerouted_s = -math.inf
        """When traffic may last have changed its paths. Loads from before then say nothing about now."""

    def note(self, router: str, interfaces: Mapping[str, InterfaceState], now_s: float) -> None:
        for name, state in interfaces.items():
            self._counters[router, name].note(state, now_s)
            before = self._states.get(router, {}).get(name, state)
            if before.metrics != state.metrics:
                self._changed_s[router, name] = self._new_metric_s[router, name] = self._rerouted_s = now_s
            elif before.is_adjacent != state.is_adjacent:
                self._changed_s[router, name] = now_s
                self._rerouted_s = self._rerouted_s if state.is_drained else now_s
        self._states[router] = interfaces
        self.unreadable.pop(router, None)

    def state(self, end: Interface) -> InterfaceState | None:
        return None if end.router in self.unreadable else self._states.get(end.router, {}).get(end.interface)

    def states(self, link: IpLink) -> list[InterfaceState]:
        """Of the ends that could be read."""
        return list(filter(None, map(self.state, link.ends)))

    def problem(self, link: IpLink) -> str | None:
        """Why it cannot be drained, whatever the room."""
        for end in link.ends:
            if (state := self.state(end)) is None:
                return self.unreadable.get(end.router, f"{end.router} has no interface {end.interface}")
            if state.bundle:
                return f"{end} is a member of {state.bundle}, and Forelight drains no member of a bundle"
            if not state.metrics:
                return f"{end} has no IS-IS or OSPF metric"
        return None

    def is_adjacent(self, link: IpLink) -> bool:
        return [state.is_adjacent for state in self.states(link)] == [True, True]

    def new_metric_s(self, link: IpLink) -> float:
        """When a metric of it was last seen to change."""
        return max(self._new_metric_s.get((end.router, end.interface), -math.inf) for end in link.ends)

    def traffic_bps(self, link: IpLink) -> float | None:
        """The most that either end has counted either way, of late and since its metrics or its adjacency changed."""
        keys = [(end.router, end.interface) for end in link.ends]
        since_s = max(self._changed_s.get(key, -math.inf) for key in keys)
        a, z = (self._counters[key].load(since_s, SHORTEST_WINDOW_S) for key in keys)
        return max(*a, *z) if a and z and len(self.states(link)) == 2 else None

    def directions(self, links: Iterable[IpLink]) -> list[Direction]:
        """Where one end cannot be read, the other speaks for both."""
        found = []
        for link in links:
            states = [state for state in self.states(link) if state.metrics]
            if not (states and all(state.is_adjacent for state in states)):
                continue
            speed_bps = min((state.speed_bps for state in states if state.speed_bps), default=None)
            loads = [
                self.state(end) and self._counters[end.router, end.interface].load(self._rerouted_s)
                for end in link.ends
            ]
            for near, far in ((0, -1), (-1, 0)):
                sent, received = loads[near], loads[far]
                counted = [*([sent.sent_bps] if sent else []), *([received.received_bps] if received else [])]
                load_bps = min(max(counted), speed_bps or math.inf) if counted else None
                metric = next(iter(states[near].metrics.values())).in_effect
                found.append(
                    Direction(link, link.ends[near].router, link.ends[far].router, metric, speed_bps, load_bps)
                )
        return found
