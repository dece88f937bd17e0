"""A network as a controller describes it, turned into Forelight's topology and inventory.

Controllers give lengths and losses but no noise, so the links are written as a GNPy network, which GNPy then designs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forelight.errors import InputError
from forelight.network.gnpy_file import GnpyFile, link_name
from forelight.network.inventory import Device, End, Receiver, Service
from forelight.network.lightpath import LinePort
from forelight.network.spectrum import Slots
from forelight.network.topology import Topology

UNKNOWN_HOST = "unknown.invalid"
"""Stands for an address that the controller does not give. It never resolves."""
USUAL_SPAN_KM = 80.0
USUAL_LOSS_DB_PER_KM = 0.2
_NAMES_IN_A_NOTE = 5


class Degree(NamedTuple):
    roadm: str
    number: int


class Section(NamedTuple):
    """The fibre between two amplifiers."""

    length_km: float | None = None
    loss_db: float | None = None


class ImportedLink(NamedTuple):
    """A fibre pair between two ROADMs."""

    a: Degree
    z: Degree
    sections: tuple[Section, ...] = (Section(),)
    risks: frozenset[str] = frozenset()
    handles: frozenset[str] = frozenset()
    """What a request must exclude to keep a route off this line. Other lines may share them."""


class Circuit(NamedTuple):
    """One of the controller's services. Its route, slots and ports are missing until the controller tells them."""

    key: str
    name: str
    is_in_service: bool
    lines: tuple[ImportedLink, ...] = ()
    """From the first port to the second."""
    slots: Slots | None = None
    ports: tuple[LinePort, ...] = ()
    """Line ports of transponders or, where the controller has none, add/drop ports."""
    is_shut: bool = False
    """It is out of service by intent, not by a fault: shut down, not yet built, or being deleted."""


@dataclass
class Survey:
    """What a controller says of its network, under its own names."""

    sites: dict[str, str] = field(default_factory=dict)
    """The place of each ROADM. Several may share one."""
    lines: list[ImportedLink] = field(default_factory=list)
    patches: dict[LinePort, tuple[str, str]] = field(default_factory=dict)
    """The ROADM and the add/drop port of each line port."""
    addresses: dict[str, tuple[str, int]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, what: str, names: Iterable[str]) -> None:
        if listed := sorted(set(names)):
            more = f" and {len(listed) - _NAMES_IN_A_NOTE} more" if len(listed) > _NAMES_IN_A_NOTE else ""
            self.notes.append(f"{what}: {', '.join(listed[:_NAMES_IN_A_NOTE])}{more}")


class ImportedNetwork(NamedTuple):
    network: bytes
    """A GNPy file, which loads as `topology`. Empty if no ROADM is known."""
    topology: Topology
    devices: tuple[Device, ...]
    services: tuple[Service, ...]
    """Each has one line port at each end, no selector and no mode: only the devices can tell those."""
    risk_groups: dict[str, tuple[str, ...]]
    notes: tuple[str, ...]
    """What was assumed or left out."""
    receivers: tuple[Receiver, ...] = ()


def imported(survey: Survey, circuits: Sequence[Circuit] = ()) -> ImportedNetwork:
    from forelight.network.gnpy_network import import_network

    if not survey.sites:
        raise InputError("the controller's topology has no ROADM, so there is nothing to route over")
    sharers = Counter(survey.sites.values())
    site_of = {roadm: site if sharers[site] == 1 else roadm for roadm, site in survey.sites.items()}
    links = _named(survey.lines, site_of)
    network = _gnpy_file(site_of, links)
    topology = import_network(network)
    if topology.links.keys() != links.keys() or len(topology.sites) != len(site_of):
        raise InputError("the controller's names for its sites cannot be told apart in a GNPy file")
    _note_assumptions(survey, links, topology)
    devices = _devices(survey, site_of, links)
    services = _services(survey, circuits, {line: name for name, line in links.items()})
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name, line in links.items():
        for risk in line.risks:
            groups["".join(filter(str.isprintable, risk))].append(name)
    risk_groups = {risk: tuple(names) for risk, names in sorted(groups.items())}
    return ImportedNetwork(network, topology, devices, services, risk_groups, tuple(survey.notes))


def _named(lines: Iterable[ImportedLink], site_of: dict[str, str]) -> dict[str, ImportedLink]:
    """Under the names that links get when a GNPy file is loaded."""
    links: dict[str, ImportedLink] = {}
    between: Counter[tuple[str, str]] = Counter()
    for line in sorted(lines, key=lambda line: sorted(line[:2])):
        a, z = sorted(site_of[end.roadm] for end in (line.a, line.z))
        between[a, z] += 1
        links[link_name(a, z, between[a, z])] = line
    return dict(sorted(links.items()))


