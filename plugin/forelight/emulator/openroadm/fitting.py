"""Fits a topology out with OpenROADM devices, and provisions the services that it starts with."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from forelight.emulator.fibre import Fibre
from forelight.emulator.openroadm import objects
from forelight.emulator.openroadm.model import OpenRoadmModel
from forelight.emulator.openroadm.monitoring import SpanEnd
from forelight.emulator.openroadm.releases import Release
from forelight.emulator.openroadm.rules import PACK
from forelight.emulator.optics import Optics
from forelight.emulator.plans import ServicePlan
from forelight.emulator.transceiver import Jitter, LinePort
from forelight.network.inventory import Channel, Device, End
from forelight.network.modes import Mode
from forelight.network.topology import Topology

NO_HOST = "emulated.invalid"
"""A name that never resolves: until they are served, devices are reached in memory only."""


class Fitting:
    def __init__(
        self,
        topology: Topology,
        plans: Sequence[ServicePlan],
        modes: dict[str, Mode],
        optics: Optics,
        release_of: Callable[[str], Release],
        seed: int,
    ) -> None:
        self.inventory: dict[str, Device] = {}
        self.models: dict[str, OpenRoadmModel] = {}
        self.ends: dict[str, list[End]] = defaultdict(list)
        self.line_ports: dict[str, LinePort] = {}
        self.fibres = {
            (link.name, site): Fibre(link, site, optics.timeline, seed)
            for link in topology.links.values()
            for site in (link.a, link.z)
        }
        self._topology, self._optics, self._release_of, self._seed = topology, optics, release_of, seed
        self._degrees: dict[str, dict[str, int]] = {site: {} for site in topology.sites}
        for link_name, site in self.fibres:
            self._degrees[site][link_name] = len(self._degrees[site]) + 1
        ports: dict[str, dict[str, LinePort]] = defaultdict(dict)
        for plan in plans:
            for site in (plan.a, plan.z):
                self._add_end(plan, site, modes[plan.mode], ports[site])
        for site in topology.sites:
            self._add_site(site, ports[site])
        for link in topology.links.values():
            for number, (before, after) in enumerate(pairwise(link.spans), 1):
                name, west, east = f"ILA-{link.name}-{number}", objects.degree_point(1), objects.degree_point(2)
                ends = {
                    west: self._span_end(link.name, link.z, len(link.spans) - number),
                    east: self._span_end(link.name, link.a, number),
                }
                spans = {west: before.name, east: after.name}
                self._add(Device(name=name, role="amplifier", host=NO_HOST, spans=spans), ends, {}, ())

    def provision(self, plan: ServicePlan, channels: Sequence[Channel], mode: Mode) -> None:
        named, ends = objects.Naming(plan.foreign_names), self.ends[plan.name]
        for index, channel in enumerate(channels):
            sites = self._topology.sites_along(plan.a, channel.route)
            first, last = (self.inventory[end.device].line_ports[end.ports[index]] for end in ends)
            points = [first]
            for link, link_sites in zip(channel.route, pairwise(sites), strict=True):
                points += (objects.degree_point(self._degrees[site][link]) for site in link_sites)
            for site, pair in zip(sites, zip(points[::2], [*points[1::2], last], strict=True), strict=True):
                model = self.models[f"ROADM-{site}"]
                entries = objects.roadm_channel(model.release, named, pair, channel.slots, mode, model.span_loss_db)
                model.provision(objects.as_changes(entries))
            for end in ends:
                model, point = self.models[end.device], end.ports[index]
                pack = model.store.get((PACK, objects.hardware_of(point)[0]))
                entries = objects.transponder_channel(model.release, named, point, channel.slots, mode)
                model.provision(objects.as_changes([*entries, *map(objects.in_use, filter(None, [pack]))]))
        for end in ends:
            if end.selector:
                group = objects.protection_group(end.selector, named, end.ports[: len(channels)])
                self.models[end.device].provision(objects.as_changes([group]))

    def _add_end(self, plan: ServicePlan, site: str, mode: Mode, ports: dict[str, LinePort]) -> None:
        device = f"XPDR-{site}"
        points = tuple(f"XPDR1-NETWORK{len(ports) + number + 1}" for number in range(plan.ports))
        for point in points:
            port = LinePort(device, point, mode, self._topology.terminal_noise, self._optics.timeline, self._seed)
            port.client = plan.name if plan.ports == 1 else None
            ports[point] = self.line_ports[f"{device}/{point}"] = port
        self.ends[plan.name].append(End(device=device, ports=points, selector=plan.name if plan.ports == 2 else None))

    def _add_site(self, site: str, ports: dict[str, LinePort]) -> None:
        patches = {point: f"SRG1-PP{number}-TXRX" for number, point in enumerate(ports, 1)}
        for point, add_drop in patches.items():
            self._optics.patch(ports[point], (site, add_drop))
        ends = {}
        for link, number in self._degrees[site].items():
            fibre, point = self.fibres[link, site], objects.degree_point(number)
            self._optics.leaving[site, point] = fibre, objects.degree_point(self._degrees[fibre.end][link])
            ends[point] = self._span_end(link, site, 0)
        roadm = Device(
            name=f"ROADM-{site}",
            role="roadm",
            contentionless=True,
            host=NO_HOST,
            site=site,
            degrees=self._degrees[site],
        )
        self._add(roadm, ends, {}, list(patches.values()))
        if ports:
            transponder = Device(name=f"XPDR-{site}", role="transponder", host=NO_HOST, site=site, line_ports=patches)
            self._add(transponder, {}, ports, ())

    def _span_end(self, link: str, start: str, span: int) -> SpanEnd:
        sending = self.fibres[link, start]
        jitter = Jitter(self._seed, f"{link} {start} {span}", self._optics.timeline.now_s)
        return SpanEnd(sending, span, self.fibres[link, sending.end], jitter)

    def _add(
        self, device: Device, ends: dict[str, SpanEnd], ports: dict[str, LinePort], add_drop: Sequence[str]
    ) -> None:
        self.inventory[device.name] = device
        release = self._release_of(device.name)
        self.models[device.name] = OpenRoadmModel(device, release, self._optics, ends, ports, add_drop)
