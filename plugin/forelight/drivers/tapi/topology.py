"""A T-API context, as a survey and circuits.

The model has no kinds of node. One with a digital layer, or that ends optical signals, is taken for a transponder,
and any other photonic one for a ROADM.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any

from forelight.drivers.controller.documents import Json
from forelight.errors import InputError
from forelight.network.imported import Circuit, Degree, ImportedLink, Section, Survey
from forelight.network.lightpath import LinePort
from forelight.network.spectrum import Slots

Point = tuple[str, str]
"""The UUIDs of a node and of one of its edge points."""

_DEGREE = re.compile(r"DEG(?:REE)?[ _-]?(\d{1,4})", re.IGNORECASE)
PHOTONIC = "PHOTONIC_MEDIA"
_LOWEST_HZ = 1e12
_MAX_CONNECTIONS = 1000
_BANDS = (
    ("media-channel", "media-channel", "occupied-spectrum"),
    ("mc", "spectrum-pac", "occupied-spectrum"),
    ("otsi-mc", "spectrum-pac", "occupied-spectrum"),
    ("otsi-mc", "otsi-termination-pac", "selected-spectrum"),
    ("otsi", "otsi-termination", "selected-spectrum"),
)
"""Where an end point may tell its spectrum: the kind of its spec, and the path within that."""


class TapiTopology:
    def __init__(self, contexts: Iterable[Json]) -> None:
        topologies = [one for context in contexts for one in context.get("topology-context", {}).get("topology", ())]
        if not topologies:
            raise InputError("this is not a T-API context with a topology: it has no topology-context")
        nodes = {node["uuid"]: node for topology in topologies for node in topology.get("node", ())}
        links = [(topology["uuid"], link) for topology in topologies for link in topology.get("link", ())]
        self.survey = Survey()
        self.service_points: dict[LinePort, str] = {}
        self.topology_of_link = {link["uuid"]: topology for topology, link in links}
        self._node_names = _names(nodes.values())
        self._edge_points: dict[Point, Json] = {}
        self._ports: dict[Point, LinePort] = {}
        self._lines: dict[frozenset[Point], ImportedLink] = {}
        self._roadms = {uuid for uuid, node in nodes.items() if _is_roadm(node)}
        for uuid, node in nodes.items():
            names = _names(node.get("owned-node-edge-point", ()))
            for edge in node.get("owned-node-edge-point", ()):
                self._edge_points[uuid, edge["uuid"]] = edge
                port = self._ports[uuid, edge["uuid"]] = LinePort(
                    device=self._node_names[uuid], name=names[edge["uuid"]]
                )
                for mapped in edge.get("mapped-service-interface-point", ()):
                    self.service_points[port] = mapped["service-interface-point-uuid"]
        self.survey.sites = {
            self._node_names[uuid]: _site(nodes[uuid], self._node_names[uuid]) for uuid in self._roadms
        }
        self._add_links([link for _, link in links])

    def circuit(
        self, service: Json, connection: Callable[[str], Json | None], end_point: Callable[[Json], Json]
    ) -> Circuit:
        """`end_point` looks up a reference to a connection end point."""
        is_shut = service.get("administrative-state") == "LOCKED" or service.get("lifecycle-state") == "PENDING_REMOVAL"
        is_up = service.get("operational-state") == "ENABLED" and not is_shut
        circuit = Circuit(service["uuid"], service_name(service), is_up, is_shut=is_shut)
        top = [reference["connection-uuid"] for reference in service.get("connection", ())]
        references = list(_route(top, connection))
        points = dict.fromkeys(map(_point, references))
        if not points.keys() <= self._ports.keys():
            return circuit
        # A client's service passes the line ports too, but does not end there.
        ends = [end.get("service-interface-point", {}) for end in service.get("end-point", ())]
        own = {end.get("service-interface-point-uuid", "") for end in ends}
        passed = {self._ports[point]: point[0] in self._roadms for point in points}
        ports = tuple(
            port
            for port, is_on_roadm in passed.items()
            if (is_on_roadm or port in self.survey.patches) and self.service_points.get(port) in own
        )
        bands = (band for reference in references for band in _bands(end_point(reference)))
        lines = {line for ends, line in self._lines.items() if ends <= points.keys()}
        start = self.survey.patches.get(ports[0], [ports[0].device])[0] if ports else None
        return circuit._replace(lines=_in_order(lines, start), slots=next(bands, None), ports=ports)

    def end_point(self, reference: Json) -> Json:
        listed = self._edge_points[_point(reference)].get("cep-list", {}).get("connection-end-point", ())
        return next((one for one in listed if one["uuid"] == reference["connection-end-point-uuid"]), {})

    def _add_links(self, links: list[Json]) -> None:
        between: defaultdict[tuple[Point, Point], list[Json]] = defaultdict(list)
        left_out = []
        for link in links:
            ends = sorted(map(_point, link.get("node-edge-point", ())), key=lambda end: (end[0] in self._roadms, end))
            if PHOTONIC not in _layers(link):
                continue
            if len(ends) != 2 or ends[0][0] == ends[1][0] or not all(end in self._ports for end in ends):
                left_out.append(_name(link))
            elif ends[0][0] in self._roadms:
                between[ends[0], ends[1]].append(link)
            elif ends[1][0] in self._roadms:
                add_drop = self._ports[ends[1]]
                self.survey.patches[self._ports[ends[0]]] = add_drop.device, add_drop.name
        for pair, both in list(between.items()):
            if len(both) == 1 and both[0].get("direction") == "UNIDIRECTIONAL":
                left_out.append(_name(between.pop(pair)[0]))
        self.survey.note("left out, as they do not join two known edge points in both directions", left_out)
        degrees = self._degrees({end for pair in between for end in pair})
        for (a, z), both in between.items():
            risks = frozenset(risk for link in both for risk in _risks(link))
            line = ImportedLink(degrees[a], degrees[z], (Section(),), risks, frozenset(link["uuid"] for link in both))
            self._lines[frozenset((a, z))] = line
            self.survey.lines.append(line)

    def _degrees(self, points: set[Point]) -> dict[Point, Degree]:
        """By the number in an edge point's name, or else counted."""
        degrees: dict[Degree, Point] = {}
        numbers = {point: _DEGREE.search(self._ports[point].name) for point in points}
        for point in sorted(points, key=lambda point: (not numbers[point], point)):
            match, roadm = numbers[point], self._node_names[point[0]]
            free = (Degree(roadm, number) for number in count(int(match[1]) if match else 1))
            degrees[next(degree for degree in free if degree not in degrees)] = point
        counted = (self._node_names[point[0]] for point, match in numbers.items() if not match)
        self.survey.note("the names of their ports hold no degree number, so degrees are counted", counted)
        return {point: degree for degree, point in degrees.items()}


