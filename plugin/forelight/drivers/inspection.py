"""Reading whether a lightpath is still configured as it was, and if not, where its service runs now."""

from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress

from forelight.drivers.context import Context
from forelight.drivers.openconfig_transponder import transponder_at
from forelight.drivers.roadm import Roadm
from forelight.drivers.transponder import Laser
from forelight.errors import DeviceError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.batches import Result, Steps, read_config, start, together
from forelight.netconf.ports import port_map
from forelight.netconf.uptime import started_s
from forelight.network.inventory import End, Service
from forelight.network.lightpath import Lightpath, LinePort, derived_name
from forelight.network.plant import Plant, degree_port, is_degree
from forelight.network.spectrum import SLOT_THZ, Slots
from forelight.restoration.roles import Alteration, Inquiry, Inspection, Position, Selector
from forelight.scheduling.waiting import results, wait


class NetconfInspector:
    def __init__(self, context: Context, selector: Selector) -> None:
        self._plant, self._fleet, self._scheduler, self._selector = (
            context.plant,
            context.fleet,
            context.scheduler,
            selector,
        )

    def inspect(self, inquiry: Inquiry) -> Inspection:
        """One read of each device, unless that shows a change."""
        path, plant = inquiry.lightpath, self._plant
        hops = plant.crossings(path) if all(map(plant.is_managed, path.route)) and not inquiry.is_swinging else []
        roadms = [Roadm(self._fleet[hop.device], hop, path) for hop in hops if hop.device not in inquiry.silent]
        reads = [self._start(roadm.name, roadm.alteration()) for roadm in roadms]
        lasers = self.lasers(inquiry)
        found = [*at_line_ports(inquiry, lasers), *filter(None, map(_answer, reads))]
        with suppress(DeviceError):
            if elsewhere := self._elsewhere(inquiry, lasers, {one.kind for one in found}):
                return Inspection(tuple(found), elsewhere)
        # It works, so a loss on it is a fault, even where it cannot be followed.
        found = [one for one in found if one.kind != "rebuilt"]
        return Inspection(tuple(self._dated(one, inquiry.lit_s) for one in found))

    def lasers(self, inquiry: Inquiry) -> dict[LinePort, Laser]:
        """Of all the service's line ports whose devices answer."""

        def read(end: End) -> Steps[dict[LinePort, Laser]]:
            session, ports = self._fleet[end.device], [LinePort(device=end.device, name=name) for name in end.ports]
            lines = [transponder_at(session, port, inquiry.lightpath) for port in ports]
            return dict(zip(ports, (yield from together([line.laser() for line in lines])), strict=True))

        reads = [self._start(end.device, read(end)) for end in inquiry.service.ends if end.device not in inquiry.silent]
        return {port: laser for read in reads for port, laser in (_answer(read) or {}).items()}

    def _elsewhere(self, inquiry: Inquiry, lasers: dict[LinePort, Laser], kinds: set[str]) -> Lightpath | None:
        """A whole path between the service's ends that Forelight does not know, and that has taken its place."""
        service, path = inquiry.service, inquiry.lightpath
        is_gone = inquiry.is_swinging or bool(kinds & {"removed", "rebuilt"})
        for ports in port_pairs(self._plant, inquiry):
            a, z = (lasers.get(port) for port in ports)
            if not (a and z and a.centre_thz and a.is_on and z.is_on and z.is_tuned_to(a.centre_thz)):
                continue
            may_be_ours = "rebuilt" not in kinds and not inquiry.is_taken_down
            # Once the path is gone, a standby that was never Forelight's is simply where the service runs.
            others = (one for one in inquiry.others if one.owned or not is_gone)
            known = [one for one in (*others, *[path] * may_be_ours) if one.ports == ports]
            known = [one for one in known if not (is_gone and self._is_back_in_use(inquiry, one))]
            if is_gone or (not known and self._selects(service, ports)):
                found = self._trace(path, ports, a.centre_thz)
                if found and not any(found.runs_like(one) and self._is_built_as(one) for one in known):
                    return found
        return None

    def _is_back_in_use(self, inquiry: Inquiry, known: Lightpath) -> bool:
        """An adopted path bears no mark, so only the selectors show that someone has built a leftover anew."""
        if known.ownership != "adopted" or known not in inquiry.leftovers or known.ports == inquiry.lightpath.ports:
            return False
        return tuple(position.active for position in self._selector.read(inquiry.service)) == known.ports

    def _is_built_as(self, known: Lightpath) -> bool:
        """Someone else may have taken the very route and slots that Forelight had planned."""
        if not known.owned:
            return True
        hop = self._plant.crossings(known)[0]
        found = results([self._start(hop.device, Roadm(self._fleet[hop.device], hop, known).alteration())])[0]
        return found is None or found.kind != "rebuilt"

    def _selects(self, service: Service, ports: tuple[LinePort, LinePort]) -> bool:
        return all(map(Position.carries, self._selector.read(service), ports))

    def _trace(self, path: Lightpath, ports: tuple[LinePort, LinePort], centre_thz: float) -> Lightpath | None:
        plant, route, slots = self._plant, list[str](), None
        site, entry = plant.site_of(ports[0].device), plant.add_drop_port(ports[0])
        while site in plant.roadm_at and len(route) <= len(plant.roadm_at):
            roadm = plant.roadm_at[site]
            leaves_by, width = results([self._start(roadm.name, self._onwards(roadm.name, entry, centre_thz))])[0]
            slots = slots or width
            if not (leaves_by and is_degree(leaves_by)):
                place = port_map(self._fleet[roadm.name]).place
                has_arrived = leaves_by and site == plant.site_of(ports[1].device)
                if route and slots and has_arrived and place(leaves_by or "") == place(plant.add_drop_port(ports[1])):
                    return found_instead(path, tuple(route), slots, ports)
                break
            link = plant.fibre_at(roadm, leaves_by)
            if not (isinstance(link, str) and plant.is_managed(link)):
                break
            route.append(link)
            site = plant.topology.links[link].far_end(site)
            entry = degree_port(plant.roadm_at[site].degrees[link])
        return None

    def _onwards(self, roadm: str, entry: str, centre_thz: float) -> Steps[tuple[str | None, Slots | None]]:
        """The port by which the channel leaves a ROADM, and its slots there."""
        there = yield from read_config(xml.node("interface"), xml.node("roadm-connections"))
        ports = port_map(self._fleet[roadm])
        near = (
            one for one in there.on(ports.place(entry), "nmc") if abs((one.centre_thz or 0) - centre_thz) < SLOT_THZ / 2
        )
        sources = {one.name for one in near}
        for connection in there.connections.values():
            if connection.source in sources and (far := there.interfaces.get(connection.destination)):
                media = (there.interfaces[name] for name in far.parents if name in there.interfaces)
                return ports.port_at(far.place), next((one.slots for one in media if one.slots), far.slots)
        return None, None

    def _dated(self, alteration: Alteration, lit_s: float) -> Alteration:
        with suppress(DeviceError):
            if (at_s := started_s(self._fleet[alteration.device])) is not None and at_s >= lit_s:
                return alteration._replace(kind="rebooted")
        return alteration

    def _start(self, device: str, steps: Steps[Result]) -> Future[Result]:
        return start(self._scheduler, self._fleet[device], steps, writes=False, lane="inspection")


