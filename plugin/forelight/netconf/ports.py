"""Where an OpenROADM device's logical connection points and interfaces are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple
from weakref import WeakKeyDictionary
from xml.sax.saxutils import escape

from forelight.errors import RefusedError
from forelight.netconf.session import Session
from forelight.netconf.xml import DEVICE, Element, leaves, number, text_at

_LAST_REVISION_WITH_ONE_PARENT = "2018-10-19"
# Which interface speaks for its port: the lowest. On a degree that is the whole fibre, not a channel in it.
_TYPE_RANKS = {"opticalTransport": 0, "opticalChannel": 1, "otsi": 1, "otsi-group": 2, "otnOtu": 2}
_PORT_RANK = 3
_OTHER_RANK = 4
_CAPABILITIES = '<port-capabilities xmlns="http://org/openroadm/port-capability"/>'
_ONE_CHANNEL_TYPES = ("mediaChannelTrailTerminationPoint", "networkMediaChannelConnectionTerminationPoint")


class Port(NamedTuple):
    circuit_pack: str
    name: str


class InterfacePlace(NamedTuple):
    type: str
    port: Port | None


class Resource(NamedTuple):
    """What a PM or an alarm is about."""

    name: str
    is_interface: bool = False
    port: Port | None = None
    is_one_way: bool = False
    """An amplifier, as opposed to a port that both sends into and receives from one span."""

    @classmethod
    def of_port(cls, port: Port) -> "Resource":
        return cls("/".join(port), port=port)

    @classmethod
    def of_amplifier(cls, number: str) -> "Resource":
        return cls(f"AMP{number}", is_one_way=True)


class Home(NamedTuple):
    """The port whose reading a resource's measurements go into."""

    name: str
    rank: int
    """Of two resources that report the same quantity for one port, the lower rank is believed."""


class PortMap:
    def __init__(self, device: str, data: Element) -> None:
        self._device = device
        elements: dict[Port, Element] = {}
        points = {}
        for pack in data.iterfind("{*}org-openroadm-device/{*}circuit-packs"):
            pack_name = text_at(pack, "circuit-pack-name")
            for element in pack.iterfind("{*}ports"):
                port = Port(pack_name, text_at(element, "port-name"))
                elements[port], points[port] = element, text_at(element, "logical-connection-point")
        taken = set(points.values())
        for port, point in _line_port_names(data, elements):
            if not points[port] and point not in taken:
                points[port] = point
        uses = Counter(map(_plain, points.values()))
        # A degree's internal ports all share one point, which therefore names none of them.
        self.points = {port: point for port, point in points.items() if point and uses[_plain(point)] == 1}
        self._ports = {_plain(point): port for port, point in self.points.items()}
        # Copied out, since keeping one element would keep the whole reply in memory.
        self.line_ports = [point for port, point in self.points.items() if _is_line_port(elements[port])]
        self.otsi_only = {point for port, point in self.points.items() if _has_only_otsi(elements[port])}
        self.wired = {self.points[port] for port in _wired_line_ports(data, elements) if port in self.points}
        """The line ports that are some client's only way out."""
        self._max_powers_dbm = {
            (port, kind, direction): power_dbm
            for port in self.points
            for kind, direction in product(("roadm-port", "transponder-port"), ("rx", "tx"))
            if (power_dbm := number(text_at(elements[port], f"{kind}/port-power-capability-max-{direction}")))
            is not None
        }
        self.interfaces = _interfaces(data)
        self.transport_interfaces: dict[tuple[str, str], list[str]] = {}
        """The OTS interfaces of each port."""
        for name, interface in self.interfaces.items():
            if interface.port and interface.type == "opticalTransport":
                self.transport_interfaces.setdefault(interface.port, []).append(name)

    def place(self, point: str) -> Port:
        """The port of a logical connection point. `SRG1-PP1` and `SRG1-PP1-TXRX` are the same port."""
        if _plain(point) not in self._ports:
            raise RefusedError(f"{self._device} has no port whose logical-connection-point is {point}")
        return self._ports[_plain(point)]

    def port_at(self, place: tuple[str, str]) -> str | None:
        """The logical connection point at a circuit pack and port, as the device spells it."""
        return self.points.get(Port(*place))

    def max_power_dbm(self, point: str, kind: str, direction: str) -> float | None:
        """`kind` is `roadm-port` or `transponder-port`, and `direction` is `rx` or `tx`."""
        return self._max_powers_dbm.get((self.place(point), kind, direction))

    def home_of(self, resource: Resource) -> Home | None:
        """None for one channel of a ROADM: it can be dark while its degree is well."""
        port, rank = resource.port, _PORT_RANK
        if resource.is_interface and (interface := self.interfaces.get(resource.name)):
            if interface.type in _ONE_CHANNEL_TYPES:
                return None
            port, rank = interface.port, _TYPE_RANKS.get(interface.type, _OTHER_RANK)
        return Home(self.points.get(port, resource.name) if port else resource.name, rank)


_maps: WeakKeyDictionary[Session, PortMap] = WeakKeyDictionary()


