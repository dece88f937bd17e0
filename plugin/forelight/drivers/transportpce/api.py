"""TransportPCE's service API: OpenROADM service model 13.1.1 over OpenDaylight's RESTCONF."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from uuid import uuid4

from forelight.drivers.controller.documents import Json
from forelight.drivers.controller.order import Order
from forelight.drivers.controller.restconf import Restconf, key
from forelight.drivers.transportpce.topology import TOPOLOGY, OpenRoadmTopology
from forelight.errors import DeviceError, RefusedError, UnreachableError
from forelight.network.imported import Circuit, Survey
from forelight.network.lightpath import LinePort
from forelight.network.plant import degree_port
from forelight.schema import printable, understood

LABEL = "TransportPCE"
MOUNTS = "data/network-topology:network-topology/topology=topology-netconf"
_SERVICES = "data/org-openroadm-service:service-list"
_PATHS = "data/transportpce-service-path:service-path-list"
_STATE = "?content=nonconfig"


class TransportPce:
    def __init__(self, restconf: Restconf) -> None:
        self.label = LABEL
        self._restconf = restconf
        self._topology: OpenRoadmTopology | None = None

    def key_for(self, name: str) -> str:
        return name

    def survey(self) -> Survey:
        return self._read_topology().survey

    def addresses(self) -> dict[str, tuple[str, int]]:
        mounts = self._restconf.get(MOUNTS + _STATE) or {}
        with understood(f"the mounts of {LABEL}", UnreachableError):
            nodes = [node for topology in mounts.get("topology", ()) for node in topology.get("node", ())]
            settings = {node["node-id"]: node.get("netconf-node", node) for node in nodes}
            return {name: (one["host"], int(one.get("port", 830))) for name, one in settings.items() if "host" in one}

    def circuits(self) -> list[Circuit]:
        documents = [self._restconf.get(path + _STATE) or {} for path in (_SERVICES, _PATHS)]
        with understood(f"the services of {LABEL}", UnreachableError):
            return circuits_in(self._read_topology(), documents)

    def circuit(self, name: str) -> Circuit | None:
        service = self._restconf.get(f"{_SERVICES}/services={key(name)}{_STATE}")
        if service is None:
            return None
        path = self._restconf.get(f"{_PATHS}/service-paths={key(name)}{_STATE}")
        with understood(f"service {name} of {LABEL}", UnreachableError):
            topology = self._topology or self._read_topology()
            return topology.circuit(service["services"][0], path["service-paths"][0] if path else None)

    def is_going(self, circuit: Circuit) -> bool:
        """A service stays `inService` while it is deleted. But the first step switches its drop connections off."""
        topology = self._topology or self._read_topology()
        roadm, add_drop = topology.survey.patches.get(circuit.ports[-1], ("", ""))
        for end in (end for end in circuit.lines[-1][:2] if end.roadm == roadm):
            name = f"{degree_port(end.number)}-{add_drop}-{circuit.slots}"
            with suppress(DeviceError):
                return self.control_mode(roadm, name) == "off"
        return False

    def control_mode(self, roadm: str, connection: str) -> str | None:
        device = f"{MOUNTS}/node={key(roadm)}/yang-ext:mount/org-openroadm-device:org-openroadm-device"
        found = self._restconf.get(f"{device}/roadm-connections={key(connection)}?content=config")
        with understood(f"a connection of {roadm}", UnreachableError):
            return str(found["roadm-connections"][0].get("opticalControlMode", "off")) if found else None

    def doubts(self, port: LinePort, is_swing: bool, busy: Collection[LinePort]) -> Iterator[str]:
        topology = self._topology or self._read_topology()
        if (xponder := topology.xponders.get(port)) is None:
            yield _unknown(port)
            return
        if is_swing and port not in topology.with_client:
            yield f"{LABEL} would not bring back the client of {port.subject}, as no connection-map wires it"
        # A port that is busy now may come free in a swing, which has no path to fall back on.
        rivals = {one for one, its in topology.xponders.items() if its == xponder} - {port, *(() if is_swing else busy)}
        if rivals:
            rival = min(one.name for one in rivals)
            yield f"{LABEL} takes any free line port of {xponder}, and may take {rival} instead of {port.name}"

    def create(self, order: Order) -> None:
        """Links cannot be excluded: TransportPCE accepts that, and ignores it."""
        ends = {f"service-{end}-end": self._end(port, order) for end, port in zip("az", order.ports, strict=True)}
        exclude = {"srlg-id": sorted(map(int, order.avoid_handles)), "node-id": sorted(order.avoid_roadms)}
        exclude = {kind: names for kind, names in exclude.items() if names}
        constraints = {"hard-constraints": {"exclude": exclude}} if exclude else {}
        kind = "service" if _is_ethernet(order) else "infrastructure"
        self._call("service-create", {"service-name": order.key, "connection-type": kind} | ends | constraints)

    def delete(self, name: str) -> None:
        self._call("service-delete", {"service-delete-req-info": {"service-name": name, "tail-retention": "no"}})

    def _read_topology(self) -> OpenRoadmTopology:
        document = self._restconf.get(f"data/ietf-network:networks/network={TOPOLOGY}?content=config")
        if document is None:
            raise RefusedError(f"{LABEL} has no {TOPOLOGY} at this url, which usually ends in /rests")
        with understood(f"the topology of {LABEL}", UnreachableError):
            if document["network"][0]["network-id"] != TOPOLOGY:
                raise KeyError(TOPOLOGY)
            self._topology = topology = OpenRoadmTopology([document])
        return topology

    def _end(self, port: LinePort, order: Order) -> Json:
        topology = self._topology or self._read_topology()
        if port not in topology.xponders:
            raise RefusedError(_unknown(port))
        xponder = topology.xponders[port]
        direction = [{"index": 0, "port": {"port-device-name": xponder, "port-name": port.name}}]
        otu = f"org-openroadm-otn-common-types:{'OTU4' if order.rate_gbps == 100 else 'OTUCn'}"
        signal = (
            {"service-format": "Ethernet"}
            if _is_ethernet(order)
            else {"service-format": "OTU", "otu-service-rate": otu}
        )
        return {
            "node-id": port.device,
            "clli": topology.nodes[xponder].clli,
            **signal,
            "service-rate": order.rate_gbps,
            "tx-direction": direction,
            "rx-direction": direction,
        }

    def _call(self, action: str, body: Json) -> None:
        header = {"request-id": str(uuid4()), "rpc-action": action, "request-system-id": "forelight"}
        request = {"input": {"sdnc-request-header": header} | body}
        reply = self._restconf.post(f"operations/org-openroadm-service:{action}", request, action)
        with understood(f"the reply of {LABEL} to {action}", UnreachableError):
            verdict = reply["output"]["configuration-response-common"]
            if str(verdict["response-code"]) != "200":
                raise RefusedError(f"{LABEL} refused {action}: {printable(verdict.get('response-message', verdict))}")


def _unknown(port: LinePort) -> str:
    return f"{LABEL} knows no line port {port.subject} that leads to a ROADM"


def _is_ethernet(order: Order) -> bool:
    """TransportPCE has no Ethernet service of 200G or 300G."""
    return not order.is_bare and order.rate_gbps in (100, 400)


def circuits_in(topology: OpenRoadmTopology, documents: Iterable[Json]) -> list[Circuit]:
    services, paths = [], {}
    for document in documents:
        services += document.get("service-list", document).get("services", ())
        for path in document.get("service-path-list", document).get("service-paths", ()):
            paths[path["service-path-name"]] = path
    return [topology.circuit(service, paths.get(service["service-name"])) for service in services]
