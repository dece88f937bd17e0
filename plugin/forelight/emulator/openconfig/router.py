"""An OpenConfig router with coherent optics: its interfaces, and IS-IS or OSPF on them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from forelight.emulator.datastore import Branch, Changes
from forelight.emulator.ip_traffic import IpTraffic, RouterPort
from forelight.emulator.openconfig.model import COMPONENT, ROOT, Leaves, configured, identity, module, stated
from forelight.emulator.openconfig.pluggables import TRANSCEIVER, Pluggables
from forelight.emulator.openconfig.transponder import port_of
from forelight.emulator.optics import Optics
from forelight.emulator.transceiver import Transceiver
from forelight.emulator.xmltree import Node, RpcError

INSTANCES, INTERFACES = ROOT + "network-instance", ROOT + "interfaces"
ETHERNET = INTERFACES + "/ethernet"
INSTANCE = "network-instance", "DEFAULT"
DEFAULT_METRIC = 10
_HIGHEST_METRIC = {"isis": 2**24 - 1, "ospf": 2**16 - 1}


class Router(Pluggables):
    """Its traffic is IPv4, so only that family's metric moves any."""

    modules: tuple[str, ...] = (
        *Pluggables.modules,
        module("interfaces", "interfaces", "2026-01-06"),
        module("network-instance", "network-instance", "2026-03-17"),
    )
    settable: ClassVar[Leaves] = {**Pluggables.settable, "metric": r"[1-9]\d{0,7}"}
    roots: ClassVar[tuple[Branch, ...]] = (
        *Pluggables.roots,
        Branch(INTERFACES, "interfaces", (Branch(INTERFACES, "interface"),)),
        Branch(INSTANCES, "network-instances", (Branch(INSTANCES, INSTANCE[0]),)),
    )

    def __init__(self, optics: Optics, line_ports: Mapping[str, Transceiver], traffic: IpTraffic) -> None:
        super().__init__(optics, line_ports, traffic.routing.sample_s)
        self.ports: dict[str, RouterPort] = {}
        self._traffic, self._igp = traffic, traffic.routing.igp
        self._shown: tuple[float, dict[str, Leaves]] = (-1, {})
        self._dressed: tuple[object, Node] | None = None

    def add_port(self, port: RouterPort) -> None:
        self.ports[port.name] = port
        self._shown = -1, {}
        kind = identity(INTERFACES, "type", "urn:ietf:params:xml:ns:yang:iana-if-type", "ethernetCsmacd")
        config = Node(INTERFACES, "config").with_leaves({"name": port.name, "enabled": "true"}, kind)
        self.set(Node(INTERFACES, "interface").with_leaves({"name": port.name}, config))
        self.set_metric(port.name, DEFAULT_METRIC)

    def set_metric(self, interface: str, metric: int) -> None:
        """As someone at the router's own console would."""
        self.set(_instance(self._igp, interface, str(metric)))

    def metrics(self, interface: str) -> list[int]:
        """Of each address family, IPv4 first."""
        entry = next(one for one in _named(self._entry(*INSTANCE), "interface") if _interface_of(one) == interface)
        return [int(one.get("config", "metric") or DEFAULT_METRIC) for one in [*_named(entry, "af")] or [entry]]

    def check_entry(self, entry: Node) -> None:
        super().check_entry(entry)
        if any(int(leaf.text) > _HIGHEST_METRIC[self._igp] for leaf in _named(entry, "metric")):
            raise RpcError("invalid-value", f"the highest metric is {_HIGHEST_METRIC[self._igp]}")

    def changed(self, before: Changes) -> None:
        optics = (self.ports[name].optic for table, name in before if table == "interface")
        super().changed(before | {(COMPONENT, optic.name): None for optic in optics if optic})
        for name, port in self.ports.items() if INSTANCE in before else ():
            self._traffic.set_metric(port, self.metrics(name)[0])

    def restart(self) -> None:
        super().restart()
        self._traffic.count()
        for port in self.ports.values():
            port.in_octets = port.out_octets = port.in_errors = 0

    def with_state(self, entry: Node) -> Node:
        if entry.name == "interface":
            return _interface(entry, self.ports[entry.get("name")], self._counted()[entry.get("name")])
        if entry.name != INSTANCE[0]:
            return super().with_state(entry)
        facts = id(entry), entry, [port.is_adjacent for port in self.ports.values()]
        if self._dressed is None or self._dressed[0] != facts:
            self._dressed = facts, self._with_neighbours(stated(entry, {}))
        return self._dressed[1]

    def _is_on(self, name: str) -> bool:
        own = (port.name for port in self.ports.values() if port.optic and port.optic.name == name)
        return super()._is_on(name) and all(
            self._entry("interface", one).get("config", "enabled") != "false" for one in own
        )

    def _counted(self) -> dict[str, Leaves]:
        now_s, refresh_s = self._timeline.now_s, max(self.habits.refresh_s, self.habits.counter_refresh_s)
        if not refresh_s or self._shown[0] != now_s // refresh_s:
            self._traffic.count()
            counters = {name: _counters(port) for name, port in self.ports.items()}
            self._shown = now_s // refresh_s if refresh_s else -1, counters
        return self._shown[1]

    def _with_neighbours(self, node: Node, port: RouterPort | None = None) -> Node:
        if node.name in ("config", "state"):
            return node
        port = self.ports[_interface_of(node)] if node.name == "interface" else port
        node = node._replace(children=tuple(self._with_neighbours(child, port) for child in node.children))
        if port and port.is_adjacent and node.name == {"isis": "level", "ospf": "interface"}[self._igp]:
            return node.with_leaves({}, _neighbours(self._igp))
        return node


