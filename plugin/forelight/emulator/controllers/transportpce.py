"""A front that answers as OpenDaylight TransportPCE does.

Refusals come with HTTP 200, absence is HTTP 409, a service without a path never appears, exclusion by link is accepted
and ignored, the port that a request names is too, and the hops of a path come out of order.
"""

from collections.abc import Iterator
from itertools import pairwise

from lxml import etree

from forelight.emulator.controllers.core import ControllerPort, ControllerService, Wish
from forelight.emulator.controllers.front import Front, Json, Response, document, problem
from forelight.emulator.controllers.transportpce_core import TransportPceCore
from forelight.emulator.lab import Lab
from forelight.emulator.openroadm.objects import client_of, degree_point
from forelight.emulator.openroadm.releases import RELEASES
from forelight.emulator.openroadm.rules import CONNECTION
from forelight.emulator.xmltree import BASE, parse_element
from forelight.network.topology import Link, Span

_SERVICES = "data/org-openroadm-service:service-list"
_PATHS = "data/transportpce-service-path:service-path-list"
_MOUNTS = "data/network-topology:network-topology/topology"
_MOUNT = f"{_MOUNTS}/node/yang-ext:mount"
_RATES_GBPS = {"Ethernet": (100, 400), "OTU": (100, 200, 300, 400)}
_COMMON = "org-openroadm-common-network:"
_WIRED_TO = f"{_COMMON}associated-connection-map-tp"
_ABSENT = problem(409, "data-missing", "the relevant data model content does not exist")

Point = tuple[str, str]
"""A node of the topology, and one of its termination points."""


