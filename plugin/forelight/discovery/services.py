"""The services that are already there, found by following each laser through the cross-connects."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from forelight.discovery.scan import Scan, full_name
from forelight.network.imported import ImportedNetwork, Survey
from forelight.network.inventory import Channel, End, Service
from forelight.network.lightpath import LinePort
from forelight.network.plant import Plant, degree_port


class _Circuit(NamedTuple):
    ports: tuple[LinePort, LinePort]
    channel: Channel
    mode: str | None


def with_services(network: ImportedNetwork, scans: Mapping[str, Scan], default_mode: str | None) -> ImportedNetwork:
    """A service that `network` has already keeps its name, and stays as it is if the devices do not show it."""
    finder, notes = _Finder(Plant(network.topology, network.devices, (), {}, {}), scans), Survey()
    known = {(end.device, end.ports[0]): service for service in network.services for end in service.ends}
    services: dict[str, Service] = {}
    for circuit in finder.circuits.values():
        if service := finder.service(circuit, default_mode):
            same = known.get((service.a.device, service.a.ports[0]))
            name = same.name if same else service.name
            name += f" {circuit.ports[0].subject}" * (name in services)
            services[name] = service.model_copy(update={"name": name})
    used = {(end.device, port) for service in services.values() for end in service.ends for port in end.ports}
    services |= {one.name: one for one in network.services if used.isdisjoint((e.device, e.ports[0]) for e in one.ends)}
    lit = {(name, port) for name, found in scans.items() for port in found.lasers}
    notes.note("lit, but their light reaches no listed line port", map("/".join, lit - used))
    notes.note("taken as spare ports, since they are dark: check that they suit", finder.spares)
    notes.note("taken to be cabled to the only protection switch at their site: check that", finder.cabled)
    notes.note("only observed until you give their `mode`", (s.name for s in services.values() if not s.mode))
    notes.note(
        "cannot move without a hit until each end has two `ports` and a `selector`",
        (service.name for service in services.values() if not service.can_make_before_break),
    )
    return network._replace(services=tuple(services.values()), notes=(*network.notes, *notes.notes))


def spectrum_in_use(network: ImportedNetwork, scans: Mapping[str, Scan]) -> dict[str, int]:
    """The slots that any channel takes on each link, as a mask."""
    masks = dict.fromkeys(network.topology.links, 0)
    for device in network.devices:
        for link, number in device.degrees.items() if device.name in scans else ():
            for slots in scans[device.name].channels.get(degree_port(number), ()):
                masks[link] |= slots.mask
    return masks


class _Finder:
    def __init__(self, plant: Plant, scans: Mapping[str, Scan]) -> None:
        self._plant, self._scans = plant, scans
        self._patched = {
            (device.site, full_name(add_drop)): LinePort(device=device.name, name=port)
            for device in plant.devices.values()
            for port, add_drop in device.line_ports.items()
            if device.name in scans
        }
        self.spares: set[str] = set()
        self.cabled: set[str] = set()
        self.circuits = {circuit.ports: circuit for circuit in self._circuits()}

    def service(self, circuit: _Circuit, default_mode: str | None) -> Service | None:
        """None for a lit standby, which its service lists."""
        groups = [self._group(port) for port in circuit.ports]
        standby = None
        if all(len(ports) == 2 for _, ports in groups):
            a, z = (
                LinePort(device=port.device, name=ports[ports[0] == port.name])
                for port, (_, ports) in zip(circuit.ports, groups, strict=True)
            )
            standby = self.circuits.get((a, z))
        if standby and groups[0][1][0] != circuit.ports[0].name:
            return None
        ends = [self._end(port, standby and standby.ports[index]) for index, port in enumerate(circuit.ports)]
        sites = (self._plant.site_of(port.device) for port in circuit.ports)
        names = {end.selector for end in ends}
        return Service(
            name=(len(names) == 1 and names.pop()) or f"{'-'.join(sites)}-{circuit.channel.slots.centre_thz:g}",
            a=ends[0],
            z=ends[1],
            route=circuit.channel.route,
            slots=circuit.channel.slots,
            mode=circuit.mode or default_mode,
            standby=standby and standby.channel,
            keep_standby_lit=bool(standby),
        )

    def _group(self, port: LinePort) -> tuple[str | None, tuple[str, ...]]:
        groups = self._scans[port.device].selectors.items()
        return next(((name, group.ports) for name, group in groups if port.name in group.ports), (None, ()))

    def _end(self, port: LinePort, standby: LinePort | None) -> End:
        selector, members = self._group(port)
        if standby:
            return End(device=port.device, ports=(port.name, standby.name), selector=selector)
        switch = None
        if selector is None:
            switch, selector = self._only_switch(port)
        names, lasers = list(self._plant.devices[port.device].line_ports), self._scans[port.device].lasers
        after = names.index(port.name)
        for name in names[after:] + names[:after] if selector and len(members) < 2 else ():
            spare = LinePort(device=port.device, name=name)
            if name not in lasers and spare.subject not in self.spares:
                self.spares.add(spare.subject)
                self.cabled.update([port.subject, spare.subject] if switch else ())
                return End(device=port.device, ports=(port.name, name), selector=selector, selector_device=switch)
        return End(device=port.device, ports=(port.name,))

    def _only_switch(self, port: LinePort) -> tuple[str | None, str | None]:
        """A protection switch does not say what is cabled to it, so it is taken only where there is no choice."""
        site = self._plant.site_of(port.device)
        here = {
            name: self._scans[name]
            for name, one in self._plant.devices.items()
            if one.site == site and name in self._scans
        }
        modules = [
            (name, *one) for name, found in here.items() for one in found.selectors.items() if one[1].active_path
        ]
        if len(modules) == 1 and sum(len(found.line_ports) for found in here.values()) == 2:
            device, name, group = modules[0]
            if group.active_path == "PRIMARY":
                return device, name
        return None, None

    def _circuits(self) -> Iterator[_Circuit]:
        for (site, add_drop), port in self._patched.items():
            laser = self._scans[port.device].lasers.get(port.name)
            circuit = laser and self._follow(str(site), add_drop, port, laser.centre_ghz)
            if circuit and port.subject < circuit.ports[1].subject:
                yield circuit

    def _follow(self, site: str, entry: str, start: LinePort, centre_ghz: int) -> _Circuit | None:
        route: list[str] = []
        widths = []
        while (roadm := self._plant.roadm_at.get(site)) and roadm.name in self._scans:
            if (entry, centre_ghz) not in self._scans[roadm.name].cross_connects:
                return None
            leaves_by, slots = self._scans[roadm.name].cross_connects[entry, centre_ghz]
            widths.append(slots)
            if end := self._patched.get((site, leaves_by)):
                near, far = (self._scans[port.device].lasers.get(port.name) for port in (start, end))
                if not (route and near and far and far.centre_ghz == centre_ghz):
                    return None
                channel = Channel(route=tuple(route), slots=max(widths, key=lambda slots: slots.width))
                return _Circuit((start, end), channel, near.mode or far.mode)
            link = next((name for name, number in roadm.degrees.items() if degree_port(number) == leaves_by), None)
            if link is None or link in route or not self._plant.is_managed(link):
                return None
            route.append(link)
            site = self._plant.topology.links[link].far_end(site)
            entry = degree_port(self._plant.roadm_at[site].degrees[link])
        return None
