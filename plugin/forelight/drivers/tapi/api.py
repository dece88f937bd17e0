"""T-API connectivity services in the data style: they are created by POST, and deleted by DELETE."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal
from uuid import UUID, uuid5

from pydantic import Field

from forelight.drivers.controller.documents import Json
from forelight.drivers.controller.order import Order
from forelight.drivers.controller.restconf import ControllerOptions, ExistsError, Restconf, key
from forelight.drivers.tapi.topology import TapiTopology, context_in
from forelight.errors import InputError, RefusedError, UnreachableError
from forelight.network.imported import Circuit, Survey
from forelight.network.lightpath import LinePort
from forelight.schema import understood

LABEL = "the T-API controller"
_CONTEXT = "data/tapi-common:context"
_CONNECTIVITY = f"{_CONTEXT}/tapi-connectivity:connectivity-context"
_OUR_NAMES = UUID("5d0c3f0e-6a3b-4d56-9c55-0f6f1c1b7a42")


class TapiOptions(ControllerOptions):
    release: Literal["2.1", "2.4"] = Field("2.1", description="of T-API, which decides how a request is spelt")


class Tapi:
    def __init__(self, restconf: Restconf, options: TapiOptions) -> None:
        self.label = LABEL
        self._restconf = restconf
        self._release = options.release
        self._topology: TapiTopology | None = None

    def key_for(self, name: str) -> str:
        return str(uuid5(_OUR_NAMES, name))

    def survey(self) -> Survey:
        return self._read_context()[0].survey

    def circuits(self) -> list[Circuit]:
        topology, context = self._read_context()
        with understood(f"the services of {LABEL}", UnreachableError):
            return circuits_in(topology, [context])

    def circuit(self, uuid: str) -> Circuit | None:
        """Reads only what belongs to this service: it is asked often, and a context can be large."""
        service = self._restconf.get(f"{_CONNECTIVITY}/connectivity-service={key(uuid)}")
        if service is None:
            return None
        topology = self._topology or self._read_context()[0]
        with understood(f"service {uuid} of {LABEL}", UnreachableError):
            return topology.circuit(_entry(service, "connectivity-service"), self._connection, self._end_point)

    def create(self, order: Order) -> None:
        topology = self._topology or self._read_context()[0]
        links = sorted(order.avoid_handles)
        service: Json = {
            "uuid": order.key,
            "name": [{"value-name": "SERVICE_NAME", "value": order.name}],
            "administrative-state": "UNLOCKED",
            "end-point": [self._end(topology, end, port, order) for end, port in zip("az", order.ports, strict=True)],
        }
        if links and self._release == "2.1":
            service["exclude-link"] = links
        elif links:
            excluded = [{"topology-uuid": topology.topology_of_link[link], "link-uuid": link} for link in links]
            service["topology-constraint"] = [{"local-id": "avoid", "exclude-link": excluded}]
        with suppress(ExistsError):
            self._restconf.post(_CONNECTIVITY, {"tapi-connectivity:connectivity-service": [service]}, "the new service")

    def delete(self, uuid: str) -> None:
        self._restconf.delete(f"{_CONNECTIVITY}/connectivity-service={key(uuid)}", "the deletion")

    def _end(self, topology: TapiTopology, name: str, port: LinePort, order: Order) -> Json:
        if port not in topology.service_points:
            raise RefusedError(f"{LABEL} has no service interface point on {port.subject}")
        end: Json = {
            "local-id": name,
            "service-interface-point": {"service-interface-point-uuid": topology.service_points[port]},
            "layer-protocol-name": "PHOTONIC_MEDIA",
            "layer-protocol-qualifier": "tapi-photonic-media:PHOTONIC_LAYER_QUALIFIER_OTSi",
            "direction": "BIDIRECTIONAL",
        }
        if self._release == "2.1":
            low_mhz, high_mhz = (str(round(thz * 1e6)) for thz in (order.slots.min_thz, order.slots.max_thz))
            wish = {"otsi-config": {"spectrum": {"lower-frequency": low_mhz, "upper-frequency": high_mhz}}}
            end["tapi-photonic-media:otsi-connectivity-service-end-point-spec"] = wish
        return end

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
