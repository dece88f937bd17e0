"""From what devices say of their own fibres to a network: its links, and which line port is patched to what."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from forelight.discovery.scan import Plug, Scan
from forelight.errors import InputError
from forelight.network.imported import Degree, ImportedLink, ImportedNetwork, Section, Survey, imported
from forelight.network.inventory import Device
from forelight.network.lightpath import LinePort
from forelight.network.plant import degree_port, is_degree
from forelight.network.topology import NO_TOPOLOGY, Topology
from forelight.schema import canonical

Port = tuple[str, str]
"""A device, and one of its ports."""


class Cabling(NamedTuple):
    survey: Survey
    """Its lines and patches."""
    chains: list[list[Port]]
    """For each line, the ports from one ROADM through amplifiers to the next. Each two are the ends of a span."""
    sites: dict[str, str]
    """As the list or the device spells it. Only a ROADM's is matched to the network; the others follow their ROADM."""


def cabling(listed: Iterable[Device], scans: Mapping[str, Scan]) -> Cabling:
    sites = {one.name: _folded(one.site or scans[one.name].site) for one in listed if one.name in scans}
    fibres = _fibres(scans, sites)
    chains = list(_chains(scans, fibres))
    survey = Survey(lines=[_line(chain, scans) for chain in chains])
    _patch(survey, scans, fibres, sites)
    return Cabling(survey, chains, sites)