def _gnpy_file(site_of: dict[str, str], links: dict[str, ImportedLink]) -> bytes:
    file = GnpyFile()
    for site in sorted(site_of.values()):
        file.add_site(site)
    for name, line in sorted(links.items(), key=lambda link: sorted(link[1][:2])):
        add_link(file, name, site_of[line.a.roadm], site_of[line.z.roadm], line.sections)
    return file.content()


def add_link(file: GnpyFile, name: str, a: str, z: str, sections: Sequence[Section]) -> None:
    for start, end, along in ((a, z, sections), (z, a, sections[::-1])):
        file.add_line(start, end, {f"fibre {name} from {start} {at}": _fibre(one) for at, one in enumerate(along, 1)})


def _fibre(section: Section) -> tuple[float, float]:
    length_km = section.length_km or (section.loss_db or 0) / USUAL_LOSS_DB_PER_KM or USUAL_SPAN_KM
    loss_db_per_km = section.loss_db / length_km if section.loss_db else USUAL_LOSS_DB_PER_KM
    return round(length_km, 3), round(loss_db_per_km, 6)


def _note_assumptions(survey: Survey, links: dict[str, ImportedLink], topology: Topology) -> None:
    known = [(name, sum(map(bool, section))) for name, line in links.items() for section in line.sections]
    usual = f"{USUAL_LOSS_DB_PER_KM} dB/km"
    survey.note(
        f"no length or loss is given, so {USUAL_SPAN_KM:g} km at {usual} is assumed and margins are guesses",
        (name for name, figures in known if figures == 0),
    )
    survey.note(f"only length or loss is given, so {usual} is assumed", (name for name, count in known if count == 1))
    survey.note(
        "too long for one span, so in-line amplifiers are assumed",
        (name for name, line in links.items() if len(topology.links[name].spans) != len(line.sections)),
    )
    sharers = Counter(handle for line in links.values() for handle in line.handles)
    survey.note(
        "without a risk group of its own, the controller can be kept off a link only by excluding a whole site",
        (name for name, line in links.items() if all(sharers[handle] > 1 for handle in line.handles)),
    )
    survey.notes.append("noise is that of standard fibre and GNPy's stock amplifiers; amplifiers are not imported")


def _devices(survey: Survey, site_of: dict[str, str], links: dict[str, ImportedLink]) -> tuple[Device, ...]:
    settings: dict[str, dict[str, Any]] = {
        roadm: {"role": "roadm", "site": site, "degrees": {}} for roadm, site in sorted(site_of.items())
    }
    for name, line in links.items():
        for end in (line.a, line.z):
            settings[end.roadm]["degrees"][name] = end.number
    left_out, patched = [], set()
    for port, (roadm, add_drop) in sorted(survey.patches.items(), key=lambda patch: patch[0].subject):
        device = settings.setdefault(port.device, {"role": "transponder", "site": site_of[roadm], "line_ports": {}})
        if device["role"] == "transponder" and device["site"] == site_of[roadm] and (roadm, add_drop) not in patched:
            device["line_ports"][port.name] = add_drop
            patched.add((roadm, add_drop))
        else:
            left_out.append(port)
    for port in left_out:
        del survey.patches[port]
    survey.note("left out, as they lead to a second ROADM or share an add/drop port", (p.subject for p in left_out))
    survey.note(f"no address is given, so the host is {UNKNOWN_HOST}", settings.keys() - survey.addresses.keys())
    for name, device in settings.items():
        device["host"], device["port"] = survey.addresses.get(name, (UNKNOWN_HOST, 830))
    return tuple(Device(name=name, **device) for name, device in settings.items())


def _services(survey: Survey, circuits: Sequence[Circuit], link_of: dict[ImportedLink, str]) -> tuple[Service, ...]:
    services, left_out = [], []
    namesakes = Counter(circuit.name for circuit in circuits)
    for circuit in circuits:
        name = circuit.name if namesakes[circuit.name] == 1 else circuit.key
        if circuit.lines and circuit.slots and sum(port in survey.patches for port in circuit.ports) == 2:
            a, z = (End(device=port.device, ports=(port.name,)) for port in circuit.ports)
            route = tuple(link_of[line] for line in circuit.lines)
            services.append(Service(name=name, a=a, z=z, route=route, slots=circuit.slots))
        else:
            left_out.append(name)
    survey.note("left out, as they are not one wavelength with a known route between two known line ports", left_out)
    return tuple(services)
