"""What an emulated controller does behind its API: it routes a service, and sets it up on the lab's devices."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, filterfalse, pairwise
from typing import Literal, NamedTuple

import networkx as nx

from forelight.emulator.datastore import Changes
from forelight.emulator.lab import Lab
from forelight.emulator.openconfig.transponder import TerminalDevice
from forelight.emulator.openroadm import objects
from forelight.emulator.openroadm.model import OpenRoadmModel
from forelight.emulator.openroadm.rules import PACK
from forelight.emulator.timeline import Stage
from forelight.emulator.transceiver import Transceiver
from forelight.emulator.xmltree import Node, RpcError
from forelight.errors import InputError
from forelight.network.spectrum import SLOT_COUNT, Slots

_USUAL_NAMES = objects.Naming(is_foreign=False)
_LOOK_FOR_LIGHT_S = 0.5
_OFF = {"opticalControlMode": "off"}
_OUT_OF_SERVICE = {"administrative-state": "outOfService"}
_POWER = {"opticalControlMode": "power"}
_FADED = _POWER | {"target-output-power": "-60"}


@dataclass
class Quirks:
    """Ways in which a controller lets its client down. Change them at any time."""

    ignores_exclusions: bool = False
    ignores_ports: bool = False
    """It takes the first free line ports of the transponders."""
    prefers_low_slots: bool = False
    refuses_creates: bool = False
    refuses_deletes: bool = False
    """Both with HTTP 200."""
    never_shows: bool = False
    appears_after_s: float = 0.2
    fails_rendering: bool = False
    """The service is listed for a while, and then dropped."""
    stays_out_of_service: bool = False
    operational_early: bool = False
    """The operational state is up while the service is still being rendered."""
    loses_replies: bool = False
    """It carries out writes, and answers none."""
    is_down: bool = False


class ControllerPort(NamedTuple):
    device: str
    name: str


class Wish(NamedTuple):
    key: str
    name: str
    ports: tuple[ControllerPort, ControllerPort]
    avoid_links: Collection[str] = ()
    slots: Slots | None = None
    is_bare: bool = False


class Hop(NamedTuple):
    """Through one ROADM, from the A side to the Z side."""

    roadm: str
    entry: str
    exit: str


@dataclass
class ControllerService:
    key: str
    name: str
    ports: tuple[ControllerPort, ControllerPort]
    route: tuple[str, ...]
    slots: Slots
    state: Literal["building", "up", "going"]
    naming: objects.Naming = _USUAL_NAMES
    is_bare: bool = False
    """It was asked for as a wavelength alone."""
    was_up: bool = False


class Core:
    """Call it while holding `timeline`."""

    def __init__(self, lab: Lab, line_system_only: bool = False) -> None:
        self.line_system_only = line_system_only
        config = lab.config()
        self.lab, self.timeline, self.topology = lab, lab.timeline, lab.topology
        self.quirks = Quirks()
        self.connections: dict[str, ControllerService] = {}
        self.overlaps = 0
        """Requests that came while another was being worked on."""
        self.devices = {device.name: device for device in config.devices}
        self.roadm_at = {str(device.site): device for device in config.devices if device.role == "roadm"}
        self._waits, self._jobs = config.waits, 0
        self._modes = {
            ControllerPort(end.device, port): config.modes_by_name[str(service.mode)]
            for service in config.services
            for end in service.ends
            for port in end.ports
        }
        for plan, service in zip(lab.plans, config.services, strict=True):
            for index, channel in enumerate(filter(None, (service, service.standby))):
                a, z = (ControllerPort(end.device, end.ports[index]) for end in service.ends)
                name, naming = service.name + "-standby" * index, objects.Naming(plan.foreign_names)
                self.connections[name] = ControllerService(
                    name, name, (a, z), channel.route, channel.slots, "up", naming, was_up=True
                )

    def model(self, device: str) -> OpenRoadmModel:
        model = self.lab.devices[device].server.model
        if not isinstance(model, OpenRoadmModel):
            raise InputError(f"{device} is no OpenROADM device")
        return model

    def has_client(self, port: ControllerPort) -> bool:
        """Whether the line port is one client's only way out."""
        return bool(self._terminal(port)) or port.name in self.model(port.device).wired_ports

    def is_wanted(self, connection: ControllerService) -> bool:
        return connection.state == "up"

    def is_operational(self, connection: ControllerService) -> bool:
        return self.is_wanted(connection) or (connection.state == "building" and self.quirks.operational_early)

    def hops(self, connection: ControllerService) -> list[Hop]:
        first, last = (self.devices[port.device].line_ports[port.name] for port in connection.ports)
        sites = self.topology.sites_along(self._site(connection.ports[0]), connection.route)
        roadms, points = [self.roadm_at[site] for site in sites], [first]
        for link, ends in zip(connection.route, pairwise(roadms), strict=True):
            points += (objects.degree_point(roadm.degrees[link]) for roadm in ends)
        return [Hop(roadm.name, *[*points, last][2 * index : 2 * index + 2]) for index, roadm in enumerate(roadms)]

    def create(self, wish: Wish) -> None:
        self._start(self._build(wish))

    def delete(self, key: str) -> None:
        self._start(self._take_down(self.connections[key]))

    def _start(self, job: Iterator[float]) -> None:
        """A job yields the seconds that it waits."""

        def go_on() -> None:
            wait_s = next(job, None)
            self._jobs -= wait_s is None
            self.timeline.book(None if wait_s is None else self.timeline.now_s + wait_s, Stage.EQUIPMENT, go_on)

        self.overlaps += self._jobs > 0
        self._jobs += 1
        go_on()

    def _build(self, wish: Wish) -> Iterator[float]:
        never_shows = self.quirks.never_shows
        yield self.quirks.appears_after_s
        connection = None if never_shows or wish.key in self.connections else self._compute(wish)
        if connection is None:
            return
        self.connections[wish.key] = connection
        try:
            for wait_s in self._render(connection):
                yield wait_s
                if connection.state == "going":
                    return
        except RpcError:
            self._erase(connection)

    def _render(self, connection: ControllerService) -> Iterator[float]:
        for device, entries in self._entries(connection).items():
            for entry in filter(partial(self._renders, connection, device), entries):
                self._write(device, objects.as_changes([_set(entry, _OFF)]))
        for port in self._own_ports(connection):
            if terminal := self._terminal(port):
                self._reach(port.device)
                terminal.light(port.name, connection.slots)
            else:
                self._mark_pack(port, "not-reserved-inuse")
        lasers = [self.lab.line_ports["/".join(port)] for port in connection.ports]
        while self.line_system_only and not all(_is_tuned(laser, connection.slots) for laser in lasers):
            yield _LOOK_FOR_LIGHT_S
        yield self._waits.transmitter_s
        if self.quirks.fails_rendering:
            raise RpcError("operation-failed", "rendering failed")
        for index in range(len(connection.route)):
            self._control(connection, index, _POWER)
            yield self._waits.hop_s
            self._control(connection, index, {})
        self._control(connection, len(connection.route), {})
        if not self.quirks.stays_out_of_service:
            connection.state, connection.was_up = "up", True

    def _take_down(self, connection: ControllerService) -> Iterator[float]:
        connection.state = "going"
        try:
            self._control(connection, len(connection.route), _OFF)
            for index in reversed(range(len(connection.route))):
                self._control(connection, index, _FADED)
                yield self._waits.hop_s
                if self.connections.get(connection.key) is not connection:
                    return
                self._control(connection, index, _OFF)
        except RpcError:
            return
        self._erase(connection)

    def _erase(self, connection: ControllerService) -> None:
        """A service stays listed for as long as a device refuses to let go of it."""
        is_gone = True
        for device, entries in self._entries(connection).items():
            try:
                self._delete(device, entries)
            except RpcError:
                is_gone = False
        if is_gone:
            with suppress(RpcError):
                self._release_ports(connection)
                self.connections.pop(connection.key, None)

    def _delete(self, device: str, entries: list[Node]) -> None:
        if there := list(filter(None, map(self.model(device).store.get, objects.as_changes(entries)))):
            self.model(device).store.check(dict.fromkeys(objects.as_changes(there)))
            self._write(device, objects.as_changes(_set(entry, _OUT_OF_SERVICE) for entry in there))
            self._write(device, dict.fromkeys(objects.as_changes(there)))

    def _release_ports(self, connection: ControllerService) -> None:
        for port in self._own_ports(connection):
            if terminal := self._terminal(port):
                self._reach(port.device)
                terminal.enable(port.name, False)
            else:
                self._mark_pack(port, "not-reserved-available")

    def _holders(self) -> list[ControllerService]:
        """Of line ports and spectrum."""
        return list(self.connections.values())

    def _choices(self, wanted: ControllerPort) -> Iterable[ControllerPort]:
        return (port for port in self._modes if port.device == wanted.device) if self.quirks.ignores_ports else ()

    def _renders(self, connection: ControllerService, device: str, entry: Node) -> bool:
        return True

    def _compute(self, wish: Wish) -> ControllerService | None:
        """The fewest hops, and the highest slots that are free all along them."""
        busy = {port for other in self._holders() for port in other.ports}
        a, z = (next((port for port in self._choices(end) if port not in busy), end) for end in wish.ports)
        graph: nx.MultiGraph[str] = nx.MultiGraph()
        graph.add_nodes_from(self.topology.sites)
        for link in self.topology.links.values():
            if self.quirks.ignores_exclusions or link.name not in wish.avoid_links:
                graph.add_edge(link.a, link.z, link.name)
        if busy & {a, z} or not nx.has_path(graph, self._site(a), self._site(z)):
            return None
        route = tuple(
            min(graph[one][other]) for one, other in pairwise(nx.shortest_path(graph, *map(self._site, (a, z))))
        )
        taken, width = 0, self._modes[a].slots
        for other in self._holders():
            if set(other.route) & set(route) or {*map(self._site, other.ports)} & {self._site(a), self._site(z)}:
                taken |= other.slots.mask
        choices = [Slots(low, low + width - 1) for low in range(1, SLOT_COUNT - width + 2, 2)]
        if not self.quirks.prefers_low_slots:
            choices = [*filter(None, [wish.slots]), *reversed(choices)]
        slots = next((slots for slots in choices if not slots.mask & taken), None)
        return slots and ControllerService(wish.key, wish.name, (a, z), route, slots, "building", is_bare=wish.is_bare)

    def _entries(self, connection: ControllerService) -> dict[str, list[Node]]:
        """Each device's share of a service that is up. A ROADM's ends with its connections to Z and to A."""
        named, slots, mode = connection.naming, connection.slots, self._modes[connection.ports[0]]
        entries = {}
        for hop in self.hops(connection):
            model = self.model(hop.roadm)
            entries[hop.roadm] = objects.roadm_channel(model.release, named, hop[1:], slots, mode, model.span_loss_db)
        for port in filterfalse(self._terminal, self._own_ports(connection)):
            release, client = self.model(port.device).release, objects.client_of(port.name)
            ethernet = [objects.client_interface(release, client, mode)] if self.has_client(port) else []
            entries[port.device] = chain(objects.transponder_channel(release, named, port.name, slots, mode), ethernet)
        return {device: list(nodes) for device, nodes in entries.items()}

    def _control(self, connection: ControllerService, index: int, leaves: dict[str, str]) -> None:
        """Set the connection that is `index` ROADMs from the sender, in both directions."""
        hops, entries = self.hops(connection), self._entries(connection)
        for roadm, place in ((hops[index].roadm, -2), (hops[-1 - index].roadm, -1)):
            changes = objects.as_changes([_set(entries[roadm][place], leaves)])
            if all(map(self.model(roadm).store.get, changes)):
                self._write(roadm, changes)

    def _mark_pack(self, port: ControllerPort, state: str) -> None:
        if pack := self.model(port.device).store.get((PACK, objects.hardware_of(port.name)[0])):
            self.lab.devices[port.device].server.apply(objects.as_changes([_set(pack, {"equipment-state": state})]))

    def _terminal(self, port: ControllerPort) -> TerminalDevice | None:
        model = self.lab.devices[port.device].server.model
        return model if isinstance(model, TerminalDevice) else None

    def _own_ports(self, connection: ControllerService) -> tuple[ControllerPort, ...]:
        return () if self.line_system_only else connection.ports

    def _reach(self, device: str) -> None:
        if self.lab.devices[device].dead or self.lab.devices[device].hung:
            raise RpcError("operation-failed", f"{device} does not answer")

    def _write(self, device: str, changes: Changes) -> None:
        self._reach(device)
        self.model(device).store.check(changes)
        self.model(device).check(changes)
        self.lab.devices[device].server.apply(changes)

    def _site(self, port: ControllerPort) -> str:
        return str(self.devices[port.device].site)


def _is_tuned(laser: Transceiver, slots: Slots) -> bool:
    return laser.frequency_mhz == round(slots.centre_thz * 1e6)


def _set(entry: Node, leaves: dict[str, str]) -> Node:
    """Replaces the values of leaves that the entry has."""
    return entry._replace(children=tuple(c._replace(text=leaves.get(c.name, c.text)) for c in entry.children))