def amplifier_spans(
    chains: Iterable[list[Port]], devices: Mapping[str, Device], topology: Topology
) -> dict[str, dict[str, str]]:
    """By amplifier and port. Only on links that have a listed amplifier between each two spans."""
    spans: dict[str, dict[str, str]] = {}
    for chain in chains:
        roadm = devices[chain[0][0]]
        link = next((name for name, number in roadm.degrees.items() if degree_port(number) == chain[0][1]), None)
        along = topology.links[link].spans_from(str(roadm.site)) if link else ()
        for index, (name, port) in enumerate(chain[1:-1] if len(chain) == 2 * len(along) else (), 1):
            spans.setdefault(name, {})[port] = along[index // 2].name
    return spans


def discover(listed: Sequence[Device], scans: Mapping[str, Scan], topology: Topology | None) -> ImportedNetwork:
    """With `topology`, the devices are placed in it. Without, lengths and noise are worked out from span losses."""
    survey, chains, sites = cabling(listed, scans)
    survey.addresses = {device.name: (device.host, device.port) for device in listed}
    survey.sites = {
        one.name: _site(one, scans[one.name], topology) for one in listed if scans[one.name].role == "roadm"
    }
    if not survey.sites:
        devices = tuple(placed(one, scans[one.name], topology or NO_TOPOLOGY) for one in listed)
        note = "none of the listed devices is a ROADM, so there is nothing to route over"
        return ImportedNetwork(b"", topology or NO_TOPOLOGY, devices, (), {}, (note,))
    linked = {(end.roadm, degree_port(end.number)) for line in survey.lines for end in (line.a, line.z)}
    degrees = {(name, port) for name in survey.sites for port in scans[name].ports if _degree_number(port)}
    survey.note("no listed ROADM was found beyond these degrees, so they are not used", map("/".join, degrees - linked))
    own_notes = len(survey.notes)
    network = imported(survey)
    del survey.notes[own_notes:]
    if topology:
        _refuse_strange_links(network, topology)
        survey.note(
            "no two listed ROADMs face these links, so they are not used",
            topology.links.keys() - network.topology.links,
        )
        survey.note(
            "parallel links were matched in the order of their degrees", (n for n in network.topology.links if "#" in n)
        )
        network = network._replace(topology=topology)
    else:
        survey.notes += (note.removesuffix("; amplifiers are not imported") for note in network.notes[own_notes:])
    devices = _devices(listed, scans, sites, network, chains, survey)
    return network._replace(devices=devices, notes=tuple(survey.notes))


def placed(device: Device, found: Scan, topology: Topology) -> Device:
    """A listed device with its role and site, before its fibres are known."""
    site = _site(device, found, None) if found.role == "roadm" else None
    with suppress(InputError):
        site = _site(device, found, topology)
    return device.model_copy(update={"role": found.role, "site": site, "contentionless": found.contentionless})


def _site(device: Device, found: Scan, topology: Topology | None) -> str:
    site = device.site or found.site
    if topology is None or site in topology.sites:
        return site or device.name
    by_spelling = {_folded(name): name for name in topology.sites}
    for spelling in (site, device.name, found.node_id):
        for name in (spelling, re.sub(r"(?i)^roadm[ _-]*", "", spelling)):
            if _folded(name) in by_spelling:
                return by_spelling[_folded(name)]
    raise InputError(f"the network file has no site {site or device.name!r}: give {device.name} its `site` in the list")


def _folded(site: str) -> str:
    return canonical(site).casefold()


def _degree_number(port: str) -> int | None:
    found = re.fullmatch(r"DEG(\d{1,5})-TTP-TXRX", port)
    return int(found[1]) if found else None


def _fibres(scans: Mapping[str, Scan], sites: dict[str, str]) -> dict[Port, Port]:
    """The other end of each port's fibre: from external links, or else from LLDP."""
    by_node_id = {name: name for name in scans} | {
        found.node_id: name for name, found in scans.items() if found.node_id
    }
    fibres: dict[Port, Port] = {}

    def join(near: Port, far: Port | None) -> None:
        if far and near not in fibres and far not in fibres and near[0] != far[0]:
            fibres[near], fibres[far] = far, near

    # An OpenConfig device has no node-id and no circuit packs. It is known by its listed name, or else by its site.
    openconfig_ports = defaultdict(list)
    for name, found in scans.items():
        for place, port in found.places.items() if not found.node_id else ():
            for key in product({name, sites[name]} - {""}, set(place)):
                openconfig_ports[key].append((name, port))

    def plugged(near: str, plug: Plug) -> Port | None:
        name = by_node_id.get(plug.node_id)
        if name and scans[name].node_id:
            return (name, scans[name].places[plug[1:]]) if plug[1:] in scans[name].places else None
        fitting = openconfig_ports[name or sites[near], plug.port]
        return fitting[0] if len(fitting) == 1 else None

    for name, found in scans.items():
        for port, plug in found.plugs.items():
            join((name, port), plugged(name, plug))
    for name, found in scans.items():
        for port, node_id in found.lldp_neighbours.items():
            other = by_node_id.get(node_id, name)
            back = [far for far, heard in scans[other].lldp_neighbours.items() if by_node_id.get(heard) == name]
            # Between two ROADMs with several links, names alone do not say which degrees face each other.
            if len(back) == list(found.lldp_neighbours.values()).count(node_id) == 1:
                join((name, port), (other, back[0]))
    return fibres


def _chains(scans: Mapping[str, Scan], fibres: dict[Port, Port]) -> Iterator[list[Port]]:
    for start in sorted(port for port in fibres if scans[port[0]].role == "roadm" and _degree_number(port[1])):
        chain = [start, fibres[start]]
        while scans[chain[-1][0]].role == "amplifier":
            name = chain[-1][0]
            exits = [(name, port) for port in scans[name].ports if (name, port) in fibres and (name, port) not in chain]
            if len(exits) != 1:
                break
            chain += exits[0], fibres[exits[0]]
        if scans[chain[-1][0]].role == "roadm" and _degree_number(chain[-1][1]) and start[0] < chain[-1][0]:
            yield chain


def _line(chain: list[Port], scans: Mapping[str, Scan]) -> ImportedLink:
    losses_db = [scans[name].span_loss_db.get(port, 0) for name, port in chain]
    sections = tuple(
        Section(loss_db=max(0, *pair) or None) for pair in zip(losses_db[::2], losses_db[1::2], strict=True)
    )
    a, z = (Degree(name, _degree_number(port) or 0) for name, port in (chain[0], chain[-1]))
    return ImportedLink(a, z, sections, handles=frozenset({str(a)}))


def _patch(survey: Survey, scans: Mapping[str, Scan], fibres: dict[Port, Port], sites: dict[str, str]) -> None:
    unpatched, roadms = [], {name: found for name, found in scans.items() if found.role == "roadm"}
    for name, found in scans.items():
        for port in found.line_ports:
            far = fibres.get((name, port))
            if far and far[0] in roadms and not is_degree(far[1]):
                survey.patches[LinePort(device=name, name=port)] = far
            else:
                unpatched.append(LinePort(device=name, name=port))
    # A lit port is patched to the add/drop port of its own frequency, if its site has only one of each.
    lit = {
        port: (sites[port.device], laser.centre_ghz)
        for port in unpatched
        if (laser := scans[port.device].lasers.get(port.name))
    }
    drops = {
        (name, port, centre_ghz): (sites[name], centre_ghz)
        for name, found in roadms.items()
        for port, centre_ghz in found.cross_connects
        if not is_degree(port) and (name, port) not in fibres and sites[name]
    }
    counts, drop_at = Counter([*lit.values(), *drops.values()]), {signal: drop[:2] for drop, signal in drops.items()}
    inferred = {port: drop_at[signal] for port, signal in lit.items() if signal in drop_at and counts[signal] == 2}
    survey.patches |= inferred
    survey.note("no external link says where these are patched, so their frequency did", (p.subject for p in inferred))
    survey.note(
        "nothing says where these are patched: add them to their device's `line_ports`",
        (port.subject for port in unpatched if port not in inferred),
    )


def _refuse_strange_links(network: ImportedNetwork, topology: Topology) -> None:
    for device in network.devices:
        if device.role == "roadm" and device.site not in topology.sites:
            raise InputError(f"{device.name} shares its site with another ROADM: give each its own `site` in the list")
    for link in network.topology.links.keys() - topology.links.keys():
        raise InputError(f"the devices have a link {link}, which the network file has not")


def _devices(
    listed: Sequence[Device],
    scans: Mapping[str, Scan],
    sites: dict[str, str],
    network: ImportedNetwork,
    chains: list[list[Port]],
    survey: Survey,
) -> tuple[Device, ...]:
    in_network = {device.name: device for device in network.devices}
    spans = amplifier_spans(chains, in_network, network.topology)
    placed_at = {sites[name]: in_network[name].site for name in survey.sites if sites[name]}
    devices = []
    for device in listed:
        found, site = scans[device.name], placed_at.get(sites[device.name])
        if device.name in in_network:
            settings = device.access | {"contentionless": found.contentionless}
            devices.append(in_network[device.name].model_copy(update=settings))
        else:
            settings = {"role": found.role, "site": site}
            devices.append(device.model_copy(update=settings | {"spans": spans.get(device.name, {})}))
    survey.note(
        "only watched, as their site is not known: give it in the list",
        (device.name for device in devices if device.role == "transponder" and not device.site),
    )
    survey.note(
        "nothing says which spans these amplifiers face: give their `spans`, and a GNPy file for true margins",
        (device.name for device in devices if device.role == "amplifier" and not device.spans),
    )
    return tuple(devices)