def context_in(document: Json) -> Json:
    return dict(document.get("context", document))


def service_name(service: Json) -> str:
    """One without a name of its own may have it on its ends."""
    of_ends = (name for end in service.get("end-point", ()) for name in end.get("name", ()))
    names = service.get("name") or [name for name in of_ends if name["value-name"] == "SERVICE_NAME"]
    return _name(service | {"name": names})


def _route(top: list[str], connection: Callable[[str], Json | None]) -> Iterator[Json]:
    """The end points of a service's connections, of their routes, and of the connections below them."""
    known = list(top)
    for uuid in known:
        found = connection(uuid) or {}
        yield from found.get("connection-end-point", ())
        for route in found.get("route", ()):
            if "NOT_CURRENT" not in str(route.get("resilience-route-pac", {}).get("route-state")):
                yield from route.get("connection-end-point", ())
        known += {lower["connection-uuid"] for lower in found.get("lower-connection", ())} - set(known)
        if len(known) > _MAX_CONNECTIONS:
            raise ValueError(f"a service has over {_MAX_CONNECTIONS} connections")


def _in_order(lines: set[ImportedLink], start: str | None) -> tuple[ImportedLink, ...]:
    """Lists in state have no order. Lines that are not one chain from `start` give no route."""
    if start is None:
        return tuple(sorted(lines, key=lambda line: line[:2]))
    route: list[ImportedLink] = []
    while len(onward := [line for line in lines - set(route) if start in (line.a.roadm, line.z.roadm)]) == 1:
        route += onward
        start = onward[0].z.roadm if onward[0].a.roadm == start else onward[0].a.roadm
    return tuple(route) if len(route) == len(lines) else ()


def _bands(end_point: Json) -> Iterator[Slots]:
    """Release 2.1 counts in MHz, and later ones in Hz."""
    for first, *others in _BANDS:
        band = end_point.get(f"{first}-connection-end-point-spec", {})
        for name in others:
            band = band.get(name, {})
        if band:
            edges = float(band["lower-frequency"]), float(band["upper-frequency"])
            slots = Slots.covering(*(edge / (1e12 if edge > _LOWEST_HZ else 1e6) for edge in edges))
            yield from [slots] if slots.width else ()


def _point(reference: Json) -> Point:
    return reference["node-uuid"], reference["node-edge-point-uuid"]


def _layers(thing: Json) -> set[str]:
    layers: Any = thing.get("layer-protocol-name", PHOTONIC)
    return {layers} if isinstance(layers, str) else set(layers)


def _is_roadm(node: Json) -> bool:
    return _layers(node) == {PHOTONIC} and not any(map(_ends_signals, node.get("owned-node-edge-point", ())))


def _ends_signals(edge: Json) -> bool:
    """From release 2.4 on, ROADMs have OTSi media channels too, but terminate none."""
    later = (
        one["layer-protocol-qualifier"] for one in edge.get("supported-cep-layer-protocol-qualifier-instances", ())
    )
    qualifiers = [*edge.get("supported-cep-layer-protocol-qualifier", ()), *later]
    end_points = edge.get("cep-list", {}).get("connection-end-point", ())
    return any(name.endswith(("OTSi", "OTSiA")) for name in qualifiers) or any(
        "otsi-termination-pac" in end_point.get("otsi-mc-connection-end-point-spec", ()) for end_point in end_points
    )


def _name(thing: Json) -> str:
    names = [name for name in thing.get("name", ()) if name.get("value")]
    chosen = next((name for name in names if "name" in name["value-name"].lower()), names[0] if names else None)
    return str(chosen["value"] if chosen else thing["uuid"])


def _names(things: Iterable[Json]) -> dict[str, str]:
    """By UUID, which also stands in for a name that several have."""
    names = {thing["uuid"]: _name(thing) for thing in things}
    uses = Counter(names.values())
    return {uuid: name if uses[name] == 1 else uuid for uuid, name in names.items()}


def _site(node: Json, name: str) -> str:
    return next(
        (str(one["value"]) for one in node.get("name", ()) if one["value-name"].lower() in ("site", "clli")), name
    )


def _risks(link: Json) -> Iterator[str]:
    for risk in link.get("risk-characteristic", ()):
        yield from (f"{risk['risk-characteristic-name']}-{name}" for name in risk.get("risk-identifier-list", ()))
