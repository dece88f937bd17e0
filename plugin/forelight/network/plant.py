"""The topology joined with the inventory: which ports of which devices a lightpath passes."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from forelight.errors import InputError
from forelight.network.inventory import Channel, Device, Service
from forelight.network.lightpath import Lightpath, LinePort, derived_name
from forelight.network.modes import Mode
from forelight.network.topology import Topology

Fibre = str | tuple[str, str]
"""Where a slot can be used only once: a link, or a ROADM's add/drop group."""
Routed = TypeVar("Routed", bound=Channel)


class Crossing(NamedTuple):
    """A lightpath's way through one ROADM, from the port on its `a` side to the port on its `z` side."""

    device: str
    a_port: str
    z_port: str

    @property
    def ports(self) -> tuple[str, str]:
        return self.a_port, self.z_port


def degree_port(number: int) -> str:
    return f"DEG{number}-TTP-TXRX"


def is_degree(port: str) -> bool:
    return port.startswith("DEG")


class Plant:
    def __init__(
        self,
        topology: Topology,
        devices: Sequence[Device],
        services: Sequence[Service],
        modes: Mapping[str, Mode],
        risk_groups: Mapping[str, Sequence[str]],
    ) -> None:
        self.topology = topology
        devices = [_respelt_device(device, topology) for device in devices]
        self.devices = {device.name: device for device in devices}
        self.services = {service.name: _respelt_channel(service, topology) for service in services}
        self.modes = modes
        self.roadm_at = {device.site: device for device in devices if device.role == "roadm" and device.site}
        self.risk_groups = {name: self.spans_named(f"risk group {name}", own) for name, own in risk_groups.items()}
        for device in devices:
            if device.site and device.site not in topology.sites:
                raise InputError(f"device {device.name}: the network has no site {device.site!r}")
            self.spans_named(f"device {device.name}", [*device.degrees, *device.spans.values()])
        self._check_services()

    def mode_of(self, path: Lightpath | Service) -> Mode | None:
        return self.modes.get(path.mode or "")

    def site_of(self, device: str) -> str:
        return str(self.devices[device].site)

    def sites(self, lightpath: Lightpath) -> tuple[str, ...]:
        return self.topology.sites_along(self.site_of(lightpath.ports[0].device), lightpath.route)

    def spans(self, lightpath: Lightpath) -> frozenset[str]:
        return self.topology.spans_of(lightpath.route)

    def crossings(self, lightpath: Lightpath) -> list[Crossing]:
        roadms = [self.roadm_at[site] for site in self.sites(lightpath)]
        ports = [self.add_drop_port(lightpath.ports[0])]
        for link, ends in zip(lightpath.route, pairwise(roadms), strict=True):
            ports += [degree_port(roadm.degrees[link]) for roadm in ends]
        ports.append(self.add_drop_port(lightpath.ports[1]))
        return [Crossing(roadm.name, *ports[2 * hop : 2 * hop + 2]) for hop, roadm in enumerate(roadms)]

    def add_drop_port(self, port: LinePort) -> str:
        return self.devices[port.device].line_ports[port.name]

    def fibres(self, route: Iterable[str], ports: Iterable[LinePort]) -> list[Fibre]:
        groups = [self.fibre_at(self.roadm_at.get(self.site_of(p.device)), self.add_drop_port(p)) for p in ports]
        return [*route, *filter(None, groups)]

    def fibre_at(self, roadm: Device | None, port: str) -> Fibre | None:
        if roadm is None:
            return None
        if is_degree(port):
            return next((link for link, number in roadm.degrees.items() if degree_port(number) == port), None)
        return None if roadm.contentionless else (roadm.name, port.split("-")[0])

    def is_managed(self, link: str) -> bool:
        """Whether the ROADMs at both of its ends are in the inventory, with a degree for it."""
        ends = self.topology.links[link]
        return all(site in self.roadm_at and link in self.roadm_at[site].degrees for site in (ends.a, ends.z))

    def sharing_risk(self, spans: frozenset[str]) -> frozenset[str]:
        return spans.union(*(group for group in self.risk_groups.values() if group & spans))

    def links_of(self, spans: Iterable[str]) -> frozenset[str]:
        return frozenset(self.topology.link_of_span[span].name for span in spans)

    def ports_of(self, service: Service, index: int) -> tuple[LinePort, LinePort]:
        a, z = (LinePort(device=end.device, name=end.ports[index]) for end in service.ends)
        return a, z

    def other_ports(self, lightpath: Lightpath) -> tuple[LinePort, LinePort]:
        """The line ports that the standby of `lightpath` uses. With no second port, they are its own."""
        service = self.services[lightpath.service]
        if not service.can_make_before_break:
            return lightpath.ports
        return self.ports_of(service, 1 if lightpath.ports == self.ports_of(service, 0) else 0)

    def found_lightpath(self, service: Service, channel: Channel, port_index: int) -> Lightpath:
        """A path that the config says is there already."""
        return Lightpath(
            name=derived_name(service.name, "found", port_index),
            service=service.name,
            route=channel.route,
            slots=channel.slots,
            ports=self.ports_of(service, port_index),
            mode=service.mode,
            ownership="foreign",
        )

    def spans_named(self, owner: str, places: Iterable[str]) -> frozenset[str]:
        try:
            return self.topology.spans_of(places)
        except InputError as error:
            raise InputError(f"{owner}: {error}") from None

    def _check_services(self) -> None:
        taken: dict[str, int] = {}
        for service in self.services.values():
            for channel in filter(None, (service, service.standby)):
                self.spans_named(f"service {service.name}", channel.route)
                try:
                    last_site = self.topology.sites_along(self.site_of(service.a.device), channel.route)[-1]
                except InputError as error:
                    raise InputError(f"service {service.name}: {error}") from None
                if last_site != self.site_of(service.z.device):
                    raise InputError(f"service {service.name}: its route ends at {last_site}, not at its z end")
                for link in channel.route:
                    if taken.get(link, 0) & channel.slots.mask:
                        raise InputError(f"service {service.name}: another service has slots {channel.slots} on {link}")
                    taken[link] = taken.get(link, 0) | channel.slots.mask


def _respelt_device(device: Device, topology: Topology) -> Device:
    """With its places as the network spells them, since Unicode can store one name in several ways."""
    spelt = topology.spelling_of
    places = {
        "site": device.site and spelt(device.site),
        "degrees": {spelt(link): number for link, number in device.degrees.items()},
        "spans": {port: spelt(span) for port, span in device.spans.items()},
    }
    return device.model_copy(update=places)


def _respelt_channel(channel: Routed, topology: Topology) -> Routed:
    places: dict[str, object] = {"route": tuple(map(topology.spelling_of, channel.route))}
    if isinstance(channel, Service) and channel.standby:
        places["standby"] = _respelt_channel(channel.standby, topology)
    return channel.model_copy(update=places)
