"""Whether the other IP links can take a link's traffic, from their speeds, loads and metrics.

Counters do not tell who talks to whom. So each link is given the most that it could get: as if all traffic of the
drained link belonged to the pair of routers whose new paths use that link most.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import networkx as nx

from forelight.network.ip_layer import IpLink


class Direction(NamedTuple):
    """One way of a link that has an adjacency, or of a bundle that has a member up."""

    link: IpLink
    source: str
    target: str
    metric: int
    speed_bps: float | None
    load_bps: float | None
    members: Mapping[IpLink, float | None] = {}
    """Of a bundle: those that Forelight knows and that are up, with what each adds to its speed."""
    min_links: int = 1

    def speed_without(self, links: Collection[IpLink]) -> float | None:
        """A bundle has no speed left if it falls under its minimum of links, or if that cannot be ruled out."""
        if not (going := [bps for member, bps in self.members.items() if member in links and bps != 0]):
            return self.speed_bps
        known = list(filter(None, going))
        left_bps = (self.speed_bps or 0) - sum(known)
        return left_bps if known == going and round(left_bps / max(known)) >= self.min_links else 0


class Shortage(NamedTuple):
    kind: Literal["cut-off", "minimum", "overload", "unknown"]
    reason: str


Shares = dict[int, float]
"""Of the traffic between two routers, the part on each direction, by its index."""


def shortage(directions: Sequence[Direction], link: IpLink, away: Collection[IpLink], limit: float) -> Shortage | None:
    """What stands against taking `link` out of use, when the links in `away` are out of use too."""
    own = {index for index, one in enumerate(directions) if one.link == link}
    bundle = {index for index, one in enumerate(directions) if link in one.members}
    if not (own or bundle):
        return None
    down, going = {index for index, one in enumerate(directions) if one.speed_bps == 0}, {link, *away}
    speeds_bps = [one.speed_without(going) for one in directions]
    if fallen := next((directions[index] for index in bundle if speeds_bps[index] == 0), None):
        least = f"{fallen.min_links} link{'s' * (fallen.min_links != 1)}"
        return Shortage("minimum", f"without {link}, {fallen.link.a} would not keep its minimum of {least}")
    others = {index for index, one in enumerate(directions) if one.link in away or speeds_bps[index] == 0} - own
    before, after = _Paths(directions, down), _Paths(directions, own | others)
    if not all(after.towards(directions[index].target).get(directions[index].source) for index in own):
        beside = sorted({str(directions[index].link) for index in others})
        without = f" without {', '.join(beside[:3])}" if beside else ""
        return Shortage("cut-off", f"no other way joins {link.a.router} and {link.z.router}{without}")
    if any(directions[index].load_bps is None for index in own):
        return Shortage("unknown", f"the load of {link} is not known")
    ratios = _ratios(directions, before, after)
    extra_bps = _extra_bps(directions, ratios)
    anyway_bps = _extra_bps(directions, _ratios(directions, before, _Paths(directions, others)))
    takers = {taker for index in own for taker in ratios[index]} | bundle - others
    takers |= {index for index, bps in extra_bps.items() if bps > anyway_bps[index] * 1.001}
    fills: dict[int, float] = {}
    for index in sorted(takers):
        one, speed_bps = directions[index], speeds_bps[index]
        if one.load_bps is None or not speed_bps:
            return Shortage("unknown", f"the {'load' if speed_bps else 'speed'} of {one.link} is not known")
        fills[index] = (one.load_bps + extra_bps[index]) / speed_bps
    fullest = max(fills, key=fills.__getitem__, default=None)
    if fullest is None or fills[fullest] <= limit:
        return None
    one = directions[fullest]
    return Shortage("overload", f"{one.link} could be {fills[fullest]:.0%} full towards {one.target}")


class _Paths:
    """Shortest paths, with the traffic split evenly at each hop."""

    def __init__(self, directions: Sequence[Direction], gone: Collection[int]) -> None:
        self.gone, self._directions = gone, directions
        self._backwards: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        self._leaving: defaultdict[str, list[int]] = defaultdict(list)
        self._known: dict[str, dict[str, Shares]] = {}
        for index, one in enumerate(directions):
            self._backwards.add_nodes_from((one.source, one.target))
            if index not in gone:
                self._backwards.add_edge(one.target, one.source, weight=max(one.metric, 1))
                self._leaving[one.source].append(index)

    @property
    def routers(self) -> Iterable[str]:
        return self._backwards.nodes

    def towards(self, target: str) -> dict[str, Shares]:
        """By source."""
        if target not in self._known:
            costs = nx.single_source_dijkstra_path_length(self._backwards, target)
            shares = self._known[target] = {}
            for router in sorted(costs, key=costs.__getitem__):
                ways = ((index, self._directions[index]) for index in self._leaving[router])
                exits = [(at, one) for at, one in ways if costs.get(one.target) == costs[router] - max(one.metric, 1)]
                own = shares[router] = {}
                for index, one in exits:
                    for onward, share in ((index, 1.0), *shares[one.target].items()):
                        own[onward] = own.get(onward, 0) + share / len(exits)
        return self._known[target]


def _ratios(directions: Sequence[Direction], before: _Paths, after: _Paths) -> dict[int, Shares]:
    """For each direction that goes: the largest part of its traffic that each other one could get."""
    # Traffic that the metrics do not explain is taken to run between the link's own ends.
    ratios = {at: dict(after.towards(directions[at].target).get(directions[at].source, {})) for at in after.gone}
    for target in before.routers if ratios else ():
        for source, old in before.towards(target).items():
            if crossed := ratios.keys() & old.keys():
                displaced = sum(old[index] for index in crossed)
                for taker, share in after.towards(target).get(source, {}).items():
                    if (ratio := (share - old.get(taker, 0)) / displaced) > 1e-9:
                        for index in crossed:
                            ratios[index][taker] = max(ratios[index].get(taker, 0), ratio)
    return ratios


def _extra_bps(directions: Sequence[Direction], ratios: dict[int, Shares]) -> defaultdict[int, float]:
    extra_bps: defaultdict[int, float] = defaultdict(float)
    for index, takers in ratios.items():
        gone = directions[index]
        for taker, ratio in takers.items():
            extra_bps[taker] += ratio * ((gone.speed_bps or 0) if gone.load_bps is None else gone.load_bps)
    return extra_bps
