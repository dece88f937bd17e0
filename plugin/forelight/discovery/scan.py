"""What one device has configured, in terms that are the same for every dialect. It only reads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from forelight.drivers.openconfig_transponder import label_of, mark_of
from forelight.drivers.openroadm_device import MADE_BY_US
from forelight.drivers.transponder import LASER_KINDS, LINE_KINDS
from forelight.errors import DeviceError, RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.dialects import dialect_name, is_openconfig, lists
from forelight.netconf.openconfig_config import read_amplifier_ports, read_aps_modules
from forelight.netconf.openconfig_lines import read_lines
from forelight.netconf.openroadm_config import Configured, Interface, parse_configured
from forelight.netconf.ports import PortMap, port_map
from forelight.netconf.session import Session
from forelight.netconf.xml import AMPLIFIER, APS, TERMINAL_DEVICE, Element, leaves, text_at
from forelight.network.spectrum import Slots
from forelight.telemetry.reading import NO_LIGHT_DBM

Role = Literal["roadm", "transponder", "amplifier", "switch"]
Result = TypeVar("Result")

_AT_ONCE = 64
_ROLES: dict[str, Role] = {"rdm": "roadm", "xpdr": "transponder", "ila": "amplifier"}
_OPENCONFIG_ROLES: dict[str, Role] = {TERMINAL_DEVICE: "transponder", APS: "switch", AMPLIFIER: "amplifier"}
_WANTED = (
    "<info/><interface/><roadm-connections/><odu-connection/><protection-grps/><external-link/><degree/>"
    "<shared-risk-group/><protocols/><circuit-packs><circuit-pack-name/><parent-circuit-pack/></circuit-packs>"
)
_MODES = {("R100G", "scfec"): "100G-SC", ("R100G", "ofec"): "100G-oFEC"} | {
    (f"R{rate}G-otsi", "ofec"): f"{rate}G-oFEC" for rate in (100, 200, 400)
}


class Laser(NamedTuple):
    centre_ghz: int
    mode: str | None = None
    description: str = ""


class Plug(NamedTuple):
    """The far end of a fibre, as the near end names it."""

    node_id: str
    circuit_pack: str
    port: str


class Group(NamedTuple):
    ports: tuple[str, ...]
    """An SNCP group's members, the active one first."""
    active_path: str = ""
    """Of a protection switch, which does not say what is cabled to it."""
    lit_paths: tuple[str, ...] = ()
    """Its inputs that it says have light."""


class Marked(NamedTuple):
    """Something that carries the name of one of Forelight's lightpaths."""

    lightpath: str
    port: str
    slots: Slots | None


@dataclass
class Scan:
    """Ports go by their logical connection point, or by their optical channel."""

    dialect: str
    role: Role
    node_id: str = ""
    site: str = ""
    places: dict[tuple[str, str], str] = field(default_factory=dict)
    """The port at each circuit pack and port name."""
    line_ports: list[str] = field(default_factory=list)
    lasers: dict[str, Laser] = field(default_factory=dict)
    selectors: dict[str, Group] = field(default_factory=dict)
    channels: dict[str, list[Slots]] = field(default_factory=dict)
    cross_connects: dict[tuple[str, int], tuple[str, Slots]] = field(default_factory=dict)
    """From a port and a frequency in GHz to the other port. Only those that are on, in both directions."""
    span_loss_db: dict[str, float] = field(default_factory=dict)
    with_oms: set[str] = field(default_factory=set)
    plugs: dict[str, Plug] = field(default_factory=dict)
    lldp_neighbours: dict[str, str] = field(default_factory=dict)
    switched_ports: set[str] = field(default_factory=set)
    """Those whose ODU an odu-connection names."""
    contentionless: bool = False
    marked: list[Marked] = field(default_factory=list)

    @property
    def ports(self) -> set[str]:
        return set(self.places.values())


def full_name(port: str) -> str:
    """Devices spell a ROADM's two-way ports with and without their ending."""
    return port if port.endswith("-TXRX") or not port.startswith(("DEG", "SRG")) else f"{port}-TXRX"


def gigahertz(terahertz: float) -> int:
    """Devices round frequencies differently, and channels are much further apart than this."""
    return round(terahertz * 1000 + 0.01)


def on_each(call: Callable[[str], Result], names: Iterable[str]) -> tuple[dict[str, Result], dict[str, str]]:
    """Side by side. Gives the results, and the problem of each device that had one."""
    results, problems = {}, {}
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for name, outcome in {name: pool.submit(call, name) for name in names}.items():
            try:
                results[name] = outcome.result()
            except DeviceError as error:
                problems[name] = str(error)
    return results, problems


def scan(session: Session) -> Scan:
    return _openconfig(session) if is_openconfig(session) else _openroadm(session)


def _openconfig(session: Session) -> Scan:
    role = next((role for namespace, role in _OPENCONFIG_ROLES.items() if lists(session, namespace)), None)
    if role is None:
        raise RefusedError(f"{session.device.name} is no terminal device, protection switch or amplifier")
    found = Scan(dialect_name(session), role)
    for line in read_lines(session).values() if role == "transponder" else ():
        found.line_ports.append(line.name)
        found.places[line.name, line.port] = line.name
        if line.is_enabled and line.frequency_mhz:
            found.lasers[line.name] = Laser(gigahertz(line.frequency_mhz / 1e6), description=label_of(line))
        if mark := mark_of(line):
            found.marked.append(Marked(mark.removeprefix(MADE_BY_US), line.name, None))
    for name, module in read_aps_modules(session).items() if lists(session, APS) else ():
        lit = (path for path, dbm in module.input_dbm.items() if dbm is not None and dbm > NO_LIGHT_DBM)
        found.selectors[name] = Group((), module.active_path, tuple(lit))
    if role == "amplifier":
        _note_sides(found, read_amplifier_ports(session))
    return found


