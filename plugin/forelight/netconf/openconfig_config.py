"""Reading and writing the components, protection switches and amplifiers of OpenConfig devices. All text is escaped."""

from typing import NamedTuple

from lxml import etree

from forelight.netconf.openroadm_edits import leaf, node
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import (
    AMPLIFIER,
    APS,
    LINE_COMMON,
    NETCONF,
    PLATFORM,
    TERMINAL_DEVICE,
    Element,
    number,
    parse,
    text_at,
)

PATHS = ("PRIMARY", "SECONDARY")


class ApsModule(NamedTuple):
    name: str
    active_path: str
    forced_path: str | None
    is_revertive: bool
    wait_to_restore_ms: int
    input_dbm: dict[str, float | None]


def tree(name: str, namespace: str, *children: str) -> str:
    return f'<{name} xmlns="{namespace}">{"".join(children)}</{name}>'


def components(*entries: str) -> str:
    return tree("components", PLATFORM, *entries)


def optical_channel(name: str, leaves: str) -> str:
    return node("component", leaf("name", name), tree("optical-channel", TERMINAL_DEVICE, node("config", leaves)))


def port_state(name: str, admin_state: str) -> str:
    optical_port = tree("optical-port", LINE_COMMON, node("config", leaf("admin-state", admin_state)))
    return node("component", leaf("name", name), node("port", optical_port))


def logical_channel(*children: str) -> str:
    return tree("terminal-device", TERMINAL_DEVICE, node("logical-channels", node("channel", *children)))


def aps_module(*children: str) -> str:
    return tree("aps", APS, node("aps-modules", node("aps-module", *children)))


def merged(edits: str) -> str:
    """Several edits as one tree, in which no container and no list entry comes twice."""
    root = parse(f'<config xmlns:nc="{NETCONF}">{edits}</config>'.encode())
    _merge_twins(root)
    return "".join(etree.tostring(child, encoding="unicode") for child in root)


def _merge_twins(parent: Element) -> None:
    first: dict[tuple[object, str], Element] = {}
    for child in list(parent):
        twin = first.setdefault((child.tag, text_at(child, "name") or text_at(child, "index")), child)
        if twin is not child:
            twin.extend(child)
            parent.remove(child)
    for child in parent:
        _merge_twins(child)


def setting(element: Element, container: str, name: str) -> str:
    """A device may show what it has set by itself in `state` alone."""
    return text_at(element, f"{container}config/{name}") or text_at(element, f"{container}state/{name}")


def read_amplifier_ports(via: Session) -> dict[str, tuple[str, str]]:
    """The ingress and egress port of each amplifier. They are empty where the device does not say."""
    data = via.get(tree("optical-amplifier", AMPLIFIER, "<amplifiers/>"))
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
        is_revertive=setting(element, "", "revertive") == "true",
        wait_to_restore_ms=int(number(text_at(element, "config/wait-to-restore-time")) or 0),
        input_dbm={
            path: number(text_at(element, f"ports/line-{path.lower()}-in/state/optical-power/instant"))
            for path in PATHS
        },
    )
