"""The line ports of an OpenConfig device: those of a terminal device, and coherent optics in a router.

A pluggable has no line port of its own. Its light is turned on by its interfaces, its transceiver and its logical
channel together, of which each router shows some.
"""

from collections import defaultdict
from contextlib import suppress
from typing import Literal, NamedTuple

from forelight.errors import RefusedError
from forelight.netconf.openconfig_config import components, logical_channel, port_state, setting, tree
from forelight.netconf.openroadm_edits import leaf, node
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import INTERFACES, TERMINAL_DEVICE, TRANSCEIVER, Element, number, text_at

_LANES = "{*}transceiver/{*}physical-channels/{*}channel"


class Switch(NamedTuple):
    """Something that can turn a laser off."""

    kind: Literal["port", "interfaces", "transceiver", "logical channel"]
    names: tuple[str, ...]
    is_on: bool

    def turned(self, is_on: bool) -> str:
        state, enabled = "ENABLED" if is_on else "DISABLED", node("config", leaf("enabled", str(is_on).lower()))
        if self.kind == "interfaces":
            return tree(
                "interfaces", INTERFACES, *(node("interface", leaf("name", one), enabled) for one in self.names)
            )
        (name,) = self.names
        if self.kind == "logical channel":
            return logical_channel(leaf("index", name), node("config", leaf("admin-state", state)))
        if self.kind == "port":
            return components(port_state(name, state))
        return components(node("component", leaf("name", name), tree("transceiver", TRANSCEIVER, enabled)))


class Note(NamedTuple):
    """A description that belongs to a line port."""

    kind: Literal["logical channel", "assignment", "physical channel"]
    keys: tuple[str, ...]
    text: str

    def rewritten(self, text: str) -> str:
        config = node("config", leaf("description", text) if text else '<description nc:operation="delete"/>')
        inner = leaf("index", self.keys[-1]), config
        if self.kind == "logical channel":
            return logical_channel(*inner)
        if self.kind == "assignment":
            assignments = node("logical-channel-assignments", node("assignment", *inner))
            return logical_channel(leaf("index", self.keys[0]), assignments)
        optic = tree("transceiver", TRANSCEIVER, node("physical-channels", node("channel", *inner)))
        return components(node("component", leaf("name", self.keys[0]), optic))


class LineChannel(NamedTuple):
    """An optical channel, and the port or the transceiver that it leaves by."""

    name: str
    port: str
    frequency_mhz: float | None
    has_own_power: bool
    """Its operator has set a launch power, or it may be a pluggable, whose own default lies in its narrow range."""
    switches: tuple[Switch, ...]
    """The first is the one to turn it off with."""
    notes: tuple[Note, ...]
    """Of the logical channel and its assignment or, without those, of the physical channel."""

    @property
    def is_enabled(self) -> bool:
        return all(switch.is_on for switch in self.switches)


class _Optic(NamedTuple):
    name: str
    switches: list[Switch]
    notes: tuple[Note, ...]
    is_plugged_in: bool


