"""Route choice: the quietest route that avoids what is suspect, has margin, and has continuous free spectrum."""

from collections.abc import Callable
from functools import lru_cache, reduce
from itertools import islice
from operator import or_
from typing import Any, NamedTuple

import networkx as nx

from forelight.errors import ForelightError
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.modes import Mode
from forelight.network.plant import Fibre, Plant
from forelight.network.spectrum import Slots, first_free

MAX_ROUTES_TRIED = 10
MAX_LEVELLED_SPAN_LOSS_DB = 28.0

Route = tuple[str, ...]


class NoRouteError(ForelightError):
    """No route is safe. The message says what ruled them out."""


class Choice(NamedTuple):
    route: Route
    slots: Slots
    margin_db: float


class Router:
    def __init__(self, plant: Plant, min_margin_db: float) -> None:
        self._plant = plant
        self._min_margin_db = min_margin_db
        self._graph_of = lru_cache(maxsize=1)(self._draw)
        self._found = lru_cache(maxsize=20_000)(self._search)

    def choose(
        self,
        ports: tuple[LinePort, LinePort],
        mode: Mode,
        avoid_links: frozenset[str],
        taken: Callable[[Fibre], int],
        doubt: Callable[[Route], tuple[float, ...] | None] | None = None,
    ) -> Choice:
        """`taken` gives the mask of used slots on a fibre. Routes are tried by least `doubt`, and never for None."""
        a, z = (self._plant.site_of(port.device) for port in ports)
        problems: list[str] = []
        # The best route nearly always serves, and finding the next nine costs ten times as much.
        for count in (MAX_ROUTES_TRIED,) if doubt else (1, MAX_ROUTES_TRIED):
            problems.clear()
            routes = self._routes(a, z, avoid_links, count)
            if doubt:
                doubts = {route: rank for route in routes if (rank := doubt(route)) is not None}
                routes = sorted(doubts, key=doubts.__getitem__)
            for route in routes:
                try:
                    return self.fit(route, ports, mode, taken)
                except NoRouteError as problem:
                    problems.append(str(problem))
        avoided = ", ".join(sorted(avoid_links)) or "unmanaged links"
        raise NoRouteError("; ".join(problems[:3]) or f"nothing leads from {a} to {z} without {avoided}")

    def fit(
        self,
        route: Route,
        ports: tuple[LinePort, LinePort],
        mode: Mode,
        taken: Callable[[Fibre], int],
        slots: Slots | None = None,
    ) -> Choice:
        """Spectrum on `route`: `slots` if they are free, else the first that are."""
        margin_db = self.margin_db(route, mode)
        if margin_db < self._min_margin_db:
            needed = f"{margin_db:.1f} dB of margin, and needs {self._min_margin_db:g}"
            raise NoRouteError(f"{' > '.join(route)} would have {needed}")
        taken_mask = reduce(or_, map(taken, self._plant.fibres(route, ports)))
        if slots is None or slots.mask & taken_mask:
            slots = first_free(taken_mask, mode.slots)
        if slots is None:
            raise NoRouteError(f"{' > '.join(route)} has no {mode.slots} continuous free slots")
        return Choice(route, slots, margin_db)

    def detour_hops(self, lightpath: Lightpath) -> int:
        """The length of the best route that shares no risk with `lightpath`; without one, its own."""
        return len(self._detour(lightpath, frozenset()) or lightpath.route)

    def way_round(self, lightpath: Lightpath, closed_links: frozenset[str] = frozenset()) -> Route | None:
        """The best route that shares no risk with `lightpath`, if that has enough margin."""
        route, mode = self._detour(lightpath, closed_links), self._plant.mode_of(lightpath)
        return route if route and mode and self.margin_db(route, mode) >= self._min_margin_db else None

    def margin_db(self, route: Route, mode: Mode) -> float:
        return self._plant.topology.osnr_db(route) - mode.osnr_limit_db

    def _detour(self, lightpath: Lightpath, closed_links: frozenset[str]) -> Route | None:
        a, z = (self._plant.site_of(port.device) for port in lightpath.ports)
        own_links = self._plant.links_of(self._plant.sharing_risk(self._plant.spans(lightpath)))
        return next(iter(self._routes(a, z, own_links | closed_links, 1)), None)

    def _routes(self, a: str, z: str, avoid_links: frozenset[str], count: int) -> list[Route]:
        return self._found(self._plant.line_version, a, z, avoid_links, count)

    def _draw(self, line_version: int) -> "nx.Graph[tuple[str, str]]":
        """Links are nodes too, so that two sites may have several between them."""
        plant = self._plant
        graph: nx.Graph[tuple[str, str]] = nx.Graph()
        graph.add_nodes_from(("site", site) for site in plant.topology.sites)
        for link in plant.topology.links.values():
            first_span_loss_db = max(link.spans[0].loss_db, link.spans[-1].loss_db)
            if plant.is_managed(link.name) and first_span_loss_db < MAX_LEVELLED_SPAN_LOSS_DB:
                for site in (link.a, link.z):
                    graph.add_edge(("site", site), ("link", link.name), noise=link.full_load_noise)
        return graph

    def _search(self, line_version: int, a: str, z: str, avoid_links: frozenset[str], count: int) -> list[Route]:
        def noise(one: tuple[str, str], other: tuple[str, str], edge: Any) -> float | None:
            link = one[1] if one[0] == "link" else other[1]
            return None if link in avoid_links else edge["noise"]

        paths = nx.shortest_simple_paths(self._graph_of(line_version), ("site", a), ("site", z), weight=noise)
        try:
            return [tuple(name for _, name in path[1::2]) for path in islice(paths, count)]
        except nx.NetworkXNoPath:
            return []
