"""The one comparison of the network with the config, for `sync` and for the loop. It does no I/O."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

from forelight.config import Config
from forelight.discovery.differences import Difference, Edit, addition
from forelight.discovery.equipment import Equipment
from forelight.discovery.network import cabling
from forelight.discovery.scan import Scan, full_name
from forelight.discovery.selectors import Selectors
from forelight.discovery.services import receivers_of, services_of
from forelight.discovery.tracing import Wave, trace
from forelight.discovery.traffic import Key, Traffic, channel_text, devices_along, keys_of
from forelight.drivers.controller.listing import MADE_BY_US, Account
from forelight.drivers.controller.name_map import NameMap
from forelight.network.imported import UNKNOWN_HOST, Degree
from forelight.network.inventory import Device, Receiver, Service
from forelight.network.lightpath import LinePort
from forelight.network.plant import Plant
from forelight.restoration.record import ServiceState

DRIVERS_OF_DEVICES = ("netconf", "terraform")


@runtime_checkable
class GivesAccount(Protocol):
    """A path driver that stands for a controller."""

    def account(self) -> Account: ...


class Seen(NamedTuple):
    scans: Mapping[str, Scan]
    """Nothing is concluded from a device that is not here."""
    account: Account | None = None
    """With a controller, the links and wavelengths are those that it tells of."""
    newcomers: Sequence[Device] = ()
    """Devices that the config lacks, and that have been read all the same."""


def devices_to_scan(config: Config, plant: Plant) -> list[str]:
    """A controller knows the ROADMs, but no selector or mode."""
    if config.driver.name in DRIVERS_OF_DEVICES:
        return list(plant.devices)
    reached = (one for one in plant.devices.values() if config.source.name == "netconf" and one.host != UNKNOWN_HOST)
    return [one.name for one in reached if one.role in ("transponder", "switch")]


def compare(
    config: Config,
    plant: Plant,
    states: Mapping[str, ServiceState],
    moving: Collection[str],
    seen: Seen,
    default_mode: str | None = None,
) -> list[Difference]:
    """The `moving` services may have changed while the network was read, so nothing is said of them."""
    equipment = _equipment(plant, states, seen)
    true = Plant(plant.topology, list(equipment.devices.values()), (), {}, {})
    waves, untold = _told_waves(true, seen.account) if seen.account else (trace(true, seen.scans), set())
    traffic = Traffic(true, waves, partial(_is_cleared, true, seen))
    differences, staying = equipment.differences, list[Service]()
    explained = {(port.device, port.name) for name, one in states.items() for port in _ports_of(one, name, plant)}
    for name, service in plant.services.items():
        routes = [
            *service.route,
            *(link for path in (states[name].lit if name in states else ()) for link in path.route),
        ]
        devices = devices_along(true, routes, (end.device for end in service.ends))
        is_seen = untold.isdisjoint((name, *keys_of(service.ends))) if seen.account else devices <= seen.scans.keys()
        own = traffic.waves_of(service)
        explained.update((port.device, port.name) for wave in own for port in wave.ports)
        wanted: Service | None = service
        if name in moving or not is_seen or not (own or all(map(true.is_managed, routes))):
            explained.update(keys_of(service.ends))
        else:
            wanted, difference = traffic.judge(service, states.get(name), devices)
            differences += filter(None, [difference])
        staying += filter(None, [wanted])
    explained.update(key for service in staying for key in keys_of(service.ends))
    new = [wave for wave in waves if explained.isdisjoint((port.device, port.name) for port in wave.ports)]
    selectors = Selectors(true, seen.scans, new, (end for service in staying for end in service.ends))
    found = services_of(true, new, selectors, default_mode, [*plant.services, *plant.receivers]) if new else ()
    watched = {(one.device, one.port): one for one in plant.receivers.values()}
    for service in found:
        explained.update(keys := keys_of(service.ends))
        differences.append(_new_service(plant, true, service, [watched[key] for key in keys if key in watched]))
    explained.update(watched, ((port.device, port.name) for wave in waves for port in wave.ports))
    # Light that passes a device which was not read may well be a service's.
    if not seen.account and all(name in seen.scans for name, one in true.devices.items() if one.site):
        explained.update((name, one.port) for name, own in seen.scans.items() for one in own.marked)
        scans = {name: own for name, own in seen.scans.items() if name in true.devices}
        differences += map(_new_receiver, receivers_of(scans, explained, default_mode))
    return [one for one in differences if not config.sync.ignores(one.subject)]


def _ports_of(state: ServiceState, name: str, plant: Plant) -> Iterator[LinePort]:
    """Of a service that has left the config with a path that Forelight made. That is for `retire`."""
    if name not in plant.services:
        yield from (port for path in state.lit if path.ownership == "made" for port in path.ports)


def _equipment(plant: Plant, states: Mapping[str, ServiceState], seen: Seen) -> Equipment:
    equipment = Equipment(plant, seen.scans)
    used = {link for service in plant.services.values() for link in service.route}
    used.update(link for state in states.values() for path in state.reserved for link in path.route)
    for device in seen.newcomers:
        equipment.add(device)
    if seen.account:
        _follow_controller(plant, equipment, seen.account, used, {one.name for one in seen.newcomers})
    else:
        scans = {name: seen.scans[name] for name in equipment.devices if name in seen.scans}
        survey, chains, _ = cabling(equipment.devices.values(), scans)
        equipment.follow_lines(survey.lines, (), used)
        equipment.follow_patches(survey.patches, may_correct=True)
        equipment.follow_amplifiers(chains)
    return equipment


def _follow_controller(plant: Plant, equipment: Equipment, account: Account, used: set[str], listed: set[str]) -> None:
    """A T-API controller has no numbers for degrees or add/drop ports, so those of the config are never corrected."""
    survey, own_names = account.survey, {theirs: ours for ours, theirs in account.node_names.items()}

    def ours(node: str) -> str:
        return own_names.get(node, node)

    def degree(end: Degree) -> Degree:
        return Degree(ours(end.roadm), end.number)

    def add(node: str, role: str, site: str | None) -> None:
        host, port = survey.addresses.get(node, (UNKNOWN_HOST, 830))
        if ours(node) not in equipment.devices and ours(node) not in listed:
            equipment.add(Device(name=ours(node), role=role, host=host, port=port, site=site))
            listed.add(ours(node))

    for node, site in survey.sites.items():
        add(node, "roadm", site)
    for port, (node, _) in survey.patches.items():
        if roadm := equipment.devices.get(ours(node)):
            add(port.device, "transponder", roadm.site)
    name_map = NameMap(plant, account.node_names, survey)
    strange = (line for line in survey.lines if name_map.link_of(line) is None)
    lines = [line._replace(a=degree(line.a), z=degree(line.z)) for line in strange]
    absent = set(filter(plant.is_managed, plant.topology.links)).difference(map(name_map.link_of, survey.lines))
    equipment.follow_lines(lines, absent, used)
    patches = {
        LinePort(device=ours(port.device), name=port.name): (ours(node), add_drop)
        for port, (node, add_drop) in survey.patches.items()
    }
    equipment.follow_patches(patches, may_correct=False)


def _told_waves(plant: Plant, account: Account) -> tuple[list[Wave], set[str | Key]]:
    """Also the names and ports of the services of which the controller tells too little."""
    name_map, waves, untold = NameMap(plant, account.node_names, account.survey), [], set[str | Key]()
    for circuit in account.circuits:
        ports = [port for port in map(name_map.ours, circuit.ports) if port]
        route = tuple(filter(None, map(name_map.link_of, circuit.lines)))
        if circuit.slots and len(ports) == 2 and 0 < len(route) == len(circuit.lines):
            is_marked = circuit.name.startswith(MADE_BY_US)
            name = None if is_marked else circuit.name
            waves.append(Wave((ports[0], ports[1]), route, circuit.slots, None, name, is_marked))
        else:
            untold.update((circuit.name, *((port.device, port.name) for port in ports)))
    return waves, untold


def _is_cleared(plant: Plant, seen: Seen, keys: Sequence[Key]) -> bool:
    """A device that has lost its configuration clears one end alone, and a shutdown leaves the interfaces."""
    has_laser = any(device in seen.scans and port in seen.scans[device].lasers for device, port in keys)
    if seen.account:
        return not has_laser
    for device, port in keys:
        found = seen.scans[plant.roadm_at[plant.site_of(device)].name]
        add_drop = full_name(plant.devices[device].line_ports[port])
        is_connected = any(entry == add_drop for entry, _ in found.cross_connects)
        if is_connected or (has_laser and add_drop in found.channels):
            return False
    return True


def _new_service(plant: Plant, true: Plant, service: Service, watched: Sequence[Receiver]) -> Difference:
    """It takes the place of the receivers that were `watched` at its ends, with their mode and labels."""
    for one in watched:
        service = service.model_copy(update={"mode": one.mode or service.mode, "labels": service.labels | one.labels})
    siteless = (
        end.device for end in service.ends if end.device not in plant.devices or not plant.devices[end.device].site
    )
    edits = [Edit(("devices", device, "site"), true.site_of(device)) for device in siteless]
    edits += (Edit(("receivers", one.name)) for one in watched)
    edits += [
        Edit(("devices", device, "line_ports", port), true.devices[device].line_ports[port])
        for device, port in keys_of(service.ends)
        if device not in plant.devices or port not in plant.devices[device].line_ports
    ]
    a, z = (f"{end.device}/{end.ports[0]}" for end in service.ends)
    devices = devices_along(true, service.route, (end.device for end in service.ends))
    detail = f"from {a} to {z} over {channel_text(service)}"
    return Difference("new-service", service.name, detail, devices, (*edits, addition("services", service)))


def _new_receiver(receiver: Receiver) -> Difference:
    detail = "it is lit, and its light reaches no line port of the config"
    edit = addition("receivers", receiver)
    return Difference("new-receiver", receiver.name, detail, frozenset([receiver.device]), (edit,))
