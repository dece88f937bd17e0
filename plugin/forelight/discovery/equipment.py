"""How the devices and their fibres differ from the config. Silence about a fibre is no sign that it has moved."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from forelight.discovery.differences import Difference, Edit, Kind, Unmapped, addition
from forelight.discovery.network import Port, amplifier_spans
from forelight.discovery.scan import Scan, full_name
from forelight.network.gnpy_file import link_name
from forelight.network.imported import Degree, ImportedLink
from forelight.network.inventory import Device
from forelight.network.lightpath import LinePort
from forelight.network.plant import Plant, degree_port


def mismatches(device: Device, found: Scan) -> Iterator[str]:
    if device.role != found.role:
        yield f"its role is {found.role}, not {device.role}"
    ports = found.ports
    for port in (*map(degree_port, device.degrees.values()), *device.line_ports):
        if full_name(port) not in ports:
            yield f"it has no port {port}"


class Equipment:
    """Corrects a copy of the config's devices step by step, and notes each difference."""

    def __init__(self, plant: Plant, scans: Mapping[str, Scan]) -> None:
        self.devices = dict(plant.devices)
        self.differences: list[Difference] = []
        self._plant, self._scans = plant, scans
        for name, device in plant.devices.items():
            if name in scans and (problems := list(mismatches(device, scans[name]))):
                self._note("changed-device", name, "; ".join(problems), [name])

    def add(self, device: Device) -> None:
        site, roadms = device.site, {one.site for one in self.devices.values() if one.role == "roadm"}
        what = f"{device.role} at {site}" if site else device.role
        if site and site not in self._plant.topology.sites:
            self._note(
                "new-device", device.name, f"{what}: add that site to the network file", [], unmapped=Unmapped((site,))
            )
        elif device.role == "roadm" and site in roadms:
            self._note("new-device", device.name, f"{what}, which has another: correct the config by hand", [])
        else:
            self.devices[device.name] = device
            self._note("new-device", device.name, f"{what}, host {device.host}", [], addition("devices", device))

    def follow_lines(self, lines: Iterable[ImportedLink], absent: Collection[str], used: Collection[str]) -> None:
        """`absent` are links that are known to be gone. One of the `used` is never taken out of the config."""
        before = {name: one.degrees for name, one in self.devices.items() if one.role == "roadm"}
        link_at = {Degree(name, number): link for name, own in before.items() for link, number in own.items()}
        known = (line for line in lines if line.a.roadm in before and line.z.roadm in before)
        moved = [line for line in known if link_at.get(line.a, "a") != link_at.get(line.z, "z")]
        displaced = {link_at.get(end) for line in moved for end in line[:2]}.union(absent)
        after = {name: {k: v for k, v in own.items() if k not in displaced} for name, own in before.items()}
        for line in sorted(moved, key=lambda line: sorted(line[:2])):
            a, z = line.a, line.z
            sites = str(self.devices[a.roadm].site), str(self.devices[z.roadm].site)
            parallel = (one.name for one in self._plant.topology.links.values() if {one.a, one.z} == {*sites})
            free = [link for link in parallel if link not in after[a.roadm] or link not in after[z.roadm]]
            if link := min(free, key=lambda link: link not in (link_at.get(a), link_at.get(z)), default=None):
                after[a.roadm][link], after[z.roadm][link] = a.number, z.number
            else:
                detail = f"{_fibre_text([a, z])}: add this link to the network file"
                self._note(
                    "new-link",
                    link_name(*sites, 1),
                    detail,
                    [a.roadm, z.roadm],
                    unmapped=Unmapped(sites, line.sections),
                )
        changed = {link for name in before for link, _ in before[name].items() ^ after[name].items()}
        for link in sorted(changed):
            old, new = (
                [Degree(name, own[link]) for name, own in side.items() if link in own] for side in (before, after)
            )
            self._note_link(link, old, new, link in used)
        self.devices |= {name: self.devices[name].model_copy(update={"degrees": own}) for name, own in after.items()}

    def follow_patches(self, patches: Mapping[LinePort, Port], *, may_correct: bool) -> None:
        """A line port that the config leaves out is no difference, until a service uses it."""
        for port, (roadm, _) in patches.items():
            if port.device in self.devices and roadm in self.devices and not self.devices[port.device].site:
                site = self.devices[roadm].site
                self.devices[port.device] = self.devices[port.device].model_copy(update={"site": site})
        fitting = {
            port: add_drop
            for port, (roadm, add_drop) in patches.items()
            if port.device in self.devices and roadm in self.devices
            if self.devices[port.device].site == self.devices[roadm].site
        }
        ports = {name: dict(self.devices[name].line_ports) for name in {port.device for port in fitting}}
        for port, add_drop in sorted(fitting.items(), key=lambda patch: patch[0].subject):
            old = ports[port.device].get(port.name)
            if old is None:
                ports[port.device][port.name] = add_drop
            elif may_correct and full_name(old) != add_drop and not self._has_light_at(port, patches[port][0], old):
                ports[port.device][port.name] = add_drop
                edit = Edit(("devices", port.device, "line_ports", port.name), add_drop)
                detail = f"{port.name} is patched to {add_drop}, not {old}"
                self._note("changed-device", port.device, detail, [port.device, patches[port][0]], edit)
        self.devices |= {name: self.devices[name].model_copy(update={"line_ports": own}) for name, own in ports.items()}

    def follow_amplifiers(self, chains: Iterable[list[Port]]) -> None:
        known = (chain for chain in chains if all(name in self.devices for name, _ in chain))
        for name, spans in amplifier_spans(known, self.devices, self._plant.topology).items():
            if not self.devices[name].spans:
                detail = f"it faces {' and '.join(spans.values())}"
                self._note("changed-device", name, detail, [name], Edit(("devices", name, "spans"), spans))

    def _has_light_at(self, port: LinePort, roadm: str, add_drop: str) -> bool:
        """A device's record of its fibres is typed in too, and light is the better witness."""
        laser = self._scans[port.device].lasers.get(port.name)
        return bool(laser and (full_name(add_drop), laser.centre_ghz) in self._scans[roadm].cross_connects)

    def _note_link(self, link: str, old: list[Degree], new: list[Degree], is_used: bool) -> None:
        numbers = dict.fromkeys(end.roadm for end in old) | dict(new)
        edits = [Edit(("devices", roadm, "degrees", link), number) for roadm, number in numbers.items()]
        if len(new) < 2:
            detail = f"no fibre joins {_fibre_text(old)}" + ", but a service's route has it" * is_used
            self._note("gone-link", link, detail, numbers, *([] if is_used else edits))
        elif len(old) < 2:
            self._note("new-link", link, _fibre_text(new), numbers, *edits)
        else:
            self._note("changed-link", link, f"{_fibre_text(new)}, not {_fibre_text(old)}", numbers, *edits)

    def _note(
        self,
        kind: Kind,
        subject: str,
        detail: str,
        devices: Iterable[str],
        *edits: Edit,
        unmapped: Unmapped | None = None,
    ) -> None:
        self.differences.append(Difference(kind, subject, detail, frozenset(devices), edits, unmapped))


def _fibre_text(ends: Iterable[Degree]) -> str:
    return " and ".join(f"degree {end.number} of {end.roadm}" for end in ends)
