"""A front that answers as a T-API controller does: of release 2.1.3 or 2.4.0, with or without transponders.

It takes requests in both styles. One that comes as an operation gets a UUID of the controller's choosing.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from forelight.emulator.controllers.core import ControllerPort, ControllerService, Wish
from forelight.emulator.controllers.front import Front, Json, Response, document, problem
from forelight.emulator.lab import Lab
from forelight.emulator.openroadm.objects import degree_point
from forelight.network.spectrum import Slots

_CONTEXT = "data/tapi-common:context"
_CONNECTIVITY = f"{_CONTEXT}/tapi-connectivity:connectivity-context"
_END_POINT = (
    f"{_CONTEXT}/tapi-topology:topology-context/topology/node/owned-node-edge-point"
    "/tapi-connectivity:cep-list/connection-end-point"
)
_OPERATION = "operations/tapi-connectivity:{}-connectivity-service"
_MEDIA = "tapi-photonic-media:"
_PHOTONIC = "PHOTONIC_MEDIA"
_ABSENT = problem(404, "invalid-value", "there is no such data")
_REFUSED = problem(200, "operation-failed", "the controller refuses this request")


@lru_cache(maxsize=100_000)
def _uuid(*names: str) -> str:
    return str(uuid5(NAMESPACE_OID, repr(names)))


class TapiFront(Front):
    driver = "tapi"
    root = "/restconf"

    def __init__(self, lab: Lab, *, release: str = "2.1", line_system_only: bool = False) -> None:
        super().__init__(lab, line_system_only=line_system_only)
        self._is_2_1 = release == "2.1"
        self._settings = {"release": release, "line_system_only": line_system_only}
        self._named_by_ends: set[str] = set()
        core = self.core
        for found in core.connections.values():
            found.key = _uuid("service", found.name)
        core.connections = {found.key: found for found in core.connections.values()}
        self._patches = {
            ControllerPort(device.name, port): ControllerPort(core.roadm_at[str(device.site)].name, add_drop)
            for device in core.devices.values()
            for port, add_drop in device.line_ports.items()
        }
        self._service_points = {self._service_point(port): port for port in self._patches}
        self._links = {
            link.name: [
                ControllerPort(roadm.name, degree_point(roadm.degrees[link.name]))
                for roadm in (core.roadm_at[link.a], core.roadm_at[link.z])
            ]
            for link in core.topology.links.values()
        }

    def driver_settings(self) -> Json:
        return super().driver_settings() | self._settings

    def answer(self, method: str, path: str, keys: list[str], body: Json) -> Response:
        if (method, path) == ("GET", _CONTEXT):
            return document({"tapi-common:context": self._context()})
        if (method, path) == ("POST", _CONNECTIVITY):
            [service] = body["tapi-connectivity:connectivity-service"]
            return self._create(service)
        if (method, path) == ("GET", _CONNECTIVITY):
            return document({"tapi-connectivity:connectivity-context": self._connectivity()})
        if (method, path) == ("POST", _OPERATION.format("create")):
            return self._create(body["tapi-connectivity:input"] | {"uuid": _uuid("chosen", str(self.writes))})
        if (method, path) == ("POST", _OPERATION.format("delete")):
            keys = [body["tapi-connectivity:input"]["service-id-or-name" if self._is_2_1 else "uuid"]]
            method, path = "DELETE", f"{_CONNECTIVITY}/connectivity-service"
        found = self._owner(keys[-1]) if keys else None
        if found is None:
            return _ABSENT
        if (method, path) == ("DELETE", f"{_CONNECTIVITY}/connectivity-service"):
            if self.quirks.refuses_deletes:
                return _REFUSED
            self.core.delete(found.key)
            return Response(204)
        readers: dict[str, Callable[[ControllerService], Json]] = {
            f"{_CONNECTIVITY}/connectivity-service": self._service,
            f"{_CONNECTIVITY}/connection": self._connection,
            _END_POINT: lambda connection: self._end_point(connection, keys[-1]),
        }
        if method != "GET" or path not in readers:
            return _ABSENT
        return document({f"tapi-connectivity:{path.rpartition('/')[2]}": [readers[path](found)]})

    def _owner(self, uuid: str) -> ControllerService | None:
        """The service that a UUID belongs to: its own, its connection's, or that of an end point."""
        connections = self.core.connections
        return connections.get(uuid) or next(
            (
                found
                for found in reversed(connections.values())
                if uuid == _uuid("top", found.key) or uuid in (_end_point_uuid(found, p) for p in self._passed(found))
            ),
            None,
        )

    def _create(self, service: Json) -> Response:
        if self.quirks.refuses_creates:
            return _REFUSED
        if service["uuid"] in self.core.connections:
            return problem(409, "data-exists", "the service exists already")
        ends = service["end-point"]
        a, z = (self._service_points[end["service-interface-point"]["service-interface-point-uuid"]] for end in ends)
        nodes, links = _excluded(service, "node"), _excluded(service, "link")
        avoided = [
            name
            for name, ports in self._links.items()
            if _uuid("link", name) in links or any(_uuid(port.device) in nodes for port in ports)
        ]
        name = next((name["value"] for name in service.get("name") or ends[0].get("name", ())), service["uuid"])
        if "name" not in service:
            self._named_by_ends.add(service["uuid"])
        self.core.create(Wish(service["uuid"], name, (a, z), avoided, _wished_slots(ends[0])))
        return Response(201)

    def _outermost(self, line_port: ControllerPort) -> ControllerPort:
        return self._patches[line_port] if self.core.line_system_only else line_port

    def _service_point(self, line_port: ControllerPort) -> str:
        return _uuid("sip", *self._outermost(line_port))

    def _connectivity(self) -> Json:
        connections = self.core.connections.values()
        return {
            "connectivity-service": list(map(self._service, connections)),
            "connection": list(map(self._connection, connections)),
        }

    def _context(self) -> Json:
        links = [_link(name, ports) | _risk(name) for name, ports in self._links.items()]
        if not self.core.line_system_only:
            links += [_link("/".join(port), [port, add_drop]) for port, add_drop in self._patches.items()]
        topology = {"uuid": _uuid("topology"), "layer-protocol-name": [_PHOTONIC], "node": self._nodes(), "link": links}
        return {
            "uuid": _uuid("context"),
            "service-interface-point": [
                {"uuid": uuid, "layer-protocol-name": _PHOTONIC} for uuid in self._service_points
            ],
            "tapi-topology:topology-context": {"topology": [topology]},
            "tapi-connectivity:connectivity-context": self._connectivity(),
        }

    def _nodes(self) -> list[Json]:
        degrees = (port for ends in self._links.values() for port in ends)
        ports = [*map(self._outermost, self._patches), *self._patches.values(), *degrees]
        edges: dict[ControllerPort, Json] = {
            port: {"uuid": _uuid(*port), "name": _names(NEP_NAME=port.name), "layer-protocol-name": _PHOTONIC}
            for port in ports
        }
        for uuid, port in self._service_points.items():
            edges[self._outermost(port)]["mapped-service-interface-point"] = [{"service-interface-point-uuid": uuid}]
        for connection in self.core.connections.values():
            for port in self._passed(connection):
                listed = edges[port].setdefault("tapi-connectivity:cep-list", {"connection-end-point": []})
                listed["connection-end-point"].append(self._end_point(connection, _end_point_uuid(connection, port)))
        nodes: dict[str, Json] = {}
        for port, edge in edges.items():
            device = self.core.devices[port.device]
            layers = [_PHOTONIC] if device.role == "roadm" else ["DSR", _PHOTONIC]
            node: Json = {"uuid": _uuid(port.device), "name": _names(NODE_NAME=port.device, SITE=device.site)}
            node |= {"layer-protocol-name": layers, "owned-node-edge-point": []}
            nodes.setdefault(port.device, node)["owned-node-edge-point"].append(edge)
        return list(nodes.values())

    def _passed(self, connection: ControllerService) -> list[ControllerPort]:
        inner = [ControllerPort(hop.roadm, port) for hop in self.core.hops(connection) for port in hop[1:]]
        return inner if self.core.line_system_only else [connection.ports[0], *inner, connection.ports[1]]

    def _service(self, connection: ControllerService) -> Json:
        name, is_on_ends = {"name": _names(SERVICE_NAME=connection.name)}, connection.key in self._named_by_ends
        ends = [
            {"local-id": end, "service-interface-point": {"service-interface-point-uuid": self._service_point(port)}}
            for end, port in zip("az", connection.ports, strict=True)
        ]
        return {
            "uuid": connection.key,
            "administrative-state": "UNLOCKED" if connection.state == "up" else "LOCKED",
            "operational-state": "ENABLED" if self.core.is_operational(connection) else "DISABLED",
            "connection": [{"connection-uuid": _uuid("top", connection.key)}],
        } | ({"end-point": [end | name for end in ends]} if is_on_ends else {"end-point": ends} | name)

    def _end_point(self, connection: ControllerService, uuid: str) -> Json:
        per_thz, slots = 1e6 if self._is_2_1 else 1e12, connection.slots
        low, high = (str(round(thz * per_thz)) for thz in (slots.min_thz, slots.max_thz))
        spec, part = ("media-channel", "media-channel") if self._is_2_1 else ("otsi-mc", "spectrum-pac")
        band = {"occupied-spectrum": {"lower-frequency": low, "upper-frequency": high}}
        return {"uuid": uuid, f"{_MEDIA}{spec}-connection-end-point-spec": {part: band}}

    def _connection(self, connection: ControllerService) -> Json:
        passed = [
            _reference(port) | {"connection-end-point-uuid": _end_point_uuid(connection, port)}
            for port in self._passed(connection)
        ]
        route = [{"local-id": "1", "connection-end-point": passed}]
        return {"uuid": _uuid("top", connection.key), "connection-end-point": [passed[0], passed[-1]], "route": route}