def _named(node: Node, name: str) -> Iterator[Node]:
    for child in node.children:
        yield from [child] if child.name == name else _named(child, name)


def _interface_of(entry: Node) -> str:
    return entry.get("interface-ref", "config", "interface")


def _inside(*names_and_child: str | Node) -> Node:
    *outer, node = names_and_child
    assert isinstance(node, Node)
    for name in reversed(outer):
        node = Node(INSTANCES, str(name), "", (node,))
    return node


def _entry(name: str, keys: Sequence[Node], settings: Leaves, *more: Node) -> Node:
    config = Node(INSTANCES, "config", "", tuple(keys)).with_leaves(settings)
    return Node(INSTANCES, name, "", (*keys, config, *more))


def _key(name: str, value: str, owner: str | None = None) -> Node:
    return identity(INSTANCES, name, ROOT + owner, value) if owner else Node(INSTANCES, name, value)


def _instance(igp: str, interface: str, metric: str) -> Node:
    reference = configured(INSTANCES, "interface-ref", {"interface": interface})
    if igp == "isis":
        unicast = _key("safi-name", "UNICAST", "isis-types")
        families = (
            _entry("af", [_key("afi-name", family, "isis-types"), unicast], {"metric": metric})
            for family in ("IPV4", "IPV6")
        )
        level = _entry("level", [_key("level-number", "2")], {}, Node(INSTANCES, "afi-safi", "", tuple(families)))
        entry = _entry("interface", [_key("interface-id", interface)], {}, _inside("levels", level), reference)
        body = _inside("isis", "interfaces", entry)
    else:
        entry = _entry("interface", [_key("id", interface)], {"metric": metric}, reference)
        body = _inside("ospfv2", "areas", _entry("area", [_key("identifier", "0")], {}, _inside("interfaces", entry)))
    protocol = _entry("protocol", [_key("identifier", igp.upper(), "policy-types"), _key("name", "core")], {}, body)
    kind = _key("type", "DEFAULT_INSTANCE", "network-instance-types")
    config = Node(INSTANCES, "config", "", (_key("name", INSTANCE[1]), kind))
    return Node(INSTANCES, INSTANCE[0], "", (_key("name", INSTANCE[1]), config, _inside("protocols", protocol)))


def _neighbours(igp: str) -> Node:
    if igp == "isis":
        key = _key("system-id", "0000.0000.0002")
        state = Node(INSTANCES, "state", "", (key, _key("adjacency-state", "UP")))
        return _inside("adjacencies", Node(INSTANCES, "adjacency", "", (key, state)))
    key = _key("router-id", "192.0.2.2")
    state = Node(INSTANCES, "state", "", (key, _key("adjacency-state", "FULL", "ospf-types")))
    return _inside("neighbors", Node(INSTANCES, "neighbor", "", (key, state)))


def _counters(port: RouterPort) -> Leaves:
    counts = {"in-octets": port.in_octets, "in-errors": port.in_errors, "out-octets": port.out_octets}
    return {name: str(int(count) % 2**64) for name, count in counts.items()}


def _interface(entry: Node, port: RouterPort, counters: Leaves) -> Node:
    state = Node(INTERFACES, "state").with_leaves(
        {"name": port.name, "oper-status": "UP" if port.receives else "DOWN"},
        Node(INTERFACES, "counters").with_leaves(counters),
        *([Node(TRANSCEIVER, "transceiver", port_of(port.optic.name))] if port.optic else []),
    )
    speed = identity(ETHERNET, "port-speed", ETHERNET, f"SPEED_{port.speed_gbps:g}GB")
    ethernet = Node(ETHERNET, "ethernet", "", (Node(ETHERNET, "state", "", (speed,)),))
    return entry.with_leaves({}, state, ethernet)
