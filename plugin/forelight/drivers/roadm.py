"""One lightpath's way through one ROADM."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from forelight.drivers.openroadm_device import OpenRoadmDevice
from forelight.errors import RefusedError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.batches import Steps, alone, edit, read_config, read_measurements
from forelight.netconf.openroadm_config import Configured, Connection, Interface
from forelight.netconf.openroadm_pm import output_power_dbm
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session, Transaction
from forelight.network.lightpath import DeviceObject, Lightpath
from forelight.network.modes import Mode
from forelight.network.plant import Crossing, is_degree
from forelight.network.routes import MAX_LEVELLED_SPAN_LOSS_DB
from forelight.network.spectrum import SLOT_THZ
from forelight.restoration.roles import Alteration

LEVELLED_WITHIN_DB = 1.0
_CONNECTIONS = "<roadm-connections/>"


class Setting(NamedTuple):
    """A control mode for the connection that leaves by `towards`."""

    towards: str
    mode: str
    faded: bool = False


def target_power_dbm(span_loss_db: float, slots: int) -> float:
    """The launch power that the OpenROADM multi-wave specification sets for a span.

    >>> round(target_power_dbm(16, 8), 2)
    -0.33
    """
    in_50_ghz = min(span_loss_db - 9, max(-3, (span_loss_db - 8) / 3 - 3), 2)
    return in_50_ghz + 10 * math.log10(slots * SLOT_THZ * 1000 / 50)


class Roadm(OpenRoadmDevice):
    def __init__(self, session: Session, crossing: Crossing, lightpath: Lightpath) -> None:
        super().__init__(session, crossing.device, lightpath)
        self.ports = crossing.ports

    def configure(self, mode: Mode, *, degrees_only: bool = False) -> Steps[list[DeviceObject]]:
        ports = [port for port in self.ports if is_degree(port) or not degrees_only]
        connections = map(_connection_filter, map(self._connection_name, self.ports))
        there = yield from read_config(*map(self.port_filter, ports), *connections)
        wanted: list[xml.NewObject] = []
        for port in ports:
            self.refuse_strangers(self._channel(there, port) if is_degree(port) else there.on(self.place(port), "nmc"))
            wanted += self.new_interfaces(port, mode).on_roadm(self._oms(there, port) if is_degree(port) else None)
        self.refuse_strangers(there.interfaces[new.name] for new in wanted if new.name in there.interfaces)
        for source, destination in (ports, ports[::-1]) if len(ports) == 2 else ():
            name = self._connection_name(destination)
            ends = [xml.nmc_name(port, self.lightpath.slots) for port in (source, destination)]
            if name in there.connections and list(there.connections[name][1:3]) != ends:
                raise RefusedError(f"{self.name}: someone else's connection is already called {name}")
            wanted.append(xml.NewObject("connection", name, xml.connection(name, *ends)))
        # A connection that is there may be lit already, and creating it again would switch it off.
        missing = [new.xml for new in wanted if not (new.name in there.interfaces or new.name in there.connections)]
        if missing:
            yield from edit(*missing)
        return [self.as_object(new) for new in wanted]

    def control(self, settings: Iterable[Setting]) -> Steps[bool]:
        """Apply the settings to connections of ours. Returns whether any was needed."""
        there = yield from read_config(*self._own_filters())
        ours = {there.interfaces[found.destination].place: found for found in self._own_connections(there)}
        edits = []
        for towards, mode, faded in settings:
            connection = ours.get(self.place(towards))
            going_dark = faded or mode == "off"
            if connection is None and not going_dark:
                raise RefusedError(f"{self.name}: the connection towards {towards} has gone")
            if connection is None or (going_dark and connection.control_mode == "off"):
                continue
            is_levelling = mode == "power" and is_degree(towards) and not faded
            target_dbm = xml.FADED_DBM if faded else self._target_dbm(there, towards) if is_levelling else None
            edits.append(xml.control(connection.name, mode, target_dbm))
        if edits:
            yield from edit(*edits)
        return bool(edits)

    def is_levelling(self, towards: str) -> Steps[bool]:
        """Whether the ROADM's own measurement shows that the channel is not at its target yet."""
        power_dbm = output_power_dbm((yield from read_measurements()), xml.nmc_name(towards, self.lightpath.slots))
        if power_dbm is None:
            return False
        there = yield from read_config(*self._own_filters())
        return abs(power_dbm - self._target_dbm(there, towards)) > LEVELLED_WITHIN_DB

    def find(self) -> list[DeviceObject]:
        there = self.read(self.session, self.ports, _CONNECTIONS)
        interfaces = [interface for port in self.ports for interface in self._channel(there, port)]
        found: list[Interface | Connection] = [*interfaces, *self._connections_between(there, interfaces)]
        return [self.as_object(part) for part in found]

    def alteration(self) -> Steps[Alteration | None]:
        """Objects that are known by name are read by name, unless that shows a change."""
        is_known = any(found.device == self.name for found in self.lightpath.objects)
        if is_known and not self._alteration((yield from read_config(*self._own_filters()))):
            return None
        return self._alteration((yield from read_config(*map(self.port_filter, self.ports), _CONNECTIONS)))

    def _alteration(self, there: Configured) -> Alteration | None:
        interfaces = [interface for port in self.ports for interface in self._channel(there, port)]
        connections = self._connections_between(there, interfaces)
        between = f"between {self.ports[0]} and {self.ports[1]}"
        if len({there.interfaces[found.source].place for found in connections}) < len(self.ports):
            return Alteration(self.name, "removed", f"{self.name} lacks its cross-connect {between}")
        if self.lightpath.owned and not all(map(self.owns, interfaces)):
            return Alteration(
                self.name, "rebuilt", f"someone else has built the cross-connect of {self.name} {between}"
            )
        if shut := [found.name for found in interfaces if found.is_shut]:
            return Alteration(self.name, "shut-down", f"{shut[0]} on {self.name} is out of service")
        if any(found.control_mode == "off" for found in connections):
            return Alteration(self.name, "shut-down", f"the cross-connect of {self.name} {between} is switched off")
        return None

    def remove(self) -> Steps[None]:
        return alone(self._remove)

    def _remove(self, write: Transaction) -> None:
        there = self.read(write, self.ports, _CONNECTIONS)
        connections = self._own_connections(there)
        self.delete(write, connections, there.unused(filter(self.owns, there.interfaces.values()), connections))

    def _own_filters(self) -> list[str]:
        """By name, so that a busy degree costs no more than an empty one."""
        known = [found for found in self.lightpath.objects if found.device == self.name]
        connections = {found.name for found in known if found.kind == "connection"}
        interfaces = {found.name for found in known if found.kind == "nmc"}
        ports = port_map(self.session)
        for port in self.ports:
            connections.add(self._connection_name(port))
            interfaces.add(xml.nmc_name(port, self.lightpath.slots))
            interfaces.update(ports.transport_interfaces.get(self.place(port), ()))
        return [*map(_connection_filter, sorted(connections)), *map(xml.change_interface, sorted(interfaces))]

    def _channel(self, there: Configured, port: str) -> list[Interface]:
        on_port, (low, high) = there.on(self.place(port), "mc", "nmc"), self.lightpath.slots
        return [found for found in on_port if found.slots and found.slots.low <= high and low <= found.slots.high]

    def _connections_between(self, there: Configured, interfaces: Iterable[Interface]) -> list[Connection]:
        names = {interface.name for interface in interfaces}
        return [found for found in there.connections.values() if found.source in names and found.destination in names]

    def _own_connections(self, there: Configured) -> list[Connection]:
        names = {self._connection_name(port) for port in self.ports} if self.lightpath.ownership == "made" else set()
        return [
            found
            for found in self._connections_between(there, filter(self.owns, there.interfaces.values()))
            if found.name in names or self.as_object(found) in self.lightpath.objects
        ]

    def _connection_name(self, destination: str) -> str:
        source = self.ports[0] if destination == self.ports[1] else self.ports[1]
        return f"{source}-{destination}-{self.lightpath.slots}"

    def _oms(self, there: Configured, port: str) -> str:
        for oms in there.on(self.place(port), "oms"):
            return oms.name
        raise RefusedError(f"{self.name}: {port} has no OMS interface")

    def _target_dbm(self, there: Configured, port: str) -> float:
        loss_db = next((ots.span_loss_db for ots in there.on(self.place(port), "ots")), None)
        if loss_db is None or not loss_db < MAX_LEVELLED_SPAN_LOSS_DB:
            known = "no span-loss-transmit" if loss_db is None else f"{loss_db:g} dB of span loss"
            raise RefusedError(f"{self.name}: {port} has {known}, so its power cannot be set")
        return target_power_dbm(loss_db, self.lightpath.slots.width)


def _connection_filter(name: str) -> str:
    return xml.node("roadm-connections", xml.leaf("connection-name", name))
