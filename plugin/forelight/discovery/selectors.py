"""Which selector a lit line port belongs to, and which other port that selector can take."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from forelight.discovery.scan import Group, Scan
from forelight.discovery.tracing import Wave
from forelight.network.inventory import End
from forelight.network.lightpath import LinePort
from forelight.network.plant import Plant

Module = tuple[str, str]
"""A protection switch, and one of its modules."""


class Selectors:
    def __init__(self, plant: Plant, scans: Mapping[str, Scan], waves: Sequence[Wave], taken: Iterable[End]) -> None:
        """The ports and selectors of `taken` are given to nobody else."""
        self._plant, self._scans = plant, scans
        self.spares: set[str] = set()
        """The dark ports that were chosen, where the devices name none."""
        self.cabled: set[str] = set()
        """The ports that were matched with a protection switch."""
        ends = list(taken)
        self._taken_ports = {(end.device, port) for end in ends for port in end.ports}
        self._taken_ports |= {(port.device, port.name) for wave in waves for port in wave.ports}
        self._groups: dict[tuple[str, str], tuple[str, Group]] = {}
        self._modules: defaultdict[str | None, list[Module]] = defaultdict(list)
        self._sites_with: defaultdict[str, set[str | None]] = defaultdict(set)
        self._line_ports: Counter[str | None] = Counter()
        in_use = {(end.selector_device or end.device, end.selector) for end in ends}
        for device in (device for device in plant.devices.values() if device.name in scans):
            self._line_ports[device.site] += len(scans[device.name].line_ports)
            for name, group in scans[device.name].selectors.items():
                self._sites_with[name].add(device.site)
                if (device.name, name) not in in_use:
                    self._groups |= {(device.name, port): (name, group) for port in group.ports}
                    self._modules[device.site] += [(device.name, name)] * bool(group.active_path)
        self._between = Counter(self._sites(wave) for wave in waves if not any(map(self._sncp, wave.ports)))
        self._cabled_to: defaultdict[Module, list[LinePort]] = defaultdict(list)
        self._module_at: dict[LinePort, Module] = {}
        for wave in waves:
            for near, far in (wave.ports, wave.ports[::-1]):
                if not self._sncp(near) and (module := self._module(wave, near, far)):
                    self._module_at[near] = module
                    self._cabled_to[module].append(near)

    def end(self, port: LinePort) -> End:
        """With `port` first. Without a selector and a second port, it has neither."""
        if sncp := self._sncp(port):
            selector, group = sncp
            known = self._plant.devices[port.device].line_ports
            members = [name for name in group.ports if name != port.name and name in known]
            other = self._spare(port, self._after(port)) if len(group.ports) < 2 else next(iter(members), None)
            if other:
                return End(device=port.device, ports=(port.name, other), selector=selector)
        elif (module := self._module_at.get(port)) and (end := self._switched(port, module)):
            self.cabled.update(f"{end.device}/{name}" for name in end.ports)
            return end
        return End(device=port.device, ports=(port.name,))

    def is_selected(self, end: End) -> bool:
        """Whether the selector is on the end's first port."""
        if end.selector is None:
            return True
        group = self._scans[end.selector_device or end.device].selectors[end.selector]
        return group.active_path == end.home_on.upper() if group.active_path else group.ports[0] == end.ports[0]

    def _sncp(self, port: LinePort) -> tuple[str, Group] | None:
        return self._groups.get((port.device, port.name))

    def _sites(self, wave: Wave) -> frozenset[str]:
        return frozenset(self._plant.site_of(port.device) for port in wave.ports)

    def _module(self, wave: Wave, near: LinePort, far: LinePort) -> Module | None:
        """A protection switch does not say what is cabled to it, so it is taken only where there is no choice."""
        site, found = self._plant.site_of(near.device), self._scans.get(near.device)
        here = self._modules[site]
        if found is None or near.name not in found.lasers:
            return None
        if len(here) == 1 and self._line_ports[site] == 2:
            return here[0]
        text = found.lasers[near.name].description
        fitting = [one for one in here if re.search(rf"(?<![\w./-]){re.escape(one[1])}(?![\w./-])", text)]
        if not fitting:
            # A name that only these two sites have is that of a service between them.
            sites, sncp = self._sites(wave), self._sncp(far)
            named = (one for one in here if self._sites_with[one[1]] == sites)
            fitting = [
                one for one in named if (one[1] == sncp[0] if sncp else self._between[sites] == self._lit_inputs(one))
            ]
        return fitting[0] if len(fitting) == 1 else None

    def _lit_inputs(self, module: Module) -> int:
        return len(self._scans[module[0]].selectors[module[1]].lit_paths) or 1

    def _switched(self, port: LinePort, module: Module) -> End | None:
        """Of two neighbouring line ports, the first is taken to be on the primary side."""
        group, lit = self._scans[module[0]].selectors[module[1]], self._cabled_to[module]
        names = list(self._plant.devices[port.device].line_ports)
        index = names.index(port.name)
        if len(lit) == 2 and lit[0].device == lit[1].device:
            other: str | None = lit[lit[0] == port].name
            is_primary = index < names.index(str(other))
        elif len(lit) == 1 and len(group.lit_paths) < 2:
            is_primary = (group.lit_paths or (group.active_path,)) == ("PRIMARY",)
            beside = names[index + 1 : index + 2] if is_primary else names[:index][-1:]
            other = self._spare(port, names if len(names) == 2 else beside)
        else:
            return None
        if other is None:
            return None
        side = "primary" if is_primary else "secondary"
        return End(
            device=port.device, ports=(port.name, other), selector=module[1], selector_device=module[0], home_on=side
        )

    def _after(self, port: LinePort) -> list[str]:
        """The ports of its own xponder come first: its client may not reach the others."""
        names = list(self._plant.devices[port.device].line_ports)
        index, xponder = names.index(port.name), port.name.partition("-")[0]
        return sorted(names[index:] + names[:index], key=lambda name: name.partition("-")[0] != xponder)

    def _spare(self, port: LinePort, candidates: Iterable[str]) -> str | None:
        for name in candidates:
            key = port.device, name
            if not (name in self._scans[port.device].lasers or key in self._taken_ports or key in self._groups):
                self._taken_ports.add(key)
                self.spares.add("/".join(key))
                return name
        return None
