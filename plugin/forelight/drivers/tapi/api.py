"""T-API connectivity services are read as data. They are created by POST and deleted by DELETE, or by operations."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from uuid import UUID, uuid5

from forelight.drivers.controller.documents import Json
from forelight.drivers.controller.listing import MADE_BY_US
from forelight.drivers.controller.order import Order
from forelight.drivers.controller.restconf import ExistsError, Restconf, key
from forelight.drivers.tapi.requests import TapiOptions, new_service
from forelight.drivers.tapi.topology import TapiTopology, context_in, service_name
from forelight.errors import InputError, RefusedError, UnreachableError
from forelight.network.imported import Circuit, Survey
from forelight.network.lightpath import LinePort
from forelight.schema import understood

LABEL = "the T-API controller"
_CONTEXT = "data/tapi-common:context"
_CONNECTIVITY = f"{_CONTEXT}/tapi-connectivity:connectivity-context"
_OUR_NAMES = UUID("5d0c3f0e-6a3b-4d56-9c55-0f6f1c1b7a42")


class Tapi:
    def __init__(self, restconf: Restconf, options: TapiOptions) -> None:
        self.label = LABEL
        self._restconf = restconf
        self._options = options
        self._uuids: dict[str, str] = {}
        """In the RPC style the controller chooses them, so the key of a service that Forelight makes is its name."""
        self._topology: TapiTopology | None = None

    def key_for(self, name: str) -> str:
        return name if self._options.style == "rpc" else str(uuid5(_OUR_NAMES, name))

    def survey(self) -> Survey:
        return self._read_context()[0].survey

    def circuits(self) -> list[Circuit]:
        topology, context = self._read_context()
        with understood(f"the services of {LABEL}", UnreachableError):
            return circuits_in(topology, [context])

    def circuit(self, service_key: str) -> Circuit | None:
        """Reads only what belongs to this service: it is asked often, and a context can be large."""
        uuid = self._uuid_of(service_key)
        service = self._restconf.get(f"{_CONNECTIVITY}/connectivity-service={key(uuid)}") if uuid else None
        if service is None:
            self._uuids.pop(service_key, None)
            return None
        topology = self._topology or self._read_context()[0]
        with understood(f"service {uuid} of {LABEL}", UnreachableError):
            return topology.circuit(_entry(service, "connectivity-service"), self._connection, self._end_point)

    def is_going(self, circuit: Circuit) -> bool:
        return False

    def doubts(self, port: LinePort, is_swing: bool, busy: Collection[LinePort]) -> Iterable[str]:
        return ()

    def create(self, order: Order) -> None:
        topology = self._topology or self._read_context()[0]
        if lacking := [port for port in order.ports if port not in topology.service_points]:
            cure = "" if self._options.line_system_only else "; if it has no transponders, set line_system_only"
            raise RefusedError(f"{LABEL} has no service interface point on {lacking[0].subject}{cure}")
        service = new_service(order, topology, self._options)
        if self._options.style == "rpc":
            self._call("create", service, "the new service")
            return
        with suppress(ExistsError):
            self._restconf.post(_CONNECTIVITY, {"tapi-connectivity:connectivity-service": [service]}, "the new service")

    def delete(self, service_key: str) -> None:
        if self._options.style == "data":
            self._restconf.delete(f"{_CONNECTIVITY}/connectivity-service={key(service_key)}", "the deletion")
        elif uuid := self._uuid_of(service_key):
            leaf = "service-id-or-name" if self._options.release == "2.1" else "uuid"
            self._call("delete", {leaf: uuid}, "the deletion")

    def _call(self, action: str, content: Json, purpose: str) -> None:
        path = f"operations/tapi-connectivity:{action}-connectivity-service"
        self._restconf.post(path, {"tapi-connectivity:input": content}, purpose)

    def _uuid_of(self, service_key: str) -> str | None:
        if not service_key.startswith(MADE_BY_US):
            return service_key
        if service_key not in self._uuids:
            reply = self._restconf.get(_CONNECTIVITY) or {}
            with understood(f"the services of {LABEL}", UnreachableError):
                for service in reply.get("connectivity-context", reply).get("connectivity-service", ()):
                    if service_name(service) == service_key:
                        self._uuids[service_key] = service["uuid"]
        return self._uuids.get(service_key)

    def _read_context(self) -> tuple[TapiTopology, Json]:
        document = self._restconf.get(_CONTEXT)
        if document is None:
            raise RefusedError(f"{LABEL} has no context at this url, which usually ends in /restconf")
        try:
            with understood(f"the context of {LABEL}", UnreachableError):
                context = context_in(document)
                self._topology = topology = TapiTopology([context])
        except InputError as error:
            raise RefusedError(f"{LABEL}: {error}") from None
        return topology, context

    def _connection(self, uuid: str) -> Json | None:
        found = self._restconf.get(f"{_CONNECTIVITY}/connection={key(uuid)}")
        return found and _entry(found, "connection")

    def _end_point(self, reference: Json) -> Json:
        topology, node, edge, end = (
            key(reference[f"{name}-uuid"]) for name in ("topology", "node", "node-edge-point", "connection-end-point")
        )
        found = self._restconf.get(
            f"{_CONTEXT}/tapi-topology:topology-context/topology={topology}/node={node}/owned-node-edge-point={edge}"
            f"/tapi-connectivity:cep-list/connection-end-point={end}"
        )
        return _entry(found, "connection-end-point") if found else {}


def circuits_in(topology: TapiTopology, contexts: Sequence[Json]) -> list[Circuit]:
    parts = [context.get("connectivity-context", {}) for context in contexts]
    connections = {connection["uuid"]: connection for part in parts for connection in part.get("connection", ())}
    services = (service for part in parts for service in part.get("connectivity-service", ()))
    return [topology.circuit(service, connections.get, topology.end_point) for service in services]


def _entry(reply: Json, name: str) -> Json:
    """RESTCONF wraps a list's entry in a list of one. ONF's reference server sends it bare."""
    return reply if "uuid" in reply else dict(reply[name][0])
