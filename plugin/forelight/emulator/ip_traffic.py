"""IP traffic between the emulated routers: an IGP that follows the light, and a witness of what was lost or congested.

Each pair of routers has a demand. It takes the shortest paths, split evenly at each hop, as the IGP last computed them.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import permutations
from typing import Literal, NamedTuple

import networkx as nx

from forelight.emulator.timeline import Stage, Timeline
from forelight.emulator.transceiver import Transceiver

USUAL_LOAD = 0.3
"""Of the fullest link, unless the demands are given."""
HELLO_GBPS = 10e-6
Igp = Literal["isis", "ospf"]


class Bundle(NamedTuple):
    """LACP tells the other end at once that a member has left."""

    links: tuple[str, ...]
    """Services, and `other-1` and so on. All join the same two routers."""
    min_links: int = 1
    lag_type: Literal["LACP", "STATIC"] = "LACP"


class Routing(NamedTuple):
    """How the routers of a lab are set up. They stand at the sites where its IP links end."""

    igp: Igp = "isis"
    demands_gbps: Mapping[tuple[str, str], float] | None = None
    """From one site to another."""
    other_links: tuple[tuple[str, str, float], ...] = ()
    """Links that need no light: two sites, and a speed in Gbit/s."""
    detect_s: float = 0.9
    """BFD's usual three packets of 300 ms."""
    adjacency_s: float = 3.0
    converge_s: float = 1.0
    """From a new metric to new routes."""
    sample_s: float = 0.0
    """How often the optics renew their measurements."""
    bundles: tuple[Bundle, ...] = ()


AS_REAL_OPTICS = Routing(sample_s=10)


@dataclass(eq=False)
class RouterPort:
    """One end of a link, and the direction that leaves by it."""

    router: str
    name: str
    speed_gbps: float
    optic: Transceiver | None = None
    metric: int = 10
    is_adjacent: bool = True
    is_cut: bool = False
    """For a link that needs no light."""
    pinned_gbps: float = 0.0
    """Traffic that ignores the metrics."""
    offered_gbps: float = 0.0
    out_octets: float = 0.0
    in_octets: float = 0.0
    in_errors: int = 0
    losing_s: float = 0.0
    congested_s: float = 0.0
    peer: "RouterPort" = field(init=False, repr=False)
    members: tuple["RouterPort", ...] = ()
    """If it is a bundle."""
    min_links: int = 1
    is_taken_out: bool = False

    @property
    def is_in_use(self) -> bool:
        return self.is_adjacent and not (self.is_taken_out or self.peer.is_taken_out)

    def carriers(self, gone: Collection["RouterPort"] = ()) -> list["RouterPort"]:
        """The ports that share its traffic."""
        usable = [port for port in self.members or [self] if port.is_in_use and port not in gone]
        return usable if len(usable) >= self.min_links else []

    @property
    def receives(self) -> bool:
        return self.optic.received_client is not None if self.optic else not (self.is_cut or self.peer.is_cut)


class Spell(NamedTuple):
    start_s: float
    end_s: float | None


