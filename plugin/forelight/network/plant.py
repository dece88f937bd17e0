"""The topology joined with the inventory: which ports of which devices a lightpath passes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from forelight.errors import InputError
from forelight.network.inventory import Channel, Device, Receiver, Service
from forelight.network.lightpath import Lightpath, LinePort, derived_name
from forelight.network.modes import Mode
from forelight.network.topology import Topology
from forelight.schema import PlacedError, at

Fibre = str | tuple[str, str]
"""Where a slot can be used only once: a link, or a ROADM's add/drop group."""
Routed = TypeVar("Routed", bound=Channel)
Part = TypeVar("Part")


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
    """A running loop has one, whose contents change: look a device, link or service up when it is needed.

    Only the decision job changes it, by `become`. Its mappings are replaced whole, so any thread may go through one.
    """

    def __init__(
        self,
        topology: Topology,
        devices: Sequence[Device],
        services: Sequence[Service],
        modes: Mapping[str, Mode],
        risk_groups: Mapping[str, Sequence[str]],
        receivers: Sequence[Receiver] = (),
    ) -> None:
        self.topology = topology
        devices = [_respelt_device(device, topology) for device in devices]
        self.devices = {device.name: device for device in devices}
        self.services = {service.name: _respelt_channel(service, topology) for service in services}
        self.configured = self.services
        """`services` differs from it by those that are `held_back`."""
        self.held_back: Collection[Service] = ()
        """They keep their former settings until their move has ended."""
        self.receivers = {one.name: one for one in receivers}
        self.modes = modes
        self.roadm_at = {device.site: device for device in devices if device.role == "roadm" and device.site}
        self.risk_groups = {}
        for name, places in risk_groups.items():
            with at("risk_groups", name):
                self.risk_groups[name] = self.spans_named(f"risk group {name}", places)
        for index, device in enumerate(devices):
            with at("devices", index):
                self._check_device(device)
        taken: dict[str, int] = {}
        for index, service in enumerate(self.services.values()):
            for channel, place in ((service, ()), (service.standby, ("standby",))):
                if channel:
                    with at("services", index, *place):
                        self.check_channel(service, channel, taken)
        self.version = self.line_version = 1
        """The second counts only changes to the links, and to the ROADMs and amplifiers on them."""
        self.receiver_modes = self._modes_of(self.services.values())
        """This one is changed in place, so it may be kept, but only for looking up."""
        self._followers: list[Callable[[], None]] = []

    def on_change(self, follow: Callable[[], None]) -> None:
        """For what must keep something of its own in step. It is called in the decision job."""
        self._followers.append(follow)

    def share_with(self, running: "Plant") -> None:
        """Take over the other's parts that equal its own, so that what has changed can be told by identity."""
        self.topology = running.topology if running.topology == self.topology else self.topology
        self.devices, self.modes = _shared(self.devices, running.devices), _shared(self.modes, running.modes)
        self.services = self.configured = _shared(self.configured, running.configured)
        self.receiver_modes = self._modes_of(self.services.values())

    def become(self, other: "Plant", held_back: Collection[Service] = ()) -> None:
        if other is self and list(held_back) == list(self.held_back):
            return
        services, modes = other.configured, other.receiver_modes
        if held_back or other is self:
            taken = {subject for service in held_back for subject in service.receivers}
            services = {name: one for name, one in services.items() if taken.isdisjoint(one.receivers)}
            services |= {service.name: service for service in held_back}
            modes = other._modes_of(services.values())
        self.receiver_modes.update(modes)
        for subject in self.receiver_modes.keys() - modes.keys():
            del self.receiver_modes[subject]
        is_same_line = self.topology is other.topology and self._line_devices() == other._line_devices()
        own = {"services": services, "held_back": held_back, "receiver_modes": self.receiver_modes}
        versions = {"version": self.version + 1, "line_version": self.line_version + (not is_same_line)}
        self.__dict__ = vars(other) | own | versions | {"_followers": self._followers}
        for follow in self._followers:
            follow()

    def leaving(self) -> set[str]:
        """Those that are held back, and whose ends the config no longer has under any name."""
        services = self.configured.values() if self.held_back else ()
        staying = {subject for service in services for subject in service.receivers}
        return {service.name for service in self.held_back if staying.isdisjoint(service.receivers)}

    def lack_of(self, path: Lightpath) -> str | None:
        """The first part of a lightpath that this plant does not have."""
        for port in path.ports:
            if port.device not in self.devices or port.name not in self.devices[port.device].line_ports:
                return f"line port {port.subject}"
        for link in path.route:
            if link not in self.topology.links or (path.ownership == "made" and not self.is_managed(link)):
                return f"link {link}"
        return None

    def mode_of(self, path: Lightpath | Service | Receiver) -> Mode | None:
        return self.modes.get(path.mode or "")

    def labels_of(self, name: str) -> Mapping[str, str]:
        return found.labels if (found := self.services.get(name) or self.receivers.get(name)) else {}

    def watched_by_device(self) -> dict[str, list[str]]:
        """The names of the services that end on each device, and of its receivers that are only watched."""
        names = defaultdict[str, list[str]](list)
        for service in self.services.values():
            for device in {service.a.device, service.z.device}:
                names[device].append(service.name)
        for one in self.receivers.values():
            names[one.device].append(one.name)
        return dict(names)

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

    def _modes_of(self, services: Iterable[Service]) -> dict[str, Mode]:
        watched = {one.subject: mode for one in self.receivers.values() if (mode := self.mode_of(one))}
        return watched | {subject: mode for one in services if (mode := self.mode_of(one)) for subject in one.receivers}

    def _line_devices(self) -> list[Device]:
        return [device for device in self.devices.values() if device.degrees or device.spans]

    def _check_device(self, device: Device) -> None:
        if device.site and device.site not in self.topology.sites:
            raise PlacedError(f"device {device.name}: the network has no site {device.site!r}", "site")
        for key, places in (("degrees", device.degrees), ("spans", device.spans.values())):
            with at(key):
                self.spans_named(f"device {device.name}", places)

    def check_channel(self, service: Service, channel: Channel, taken: dict[str, int]) -> None:
        try:
            self.topology.spans_of(channel.route)
            last_site = self.topology.sites_along(self.site_of(service.a.device), channel.route)[-1]
        except InputError as error:
            raise PlacedError(f"service {service.name}: {error}", "route") from None
        if last_site != self.site_of(service.z.device):
            raise PlacedError(f"service {service.name}: its route ends at {last_site}, not at its z end", "route")
        for link in channel.route:
            if taken.get(link, 0) & channel.slots.mask:
                raise PlacedError(
                    f"service {service.name}: another service has slots {channel.slots} on {link}", "slots"
                )
            taken[link] = taken.get(link, 0) | channel.slots.mask


def _shared(own: Mapping[str, Part], others: Mapping[str, Part]) -> dict[str, Part]:
    return {name: others[name] if others.get(name) == part else part for name, part in own.items()}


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
