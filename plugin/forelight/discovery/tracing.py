"""The wavelengths that are lit from one line port to another, found by following lasers through the cross-connects."""

from collections.abc import Mapping
from typing import NamedTuple

from forelight.discovery.scan import Scan, full_name
from forelight.network.inventory import Channel
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.plant import Plant, degree_port
from forelight.network.spectrum import Slots


class Wave(NamedTuple):
    ports: tuple[LinePort, LinePort]
    route: tuple[str, ...]
    slots: Slots
    mode: str | None = None
    name: str | None = None
    """A controller's."""
    is_marked: bool = False
    """It says that Forelight made it."""

    @property
    def channel(self) -> Channel:
        return Channel(route=self.route, slots=self.slots)

    def reversed(self) -> "Wave":
        return self._replace(ports=(self.ports[1], self.ports[0]), route=self.route[::-1])

    def is_path(self, path: Lightpath) -> bool:
        return (self.ports, self.route, self.slots) == (path.ports, path.route, path.slots)


def trace(plant: Plant, scans: Mapping[str, Scan]) -> list[Wave]:
    """Only those that are whole, and on the grid."""
    patched = {
        (str(device.site), full_name(add_drop)): LinePort(device=device.name, name=port)
        for device in plant.devices.values()
        for port, add_drop in device.line_ports.items()
        if device.name in scans and port in scans[device.name].lasers
    }
    marked = {(name, one.port) for name, found in scans.items() for one in found.marked}
    waves = (_follow(plant, scans, patched, marked, *start) for start in patched)
    return [wave for wave in waves if wave and wave.ports[0].subject < wave.ports[1].subject]


def _follow(
    plant: Plant,
    scans: Mapping[str, Scan],
    patched: Mapping[tuple[str, str], LinePort],
    marked: set[tuple[str, str]],
    site: str,
    entry: str,
) -> Wave | None:
    start = patched[site, entry]
    near, route, widths = scans[start.device].lasers[start.name], list[str](), []
    while (roadm := plant.roadm_at.get(site)) and roadm.name in scans:
        if (entry, near.centre_ghz) not in scans[roadm.name].cross_connects:
            return None
        leaves_by, slots = scans[roadm.name].cross_connects[entry, near.centre_ghz]
        widths.append(slots)
        if end := patched.get((site, leaves_by)):
            far, slots = scans[end.device].lasers[end.name], max(widths, key=lambda slots: slots.width)
            if not (route and slots.width and far.centre_ghz == near.centre_ghz):
                return None
            is_marked = (roadm.name, leaves_by) in marked
            return Wave((start, end), tuple(route), slots, near.mode or far.mode, is_marked=is_marked)
        link = next((name for name, number in roadm.degrees.items() if degree_port(number) == leaves_by), None)
        if link is None or link in route or not plant.is_managed(link):
            return None
        route.append(link)
        site = plant.topology.links[link].far_end(site)
        entry = degree_port(plant.roadm_at[site].degrees[link])
    return None