def _note_sides(found: Scan, amplifiers: dict[str, tuple[str, str]]) -> None:
    """Each side goes by the amplifier that receives from it. Of two amplifiers, each sends into the other's side."""
    for name, (ingress, _) in amplifiers.items():
        found.places[name, ingress or name] = name
    for name, (_, egress) in zip(amplifiers, reversed(amplifiers.values()), strict=True):
        if egress and len(amplifiers) == 2:
            found.places[egress, egress] = name


def _openroadm(session: Session) -> Scan:
    data, ports = session.get(xml.device(_WANTED)), port_map(session, refresh=True)
    root = data.find("{*}org-openroadm-device")
    if root is None or text_at(root, "info/node-type") not in _ROLES:
        raise RefusedError(f"{session.device.name} is no OpenROADM ROADM, transponder or amplifier, nor OpenConfig")
    role = _ROLES[text_at(root, "info/node-type")]
    found = Scan(dialect_name(session), role, text_at(root, "info/node-id"), text_at(root, "info/clli"))
    found.places = {place: full_name(point) for place, point in ports.points.items()}
    found.line_ports = ports.line_ports
    duplication = {text_at(group, "wavelength-duplication") for group in root.iterfind("{*}shared-risk-group")}
    found.contentionless = duplication == {"one-per-degree"}
    there = parse_configured(data)
    for interface in there.interfaces.values():
        if port := found.places.get(interface.place):
            _note_interface(found, port, interface, there)
    _note_connections(found, there)
    _note_selectors(found, root, there)
    _note_neighbours(found, root, ports)
    return found


def _note_interface(found: Scan, port: str, interface: Interface, there: Configured) -> None:
    if interface.kind == "ots" and interface.span_loss_db is not None:
        found.span_loss_db[port] = interface.span_loss_db
    elif interface.kind == "oms":
        found.with_oms.add(port)
    elif interface.kind in ("mc", "nmc") and interface.slots:
        found.channels.setdefault(port, []).append(interface.slots)
    elif interface.kind in LASER_KINDS:
        fec = interface.fec or next((otu.fec for otu in there.on(interface.place, "otu")), "")
        found.lasers[port] = Laser(gigahertz(interface.centre_thz or 0), _MODES.get((interface.rate, fec)))
    if interface.description.startswith(MADE_BY_US) and interface.kind in ("mc", "nmc", *LINE_KINDS):
        found.marked.append(Marked(interface.description.removeprefix(MADE_BY_US), port, interface.slots))


def _note_connections(found: Scan, there: Configured) -> None:
    lit = {connection[1:3] for connection in there.connections.values() if connection.control_mode != "off"}
    for names in lit:
        source, destination = map(there.interfaces.get, names)
        if names[::-1] not in lit or not (source and destination and source.slots and source.centre_thz):
            continue
        if source.place in found.places and destination.place in found.places:
            # A media channel takes more of the grid than the signal in it.
            media = (there.interfaces.get(parent) for end in (source, destination) for parent in end.parents)
            slots = max([source.slots, *(mc.slots for mc in media if mc and mc.slots)], key=lambda one: one.width)
            entry = found.places[source.place], gigahertz(source.centre_thz)
            found.cross_connects[entry] = found.places[destination.place], slots


def _note_selectors(found: Scan, root: Element, there: Configured) -> None:
    for group in root.iterfind("{*}protection-grps/{*}odu-sncp-pg"):
        active = text_at(group, "active-if") or text_at(group, "working-if")
        names = [(member.text or "").strip() for member in group.iterfind("{*}pg-interfaces")]
        members = (there.interfaces.get(name) for name in sorted(names, key=lambda name: name != active))
        ports = tuple(found.places.get(odu.place, "") if odu else "" for odu in members)
        found.selectors[text_at(group, "name")] = Group(ports)
    odus = (there.interfaces.get((end.text or "").strip()) for end in root.iterfind("{*}odu-connection/*/*"))
    found.switched_ports = {found.places[odu.place] for odu in odus if odu and odu.place in found.places}


def _note_neighbours(found: Scan, root: Element, ports: PortMap) -> None:
    for link in root.iterfind("{*}external-link"):
        ends = [
            Plug(*(text_at(link, f"{end}/{leaf}") for leaf in ("node-id", "circuit-pack-name", "port-name")))
            for end in ("source", "destination")
        ]
        for near, far in (ends, ends[::-1]):
            if near.node_id == found.node_id and near[1:] in found.places:
                found.plugs[found.places[near[1:]]] = far
    degree_of = {
        text_at(pack, "circuit-pack-name"): f"DEG{text_at(degree, 'degree-number')}-TTP-TXRX"
        for degree in root.iterfind("{*}degree")
        for pack in degree.iterfind("{*}circuit-packs")
    }
    for pack in root.iterfind("{*}circuit-packs"):
        if degree := degree_of.get(text_at(pack, "parent-circuit-pack/circuit-pack-name")):
            degree_of.setdefault(text_at(pack, "circuit-pack-name"), degree)
    for heard in map(leaves, root.iterfind("{*}protocols/{*}lldp/{*}nbr-list/{*}if-name")):
        interface = ports.interfaces.get(heard.get("ifName", ""))
        if interface and interface.port and (degree := degree_of.get(interface.port.circuit_pack)):
            found.lldp_neighbours[degree] = heard.get("remoteSysName", "")
