"""The services that an emulated network starts with, and where their light goes."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Literal, Self

import networkx as nx
from pydantic import Field, model_validator

from forelight.errors import InputError
from forelight.network.inventory import Channel
from forelight.network.modes import Mode, find_mode
from forelight.network.spectrum import GridSlots, Slots, first_free
from forelight.network.topology import Topology
from forelight.schema import Name, Strict

MARGIN_DB = 2.0
MAX_FIRST_SPAN_DB = 28.0

Links = tuple[str, ...]


class ServicePlan(Strict):
    name: Name
    a: Name
    z: Name
    mode: Name = "100G-SC"
    priority: int = 0
    route: tuple[Name, ...] | None = Field(None, min_length=1, description="links; default: the least noisy route")
    slots: GridSlots | None = None
    ports: Literal[1, 2] = Field(2, description="line ports at each end")
    standby: Literal["dark", "lit"] = "dark"
    standby_route: tuple[Name, ...] | None = Field(None, min_length=1, description="of a lit standby")
    client: Literal["wired", "switched"] | None = Field(
        None, description="joined to the first line port by the connection-map, or by an odu-connection"
    )
    adopt: bool = True
    foreign_names: bool = Field(False, description="name its objects as another controller would")
    ip_link: bool = Field(False, description="its ends are routers")

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.a == self.z:
            raise ValueError("a service joins two different sites")
        if self.standby == "lit" and self.ports == 1:
            raise ValueError("a lit standby needs two line ports")
        return self

    def between_routers(self) -> Self:
        return self.model_copy(update={"ip_link": True, "ports": 1, "standby": "dark"})


class ServicePlanner:
    """Routes and spectrum, worked out apart from the loop's own route choice."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._taken: dict[str, int] = defaultdict(int)
        # Each link is a node between its sites, so that parallel links stay apart.
        self._graph: nx.Graph[tuple[str, str]] = nx.Graph()
        self._graph.add_nodes_from(("site", site) for site in topology.sites)
        for link in topology.links.values():
            if max(link.spans[0].loss_db, link.spans[-1].loss_db) < MAX_FIRST_SPAN_DB:
                for ends in pairwise([("site", link.a), ("link", link.name), ("site", link.z)]):
                    self._graph.add_edge(*ends, weight=link.full_load_noise)

    def route(self, a: str, z: str, avoiding: Collection[str] = ()) -> Links | None:
        def weight(one: tuple[str, str], other: tuple[str, str], edge: dict[str, float]) -> float | None:
            return None if min(one, other)[1] in avoiding else edge["weight"]

        try:
            _, path = nx.bidirectional_dijkstra(self._graph, ("site", a), ("site", z), weight)
        except nx.NetworkXNoPath:
            return None
        return tuple(name for _, name in path[1::2])

    def free(self, route: Links, mode: Mode) -> Slots | None:
        taken = 0
        for link in route:
            taken |= self._taken[link]
        return first_free(taken, mode.slots)

    def take(self, route: Links, slots: Slots) -> None:
        for link in route:
            if self._taken[link] & slots.mask:
                raise InputError(f"two services want slots {slots} on {link}")
            self._taken[link] |= slots.mask

    def place(self, plans: Sequence[ServicePlan], modes: dict[str, Mode]) -> list[list[Channel]]:
        """Each service's lit channels, the working one first. Those that name their slots get them first."""
        channels: list[list[Channel]] = [[] for _ in plans]
        for lit, plan in sorted(zip(channels, plans, strict=True), key=lambda pair: pair[1].slots is None):
            lit.append(self._channel(plan, find_mode(plan.mode, modes), plan.route, plan.slots, ()))
        for lit, plan in zip(channels, plans, strict=True):
            if plan.standby == "lit":
                lit.append(self._channel(plan, modes[plan.mode], plan.standby_route, None, lit[0].route))
        return channels

    def _channel(
        self, plan: ServicePlan, mode: Mode, route: Links | None, slots: Slots | None, avoiding: Links
    ) -> Channel:
        for site in (plan.a, plan.z):
            if site not in self._topology.sites:
                raise InputError(f"service {plan.name}: the network has no site {site!r}")
        route = route or self.route(plan.a, plan.z, avoiding)
        if route is None:
            raise InputError(f"service {plan.name}: no {'second ' * bool(avoiding)}route joins {plan.a} and {plan.z}")
        sites = self._topology.sites_along(plan.a, route)
        if sites[-1] != plan.z or len(set(sites)) < len(sites):
            raise InputError(f"service {plan.name}: its route must lead to {plan.z}, and pass no site twice")
        slots = slots or self.free(route, mode)
        if slots is None:
            raise InputError(f"service {plan.name}: no spectrum is free along {', '.join(route)}")
        if slots.width < mode.slots:
            raise InputError(f"service {plan.name}: mode {mode.name} needs {mode.slots} slots")
        self.take(route, slots)
        return Channel(route=route, slots=slots)


