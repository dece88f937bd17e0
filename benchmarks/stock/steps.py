"""Make, settle, verify and switch as a plain script: devices side by side, and on each one request after the other.

It makes Forelight's checks, and borrows its XML. Each change is a lock, a read, an edit, a commit and an unlock.
"""

import time
from typing import NamedTuple

from forelight.drivers.roadm import target_power_dbm
from forelight.models.forecast.levels import margin_db
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.openroadm_config import parse_configured
from forelight.netconf.xml import text_at
from forelight.network.plant import is_degree
from forelight.network.routes import MAX_LEVELLED_SPAN_LOSS_DB
from stock.sessions import side_by_side


class Group(NamedTuple):
    """One end's selector."""

    members: list[str]
    working: str
    active: str
    request_state: str
    odus: dict[str, str]
    """By line port."""


def require(condition, problem):
    if not condition:
        raise RuntimeError(f"the baseline stops: {problem}")


class Steps:
    """For one service's move to `path`."""

    def __init__(self, devices, plant, settings, path):
        self._devices, self._settings, self._path = devices, settings, path
        self._service = plant.services[path.service]
        self._mode = plant.mode_of(self._service)
        self._crossings = plant.crossings(path)
        self._ends = self._service.ends, [port.name for port in path.ports]

    def light(self):
        """The profile is `instant`, so there is nothing to wait for between the stages."""
        for group, port in zip(self.groups(), self._path.ports, strict=True):
            require(group.active != group.odus.get(port.name), f"{port.subject} is selected")
        side_by_side(self._cross_connect, self._crossings)
        side_by_side(self._configure_line, self._path.ports)
        side_by_side(self._set_power, self._path.ports, (0, -1))
        ways = [(hop, hop.ports[1]) for hop in self._crossings], [(hop, hop.ports[0]) for hop in self._crossings[::-1]]
        for stage in range(len(self._crossings)):
            modes = {}
            for way in ways:
                for (hop, port), mode in [(way[stage], "power"), *([(way[stage - 1], "gainLoss")] if stage else [])]:
                    modes.setdefault(hop, {})[port] = mode
            side_by_side(self._control, modes, modes.values())

    def verify(self):
        readings = side_by_side(lambda port: self._devices[port.device].reading(port.name), self._path.ports)
        for reading in readings:
            require(reading and reading.time_s > time.time() - self._settings.max_reading_age_s, "no fresh reading")
            require((margin_db(reading, self._mode) or 0) >= self._settings.min_margin_db, "too little margin")
            require(not reading.uncorrectable_blocks, "uncorrectable blocks")

    def switch(self):
        """If one end may not move, the other must not either. And both must have joined before either selects."""
        groups = self.groups()
        if any(
            group.odus[port.name] not in group.members for group, port in zip(groups, self._path.ports, strict=True)
        ):
            side_by_side(self._join, *self._ends)
        side_by_side(self._select, *self._ends)

    def _cross_connect(self, hop):
        device, slots = self._devices[hop.device], self._path.slots
        with device.locked():
            there = device.configured(*map(device.on_port, hop.ports), *self._connection_filters(hop))
            require(not there.connections, f"{hop.device} has a connection of that name")
            edits = []
            for port in hop.ports:
                place = device.ports.place(port)
                for found in there.on(place, "mc", "nmc"):
                    require(is_degree(port) and not found.slots.mask & slots.mask, f"{found.name} is in the way")
                oms = there.on(place, "oms")[0].name if is_degree(port) else None
                edits += [new.xml for new in self._interfaces(device, port).on_roadm(oms)]
            for way in (hop.ports, hop.ports[::-1]):
                edits.append(
                    xml.connection(self._connection(hop, way[1]), *(xml.nmc_name(port, slots) for port in way))
                )
            device.edit(*edits)

    def _configure_line(self, port):
        device = self._devices[port.device]
        with device.locked():
            place, laser_kind = device.ports.place(port.name), "otsi" if self._mode.rate_gbps > 100 else "och"
            wanted = self._interfaces(device, port.name).on_transponder(laser_kind)
            pack = xml.node("circuit-packs", xml.leaf("circuit-pack-name", place[0]), "<equipment-state/>")
            there = device.configured(
                device.on_port(port.name), *(xml.change_interface(new.name) for new in wanted), pack
            )
            require(not there.interfaces, f"{port.subject} is in use")
            is_free = there.equipment_states.get(place[0]) == "not-reserved-available"
            device.edit(*(new.xml for new in wanted), xml.equipment_state(place[0], "not-reserved-inuse") * is_free)

    def _set_power(self, port, end):
        device, hop = self._devices[port.device], self._crossings[end]
        limits_dbm = (
            device.ports.max_power_dbm(port.name, "transponder-port", "tx"),
            self._devices[hop.device].ports.max_power_dbm(hop.ports[end], "roadm-port", "rx"),
        )
        power = xml.leaf("transmit-power", f"{0 if None in limits_dbm else min(limits_dbm):.2f}")
        with device.locked():
            (laser,) = device.configured(device.on_port(port.name)).on(device.ports.place(port.name), "och", "otsi")
            device.edit(xml.change_interface(laser.name, xml.laser(laser.kind, power)))

    def _control(self, hop, modes):
        """`modes` is by the port through which a connection leaves."""
        device = self._devices[hop.device]
        spans = [name for port in modes for name in device.ports.transport_interfaces.get(device.ports.place(port), ())]
        with device.locked():
            there = device.configured(*self._connection_filters(hop), *map(xml.change_interface, spans))
            edits = []
            for port, mode in modes.items():
                name, target_dbm = self._connection(hop, port), None
                require(name in there.connections, f"{name} has gone")
                if mode == "power" and is_degree(port):
                    (span,) = there.on(device.ports.place(port), "ots")
                    require(span.span_loss_db < MAX_LEVELLED_SPAN_LOSS_DB, f"{port} has too much loss")
                    target_dbm = target_power_dbm(span.span_loss_db, self._path.slots.width)
                edits.append(xml.control(name, mode, target_dbm))
            device.edit(*edits)

    def _join(self, end, port):
        device = self._devices[end.device]
        with device.locked():
            group = self._group(end)
            require(len(group.members) < 2, f"the selector at {end.device} has two members")
            device.edit(xml.selector(end.selector, xml.leaf("pg-interfaces", group.odus[port])))

    def _select(self, end, port):
        device = self._devices[end.device]
        with device.locked():
            odu = self._group(end).odus[port]
            self._command(end, odu, "Manual-Switch")
            require(self._group(end).active == odu, f"the selector at {end.device} did not move")
            device.edit(xml.selector(end.selector, xml.leaf("working-if", odu)))
            require(self._group(end).working == odu, f"the selector at {end.device} would go back")
            self._command(end, odu, "Release")

    def _command(self, end, odu, command):
        reply = self._devices[end.device].call(xml.selector_command(end.selector, odu, command))
        require(reply.findtext(".//{*}status") == "Successful", f"{end.device} refused {command}")

    def groups(self):
        return side_by_side(self._group, self._service.ends)

    def _group(self, end):
        device = self._devices[end.device]
        wanted = (
            xml.change_interface(device.odus[port]) if port in device.odus else device.on_port(port)
            for port in end.ports
        )
        data = device.state(*wanted, xml.selector(end.selector))
        there, found = parse_configured(data), data.find("*/{*}protection-grps/{*}odu-sncp-pg")
        group = Group(
            [member.text for member in found.iterfind("{*}pg-interfaces")],
            *(text_at(found, leaf) for leaf in ("working-if", "active-if", "request-state")),
            {port: odu.name for port in end.ports for odu in there.on(device.ports.place(port), "odu")},
        )
        device.odus = group.odus
        require(not group.request_state.startswith(("LOP-", "FS-")), f"an operator's command stands at {end.device}")
        return group

    def _interfaces(self, device, port):
        return xml.NewInterfaces(False, port, device.ports.place(port), self._path.slots, self._mode, self._path.name)

    def _connection(self, hop, destination):
        return f"{hop.ports[hop.ports[0] == destination]}-{destination}-{self._path.slots}"

    def _connection_filters(self, hop):
        names = (self._connection(hop, port) for port in hop.ports)
        return [xml.node("roadm-connections", xml.leaf("connection-name", name)) for name in names]


def standby_of(plant, service):
    """The other way round the ring, in the same slots."""
    links = [link for link in plant.topology.links.values() if link.name not in service.route]
    links.sort(key=lambda link: plant.site_of(service.a.device) not in (link.a, link.z))
    return plant.found_lightpath(service, service, 1).model_copy(update={"route": tuple(link.name for link in links)})
