"""An OpenROADM device: turns its configuration into lasers, cross-connects and selectors, and reports on them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from xml.sax.saxutils import escape

from forelight.emulator.client_port import ClientPort, Way
from forelight.emulator.datastore import Changes, Datastore, Key
from forelight.emulator.device import Habits
from forelight.emulator.fibre import NO_LIGHT_DBM
from forelight.emulator.openroadm import objects, rules
from forelight.emulator.openroadm.monitoring import AlarmList, DeviceAlarm, PmWriter
from forelight.emulator.openroadm.releases import ALARM, DEVICE, PM, PROTECTION, Release
from forelight.emulator.openroadm.rules import (
    CONNECTION,
    ETHERNET,
    GROUP,
    INTERFACE,
    OCH,
    ODU,
    ODU_CONNECTION,
    OTU,
    PACK,
)
from forelight.emulator.optics import Control, CrossConnect, Entry, Optics
from forelight.emulator.selector import Command, EmulatedSelector
from forelight.emulator.span_end import SpanEnd
from forelight.emulator.timeline import Stage
from forelight.emulator.transceiver import SignalCondition, Transceiver
from forelight.emulator.xmltree import Node, RpcError, filtered, names, parse
from forelight.network.inventory import Device

_COMMANDS: dict[str, Command | None] = {
    "Manual-Switch": "manual",
    "Force-Switch": "force",
    "Lock-Out-Protect": "lockout",
    "Release": None,
}
_CAUSES = {
    "manual": ("manualSwitchAwayFromWork", "manualSwitchAwayFromProtect"),
    "force": ("forcedSwitchAwayFromWorking", "forcedSwitchAwayFromProtect"),
    "lockout": ("lockoutOfProtection", "lockoutOfProtection"),
}
_REQUEST_STATES = {"manual": "MS-NE", "force": "FS-NE", "lockout": "LOP-NE"}
_DEFECTS = {SignalCondition.DARK: (OCH, "lossOfSignal"), SignalCondition.UNLOCKED: (OTU, "lossOfFrame")}
_FADED_DBM = -60.0


class OpenRoadmModel:
    streams: tuple[str, ...] = ("NETCONF", "OPENROADM")

    def __init__(
        self,
        device: Device,
        release: Release,
        optics: Optics,
        span_ends: dict[str, SpanEnd],
        line_ports: dict[str, Transceiver],
        add_drop_points: Sequence[str],
        clients: Mapping[str, ClientPort],
        wired_ports: Collection[str],
    ) -> None:
        self.release = release
        self.modules = release.modules
        self.store = Datastore(rules.LAYOUT)
        self.habits = Habits()
        self.selectors: dict[str, EmulatedSelector] = {}
        self.notify: Callable[[str], None] = lambda _: None
        self.span_loss_db = {point: end.loss_db for point, end in span_ends.items()}
        self._device, self._optics, self._timeline = device, optics, optics.timeline
        self._span_ends, self._line_ports = span_ends, line_ports
        self.wired_ports = wired_ports
        self._clients, self._wires = clients, {objects.client_of(port): line_ports[port] for port in wired_ports}
        points = *span_ends, *line_ports, *add_drop_points, *clients
        self._points = {objects.hardware_of(point): point for point in points}
        self._interfaces: dict[str, dict[str, str]] = {point: {} for point in self._points.values()}
        self._layers: dict[str, dict[str, str]] = {point: {} for point in line_ports}
        self._connections: dict[str, CrossConnect] = {}
        self._members: dict[Transceiver, str] = {}
        """The ODU with which each line port last joined a group."""
        self._switches_told: dict[EmulatedSelector, int] = {}
        self._alarms = AlarmList(release.node_id(device.name), lambda content: self.notify(content))
        self._last_pm = (float("nan"), "")
        for port in line_ports.values():
            port.watchers[partial(self._report_port, port)] = Stage.SELECTORS
        fitted = objects.equipment(release, device, self._points.values(), self.span_loss_db)
        self.provision(objects.as_changes([*fitted, *objects.wires(wired_ports)]))

    def provision(self, changes: Changes) -> None:
        self.changed(self.store.apply(changes))

    def check_entry(self, entry: Node) -> None:
        rules.check_values(entry, self.release)

    def check(self, changes: Changes) -> None:
        rules.check_changes(changes, self.store, self.release, self._points)

    def changed(self, before: Changes) -> None:
        for (table, name), old in before.items():
            if table == INTERFACE and old and self.store.get((table, name)) is None:
                point = self._points[rules.port_of(old)]
                del self._interfaces[point][name]
                self._update_line_port(point)
        affected: list[Key] = list(before)
        for key in affected:
            if key[0] == INTERFACE and (entry := self.store.get(key)):
                self._interfaces[self._points[rules.port_of(entry)]][key[1]] = rules.layer_of(entry)
                affected += self.store.users(key)
        for table, name in dict.fromkeys(affected):
            entry = self.store.get((table, name))
            if table == INTERFACE and entry:
                self._update_line_port(self._points[rules.port_of(entry)])
            elif table == CONNECTION:
                self._update_connection(name, entry)
            elif table == GROUP:
                self._update_selector(name, entry)
        for point, client in self._clients.items():
            client.lead_to(self._way_from(point))

    def restart(self) -> None:
        for port in self._line_ports.values():
            port.reset_counters()
        for selector in self.selectors.values():
            if selector.command == "manual":
                selector.obey(None, None)

    def with_state(self, entry: Node) -> Node:
        if entry.name == "info":
            made = {"vendor": "Forelight", "model": f"emulated {self._device.role}", "serial-id": self._device.name}
            return entry.with_leaves(made | {"openroadm-version": self.release.version})
        if entry.name == INTERFACE:
            port = self._line_ports.get(self._points[rules.port_of(entry)])
            is_up = self._in_service(entry.get("name")) and (port is None or port.condition is SignalCondition.GOOD)
            return entry.with_leaves({"operational-state": "inService" if is_up else "outOfService"})
        if entry.name == "shared-risk-group":
            return entry.with_leaves({"wavelength-duplication": "one-per-degree"})
        if entry.name == PACK:
            ports = (self._port_with_state(entry, part) if part.name == "ports" else part for part in entry.children)
            return entry._replace(children=tuple(ports))
        if entry.name == CONNECTION and self.release.name == "18.0":
            return entry.with_leaves({"actual-control-mode": entry.get("opticalControlMode") or "off"})
        if entry.name == GROUP and (selector := self.selectors[entry.get("name")]).active:
            shown = selector.active_before(self.habits.selector_lag_s)
            state = {"active-if": self._members[shown]} if shown else {}
            if self.release.name == "18.0":
                state["request-state"] = _request_state(selector)
            return entry.with_leaves(state)
        return entry

    def state(self, patterns: Sequence[Node] | None) -> str:
        trees = []
        for namespace, name, write in (
            (PM, "current-pm-list", self._pm),
            (ALARM, "active-alarm-list", self._alarms.xml),
        ):
            own = [pattern for pattern in patterns or () if names(pattern, namespace, name)]
            if patterns is None or any(not pattern.children for pattern in own):
                trees.append(write())
            elif own and (chosen := filtered(parse(write()), own, rules.KEYS)):
                trees.append(chosen.xml())
        return "".join(trees)

    def call(self, rpc: Node) -> str:
        if rpc[:2] != (PROTECTION, "odu-sncp-protection-switch"):
            raise RpcError("operation-not-supported", f"this device has no operation {rpc.name}")
        if rpc.get("switch-command") not in _COMMANDS:
            raise RpcError("invalid-value", f"switch-command is one of {', '.join(_COMMANDS)}")
        refusal = self._switch(rpc.get("protection-group"), rpc.get("pg-interface"), rpc.get("switch-command"))
        status = f'<status xmlns="{PROTECTION}">{"Failed" if refusal else "Successful"}</status>'
        return status + (f'<status-message xmlns="{PROTECTION}">{escape(refusal)}</status-message>' if refusal else "")

    def _switch(self, group: str, interface: str, command_name: str) -> str | None:
        selector, command = self.selectors.get(group), _COMMANDS[command_name]
        if selector is None or not selector.members:
            return f"there is no protection group {group}"
        target = next((port for port in selector.members if self._members[port] == interface), None)
        if target is None:
            return f"{interface} is not in protection group {group}"
        if self.habits.names_interface_to_leave:
            target = next((port for port in selector.members if port is not target), None)
        if selector.obey(command, target):
            return None
        if selector.command in ("force", "lockout"):
            return f"a {selector.command} command stands"
        return "the interface to take has no good signal"

    def _pm(self) -> str:
        now_s, refresh_s = self._timeline.now_s, self.habits.refresh_s
        if refresh_s and now_s // refresh_s == self._last_pm[0]:
            return self._last_pm[1]
        writer = PmWriter(self.release, now_s)
        for point, layers in self._layers.items():
            if OCH in layers:
                writer.add_line_port(
                    self._line_ports[point], layers[OCH], layers.get(OTU), self.habits.counter_refresh_s
                )
        for point, end in self._span_ends.items():
            if f"OTS-{point}" in self._interfaces[point]:
                writer.add_span_end(end, f"OTS-{point}")
        for name, connection in self._connections.items() if self.habits.levelling_s else ():
            entry = self.store.get((CONNECTION, name))
            if entry and (target := entry.get("target-output-power")):
                writer.add_channel(rules.ends_of(entry)[1], float(target) if connection.is_levelled else NO_LIGHT_DBM)
        text = writer.xml()
        if refresh_s:
            self._last_pm = now_s // refresh_s, text
        return text

    def _port_with_state(self, pack: Node, port: Node) -> Node:
        point = self._points[pack.get("circuit-pack-name"), port.get("port-name")]
        listed = (Node(DEVICE, "interfaces").with_leaves({"interface-name": name}) for name in self._interfaces[point])
        if point in self._line_ports and self.release.has_otsi:
            port = port.with_leaves({}, objects.port_capabilities(self.release, self._line_ports[point].mode))
        return port.with_leaves({"port-direction": "bidirectional", "operational-state": "inService"}, *listed)

    def _interface(self, name: str | None) -> Node:
        return self.store.get((INTERFACE, name or "")) or Node(DEVICE, INTERFACE)

    def _in_service(self, name: str | None) -> bool:
        entry = self._interface(name)
        return entry.get("administrative-state") == "inService" and all(map(self._in_service, rules.parents_of(entry)))

    def _update_line_port(self, point: str) -> None:
        if port := self._line_ports.get(point):
            layers = {layer: name for name, layer in self._interfaces[point].items()}
            if layers.get(OTU) != self._layers[point].get(OTU):
                port.reset_counters()
            self._layers[point] = layers
            och = self._interface(layers.get(OCH))
            port.transmit_dbm = float(rules.laser_setting(och, "transmit-power") or 0)
            # An `och` with OTU4 has no room for more than 100G. Release 2.2.1 has nothing else.
            has_room = (rules.kind_of(och) == rules.OTSI) == objects.needs_otsi(self.release, port.mode)
            port.is_framed = has_room and self._in_service(layers.get(rules.INNER_ODU) or layers.get(ODU))
            is_on = self._in_service(layers.get(OCH)) and port.transmit_dbm > _FADED_DBM
            self._optics.tune(port, rules.megahertz(rules.laser_setting(och, "frequency")) if is_on else None)

    def _way_from(self, client: str) -> Way | None:
        layers = {layer: name for name, layer in self._interfaces[client].items()}
        if client in self._wires:
            return self._wires[client] if self._in_service(layers.get(ETHERNET)) else None
        if not self._in_service(own := layers.get(ODU, "")):
            return None
        joined = set()
        for key in self.store.users((INTERFACE, own)):
            if key[0] == ODU_CONNECTION and (connection := self.store.get(key)):
                source, destination = rules.ends_of(connection)
                joined.add((source, destination))
                if connection.get("direction") != "unidirectional":
                    joined.add((destination, source))
        for far in sorted(far for near, far in joined if near == own and (far, own) in joined):
            groups = (self.selectors[name] for table, name in self.store.users((INTERFACE, far)) if table == GROUP)
            return next(groups, None) or self._line_ports.get(self._points[rules.port_of(self._interface(far))])
        return None

    def _update_connection(self, name: str, entry: Node | None) -> None:
        route: tuple[Entry, str] | None = None
        if entry:
            ends = [self._interface(end) for end in rules.ends_of(entry)]
            source, destination = (self._points[rules.port_of(end)] for end in ends)
            frequency_mhz, exit_mhz = (rules.megahertz(end.get("nmc-ctp", "frequency")) for end in ends)
            if frequency_mhz == exit_mhz and self._device.role == "roadm":
                route = Entry(str(self._device.site), source, frequency_mhz), destination
        standing = self._connections.get(name)
        if standing and (standing.entry, standing.exit_port) != route:
            self._optics.disconnect(self._connections.pop(name))
        if entry and route:
            if name not in self._connections:
                self._connections[name] = self._optics.connect(*route)
                self._connections[name].levelling_s = self.habits.levelling_s
            self._optics.set_control(self._connections[name], self._control(entry, route[1] in self._span_ends))

    def _control(self, connection: Node, is_degree_bound: bool) -> Control:
        mode, target = connection.get("opticalControlMode"), connection.get("target-output-power")
        is_faded = bool(target) and float(target) <= _FADED_DBM
        if mode in ("", "off") or is_faded or not all(map(self._in_service, rules.ends_of(connection))):
            return "blocked"
        return "levelling" if mode == "power" and (target or not is_degree_bound) else "holding"

    def _update_selector(self, name: str, entry: Node | None) -> None:
        if name not in self.selectors:
            selector = self.selectors[name] = EmulatedSelector(self._device.name, name, self._timeline)
            selector.watchers[partial(self._report_selector, selector)] = Stage.WITNESS
        members = {
            odu: self._line_ports[self._points[rules.port_of(self._interface(odu))]]
            for odu in (entry.texts("pg-interfaces") if entry else ())
        }
        self._members.update((port, odu) for odu, port in members.items())
        self.selectors[name].configure(list(members.values()), members[entry.get("working-if")] if entry else None)

    def _report_port(self, port: Transceiver) -> None:
        layer, cause = _DEFECTS.get(port.condition, ("", ""))
        interface = self._layers[port.name].get(layer)
        alarm = DeviceAlarm("interface", interface, cause) if interface else None
        self._alarms.set(port, alarm, self._timeline.now_s)

    def _report_selector(self, selector: EmulatedSelector) -> None:
        on_working = selector.active is selector.working
        alarm = DeviceAlarm(GROUP, selector.name, _CAUSES[selector.command][on_working]) if selector.command else None
        self._alarms.set(selector, alarm, self._timeline.now_s)
        if selector.switches != self._switches_told.get(selector, 0):
            self._switches_told[selector] = selector.switches
            status = "switched-back-to-working" if on_working else "switched-to-protect"
            leaves = {"switch-status": status, "odu-sncp-pg-name": selector.name}
            self.notify(Node(PROTECTION, "odu-sncp-pg-switch-event").with_leaves(leaves).xml())


def _request_state(selector: EmulatedSelector) -> str:
    if selector.command:
        return _REQUEST_STATES[selector.command]
    if not all(port.received_client for port in selector.members):
        return "SF-NE"
    return "NR-NE" if selector.active is selector.working else "DNR-NE"