def _excluded(service: Json, kind: str) -> list[str]:
    """However the release and the style spell it."""
    parts = service.get("topology-constraint", service)
    listed = (
        one for part in ([parts] if isinstance(parts, dict) else parts) for one in part.get(f"exclude-{kind}", ())
    )
    return [one if isinstance(one, str) else one[f"{kind}-uuid"] for one in listed]


def _wished_slots(part: Any) -> Slots | None:
    """Wherever an end has its spectrum, in MHz or in Hz."""
    if isinstance(part, dict) and "lower-frequency" in part:
        edges = (int(part[f"{edge}-frequency"]) for edge in ("lower", "upper"))
        return Slots.covering(*(edge / (1e12 if edge > 1e12 else 1e6) for edge in edges))
    inner = part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return next(filter(None, map(_wished_slots, inner)), None)


def _names(**values: Any) -> list[Json]:
    return [{"value-name": name, "value": value} for name, value in values.items()]


def _reference(port: ControllerPort) -> Json:
    return {"topology-uuid": _uuid("topology"), "node-uuid": _uuid(port.device), "node-edge-point-uuid": _uuid(*port)}


def _link(name: str, ports: list[ControllerPort]) -> Json:
    about = {"uuid": _uuid("link", name), "name": _names(LINK_NAME=name), "direction": "BIDIRECTIONAL"}
    return about | {"layer-protocol-name": [_PHOTONIC], "node-edge-point": list(map(_reference, ports))}


def _risk(link: str) -> Json:
    return {"risk-characteristic": [{"risk-characteristic-name": "duct", "risk-identifier-list": [link]}]}


def _end_point_uuid(connection: ControllerService, port: ControllerPort) -> str:
    return _uuid("cep", connection.key, *port)