def port_map(session: Session, refresh: bool = False) -> PortMap:
    """Read once and kept. Ports stay put, but `interfaces` is only as new as the last refresh."""
    if refresh or session not in _maps:
        _maps[session] = PortMap(session.device.name, session.get(_filter(session)))
    return _maps[session]


def port_map_knowing(session: Session, resources: Collection[Resource]) -> PortMap:
    """For resources that have just appeared. New interfaces are asked for by name, which is far less to read."""
    if resources and session in _maps and all(resource.is_interface for resource in resources):
        wanted = "".join(f"<interface><name>{escape(name)}</name></interface>" for name, *_ in sorted(resources))
        found = _interfaces(session.get(f'<org-openroadm-device xmlns="{DEVICE}">{wanted}</org-openroadm-device>'))
        if len(found) == len(resources) and all(interface.port for interface in found.values()):
            _maps[session].interfaces = _maps[session].interfaces | found
            return _maps[session]
    return port_map(session, refresh=bool(resources))


def last_port_map(session: Session) -> PortMap:
    """What `port_map` last gave, for a thread that must not send requests."""
    return _maps[session]


def _filter(session: Session) -> str:
    revision = session.revision("org-openroadm-device")
    old = revision is not None and revision <= _LAST_REVISION_WITH_ONE_PARENT
    return (
        f'<org-openroadm-device xmlns="{DEVICE}">'
        "<circuit-packs><circuit-pack-name/>"
        "<ports><port-name/><port-qual/><port-direction/><logical-connection-point/><roadm-port/><transponder-port/>"
        f"{_CAPABILITIES if session.revision('org-openroadm-port-capability') and not old else ''}"
        "</ports></circuit-packs><xponder/><connection-map/>"
        "<interface><name/><type/><supporting-circuit-pack-name/><supporting-port/>"
        f"{'<supporting-interface/>' if old else '<supporting-interface-list/>'}</interface>"
        "</org-openroadm-device>"
    )


def _interfaces(data: Element) -> dict[str, InterfacePlace]:
    listed = map(leaves, data.iterfind("{*}org-openroadm-device/{*}interface"))
    by_name = {interface.get("name", ""): interface for interface in listed}
    return {
        name: InterfacePlace(interface.get("type", "").rpartition(":")[2], _port_under(name, by_name))
        for name, interface in by_name.items()
    }


def _is_line_port(port: Element) -> bool:
    """A line port that is made of two one-way ports is not supported."""
    is_two_way = text_at(port, "port-direction") not in ("tx", "rx")
    return is_two_way and text_at(port, "port-qual") in ("xpdr-network", "switch-network")


def _has_only_otsi(port: Element) -> bool:
    listed = port.iterfind("{*}port-capabilities/{*}supported-interface-capability")
    kinds = {text_at(capability, "if-cap-type").rpartition(":")[2] for capability in listed}
    return "if-otsi-otsigroup" in kinds and not any(kind.startswith("if-OCH") for kind in kinds)


def _wired_line_ports(data: Element, ports: dict[Port, Element]) -> Iterator[Port]:
    def port_in(end: Element) -> Port:
        return Port(text_at(end, "circuit-pack-name"), text_at(end, "port-name"))

    ways: defaultdict[Port, set[Port]] = defaultdict(set)
    for entry in data.iterfind("{*}org-openroadm-device/{*}connection-map"):
        for source in entry.iterfind("{*}source"):
            ways[port_in(source)].update(map(port_in, entry.iterfind("{*}destination")))
    lines = {port for port, element in ports.items() if _is_line_port(element)}
    for start, destinations in ways.items():
        if start not in lines and len(destinations & lines) == 1:
            yield from destinations & lines


def _line_port_names(data: Element, ports: dict[Port, Element]) -> Iterator[tuple[Port, str]]:
    """As TransportPCE counts them: within each xponder by index or, with none listed, by circuit pack and port."""
    groups = {
        text_at(xponder, "xpdr-number"): [
            Port(text_at(member, "circuit-pack-name"), text_at(member, "port-name"))
            for member in sorted(xponder.iterfind("{*}xpdr-port"), key=lambda one: number(text_at(one, "index")) or 0)
        ]
        for xponder in data.iterfind("{*}org-openroadm-device/{*}xponder")
    }
    for group, members in (groups or {"1": sorted(ports)}).items():
        for count, port in enumerate((port for port in members if port in ports and _is_line_port(ports[port])), 1):
            yield port, f"XPDR{group}-NETWORK{count}"


def _plain(point: str) -> str:
    return point.removesuffix("-TXRX")


def _port_under(name: str, interfaces: dict[str, dict[str, str]]) -> Port | None:
    """An interface that names no port is on that of its parent."""
    seen = set()
    while name in interfaces and name not in seen:
        seen.add(name)
        interface = interfaces[name]
        if "supporting-port" in interface:
            return Port(interface.get("supporting-circuit-pack-name", ""), interface["supporting-port"])
        name = interface.get("supporting-interface") or interface.get("supporting-interface-list", "")
    return None