class TransportPceFront(Front):
    driver = "transportpce"
    root = "/rests"
    core_type = TransportPceCore
    core: TransportPceCore

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        managed = [name for name, device in self.core.devices.items() if device.role in ("roadm", "transponder")]
        releases = {name: getattr(lab.devices[name].server.model, "release", RELEASES["7.1"]) for name in managed}
        self.node_ids = {name: release.node_id(name) for name, release in releases.items()}
        self._names = {name: name for name in self.core.devices} | {node: name for name, node in self.node_ids.items()}
        self.risk_groups = {link: number for number, link in enumerate(lab.topology.links, 1)}
        """The SRLG of each link."""
        self.addresses: dict[str, tuple[str, int]] = {}

    def driver_settings(self) -> Json:
        return {"name": self.driver, "node_names": {name: node for name, node in self.node_ids.items() if name != node}}

    def answer(self, method: str, path: str, keys: list[str], body: Json) -> Response:
        connections = self.core.connections
        if method == "POST" and path.startswith("operations/org-openroadm-service:service-"):
            return self._call(path.rpartition(":")[2], body["input"])
        if method != "GET":
            return problem(405, "operation-not-supported", "only service-create and service-delete write")
        if (path, keys) == ("data/ietf-network:networks/network", ["openroadm-topology"]):
            return document({"ietf-network:network": [self._topology()]})
        for top, entry, write in ((_SERVICES, "services", self._service), (_PATHS, "service-paths", self._path)):
            if path == top and connections:
                return document({top.removeprefix("data/"): {entry: list(map(write, connections.values()))}})
            if path == f"{top}/{entry}" and keys[0] in connections:
                return document(
                    {f"{top.removeprefix('data/').partition(':')[0]}:{entry}": [write(connections[keys[0]])]}
                )
        if path == _MOUNTS:
            nodes = [
                {
                    "node-id": self.node_ids.get(name, name),
                    "netconf-node-topology:netconf-node": {"host": host, "port": port},
                }
                for name, (host, port) in self.addresses.items()
            ]
            return document({"network-topology:topology": [{"topology-id": keys[0], "node": nodes}]})
        if path.startswith(f"{_MOUNT}/"):
            return self._mounted(self._names.get(keys[1], ""), path.removeprefix(f"{_MOUNT}/"), keys[2:])
        return _ABSENT

    def _call(self, action: str, request: Json) -> Response:
        header = request["sdnc-request-header"]
        if header["rpc-action"] != action:
            refusal: str | None = f"rpc-action is not {action}"
        elif action == "service-create":
            refusal = self._create(request)
        else:
            refusal = self._delete(request["service-delete-req-info"]["service-name"])
        verdict = {
            "request-id": header["request-id"],
            "response-code": "500" if refusal else "200",
            "response-message": refusal or "in progress",
            "ack-final-indicator": "Yes" if refusal else "No",
        }
        return document({"org-openroadm-service:output": {"configuration-response-common": verdict}})

    def _create(self, request: Json) -> str | None:
        name, ends = request["service-name"], [request[f"service-{end}-end"] for end in "az"]
        if self.quirks.refuses_creates:
            return "the path computation failed"
        if name in self.core.connections:
            return f"service {name} already exists"
        if not all(end["clli"] and end["service-rate"] and end["rx-direction"] for end in ends):
            return "an end is not complete"
        signal = ends[0]["service-format"]
        if int(ends[0]["service-rate"]) not in _RATES_GBPS.get(signal, ()):
            return f"there is no {signal} service of {ends[0]['service-rate']}G"
        a, z = (self._a_port_of(end["node-id"], end["tx-direction"][0]["port"]["port-device-name"]) for end in ends)
        if not (a and z):
            return None
        exclude = request.get("hard-constraints", {}).get("exclude", {})
        sites = {
            self.core.devices[self._names[node]].site for node in exclude.get("node-id", ()) if node in self._names
        }
        sites.update(exclude.get("site", ()))
        links = [
            link.name
            for link in self.core.topology.links.values()
            if sites & {link.a, link.z} or self.risk_groups[link.name] in exclude.get("srlg-id", ())
        ]
        self.core.create(Wish(name, name, (a, z), links, is_bare=signal == "OTU"))
        return None

    def _a_port_of(self, node_id: str, xponder: str) -> ControllerPort | None:
        device = self.core.devices[self._names[node_id]]
        ports = (ControllerPort(device.name, name) for name in device.line_ports)
        return next((port for port in ports if self._point(*port)[0] == xponder), None)

    def _delete(self, name: str) -> str | None:
        if self.quirks.refuses_deletes or name not in self.core.connections:
            return f"service {name} cannot be deleted"
        self.core.delete(name)
        return None

    def _mounted(self, name: str, path: str, keys: list[str]) -> Response:
        device = self.core.lab.devices.get(name)
        if device is None or device.dead or device.hung:
            return problem(503, "resource-denied-transport", "the mount point does not exist")
        module, _, tree = path.partition(":")
        listed = (one for one in device.server.model.modules if f"?module={module}&" in one)
        if not (namespace := next(listed, "").partition("?")[0]):
            return problem(400, "unknown-element", f"the device has no module {module}")
        if tree == f"org-openroadm-device/{CONNECTION}":
            entry = self.core.model(name).store.get((CONNECTION, keys[0]))
            leaves = {leaf: entry.get(leaf) for leaf in ("connection-name", "opticalControlMode") if entry}
            return document({f"{module}:{CONNECTION}": [leaves]}) if entry else _ABSENT
        wanted, session = f'<{tree} xmlns="{namespace}"/>', device.open()
        reply = device.handle(
            session, f'<rpc xmlns="{BASE}" message-id="1"><get><filter>{wanted}</filter></get></rpc>'.encode()
        )
        device.close(session)
        found = parse_element(reply or b"").find("{*}data/*")
        return _ABSENT if found is None else Response(200, etree.tostring(found), "application/yang-data+xml")

    def _point(self, device: str, port: str) -> Point:
        is_line_port = port in self.core.devices[device].line_ports
        unit = f"XPDR{self.core.xponder_of(ControllerPort(device, port))}" if is_line_port else port.partition("-")[0]
        return f"{self.node_ids[device]}-{unit}", port

    def _client(self, port: ControllerPort) -> str:
        """Empty where the connection-map wires none to the line port."""
        return client_of(port.name.replace("OCH", "CLIENT")) if self.core.has_client(port) else ""

    def _topology(self) -> Json:
        nodes: dict[str, Json] = {}
        links: list[Json] = []

        def add(device: str, port: str, kind: str) -> Point:
            node, point = self._point(device, port)
            below = {"openroadm-network": self.node_ids[device], "clli-network": self.core.devices[device].site}
            entry: Json = {"node-id": node, f"{_COMMON}node-type": kind, "ietf-network-topology:termination-point": []}
            entry["supporting-node"] = [{"network-ref": layer, "node-ref": name} for layer, name in below.items()]
            listed = nodes.setdefault(node, entry)["ietf-network-topology:termination-point"]
            if client := kind == "XPONDER" and self._client(ControllerPort(device, port)):
                listed += ({"tp-id": one, _WIRED_TO: [other]} for one, other in ((point, client), (client, point)))
            else:
                listed.append({"tp-id": point})
            return node, point

        for link in self.core.topology.links.values():
            roadms = (self.core.roadm_at[site] for site in (link.a, link.z))
            a, z = (add(roadm.name, degree_point(roadm.degrees[link.name]), "DEGREE") for roadm in roadms)
            for ends, site in (((a, z), link.a), ((z, a), link.z)):
                oms = {"org-openroadm-network-topology:OMS-attributes": self._oms(link, site)}
                links.append(_link(*ends, "ROADM-TO-ROADM") | oms)
        for device in self.core.devices.values():
            for port, add_drop in device.line_ports.items():
                a, z = (
                    add(device.name, port, "XPONDER"),
                    add(self.core.roadm_at[str(device.site)].name, add_drop, "SRG"),
                )
                links += (_link(a, z, "XPONDER-OUTPUT"), _link(z, a, "XPONDER-INPUT"))
        kind: Json = {f"{_COMMON}openroadm-common-network": {"org-openroadm-network-topology:openroadm-topology": {}}}
        top: Json = {"network-id": "openroadm-topology", "network-types": kind}
        return top | {"node": list(nodes.values()), "ietf-network-topology:link": links}

    def _oms(self, link: Link, start: str) -> Json:
        def span(*parts: Span) -> Json:
            length_m, loss_db = sum(part.length_km for part in parts) * 1000, sum(part.loss_db for part in parts)
            piece = {"SRLG-Id": self.risk_groups[link.name], "fiber-type": "smf", "SRLG-length": f"{length_m:.1f}"}
            return {"link-concatenation": [piece]} | ({"spanloss-current": f"{loss_db:.3f}"} if len(parts) == 1 else {})

        sections = [
            {"section-elt-number": 2 * index + 1, "section-element": {"span": span(part)}}
            for index, part in enumerate(link.spans_from(start))
        ]
        return {"span": span(*link.spans)} | ({"amplified-link": {"amplified-link": sections}} if sections[1:] else {})

    def _ends(self, connection: ControllerService) -> Json:
        return {
            f"service-{end}-end": {
                "node-id": self.node_ids[port.device],
                "clli": self.core.devices[port.device].site,
                "service-format": "OTU" if connection.is_bare else "Ethernet",
                "service-rate": 100,
            }
            for end, port in zip("az", connection.ports, strict=True)
        }

    def _service(self, connection: ControllerService) -> Json:
        states = {
            "lifecycle-state": "planned",
            "administrative-state": "inService" if self.core.is_wanted(connection) else "outOfService",
            "operational-state": "inService" if self.core.is_operational(connection) else "outOfService",
        }
        kind = "infrastructure" if connection.is_bare else "service"
        return {"service-name": connection.key, "connection-type": kind} | states | self._ends(connection)

    def _path(self, connection: ControllerService) -> Json:
        inner = [self._point(hop.roadm, port) for hop in self.core.hops(connection) for port in hop[1:]]
        points = [self._point(*connection.ports[0]), *inner, self._point(*connection.ports[1])]
        description = {}
        clients = [{"tp-node-id": self._point(*port)[0], "tp-id": self._client(port)} for port in connection.ports]
        for way, step in (("aToZ", 1), ("zToA", -1)):
            resources = [clients[::step][0], *_resources(points[::step]), clients[::step][1]]
            hops = [{"id": str(number), "resource": resource} for number, resource in enumerate(resources)]
            description[f"{way}-direction"] = {
                "rate": 100,
                f"{way}-min-frequency": str(connection.slots.min_thz),
                f"{way}-max-frequency": str(connection.slots.max_thz),
                way: hops[1::2] + hops[::2],
            }
        header: Json = {"service-path-name": connection.key, "service-handler-header": {"request-id": connection.key}}
        return header | self._ends(connection) | {"path-description": description}


def _link_id(source: Point, destination: Point) -> str:
    return f"{'-'.join(source)}to{'-'.join(destination)}"


def _link(source: Point, destination: Point, kind: str) -> Json:
    return {
        "link-id": _link_id(source, destination),
        "source": {"source-node": source[0], "source-tp": source[1]},
        "destination": {"dest-node": destination[0], "dest-tp": destination[1]},
        f"{_COMMON}link-type": kind,
        f"{_COMMON}opposite-link": _link_id(destination, source),
    }


def _resources(points: list[Point]) -> Iterator[Json]:
    yield {"tp-node-id": points[0][0], "tp-id": points[0][1]}
    for before, (node, point) in pairwise(points):
        yield from (
            {"link-id": _link_id(before, (node, point))},
            {"tp-node-id": node, "tp-id": point},
            {"node-id": node},
        )
