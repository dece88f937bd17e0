"""Reading and writing the line ports, switches and amplifiers of OpenConfig devices. All text is escaped."""

from typing import NamedTuple

from forelight.netconf.openroadm_edits import leaf, node
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import AMPLIFIER, APS, LINE_COMMON, PLATFORM, TERMINAL_DEVICE, Element, number, text_at

PATHS = ("PRIMARY", "SECONDARY")


class LineChannel(NamedTuple):
    """An optical channel, the port that it leaves by, and the logical channel that it carries."""

    name: str
    port: str
    is_enabled: bool
    frequency_mhz: float | None
    channel_index: str | None
    description: str


class ApsModule(NamedTuple):
    name: str
    active_path: str
    forced_path: str | None
    is_revertive: bool
    wait_to_restore_ms: int
    input_dbm: dict[str, float | None]


def _tree(name: str, namespace: str, *children: str) -> str:
    return f'<{name} xmlns="{namespace}">{"".join(children)}</{name}>'


def components(*entries: str) -> str:
    return _tree("components", PLATFORM, *entries)


def optical_channel(name: str, setting: str) -> str:
    return node("component", leaf("name", name), _tree("optical-channel", TERMINAL_DEVICE, node("config", setting)))


def port_state(name: str, admin_state: str) -> str:
    optical_port = _tree("optical-port", LINE_COMMON, node("config", leaf("admin-state", admin_state)))
    return node("component", leaf("name", name), node("port", optical_port))


def _logical_channel(*children: str) -> str:
    return _tree("terminal-device", TERMINAL_DEVICE, node("logical-channels", node("channel", *children)))


def description(index: str, text: str) -> str:
    setting = leaf("description", text) if text else '<description nc:operation="delete"/>'
    return _logical_channel(leaf("index", index), node("config", setting))


def aps_module(*children: str) -> str:
    return _tree("aps", APS, node("aps-modules", node("aps-module", *children)))


def _setting(element: Element, container: str, name: str) -> str:
    """A device may show what it has set by itself in `state` alone."""
    return text_at(element, f"{container}config/{name}") or text_at(element, f"{container}state/{name}")


def read_lines(via: Session | Transaction) -> dict[str, LineChannel]:
    """By the name of the optical channel. Those of clients have no frequency, and are left out."""
    wanted = components(node("component", "<name/><port/>", _tree("optical-channel", TERMINAL_DEVICE)))
    data = via.get(wanted + _logical_channel("<index/><config/><logical-channel-assignments/>"))
    carried = {
        _setting(assignment, "", "optical-channel"): channel
        for channel in data.iterfind("{*}terminal-device/{*}logical-channels/{*}channel")
        for assignment in channel.iterfind("{*}logical-channel-assignments/{*}assignment")
    }
    parts = {text_at(part, "name"): part for part in data.iterfind("{*}components/{*}component")}
    lines = {}
    for name, part in parts.items():
        port, channel = _setting(part, "optical-channel/", "line-port"), carried.get(name)
        frequency_mhz = number(_setting(part, "optical-channel/", "frequency"))
        if port in parts and (frequency_mhz is not None or channel is not None):
            is_enabled = _setting(parts[port], "port/optical-port/", "admin-state") != "DISABLED"
            index = None if channel is None else text_at(channel, "index")
            text = "" if channel is None else text_at(channel, "config/description")
            lines[name] = LineChannel(name, port, is_enabled, frequency_mhz, index, text)
    return lines


def read_amplifier_ports(via: Session) -> dict[str, tuple[str, str]]:
    """The ingress and egress port of each amplifier. They are empty where the device does not say."""
    data = via.get(_tree("optical-amplifier", AMPLIFIER, "<amplifiers/>"))
    return {
        text_at(one, "name"): (text_at(one, "state/ingress-port"), text_at(one, "state/egress-port"))
        for one in data.iterfind("{*}optical-amplifier/{*}amplifiers/{*}amplifier")
    }


def read_aps_modules(via: Session | Transaction, name: str | None = None) -> dict[str, ApsModule]:
    data = via.get(aps_module(leaf("name", name) if name else ""))
    modules = map(_aps_module, data.iterfind("{*}aps/{*}aps-modules/{*}aps-module"))
    return {module.name: module for module in modules}


def _aps_module(element: Element) -> ApsModule:
    # A force from the front panel shows in `state` alone.
    forces = (text_at(element, f"{container}/force-to-port") for container in ("config", "state"))
    return ApsModule(
        name=text_at(element, "name"),
        active_path=text_at(element, "state/active-path").rpartition(":")[2],
        forced_path=next((path for path in forces if path in PATHS), None),
        is_revertive=_setting(element, "", "revertive") == "true",
        wait_to_restore_ms=int(number(text_at(element, "config/wait-to-restore-time")) or 0),
        input_dbm={
            path: number(text_at(element, f"ports/line-{path.lower()}-in/state/optical-power/instant"))
            for path in PATHS
        },
    )