def default_services(topology: Topology) -> list[ServicePlan]:
    """One service over the first link that can have a standby, or else over the first link."""
    if not topology.links:
        raise InputError("the network has no link to carry a service")
    pairs = [(link.a, link.z) for link in topology.links.values()]
    fallback = ServicePlan(name="svc-1", a=pairs[0][0], z=pairs[0][1], route=(next(iter(topology.links)),))
    return [next(_feasible(topology, iter(pairs), find_mode("100G-SC")), fallback)]


def ip_links(topology: Topology) -> list[ServicePlan]:
    """One over each link that light can cross, and first the one that can take another route."""
    first, planner, mode = default_services(topology)[0], ServicePlanner(topology), find_mode("100G-SC")
    plans = [first]
    for name, link in topology.links.items():
        has_margin = topology.osnr_db((name,)) >= mode.osnr_limit_db + MARGIN_DB
        if first.route != (name,) and has_margin and planner.route(link.a, link.z, topology.links.keys() - {name}):
            plans.append(ServicePlan(name=f"svc-{len(plans) + 1}", a=link.a, z=link.z, route=(name,)))
    return [plan.between_routers() for plan in plans]


def generate_services(topology: Topology, count: int, seed: int = 0, mode: str = "100G-SC") -> list[ServicePlan]:
    """Services that all have margin and spectrum at once, on their working route and on a link-disjoint standby."""
    chance = random.Random(seed)
    sites = list(topology.sites)
    pairs = [(a, z) for index, a in enumerate(sites) for z in sites[index + 1 :]]
    chance.shuffle(pairs)
    found = _feasible(topology, iter(pairs), find_mode(mode))
    plans = [plan for _, plan in zip(range(count), found, strict=False)]
    if len(plans) < count:
        raise InputError(f"this network has room for {len(plans)} {mode} services with a standby, not {count}")
    return plans


def _feasible(topology: Topology, pairs: Iterator[tuple[str, str]], mode: Mode) -> Iterator[ServicePlan]:
    """Takes each pair in turn, and then those that worked again and again, until the spectrum is full."""
    planner = ServicePlanner(topology)

    def with_margin(route: Links | None) -> Links | None:
        return route if route and topology.osnr_db(route) >= mode.osnr_limit_db + MARGIN_DB else None

    def candidates() -> Iterator[tuple[str, str, Links, Links]]:
        for a, z in pairs:
            working = with_margin(planner.route(a, z))
            if working and (standby := with_margin(planner.route(a, z, working))):
                yield a, z, working, standby
        yield from again

    again: list[tuple[str, str, Links, Links]] = []
    for a, z, working, standby in candidates():
        slots, spare = planner.free(working, mode), planner.free(standby, mode)
        if slots and spare:
            planner.take(working, slots)
            planner.take(standby, spare)
            again.append((a, z, working, standby))
            yield ServicePlan(name=f"svc-{len(again)}", a=a, z=z, mode=mode.name, route=working, slots=slots)
