"""Objects that carry Forelight's description, but belong to no lightpath that the store knows.

The store may be the one that is wrong: after a lost database, the path that carries the traffic looks just like this.
So an orphan is removed only if the devices themselves show that no traffic can be on it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from forelight.discovery.scan import Scan, full_name
from forelight.drivers.openconfig_transponder import transponder_at
from forelight.drivers.roadm import Roadm, Setting
from forelight.errors import DeviceError
from forelight.netconf.batches import Result, Steps, start
from forelight.netconf.session import Session
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.plant import Crossing, Plant, degree_port, is_degree
from forelight.network.spectrum import Slots
from forelight.onboarding.attachment import AttachedNetwork
from forelight.scheduling.waiting import results

_OUR_NAMES = re.compile(r"[a-z0-9-]{1,200}")


class Orphan(NamedTuple):
    name: str
    ports: dict[str, list[str]]
    """On each device."""
    slots: Slots


def find_orphans(
    plant: Plant, scans: Mapping[str, Scan], known_names: Collection[str], lit: Iterable[Lightpath]
) -> list[Orphan]:
    """What lies where a service's path should be is that path, whatever it is called."""
    in_use: defaultdict[tuple[str, str], int] = defaultdict(int)
    for path in lit:
        hops = plant.crossings(path) if all(map(plant.is_managed, path.route)) else ()
        for place in [(hop.device, full_name(port)) for hop in hops for port in hop.ports]:
            in_use[place] |= path.slots.mask
        in_use.update({(port.device, port.name): -1 for port in path.ports})
    parts = defaultdict(list)
    for device, found in scans.items():
        for marked in found.marked:
            if marked.lightpath not in known_names and _OUR_NAMES.fullmatch(marked.lightpath):
                parts[marked.lightpath].append((device, marked.port, marked.slots))
    orphans = []
    for name, own in sorted(parts.items()):
        if not any(in_use[device, port] & (slots.mask if slots else -1) for device, port, slots in own):
            ports = {device: sorted({part[1] for part in own if part[0] == device}) for device, _, _ in own}
            widest = max((slots for _, _, slots in own if slots), key=lambda one: one.width, default=Slots(1, 1))
            orphans.append(Orphan(name, ports, widest))
    return orphans


def reason_to_keep(attached: AttachedNetwork, orphan: Orphan, scans: Mapping[str, Scan]) -> str | None:
    """Why traffic might be on it."""
    try:
        return next(_doubts(attached, orphan, scans), None)
    except DeviceError as error:
        return str(error)


def _doubts(attached: AttachedNetwork, orphan: Orphan, scans: Mapping[str, Scan]) -> Iterator[str]:
    plant = attached.plant
    for name, ports in orphan.ports.items():
        device = plant.devices[name]
        for port in ports:
            if device.role != "roadm":
                yield from _doubts_at_line_port(attached, LinePort(device=name, name=port), scans)
            elif not is_degree(port):
                patched = (
                    LinePort(device=other.name, name=line_port)
                    for other in plant.devices.values()
                    for line_port, add_drop in other.line_ports.items()
                    if (other.site, full_name(add_drop)) == (device.site, port)
                )
                line = next(patched, None)
                yield from _doubts_at_line_port(attached, line, scans) if line else [f"it ends at {name}/{port}"]
            elif isinstance(link := plant.fibre_at(device, port), str) and plant.is_managed(link):
                far = plant.roadm_at[plant.topology.links[link].far_end(str(device.site))]
                far_port = degree_port(far.degrees[link])
                if far.name not in scans:
                    yield f"{far.name} cannot be read"
                elif far_port not in orphan.ports.get(far.name, ()) and any(
                    slots.mask & orphan.slots.mask for slots in scans[far.name].channels.get(far_port, ())
                ):
                    yield f"it runs into another channel at {far.name}"
            else:
                yield f"it leaves the managed network at {name}/{port}"


def _doubts_at_line_port(attached: AttachedNetwork, port: LinePort, scans: Mapping[str, Scan]) -> Iterator[str]:
    """A line port is surely unused only as a service's spare, which its selector neither takes nor lists."""
    for service in attached.plant.services.values():
        if service.can_make_before_break and any(
            port.device == e.device and port.name in e.ports for e in service.ends
        ):
            if port.device not in scans:
                yield f"{port.device} cannot be read"
            elif any(position.active == port for position in attached.selector.read(service)):
                yield f"the selector of {service.name} is on {port.subject}"
            elif any(port.name in group.ports for group in scans[port.device].selectors.values()):
                yield f"a selector has {port.subject} as a member"
            return
    yield f"{port.subject} is no service's spare port"


def remove_orphan(attached: AttachedNetwork, orphan: Orphan) -> None:
    """Faded first, as any path is. The drivers delete only what carries its description."""
    roadms, line_ports = [], []
    for device, ports in orphan.ports.items():
        ends = LinePort(device=device, name=ports[0]), LinePort(device=device, name=ports[-1])
        path = Lightpath(name=orphan.name, service=orphan.name, route=(), slots=orphan.slots, ports=ends)
        if attached.plant.devices[device].role == "roadm":
            roadms.append(Roadm(attached.fleet[device], Crossing(device, ports[0], ports[-1]), path))
        else:
            line_ports.append((attached.fleet[device], transponder_at(attached.fleet[device], ends[0], path).remove()))

    def do(session: Session, steps: Steps[Result]) -> Result:
        return results([start(attached.loop.scheduler, session, steps)])[0]

    faded = [do(roadm.session, roadm.control(map(_fading, roadm.ports))) for roadm in roadms]
    attached.wait(attached.config.waits.hop_s if any(faded) else 0)
    for roadm in roadms:
        do(roadm.session, roadm.control(Setting(port, "off") for port in roadm.ports))
        do(roadm.session, roadm.remove())
    for session, removal in line_ports:
        do(session, removal)


def _fading(port: str) -> Setting:
    return Setting(port, "power", faded=True) if is_degree(port) else Setting(port, "off")
