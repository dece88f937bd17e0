"""The services that are already there: each wavelength with its selectors, spare ports and lit standby."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from forelight.discovery.scan import Scan
from forelight.discovery.selectors import Selectors
from forelight.discovery.tracing import Wave, trace
from forelight.network.imported import ImportedNetwork, Survey
from forelight.network.inventory import Receiver, Service, receiver
from forelight.network.plant import Plant, degree_port
from forelight.schema import canonical


def with_services(network: ImportedNetwork, scans: Mapping[str, Scan], default_mode: str | None) -> ImportedNetwork:
    """A service that `network` has already keeps its name, and stays as it is if the devices do not show it."""
    plant, notes = Plant(network.topology, network.devices, (), {}, {}), Survey()
    known = {(end.device, end.ports[0]): service.name for service in network.services for end in service.ends}
    waves = [wave._replace(name=known.get((wave.ports[0].device, wave.ports[0].name))) for wave in trace(plant, scans)]
    selectors = Selectors(plant, scans, waves, ())
    services = {one.name: one for one in services_of(plant, waves, selectors, default_mode, ())}
    used = {(end.device, port) for service in services.values() for end in service.ends for port in end.ports}
    services |= {one.name: one for one in network.services if used.isdisjoint((e.device, e.ports[0]) for e in one.ends)}
    used.update((end.device, port) for service in services.values() for end in service.ends for port in end.ports)
    receivers = tuple(receivers_of({name: scans[name] for name in plant.devices if name in scans}, used, default_mode))
    notes.note("only watched, as their light reaches no listed line port", (one.name for one in receivers))
    notes.note("without a margin until you give their `mode`", (one.name for one in receivers if not one.mode))
    notes.note("taken as spare ports, since they are dark: check that they suit", selectors.spares)
    notes.note("a protection switch does not say what is cabled to it, so check these", selectors.cabled)
    notes.note("only observed until you give their `mode`", (s.name for s in services.values() if not s.mode))
    notes.note(
        "cannot move without a hit until each end has two `ports` and a `selector`",
        (service.name for service in services.values() if not service.can_make_before_break),
    )
    return network._replace(
        services=tuple(services.values()), receivers=receivers, notes=(*network.notes, *notes.notes)
    )


def receivers_of(scans: Mapping[str, Scan], used: Collection[tuple[str, str]], mode: str | None) -> Iterator[Receiver]:
    """Each line port that is lit, and is not `used`."""
    for device, found in scans.items():
        for port, laser in found.lasers.items():
            if (device, port) not in used:
                yield Receiver(name=receiver(device, port), device=device, port=port, mode=laser.mode or mode)


def services_of(
    plant: Plant, waves: Sequence[Wave], selectors: Selectors, default_mode: str | None, names_taken: Iterable[str]
) -> Iterator[Service]:
    """Two wavelengths that share their selectors are one service, which is at home on the selected one."""
    names, by_ports = set(map(canonical, names_taken)), {_subjects(wave): wave for wave in waves}
    lit = frozenset().union(*by_ports)
    for wave in waves:
        a, z = map(selectors.end, wave.ports)
        standby = by_ports.get(frozenset(f"{end.device}/{port}" for end in (a, z) for port in end.ports[1:]))
        if standby and not selectors.is_selected(a if wave.ports[0].subject < wave.ports[1].subject else z):
            continue
        if standby is None:
            # The selector's other member leads somewhere else.
            a, z = (end.on_one_port() if f"{end.device}/{end.ports[-1]}" in lit else end for end in (a, z))
        elif standby.ports[0].device != a.device:
            standby = standby.reversed()
        sites = "-".join(plant.site_of(port.device) for port in wave.ports)
        name = wave.name or (a.selector == z.selector and a.selector) or f"{sites}-{wave.slots.centre_thz:g}"
        name += f" {wave.ports[0].subject}" * (canonical(name) in names)
        names.add(canonical(name))
        yield Service(
            name=name,
            a=a,
            z=z,
            route=wave.route,
            slots=wave.slots,
            mode=wave.mode or default_mode,
            standby=standby and standby.channel,
            keep_standby_lit=bool(standby),
        )


def spectrum_in_use(network: ImportedNetwork, scans: Mapping[str, Scan]) -> dict[str, int]:
    """The slots that any channel takes on each link, as a mask."""
    masks = dict.fromkeys(network.topology.links, 0)
    for device in network.devices:
        for link, number in device.degrees.items() if device.name in scans else ():
            for slots in scans[device.name].channels.get(degree_port(number), ()):
                masks[link] |= slots.mask
    return masks


def _subjects(wave: Wave) -> frozenset[str]:
    return frozenset(port.subject for port in wave.ports)