def read_lines(via: Session | Transaction) -> dict[str, LineChannel]:
    """By the name of the optical channel. Those of clients have no frequency, and are left out."""
    wanted = components(node("component", "<name/><port/>", tree("optical-channel", TERMINAL_DEVICE)))
    data = via.get(wanted + logical_channel("<index/><config/><logical-channel-assignments/>"))
    carried = {
        setting(assignment, "", "optical-channel"): (channel, assignment)
        for channel in data.iterfind("{*}terminal-device/{*}logical-channels/{*}channel")
        for assignment in channel.iterfind("{*}logical-channel-assignments/{*}assignment")
    }
    parts = {text_at(part, "name"): part for part in data.iterfind("{*}components/{*}component")}
    lines, optics = {}, None
    for name, part in parts.items():
        frequency_mhz = number(setting(part, "optical-channel/", "frequency"))
        if frequency_mhz is None and name not in carried:
            continue
        port, notes = setting(part, "optical-channel/", "line-port"), tuple[Note, ...]()
        has_own_power, switches = bool(text_at(part, "optical-channel/config/target-output-power")), list[Switch]()
        if name in carried:
            notes, switches = _of_logical_channel(*carried[name])
        admin_state = setting(parts[port], "port/optical-port/", "admin-state") if port in parts else ""
        if not (admin_state and has_own_power) and optics is None:
            optics = _read_optics(via)
        has_own_power |= not admin_state or name in (optics or ())
        if not admin_state and optics and (optic := optics.get(name)):
            if not optic.is_plugged_in:
                continue
            port, notes, switches = port or optic.name, notes or optic.notes, optic.switches + switches
        elif admin_state or (port in parts and not switches):
            switches = [Switch("port", (port,), admin_state != "DISABLED")]
        if port or name in carried:
            lines[name] = LineChannel(name, port or name, frequency_mhz, has_own_power, tuple(switches), notes)
    return lines


def optic_parts(data: Element) -> dict[str, tuple[Element, Element | None]]:
    """By the name of what is inside a pluggable: the component of its transceiver, and its physical channel."""
    parts = data.findall("{*}components/{*}component")
    optics = {text_at(part, "name"): part for part in parts if part.find("{*}transceiver") is not None}
    found: dict[str, tuple[Element, Element | None]] = {}
    for optic in optics.values():
        for lane in optic.iterfind(_LANES):
            if name := setting(lane, "", "associated-optical-channel"):
                found.setdefault(name, (optic, lane))
    for part in parts:
        if (parent := optics.get(text_at(part, "state/parent"))) is not None:
            found.setdefault(text_at(part, "name"), (parent, parent.find(_LANES)))
    return found


def _of_logical_channel(channel: Element, assignment: Element) -> tuple[tuple[Note, ...], list[Switch]]:
    index, admin_state = text_at(channel, "index"), text_at(channel, "config/admin-state")
    notes = (
        Note("logical channel", (index,), text_at(channel, "config/description")),
        Note("assignment", (index, text_at(assignment, "index")), text_at(assignment, "config/description")),
    )
    return notes, [Switch("logical channel", (index,), admin_state != "DISABLED")] if admin_state else []


def _read_optics(via: Session | Transaction) -> dict[str, _Optic]:
    """A device that has no such models may refuse to be asked."""
    optics: dict[str, _Optic] = {}
    enabled: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    with suppress(RefusedError):
        of_interface = "<name/><config><enabled/></config>", node("state", tree("transceiver", TRANSCEIVER))
        data = via.get(tree("interfaces", INTERFACES, node("interface", *of_interface)))
        for one in data.iterfind("{*}interfaces/{*}interface"):
            enabled[text_at(one, "state/transceiver")][text_at(one, "name")] = text_at(one, "config/enabled") != "false"
    with suppress(RefusedError):
        data = via.get(
            components(node("component", "<name/><state><parent/><empty/></state>", tree("transceiver", TRANSCEIVER)))
        )
        parts = data.iterfind("{*}components/{*}component")
        empty = {text_at(part, "name") for part in parts if text_at(part, "state/empty") == "true"}
        for channel, (optic, lane) in optic_parts(data).items():
            name, switches = text_at(optic, "name"), []
            if interfaces := enabled.get(name):
                switches.append(Switch("interfaces", tuple(interfaces), any(interfaces.values())))
            if is_powered := setting(optic, "transceiver/", "enabled"):
                switches.append(Switch("transceiver", (name,), is_powered != "false"))
            notes = [
                Note("physical channel", (name, text_at(one, "index")), text_at(one, "config/description"))
                for one in ([] if lane is None else [lane])
            ]
            is_plugged_in = empty.isdisjoint((name, text_at(optic, "state/parent")))
            optics[channel] = _Optic(name, switches, tuple(notes), is_plugged_in)
    return optics
