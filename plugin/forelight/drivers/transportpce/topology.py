"""TransportPCE's `openroadm-topology` and service paths, as a survey and circuits."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from forelight.drivers.controller.documents import Json
from forelight.errors import InputError
from forelight.network.imported import Circuit, Degree, ImportedLink, Section, Survey
from forelight.network.lightpath import LinePort
from forelight.network.spectrum import Slots

TOPOLOGY = "openroadm-topology"
_PLACEHOLDER_SRLG = "0"
_LOSSES = ("spanloss-current", "engineered-spanloss", "spanloss-base")


class TopologyNode(NamedTuple):
    """A degree, an add/drop group or an xponder: the topology splits each device into these."""

    kind: str
    device: str
    clli: str
    degree: int


class OpenRoadmTopology:
    def __init__(self, documents: Iterable[Json]) -> None:
        networks = {network["network-id"]: network for document in documents for network in _networks(document)}
        if TOPOLOGY not in networks:
            found = f"only {', '.join(networks)}" if networks else "no IETF network at all"
            raise InputError(f"links and degrees are in the network {TOPOLOGY}, and there is {found}")
        self.survey = survey = Survey()
        self.nodes = {node["node-id"]: _node(node) for node in networks[TOPOLOGY].get("node", ())}
        self.xponders: dict[LinePort, str] = {}
        self.with_client = {
            LinePort(device=self.nodes[node["node-id"]].device, name=point["tp-id"])
            for node in networks[TOPOLOGY].get("node", ())
            for point in node.get("termination-point", ())
            if point.get("associated-connection-map-tp")
        }
        self._lines: dict[str, ImportedLink] = {}
        survey.sites = {node.device: node.clli for node in self.nodes.values() if node.kind in ("DEGREE", "SRG")}
        for device in networks.get("openroadm-network", {}).get("node", ()):
            if "ip" in device:
                survey.addresses[device["node-id"]] = device["ip"], 830
        links: list[Json] = []
        dangling: list[Json] = []
        for link in networks[TOPOLOGY].get("link", ()):
            is_whole = {link["source"]["source-node"], link["destination"]["dest-node"]} <= self.nodes.keys()
            (links if is_whole else dangling).append(link)
        survey.note("left out, as an end is not in the topology", (link["link-id"] for link in dangling))
        self._add_lines([link for link in links if link.get("link-type") == "ROADM-TO-ROADM"])
        for link in links:
            if link.get("link-type") == "XPONDER-OUTPUT":
                source, target = link["source"], link["destination"]
                port = LinePort(device=self.nodes[source["source-node"]].device, name=source["source-tp"])
                survey.patches[port] = self.nodes[target["dest-node"]].device, target["dest-tp"]
                self.xponders[port] = source["source-node"]

    def circuit(self, service: Json, path: Json | None) -> Circuit:
        name = service["service-name"]
        # Any change in the topology can turn `operational-state` inService while the renderer is still at work.
        is_in_service = service.get("administrative-state") == "inService"
        circuit = Circuit(name, name, is_in_service, is_shut=not is_in_service)
        forward = (path or {}).get("path-description", {}).get("aToZ-direction", {})
        # The list comes in any order, and its keys are numbers written as text.
        hops = [hop["resource"] for hop in sorted(forward.get("aToZ", ()), key=lambda hop: int(hop["id"]))]
        points = [(self.nodes.get(hop["tp-node-id"]), hop["tp-id"]) for hop in hops if hop.get("tp-id")]
        if "aToZ-min-frequency" not in forward or not all(node for node, _ in points):
            return circuit
        ports = [LinePort(device=node.device, name=point) for node, point in points if node and node.kind == "XPONDER"]
        return circuit._replace(
            lines=tuple(self._lines[hop["link-id"]] for hop in hops if hop.get("link-id") in self._lines),
            slots=Slots.covering(float(forward["aToZ-min-frequency"]), float(forward["aToZ-max-frequency"])),
            ports=tuple(port for port in ports if port in self.xponders),
        )

    def _add_lines(self, links: list[Json]) -> None:
        directions = {self._ends(link): link for link in links}
        one_way = []
        for (a, z), link in directions.items():
            back = directions.get((z, a))
            if back is None or a.roadm == z.roadm:
                one_way.append(link["link-id"])
            elif a < z:
                line = self._lines[link["link-id"]] = self._lines[back["link-id"]] = _line(a, z, link, back)
                self.survey.lines.append(line)
        self.survey.note("left out, as they have no link back from another ROADM", one_way)
        if any(_PLACEHOLDER_SRLG in line.handles for line in self.survey.lines):
            self.survey.notes.append("SRLG 0 is taken for a placeholder, not for a risk group")

    def _ends(self, link: Json) -> tuple[Degree, Degree]:
        a, z = self.nodes[link["source"]["source-node"]], self.nodes[link["destination"]["dest-node"]]
        return Degree(a.device, a.degree), Degree(z.device, z.degree)


def is_transportpce(document: Json) -> bool:
    return "network" in document or "networks" in document


def _networks(document: Json) -> list[Json]:
    return list(document.get("networks", document).get("network", ()))


def _node(node: Json) -> TopologyNode:
    name, kind = node["node-id"], node.get("node-type", "")
    below = {layer["network-ref"]: layer["node-ref"] for layer in node.get("supporting-node", ())}
    device = below.get("openroadm-network") or re.sub(r"-(DEG|SRG|XPDR)\d+$", "", name)
    degree = 0
    if kind == "DEGREE":
        degree = int(node.get("degree-attributes", {}).get("degree-number") or name.rpartition("DEG")[2])
    return TopologyNode(kind, device, below.get("clli-network", device), degree)


def _line(a: Degree, z: Degree, out: Json, back: Json) -> ImportedLink:
    both = [link.get("OMS-attributes", {}) for link in (out, back)]
    sections = [[_section(span) for span in _amplified_spans(oms) or [oms.get("span", {})]] for oms in both]
    # The path computation reads risk groups from `span` alone, not from the sections of an amplified link.
    handles = frozenset(srlg for oms in both for srlg in _srlgs(oms.get("span", {})))
    risks = handles.union(*(_srlgs(span) for oms in both for span in _amplified_spans(oms))) - {_PLACEHOLDER_SRLG}
    worse = max(sections[0], sections[1][::-1], key=lambda parts: [sum(p[n] or 0 for p in parts) for n in (1, 0)])
    return ImportedLink(a, z, tuple(worse), frozenset(f"srlg-{srlg}" for srlg in risks), handles)


def _amplified_spans(oms: Json) -> list[Json]:
    parts = sorted(oms.get("amplified-link", {}).get("amplified-link", ()), key=lambda p: int(p["section-elt-number"]))
    return [part["section-element"]["span"] for part in parts if "span" in part.get("section-element", ())]


def _srlgs(span: Json) -> Iterator[str]:
    return (str(int(piece["SRLG-Id"])) for piece in span.get("link-concatenation", ()))


def _section(span: Json) -> Section:
    length_m = sum(float(piece.get("SRLG-length", 0)) for piece in span.get("link-concatenation", ()))
    loss_db = next((float(span[name]) for name in _LOSSES if float(span.get(name, 0)) > 0), None)
    return Section(length_m / 1000 or None, loss_db)
