"""A device's trees, as gNMI's paths and typed values."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from forelight.emulator.openconfig.model import KEYS, ROOT
from forelight.emulator.xmltree import Node
from forelight.gnmi.paths import Path, Step, local, matches, pb

Found = tuple[Path, Node]

_KINDS = {
    **dict.fromkeys(("instant", "target-output-power"), "decimal"),
    **dict.fromkeys(("frequency", "fec-uncorrectable-blocks", "in-octets", "out-octets", "in-errors"), "wide"),
    **dict.fromkeys(("index", "metric", "level-number", "wait-to-restore-time", "lag-speed", "min-links"), "whole"),
    **dict.fromkeys(("enabled", "revertive"), "boolean"),
}
_MODULES = {
    "platform/transceiver": "openconfig-platform-transceiver",
    "interfaces/ethernet": "openconfig-if-ethernet",
    "interfaces/aggregate": "openconfig-if-aggregate",
    "alarms/types": "openconfig-alarm-types",
    "optical-amplfier": "openconfig-optical-amplifier",
    "optical-transport-line-protection": "openconfig-transport-line-protection",
}


def step_of(node: Node) -> Step:
    keys = filter(None, map(node.child, sorted(KEYS.get(node.name, ()))))
    return Step(node.name, tuple((key.name, _text(key)) for key in keys))


def select(nodes: Iterable[Node], pattern: Path, above: Path = ()) -> Iterator[Found]:
    for node in nodes:
        if not pattern or matches(pattern[0], step_of(node)):
            path = (*above, step_of(node))
            yield from select(node.children, pattern[1:], path) if len(pattern) > 1 else [(path, node)]


def leaves(path: Path, node: Node) -> Iterator[Found]:
    if not node.children and (node.text or node.name == "description"):
        yield path, node
    for child in node.children:
        yield from leaves((*path, step_of(child)), child)


def typed(node: Node, encoding: int) -> Any:
    """In PROTO, only a leaf has a value."""
    if encoding != pb.PROTO:
        return pb.TypedValue(json_ietf_val=json.dumps(as_json(node, ""), separators=(",", ":")).encode())
    kind = _kind(node)
    if kind == "decimal":
        return pb.TypedValue(double_val=float(node.text))
    if kind == "boolean":
        return pb.TypedValue(bool_val=node.text == "true")
    return pb.TypedValue(uint_val=int(node.text)) if kind else pb.TypedValue(string_val=_text(node))


def suits(leaf: str, value: Any) -> bool:
    """Whether a value that is written to a leaf is of its type."""
    sample, kind = Node("", leaf, "1"), value.WhichOneof("value")
    if kind not in ("json_ietf_val", "json_val"):
        return bool(kind == typed(sample, pb.PROTO).WhichOneof("value"))
    try:
        given = json.loads(getattr(value, kind))
    except (ValueError, RecursionError):
        return False
    return isinstance(given, dict) or type(given) is type(as_json(sample, ""))


def as_json(node: Node, outer_namespace: str) -> object:
    """RFC 7951: a name has its module where that changes, and numbers of 64 bits or with decimals are strings."""
    if node.children:
        members: dict[str, Any] = {}
        for child in node.children:
            name = child.name if child.namespace == outer_namespace else f"{_module(child.namespace)}:{child.name}"
            if child.name in KEYS and child.children:
                members.setdefault(name, []).append(as_json(child, child.namespace))
            elif child.children or any(leaves((), child)):
                members[name] = as_json(child, child.namespace)
        return members
    if node.prefix:
        return f"{_module(node.prefix[1])}:{_text(node)}"
    kind = _kind(node)
    return int(node.text) if kind == "whole" else node.text == "true" if kind == "boolean" else node.text


def _kind(leaf: Node) -> str | None:
    return "whole" if leaf.name == "identifier" and leaf.text.isdecimal() else _KINDS.get(leaf.name)


def _text(leaf: Node) -> str:
    return local(leaf.text) if leaf.prefix else leaf.text


def _module(namespace: str) -> str:
    own = namespace.removeprefix(ROOT)
    return local(namespace) if own == namespace else _MODULES.get(own, f"openconfig-{own}")