class IpTraffic:
    def __init__(self, timeline: Timeline, routing: Routing) -> None:
        self.routing = routing
        self.links: dict[str, tuple[RouterPort, RouterPort]] = {}
        self.demands_gbps: dict[tuple[str, str], float] = {}
        """From one router to another."""
        self._timeline = timeline
        self._ports: list[RouterPort] = []
        self._routed: list[RouterPort] = []
        """Those that run the IGP: a bundle stands for its members."""
        self._spells: dict[str, list[Spell]] = {"lost": [], "congested": []}
        self._was_cut_off = False
        self._flows: list[tuple[RouterPort, float, bool]] = []
        """What each port is offered, and whether it arrives."""
        self._counted_s = timeline.now_s
        self._is_converging = False
        self._lookers: list[Callable[[], None]] = []

    def join(self, name: str, a: RouterPort, z: RouterPort) -> None:
        a.peer, z.peer, self.links[name] = z, a, (a, z)
        self._ports += a, z
        self._routed += a, z
        was_whole = True

        def look() -> None:
            nonlocal was_whole
            if (is_whole := a.receives and z.receives) != was_whole:
                was_whole, wait_s = is_whole, self.routing.adjacency_s if is_whole else self.routing.detect_s
                for port in (a, z):
                    port.in_errors += not port.receives
                self._timeline.book(self._timeline.now_s + wait_s, Stage.EQUIPMENT, notice)
            self._judge()

        def notice() -> None:
            a.is_adjacent = z.is_adjacent = was_whole
            self._route()

        self._lookers.append(look)

    def bundle(self, name: str, plan: Bundle) -> list[RouterPort]:
        ports = [port for link in plan.links for port in self.links[link]]
        a, z = (
            RouterPort(end.router, name, 0, members=members, min_links=plan.min_links)
            for end in ports[:2]
            for members in [tuple(port for port in ports if port.router == end.router)]
        )
        a.peer, z.peer = z, a
        self._routed = [*(port for port in self._routed if port not in ports), a, z]
        return [a, z]

    def take_out(self, member: RouterPort, is_taken_out: bool) -> None:
        if is_taken_out != member.is_taken_out:
            self.count()
            member.is_taken_out = is_taken_out
            self._route()

    def start(self, demands_gbps: Mapping[tuple[str, str], float] | None) -> None:
        """Once the light is there."""
        for ends, look in zip(self.links.values(), self._lookers, strict=True):
            for optic in filter(None, (port.optic for port in ends)):
                optic.watchers[look] = Stage.WITNESS
        if demands_gbps is None:
            islands = nx.connected_components(nx.Graph((port.router, port.peer.router) for port in self._ports))
            self.demands_gbps = {(a, z): 1.0 for island in islands for a, z in permutations(sorted(island), 2)}
            fullest = max(load / port.speed_gbps for port, load in self.loads_gbps()[0].items())
            demands_gbps = dict.fromkeys(self.demands_gbps, USUAL_LOAD / fullest)
        self.set_demands(demands_gbps)

    def set_demands(self, demands_gbps: Mapping[tuple[str, str], float]) -> None:
        with self._timeline:
            self.demands_gbps |= demands_gbps
            self._route()

    def pin(self, link: str, gbps: float) -> None:
        """Send this much over the link from its `a` end whatever the metrics say, as a static route does."""
        with self._timeline:
            self.links[link][0].pinned_gbps = gbps
            self._judge()

    def cut(self, link: str, is_cut: bool = True) -> None:
        """For a link that needs no light."""
        with self._timeline:
            self.links[link][0].is_cut = is_cut
            self._lookers[list(self.links).index(link)]()

    def set_metric(self, port: RouterPort, metric: int) -> None:
        if metric != port.metric and not self._is_converging:
            self._is_converging = True
            self._timeline.book(self._timeline.now_s + self.routing.converge_s, Stage.EQUIPMENT, self._converge)
        port.metric = metric

    def count(self) -> None:
        """Bring the counters up to now."""
        elapsed_s, self._counted_s = self._timeline.now_s - self._counted_s, self._timeline.now_s
        for port, load_gbps, arrives in self._flows if elapsed_s else ():
            octets = min(load_gbps + HELLO_GBPS * (not port.is_taken_out), port.speed_gbps) * elapsed_s * 1e9 / 8
            port.out_octets += octets
            port.peer.in_octets += octets * arrives
            # While traffic has no route, that counts against each link that is down.
            port.losing_s += elapsed_s * ((load_gbps > 0 or self._was_cut_off) and not arrives)
            port.congested_s += elapsed_s * (load_gbps > port.speed_gbps)

    def loads_gbps(self, without: Iterable[RouterPort] = ()) -> tuple[dict[RouterPort, float], float]:
        """What the present metrics put on each port, and how much has no route."""
        gone = set(without)
        leaving: defaultdict[str, list[RouterPort]] = defaultdict(list)
        towards: nx.MultiDiGraph[str] = nx.MultiDiGraph()
        carriers = {port: port.carriers(gone) for port in self._routed}
        for port in self._routed:
            towards.add_node(port.router)
            if carriers[port]:
                leaving[port.router].append(port)
                towards.add_edge(port.peer.router, port.router, weight=port.metric)
        wanted = defaultdict[str, defaultdict[str, float]](lambda: defaultdict(float))
        for (source, target), gbps in self.demands_gbps.items():
            wanted[target][source] += gbps
        loads, unroutable_gbps = dict.fromkeys(self._ports, 0.0), 0.0
        for target, waiting in wanted.items():
            cost = nx.single_source_dijkstra_path_length(towards, target)
            unroutable_gbps += sum(gbps for source, gbps in waiting.items() if source not in cost)
            for router in sorted(cost, key=cost.__getitem__, reverse=True):
                exits = [
                    one for one in leaving[router] if cost.get(one.peer.router, math.inf) + one.metric == cost[router]
                ]
                for port in exits:
                    for carrier in carriers[port]:
                        loads[carrier] += waiting[router] / len(exits) / len(carriers[port])
                    waiting[port.peer.router] += waiting[router] / len(exits)
        return loads, unroutable_gbps

    def carries_traffic(self, link: str) -> bool:
        """Both ways."""
        with self._timeline:
            return all(port.offered_gbps and port.receives for port in self.links[link])

    def spells(self, kind: Literal["lost", "congested"]) -> list[Spell]:
        """When any traffic went into a dead link or had no route, or when any link was offered more than its speed."""
        with self._timeline:
            return list(self._spells[kind])

    def total_ms(self, kind: Literal["lost", "congested"]) -> float:
        with self._timeline:
            now_s = self._timeline.now_s
            return round(1000 * sum((now_s if end is None else end) - start for start, end in self.spells(kind)), 2)

    def totals(self, of_the_light: Iterable[dict[str, object]]) -> list[dict[str, object]]:
        """The witness's rows. For an IP link, what counts is the packets that it lost, and not its light."""
        with self._timeline:
            self.count()
            return [
                row | self._total(name, row["traffic_lost_ms"]) if (name := str(row["service"])) in self.links else row
                for row in of_the_light
            ]

    def _total(self, link: str, dark_ms: object) -> dict[str, object]:
        a, z = self.links[link]
        return {
            "traffic_lost_ms": round(1000 * max(a.losing_s, z.losing_s), 2),
            "congested_ms": round(1000 * max(a.congested_s, z.congested_s), 2),
            "dark_ms": dark_ms,
            "in_use": self.carries_traffic(link),
        }

    def _converge(self) -> None:
        self._is_converging = False
        self._route()

    def _route(self) -> None:
        self.count()
        loads_gbps, unroutable_gbps = self.loads_gbps()
        self._was_cut_off = unroutable_gbps > 0
        for port, load_gbps in loads_gbps.items():
            port.offered_gbps = load_gbps
        self._judge()

    def _judge(self) -> None:
        self.count()
        loads_gbps = {port: port.offered_gbps + port.pinned_gbps for port in self._ports}
        self._flows = [(port, gbps, port.peer.receives) for port, gbps in loads_gbps.items()]
        is_lost = any(load and not port.peer.receives for port, load in loads_gbps.items())
        self._note("lost", is_lost or self._was_cut_off)
        self._note("congested", any(load > port.speed_gbps for port, load in loads_gbps.items()))

    def _note(self, kind: str, is_so: bool) -> None:
        spells, now_s = self._spells[kind], self._timeline.now_s
        was_so = bool(spells) and spells[-1].end_s is None
        if is_so and not was_so:
            spells.append(Spell(now_s, None))
            self._timeline.announce(f"packets.{kind}", "routers")
        elif was_so and not is_so:
            spells[-1] = Spell(spells[-1].start_s, now_s)
            lasted_ms = round((now_s - spells[-1].start_s) * 1000, 2)
            self._timeline.announce("packets.flowing", "routers", **{f"{kind}_ms": lasted_ms})
