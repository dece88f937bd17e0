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
ETHERNET, AGGREGATE = INTERFACES + "/ethernet", INTERFACES + "/aggregate"
IF_TYPES = "urn:ietf:params:xml:ns:yang:iana-if-type"
INSTANCE = "network-instance", "DEFAULT"
DEFAULT_METRIC = 10
_COUNTERS = ("in_octets", "in_errors", "out_octets")
_HIGHEST_METRIC = {"isis": 2**24 - 1, "ospf": 2**16 - 1}


class Router(Pluggables):
    """Its traffic is IPv4, so only that family's metric moves any."""

    modules: tuple[str, ...] = (
        *Pluggables.modules,
        module("interfaces", "interfaces", "2026-01-06"),
        module("interfaces/aggregate", "if-aggregate", "2026-01-06"),
        module("network-instance", "network-instance", "2026-03-17"),
    )
    settable: ClassVar[Leaves] = {**Pluggables.settable, "metric": r"[1-9]\d{0,7}", "aggregate-id": r"PortChannel\d+"}
    roots: ClassVar[tuple[Branch, ...]] = (
        *Pluggables.roots,
        Branch(INTERFACES, "interfaces", (Branch(INTERFACES, "interface"),)),
        Branch(INSTANCES, "network-instances", (Branch(INSTANCES, INSTANCE[0]),)),
    )

    def __init__(self, optics: Optics, line_ports: Mapping[str, Transceiver], traffic: IpTraffic) -> None:
        super().__init__(optics, line_ports, traffic.routing.sample_s)
        self.ports: dict[str, RouterPort] = {}
        self._bundle_of: dict[str, str] = {}
        self._traffic, self._igp = traffic, traffic.routing.igp
        self._shown: tuple[float, dict[str, Leaves]] = (-1, {})
        self._dressed: tuple[object, Node] | None = None

    def add_port(self, port: RouterPort) -> None:
        self.ports[port.name] = port
        self._shown = -1, {}
        kind = identity(INTERFACES, "type", IF_TYPES, "ieee8023adLag" if port.members else "ethernetCsmacd")
        config = Node(INTERFACES, "config").with_leaves({"name": port.name, "enabled": "true"}, kind)
        self.set(Node(INTERFACES, "interface").with_leaves({"name": port.name}, config))
        self.set_metric(port.name, DEFAULT_METRIC)

    def add_bundle(self, bundle: RouterPort, lag_type: str) -> None:
        self.add_port(bundle)
        settings = configured(AGGREGATE, "aggregation", {"lag-type": lag_type, "min-links": str(bundle.min_links)})
        self.set(Node(INTERFACES, "interface").with_leaves({"name": bundle.name}, settings))
        for member in bundle.members:
            self._bundle_of[member.name] = bundle.name
            self.set(_instance(self._igp, member.name, None))
            self.set_member(member.name, True)

    def set_member(self, interface: str, is_member: bool) -> None:
        """As someone at the router's own console would."""
        leaf = Node(AGGREGATE, "aggregate-id", self._bundle_of[interface], operation=None if is_member else "remove")
        ethernet = Node(ETHERNET, "ethernet", "", (Node(ETHERNET, "config", "", (leaf,)),))
        self.set(Node(INTERFACES, "interface").with_leaves({"name": interface}, ethernet))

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
            if name not in self._bundle_of:
                self._traffic.set_metric(port, self.metrics(name)[0])
        for name, bundle in self._bundle_of.items():
            is_member = self._entry("interface", name).get("ethernet", "config", "aggregate-id") == bundle
            self._traffic.take_out(self.ports[name], not is_member)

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
        facts = id(entry), entry, [bool(port.carriers()) for port in self.ports.values()]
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
        if port and port.carriers() and node.name == {"isis": "level", "ospf": "interface"}[self._igp]:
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


def _instance(igp: str, interface: str, metric: str | None) -> Node:
    """Without a metric, the interface leaves the IGP."""
    setting, operation = {"metric": metric or ""}, None if metric else "delete"
    reference = configured(INSTANCES, "interface-ref", {"interface": interface})
    if igp == "isis":
        unicast = _key("safi-name", "UNICAST", "isis-types")
        families = (
            _entry("af", [_key("afi-name", family, "isis-types"), unicast], setting) for family in ("IPV4", "IPV6")
        )
        level = _entry("level", [_key("level-number", "2")], {}, Node(INSTANCES, "afi-safi", "", tuple(families)))
        entry = _entry("interface", [_key("interface-id", interface)], {}, _inside("levels", level), reference)
        body = _inside("isis", "interfaces", entry._replace(operation=operation))
    else:
        entry = _entry("interface", [_key("id", interface)], setting, reference)._replace(operation=operation)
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
    counts = {name: sum(getattr(one, name) for one in port.members or [port]) for name in _COUNTERS}
    return {name.replace("_", "-"): str(int(count) % 2**64) for name, count in counts.items()}


def _interface(entry: Node, port: RouterPort, counters: Leaves) -> Node:
    state = Node(INTERFACES, "state").with_leaves(
        {"name": port.name, "oper-status": "UP" if (port.carriers() if port.members else port.receives) else "DOWN"},
        Node(INTERFACES, "counters").with_leaves(counters),
        *([Node(TRANSCEIVER, "transceiver", port_of(port.optic.name))] if port.optic else []),
    )
    if port.members:
        speed_mbps = 1000 * sum(one.speed_gbps for one in port.carriers() if one.receives)
        namespace, name, speed = AGGREGATE, "aggregation", Node(AGGREGATE, "lag-speed", f"{speed_mbps:.0f}")
    else:
        namespace, name = ETHERNET, "ethernet"
        speed = identity(ETHERNET, "port-speed", ETHERNET, f"SPEED_{port.speed_gbps:g}GB")
    config = (entry.child(name) or Node(namespace, name)).child("config")
    shown = Node(namespace, "state", "", (*(config.children if config else ()), speed))
    own = Node(namespace, name, "", (config, shown) if config else (shown,))
    return entry._replace(children=(*(one for one in entry.children if one.name != name), state, own))