def port_pairs(plant: Plant, inquiry: Inquiry) -> Collection[tuple[LinePort, LinePort]]:
    """Those of the lightpath come first."""
    own = (plant.ports_of(inquiry.service, index) for index in range(1 + inquiry.service.can_make_before_break))
    return dict.fromkeys((inquiry.lightpath.ports, *own))


def at_line_ports(inquiry: Inquiry, lasers: dict[LinePort, Laser]) -> Collection[Alteration]:
    path, found = inquiry.lightpath, []
    for port, laser in ((port, lasers[port]) for port in path.ports if port in lasers):
        if laser.centre_thz is None or not (inquiry.is_swinging or laser.is_tuned_to(path.slots.centre_thz)):
            what = "has no optical channel" if laser.centre_thz is None else f"is tuned to {laser.centre_thz:.5f} THz"
            found.append(Alteration(port.device, "removed", f"{port.subject} {what}"))
        elif not laser.is_on:
            found.append(Alteration(port.device, "shut-down", f"{port.subject} is out of service"))
    return found


def found_instead(path: Lightpath, route: tuple[str, ...], slots: Slots, ports: tuple[LinePort, LinePort]) -> Lightpath:
    name = derived_name(path.service, "found instead of", path.name)
    return Lightpath(
        name=name, service=path.service, route=route, slots=slots, ports=ports, mode=path.mode, ownership="foreign"
    )


def _answer(read: Future[Result]) -> Result | None:
    """A device that cannot be read shows no change."""
    wait(read)
    return None if isinstance(read.exception(), DeviceError) else read.result()
