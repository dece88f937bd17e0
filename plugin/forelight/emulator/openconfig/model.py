"""What the OpenConfig devices share: fixed lists of entries, each with `config` and a `state` that repeats it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from forelight.emulator.datastore import Branch, Changes, Datastore, ListLayout
from forelight.emulator.device import Habits
from forelight.emulator.selector import EmulatedSelector
from forelight.emulator.timeline import Timeline
from forelight.emulator.xmltree import Node, RpcError, edited, value_of

ROOT = "http://openconfig.net/yang/"
PLATFORM = ROOT + "platform"
TRANSPORT_TYPES = ROOT + "transport-types"
COMPONENT = "component"
COMPONENTS = Branch(PLATFORM, "components", (Branch(PLATFORM, COMPONENT),))

KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((COMPONENT, "aps-module", "amplifier", "network-instance"), ("name",)),
    **dict.fromkeys(("channel", "assignment"), ("index",)),
    "protocol": ("identifier", "name"),
    "interface": ("name", "interface-id", "id"),  # Three lists have this name, each with one of these keys.
    "alarm": ("id",),
    "area": ("identifier",),
    "level": ("level-number",),
    "af": ("afi-name", "safi-name"),
    "adjacency": ("system-id",),
    "neighbor": ("router-id",),
}

Leaves = Mapping[str, str]


def module(path: str, name: str, revision: str) -> str:
    return f"{ROOT}{path}?module=openconfig-{name}&revision={revision}"


PLATFORM_MODULE = module("platform", "platform", "2025-07-15")


def configured(namespace: str, name: str, leaves: Leaves, *more: Node) -> Node:
    """A container or list entry with `leaves` in its `config`. An entry's key stands outside it, too."""
    keys = {key: leaves[key] for key in KEYS.get(name, ())}
    return Node(namespace, name).with_leaves(keys, Node(namespace, "config").with_leaves(leaves), *more)


def identity(namespace: str, leaf: str, owner: str, value: str) -> Node:
    return Node(namespace, leaf, f"x:{value}", prefix=("x", owner))


def gauges(namespace: str, values: Leaves) -> list[Node]:
    return [Node(namespace, name).with_leaves({"instant": text}) for name, text in values.items()]


def stated(node: Node, extras: Mapping[str, Sequence[Node]]) -> Node:
    """Each `config` gets a `state` beside it, with what `extras` has under the name of their container."""
    children = [child if child.name == "config" else stated(child, extras) for child in node.children]
    if config := node.child("config"):
        children.append(Node(node.namespace, "state", "", (*config.children, *extras.get(node.name, ()))))
    return node._replace(children=tuple(children))


class OpenConfigModel:
    streams: tuple[str, ...] = ("NETCONF",)
    modules: tuple[str, ...]
    settable: ClassVar[Leaves] = {}
    """The pattern of each leaf that an edit may change."""

    def __init__(self, timeline: Timeline, roots: tuple[Branch, ...], entries: Iterable[Node]) -> None:
        self.store = Datastore(ListLayout(roots, KEYS, lambda _: (), lambda _: (), lambda _: None))
        self.habits = Habits()
        self.selectors: dict[str, EmulatedSelector] = {}
        self.notify: Callable[[str], None] = lambda _: None
        self._timeline = timeline
        self.store.apply({(entry.name, entry.get(KEYS[entry.name][0])): entry for entry in entries})

    def set(self, edit: Node) -> None:
        """Merge into an entry, as someone at the device's own console would."""
        key = edit.name, edit.get(KEYS[edit.name][0])
        self.changed(self.store.apply({key: edited(self.store.get(key), edit, "merge", KEYS)}))

    def check_entry(self, entry: Node) -> None:
        for path, text in _leaves(entry):
            if path[-1] in self.settable and not re.fullmatch(self.settable[path[-1]], text, re.ASCII | re.DOTALL):
                raise RpcError("invalid-value", f"this device does not take {text!r} for {path[-1]}")

    def check(self, changes: Changes) -> None:
        for key, entry in changes.items():
            old = self.store.get(key)
            if entry is None or old is None or self._fixed_part(entry) != self._fixed_part(old):
                raise RpcError("operation-not-supported", f"{' '.join(key)} is fixed equipment")

    def changed(self, before: Changes) -> None:
        """Equipment with nothing to set has nothing to follow."""

    def with_state(self, entry: Node) -> Node:
        return stated(entry, {})

    def state(self, patterns: Sequence[Node] | None) -> str:
        return ""

    def call(self, rpc: Node) -> str:
        raise RpcError("operation-not-supported", f"this device has no operation {rpc.name}")

    def restart(self) -> None:
        """Most of these devices keep nothing but their configuration."""

    def _entry(self, table: str, name: str) -> Node:
        return self.store.get((table, name)) or Node("", table)

    def _fixed_part(self, entry: Node) -> dict[tuple[str, ...], str]:
        """A `config` that an edit has emptied is as good as none."""
        leaves = ((path, text) for path, text in _leaves(entry) if path[-1] != "config")
        return {path: text for path, text in leaves if path[-1] not in self.settable or path[-3] != "config"}


def _leaves(node: Node, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each leaf's text, by its path, in which a namespace comes before each name."""
    path = (*above, node.namespace, node.name)
    if not node.children:
        yield path, value_of(node)
    for child in node.children:
        yield from _leaves(child, path)
