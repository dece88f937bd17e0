"""Fits a topology out with devices, and provisions the services that it starts with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from forelight.emulator.client_port import ClientPort, Way
from forelight.emulator.fibre import Fibre
from forelight.emulator.ip_traffic import IpTraffic, RouterPort
from forelight.emulator.openconfig.amplifier import Amplifiers, ingress_port
from forelight.emulator.openconfig.model import OpenConfigModel
from forelight.emulator.openconfig.router import Router
from forelight.emulator.openconfig.switch import Switch
from forelight.emulator.openconfig.transponder import TerminalDevice, optical_channel, port_of
from forelight.emulator.openroadm import objects
from forelight.emulator.openroadm.model import OpenRoadmModel
from forelight.emulator.openroadm.releases import RELEASES
from forelight.emulator.openroadm.rules import PACK
from forelight.emulator.optics import Optics
from forelight.emulator.plans import ServicePlan
from forelight.emulator.span_end import SpanEnd
from forelight.emulator.transceiver import Jitter, Transceiver
from forelight.errors import InputError
from forelight.network.inventory import Channel, Device, End
from forelight.network.ip_layer import Interface, OtherLink
from forelight.network.modes import Mode
from forelight.network.spectrum import Slots
from forelight.network.topology import Link, Topology

NO_HOST = "emulated.invalid"
"""A name that never resolves: until they are served, devices are reached in memory only."""
DEFAULT_RELEASE = "18.0"
OPENCONFIG = "openconfig"

# Devices of one role take these in turn.
_RELEASES_BY_ROLE: dict[str, dict[str, tuple[str, ...]]] = {
    "mixed": {"ROADM": ("2.2.1", "7.1", "18.0"), "XPDR": (OPENCONFIG, *RELEASES), "ILA": (OPENCONFIG, *RELEASES)},
    OPENCONFIG: {"ROADM": (DEFAULT_RELEASE,), "XPDR": (OPENCONFIG,), "ILA": (OPENCONFIG,)},
}


class Fitting:
    def __init__(
        self,
        topology: Topology,
        plans: Sequence[ServicePlan],
        modes: dict[str, Mode],
        optics: Optics,
        release: str | Mapping[str, str],
        seed: int,
        traffic: IpTraffic,
    ) -> None:
        self.inventory: dict[str, Device] = {}
        self.models: dict[str, OpenRoadmModel | OpenConfigModel] = {}
        self.ends: dict[str, list[End]] = defaultdict(list)
        self.line_ports: dict[str, Transceiver] = {}
        self.fibres = {
            (link.name, site): Fibre(link, site, optics.timeline, seed)
            for link in topology.links.values()
            for site in (link.a, link.z)
        }
        self._topology, self._optics, self._release, self._seed = topology, optics, release, seed
        self._releases: dict[str, dict[str, str]] = defaultdict(dict)
        self._traffic = traffic
        self.routers: dict[str, Router] = {}
        """By site."""
        self._router_sites = {site for plan in plans if plan.ip_link for site in (plan.a, plan.z)}
        self._releases["XPDR"] = {f"XPDR-{site}": OPENCONFIG for site in self._router_sites}
        self._wired: dict[str, list[str]] = defaultdict(list)
        self._clients: dict[str, dict[str, ClientPort]] = defaultdict(dict)
        self._openroadm: dict[str, OpenRoadmModel] = {}
        self._degrees: dict[str, dict[str, int]] = {site: {} for site in topology.sites}
        for link_name, site in self.fibres:
            self._degrees[site][link_name] = len(self._degrees[site]) + 1
        ports: dict[str, dict[str, Transceiver]] = defaultdict(dict)
        for plan in plans:
            for site in (plan.a, plan.z):
                self._add_end(plan, site, modes[plan.mode], ports[site])
        for site in topology.sites:
            self._add_site(site, ports[site])
        for link in topology.links.values():
            self._add_line(link)
        for plan in (plan for plan in plans if plan.ip_link):
            optics_at = [self.line_ports[f"{end.device}/{end.ports[0]}"] for end in self.ends[plan.name]]
            interfaces = self._add_ip_link(plan.name, (plan.a, plan.z), modes[plan.mode].rate_gbps, optics_at)
            ends = zip(self.ends[plan.name], interfaces, strict=True)
            self.ends[plan.name] = [end.model_copy(update={"interface": at.interface}) for end, at in ends]
        self.other_links = []
        for number, (a, z, speed_gbps) in enumerate(traffic.routing.other_links, 1):
            at_a, at_z = self._add_ip_link(f"other-{number}", (a, z), speed_gbps, (None, None))
            self.other_links.append(OtherLink(a=at_a, z=at_z))
        for number, bundle in enumerate(traffic.routing.bundles, 1):
            for port in traffic.bundle(f"PortChannel{number}", bundle):
                self.routers[port.router.removeprefix("XPDR-")].add_bundle(port, bundle.lag_type)

    def router_at(self, site: str) -> str:
        if site not in self.routers:
            raise InputError(f"the emulator has no router at {site!r}, since no IP link ends there")
        return f"XPDR-{site}"

    def entrance(self, end: End) -> ClientPort | Way:
        """Where a service's traffic comes in. Without a client port, that is its selector or its line port."""
        if client := self._clients[end.device].get(objects.client_of(end.ports[0])):
            return client
        if end.selector:
            return self.models[end.selector_device or end.device].selectors[end.selector]
        return self.line_ports[f"{end.device}/{end.ports[0]}"]

    def provision(self, plan: ServicePlan, channels: Sequence[Channel], mode: Mode, first_port: int = 0) -> None:
        named, ends = objects.Naming(plan.foreign_names), self.ends[plan.name]
        for index, channel in enumerate(channels, first_port):
            sites = self._topology.sites_along(plan.a, channel.route)
            first, last = (self.inventory[end.device].line_ports[end.ports[index]] for end in ends)
            points = [first]
            for link, link_sites in zip(channel.route, pairwise(sites), strict=True):
                points += (objects.degree_point(self._degrees[site][link]) for site in link_sites)
            for site, pair in zip(sites, zip(points[::2], [*points[1::2], last], strict=True), strict=True):
                model = self._openroadm[f"ROADM-{site}"]
                entries = objects.roadm_channel(model.release, named, pair, channel.slots, mode, model.span_loss_db)
                model.provision(objects.as_changes(entries))
            for end in ends:
                self._light(end.device, end.ports[index], named, channel.slots, mode)
        for end in (end for end in ends if end.device in self._openroadm):
            model, client = self._openroadm[end.device], objects.client_of(end.ports[0])
            lit = end.ports[first_port:][: len(channels)]
            odus = [named(objects.odu_name(model.release, point, mode)) for point in lit]
            above = [objects.protection_group(end.selector, odus)] if end.selector else []
            if client in self._clients[end.device]:
                above.append(objects.client_interface(model.release, client, mode))
            if plan.client == "switched":
                above += objects.client_connection(model.release, client, odus[0], mode)
            model.provision(objects.as_changes(above))

    def _add_ip_link(
        self, name: str, sites: tuple[str, str], speed_gbps: float, optics: Sequence[Transceiver | None]
    ) -> list[Interface]:
        ports = []
        for site, optic in zip(sites, optics, strict=True):
            ports.append(
                RouterPort(self.router_at(site), f"Ethernet{len(self.routers[site].ports) + 1}", speed_gbps, optic)
            )
            self.routers[site].add_port(ports[-1])
        self._traffic.join(name, *ports)
        return [Interface(router=port.router, interface=port.name) for port in ports]

    def _light(self, device: str, point: str, named: objects.Naming, slots: Slots, mode: Mode) -> None:
        model = self.models[device]
        if isinstance(model, TerminalDevice):
            model.light(point, slots)
        elif isinstance(model, OpenRoadmModel):
            pack = model.store.get((PACK, objects.hardware_of(point)[0]))
            entries = objects.transponder_channel(model.release, named, point, slots, mode)
            model.provision(objects.as_changes([*entries, *map(objects.in_use, filter(None, [pack]))]))

    def _release_of(self, device: str) -> str:
        role = device.split("-")[0]
        given = self._releases[role]
        if device not in given:
            name = self._release if isinstance(self._release, str) else self._release.get(device, DEFAULT_RELEASE)
            if name not in (known := [*RELEASES, *_RELEASES_BY_ROLE]):
                raise InputError(f"the emulator has no release {name!r}; it has {', '.join(known)}")
            in_turn = _RELEASES_BY_ROLE[name][role] if name in _RELEASES_BY_ROLE else (name,)
            given[device] = in_turn[len(given) % len(in_turn)]
        return given[device]

    def _add_end(self, plan: ServicePlan, site: str, mode: Mode, ports: dict[str, Transceiver]) -> None:
        device = f"XPDR-{site}"
        is_openconfig = self._release_of(device) == OPENCONFIG
        numbers = range(len(ports) + 1, len(ports) + 1 + plan.ports)
        points = tuple(optical_channel(number) if is_openconfig else f"XPDR1-NETWORK{number}" for number in numbers)
        for point in points:
            port = Transceiver(device, point, mode, self._topology.terminal_noise, self._optics.timeline, self._seed)
            port.client = plan.name if plan.ports == 1 else None
            ports[point] = self.line_ports[f"{device}/{point}"] = port
        if plan.client and is_openconfig:
            raise InputError(f"service {plan.name}: only an OpenROADM transponder has client ports")
        if plan.client or (plan.ports == 1 and not is_openconfig):
            self._clients[device][objects.client_of(points[0])] = ClientPort(plan.name, self._optics.timeline)
            self._wired[device] += [] if plan.client == "switched" else points[:1]
        selector = plan.name if plan.ports == 2 else None
        switch = f"OPS-{site}" if selector and is_openconfig else None
        self.ends[plan.name].append(End(device=device, ports=points, selector=selector, selector_device=switch))

    def _add_site(self, site: str, ports: dict[str, Transceiver]) -> None:
        patches = {point: f"SRG1-PP{number}-TXRX" for number, point in enumerate(ports, 1)}
        for point, add_drop in patches.items():
            self._optics.patch(ports[point], (site, add_drop))
        ends = {}
        for link, number in self._degrees[site].items():
            fibre, point = self.fibres[link, site], objects.degree_point(number)
            self._optics.leaving[site, point] = fibre, objects.degree_point(self._degrees[fibre.end][link])
            ends[point] = self._span_end(link, site, 0)
        name, degrees = f"ROADM-{site}", self._degrees[site]
        roadm = Device(name=name, role="roadm", contentionless=True, host=NO_HOST, site=site, degrees=degrees)
        self._add_openroadm(roadm, ends, {}, list(patches.values()))
        if ports:
            transponder = Device(name=f"XPDR-{site}", role="transponder", host=NO_HOST, site=site, line_ports=patches)
            if self._release_of(transponder.name) == OPENCONFIG:
                self._add_openconfig_terminal(transponder, ports)
            else:
                self._add_openroadm(transponder, {}, ports, ())
            for point, add_drop in patches.items():
                self._record_fibre((name, add_drop), (transponder.name, point))

    def _add_openconfig_terminal(self, transponder: Device, ports: dict[str, Transceiver]) -> None:
        site = str(transponder.site)
        if site in self._router_sites:
            self.routers[site] = Router(self._optics, ports, self._traffic)
        self._add(transponder, self.routers.get(site) or TerminalDevice(self._optics, ports))
        name = f"OPS-{transponder.site}"
        here = (end for ends in self.ends.values() for end in ends if end.selector_device == name)
        if members := {str(end.selector): [ports[point] for point in end.ports] for end in here}:
            switch = Device(name=name, role="switch", host=NO_HOST, site=transponder.site)
            self._add(switch, Switch(name, self._optics.timeline, members))

    def _add_line(self, link: Link) -> None:
        west, east = objects.degree_point(1), objects.degree_point(2)
        first, last = ((f"ROADM-{at}", objects.degree_point(self._degrees[at][link.name])) for at in (link.a, link.z))
        stops = [(first[0], first[1], first[1])]
        for number, (before, after) in enumerate(pairwise(link.spans), 1):
            name = f"ILA-{link.name}-{number}"
            is_openconfig = self._release_of(name) == OPENCONFIG
            points = ("AMP-1", "AMP-2") if is_openconfig else (west, east)
            facing = (
                self._span_end(link.name, link.z, len(link.spans) - number),
                self._span_end(link.name, link.a, number),
            )
            ends = dict(zip(points, facing, strict=True))
            spans = dict(zip(points, (before.name, after.name), strict=True))
            amplifier = Device(name=name, role="amplifier", host=NO_HOST, spans=spans)
            if is_openconfig:
                self._add(amplifier, Amplifiers(self._optics.timeline, ends))
            else:
                self._add_openroadm(amplifier, ends, {}, ())
            stops.append((name, *points))
        stops.append((last[0], last[1], last[1]))
        # An OpenConfig amplifier lists no fibres, so the records pass over one that a neighbour cannot name.
        unnamed = {
            name
            for one, other in pairwise(stop[0] for stop in stops)
            for name, neighbour in ((one, other), (other, one))
            if name not in self._openroadm
            and not (self._can_name(neighbour, name) and RELEASES[DEFAULT_RELEASE].node_id(name) == name)
        }
        for (one, _, exit_point), (other, entry, _) in pairwise(stop for stop in stops if stop[0] not in unnamed):
            self._record_fibre((one, exit_point), (other, entry))

    def _can_name(self, device: str, node_id: str) -> bool:
        """Release 2.2.1 cannot spell the longer names of later ones."""
        return device in self._openroadm and len(node_id) <= self._openroadm[device].release.longest_node_id

    def _record_fibre(self, *ends: tuple[str, str]) -> None:
        """Each OpenROADM device lists the fibre among its external links."""
        one, other = (
            (self._openroadm[name].release.node_id(name), *objects.hardware_of(point))
            if name in self._openroadm
            else (RELEASES[DEFAULT_RELEASE].node_id(name), point, self._openconfig_port(name, point))
            for name, point in ends
        )
        for (name, point), near, far in zip(ends, (one, other), (other, one), strict=True):
            if self._can_name(name, far[0]):
                self._openroadm[name].provision(objects.as_changes([objects.external_link(point, near, far)]))

    def _openconfig_port(self, device: str, point: str) -> str:
        return ingress_port(point) if self.inventory[device].role == "amplifier" else port_of(point)

    def _span_end(self, link: str, start: str, span: int) -> SpanEnd:
        sending = self.fibres[link, start]
        jitter = Jitter(self._seed, f"{link} {start} {span}", self._optics.timeline.now_s)
        return SpanEnd(sending, span, self.fibres[link, sending.end], jitter)

    def _add_openroadm(
        self, device: Device, ends: dict[str, SpanEnd], ports: dict[str, Transceiver], add_drop: Sequence[str]
    ) -> None:
        name, release = device.name, RELEASES[self._release_of(device.name)]
        clients = self._clients[name], self._wired[name]
        self._openroadm[name] = OpenRoadmModel(device, release, self._optics, ends, ports, add_drop, *clients)
        self._add(device, self._openroadm[name])

    def _add(self, device: Device, model: OpenRoadmModel | OpenConfigModel) -> None:
        self.inventory[device.name], self.models[device.name] = device, model
