"""What the routers last said about the IP links. It does no I/O."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from forelight.network.ip_layer import Interface, IpLink
from forelight.restoration.drains.counters import SHORTEST_WINDOW_S, Counters
from forelight.restoration.drains.role import InterfaceState, bundle_in
from forelight.restoration.drains.room import Direction
from forelight.restoration.record import Drain


class IpView:
    def __init__(self) -> None:
        self.unreadable: dict[str, str] = {}
        """Why, by router."""
        self._states: dict[str, Mapping[str, InterfaceState]] = {}
        self._counters: defaultdict[tuple[str, str], Counters] = defaultdict(Counters)
        self._bundles: dict[tuple[str, str], str] = {}
        """Of each member. Once it has been taken out, its router no longer says."""
        self._changed_s: dict[tuple[str, str], float] = {}
        self._new_setting_s: dict[tuple[str, str], float] = {}
        self._rerouted_s = -math.inf
        """When traffic may last have changed its paths. Loads from before then say nothing about now."""

    def to_read(self, links: Iterable[IpLink], drains: Iterable[Drain]) -> dict[str, list[str]]:
        """The interfaces of each router. `drains` tell the bundles of members that an earlier process took out."""
        for saved in (saved for drain in drains for saved in drain.metrics):
            if bundle := bundle_in(saved.setting):
                self._bundles.setdefault((saved.router, saved.interface), bundle)
        interfaces = defaultdict[str, list[str]](list)
        for end in (end for link in self._with_bundles(links) for end in link.ends):
            interfaces[end.router].append(end.interface)
        self.unreadable = {router: why for router, why in self.unreadable.items() if router in interfaces}
        return interfaces

    def note(self, router: str, interfaces: Mapping[str, InterfaceState], now_s: float) -> None:
        earlier = self._states.get(router, {})
        for name, state in interfaces.items():
            key, before = (router, name), earlier.get(name, state)
            if state.bundle:
                self._bundles[key] = state.bundle
            elif state.metrics:
                self._bundles.pop(key, None)
            # A member that has been taken out sends no hellos. Its bundle's counters show that its own were renewed.
            left = "" if state.bundle else self._bundles.get(key, "")
            is_renewed = left in earlier and left in interfaces and earlier[left].octets != interfaces[left].octets
            self._counters[key].note(state, now_s, is_renewed=is_renewed)
            if (before.metrics, before.bundle) != (state.metrics, state.bundle):
                self._changed_s[key] = self._new_setting_s[key] = self._rerouted_s = now_s
            elif before.is_joined != state.is_joined:
                self._changed_s[key] = now_s
                self._rerouted_s = self._rerouted_s if state.is_drained or left else now_s
        self._states[router] = interfaces
        self.unreadable.pop(router, None)

    def state(self, end: Interface) -> InterfaceState | None:
        return None if end.router in self.unreadable else self._states.get(end.router, {}).get(end.interface)

    def states(self, link: IpLink) -> list[InterfaceState]:
        """Of the ends that could be read."""
        return list(filter(None, map(self.state, link.ends)))

    def problem(self, link: IpLink) -> str | None:
        """Why it cannot be drained, whatever the room."""
        is_member = any((end.router, end.interface) in self._bundles for end in link.ends)
        for end in link.ends:
            if (state := self.state(end)) is None:
                return self.unreadable.get(end.router, f"{end.router} has no interface {end.interface}")
            if not (state.metrics or is_member):
                return f"{end} has no IS-IS or OSPF metric, and is in no bundle"
            if state.metrics and is_member:
                return f"{end} is in no bundle, but the other end is"
            if state.bundle:
                bundle = self._states[end.router].get(state.bundle)
                if not (bundle and bundle.metrics):
                    return f"{end} is a member of {state.bundle}, which has no IS-IS or OSPF metric"
                if bundle.keeps_members:
                    return f"{end} is a member of {state.bundle}, which {bundle.keeps_members}"
        return None

    def is_adjacent(self, link: IpLink) -> bool:
        return [state.is_joined for state in self.states(link)] == [True, True]

    def drained(self, links: Iterable[IpLink]) -> set[IpLink]:
        """By their metrics, whoever set them."""
        return {link for link in self._with_bundles(links) if any(state.is_drained for state in self.states(link))}

    def new_setting_s(self, link: IpLink) -> float:
        """When a metric of it, or its place in a bundle, was last seen to change."""
        return max(self._new_setting_s.get((end.router, end.interface), -math.inf) for end in link.ends)

    def traffic_bps(self, link: IpLink) -> float | None:
        """The most that either end has counted either way, of late and since its settings or its adjacency changed."""
        keys = [(end.router, end.interface) for end in link.ends]
        since_s = max(self._changed_s.get(key, -math.inf) for key in keys)
        a, z = (self._counters[key].load(since_s, SHORTEST_WINDOW_S) for key in keys)
        return max(*a, *z) if a and z and len(self.states(link)) == 2 else None

    def directions(self, links: Collection[IpLink]) -> list[Direction]:
        """Where one end cannot be read, the other speaks for both."""
        found, members_of = [], self._members(links)
        for link in self._with_bundles(links):
            states = [state for state in self.states(link) if state.metrics]
            is_adjacent, members = all(state.is_adjacent for state in states), members_of[frozenset(link.ends)]
            if not (states and (is_adjacent or members)):
                continue
            speed_bps = _speed_bps(states) if is_adjacent else 0.0
            loads = [
                self.state(end) and self._counters[end.router, end.interface].load(self._rerouted_s)
                for end in link.ends
            ]
            for near, far in ((0, -1), (-1, 0)):
                sent, received = loads[near], loads[far]
                counted = [*([sent.sent_bps] if sent else []), *([received.received_bps] if received else [])]
                load_bps = min(max(counted), speed_bps or math.inf) if counted else None
                metric = next(iter(states[near].metrics.values())).in_effect
                routers = link.ends[near].router, link.ends[far].router
                min_links = max(state.min_links for state in states)
                found.append(Direction(link, *routers, metric, speed_bps, load_bps, members, min_links))
        return found

    def speed_bps(self, link: IpLink) -> float | None:
        return _speed_bps(self.states(link))

    def _members(self, links: Iterable[IpLink]) -> defaultdict[frozenset[Interface], dict[IpLink, float | None]]:
        members = defaultdict[frozenset[Interface], dict[IpLink, float | None]](dict)
        for link in links:
            states = self.states(link)
            if (bundle := self._bundle(link)) and all(state.is_up for state in states):
                is_in = all(state.bundle for state in states)
                members[frozenset(bundle.ends)][link] = _speed_bps(states) if is_in else 0.0
        return members

    def _bundle(self, link: IpLink) -> IpLink | None:
        a, z = (self._bundles.get((end.router, end.interface)) for end in link.ends)
        if not (a and z):
            return None
        return IpLink(Interface(router=link.a.router, interface=a), Interface(router=link.z.router, interface=z))

    def _with_bundles(self, links: Iterable[IpLink]) -> list[IpLink]:
        """The operator may have listed a bundle too, from either end."""
        by_ends = {frozenset(link.ends): link for link in links}
        for bundle in filter(None, map(self._bundle, list(by_ends.values()))):
            by_ends.setdefault(frozenset(bundle.ends), bundle)
        return list(by_ends.values())


def _speed_bps(states: Iterable[InterfaceState]) -> float | None:
    return min((state.speed_bps for state in states if state.speed_bps), default=None)
