"""Between the controller's names for things and the config's."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from forelight.network.imported import ImportedLink, Survey
from forelight.network.lightpath import LinePort
from forelight.network.plant import Plant


class NameMap:
    def __init__(self, plant: Plant, node_names: Mapping[str, str], survey: Survey) -> None:
        self._node_names = node_names
        self._devices = {node_names.get(name, name): device for name, device in plant.devices.items()}
        self._add_drops = {
            LinePort(device=device.name, name=port): self.theirs(LinePort(device=roadm.name, name=add_drop))
            for device in plant.devices.values()
            if (roadm := plant.roadm_at.get(str(device.site)))
            for port, add_drop in device.line_ports.items()
        }
        self._patched = {add_drop: port for port, add_drop in self._add_drops.items()}
        self._lines = survey.lines
        between: defaultdict[frozenset[str], list[ImportedLink]] = defaultdict(list)
        for line in survey.lines:
            between[frozenset((line.a.roadm, line.z.roadm))].append(line)
        self._links = {line[:2]: self._match(line, len(both)) for both in between.values() for line in both}

    def link_of(self, line: ImportedLink) -> str | None:
        return self._links.get(line[:2])

    def theirs(self, port: LinePort) -> LinePort:
        return LinePort(device=self._node_names.get(port.device, port.device), name=port.name)

    def their_add_drop(self, port: LinePort) -> LinePort:
        return self._add_drops[port]

    def ours(self, port: LinePort) -> LinePort | None:
        """A ROADM's add/drop port stands for the line port that is patched to it."""
        device = self._devices.get(port.device)
        if device and port.name in device.line_ports:
            return LinePort(device=device.name, name=port.name)
        return self._patched.get(port)

    def unknown(self, route: Collection[str]) -> list[str]:
        return [link for link in route if link not in self._links.values()]

    def fences(self, route: Collection[str]) -> tuple[frozenset[str], frozenset[str]]:
        """The handles and the ROADMs to exclude, so that little but `route` is left to choose.

        Route choice has weighed margins, neighbours and earlier failures, of which the controller knows nothing.
        """
        on_route = [line for line in self._lines if self.link_of(line) in route]
        roadms = {end.roadm for line in on_route for end in (line.a, line.z)}
        exits = [line for line in self._lines if line not in on_route and roadms & {line.a.roadm, line.z.roadm}]
        handles = frozenset(handle for line in exits for handle in line.handles)
        neighbours = frozenset(end.roadm for line in exits for end in (line.a, line.z)) - roadms
        return handles.difference(*(line.handles for line in on_route)), neighbours

    def can_fence_off(self, link: str, route: Collection[str]) -> bool:
        handles, roadms = self.fences(route)
        lines = (line for line in self._lines if self.link_of(line) == link)
        return all(line.handles & handles or roadms & {line.a.roadm, line.z.roadm} for line in lines)

    def _match(self, line: ImportedLink, parallel_lines: int) -> str | None:
        """Degree numbers matter only between parallel links: a T-API controller has none of its own."""
        a, z = self._devices.get(line.a.roadm), self._devices.get(line.z.roadm)
        shared = a.degrees.keys() & z.degrees.keys() if a and z else set()
        if len(shared) == parallel_lines == 1:
            return shared.pop()
        numbers = (line.a.number, line.z.number)
        return next((link for link in shared if a and z and (a.degrees[link], z.degrees[link]) == numbers), None)
