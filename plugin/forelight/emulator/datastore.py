"""A configuration as tables of entries, so that an edit or a keyed read costs the same however full the device is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from forelight.emulator.xmltree import ListKeys, Node, RpcError, edited, filtered, names

Key = tuple[str, str]
"""A table, and the name of an entry in it."""
Changes = dict[Key, Node | None]
"""None deletes."""


class Claim(NamedTuple):
    """A range of something that no two entries may share."""

    resource: str
    low: float = 0
    high: float = 1


class Branch(NamedTuple):
    """A container of further branches or, without any, a table: a list with one key, or a single container."""

    namespace: str
    name: str
    branches: tuple["Branch", ...] = ()
    is_state: bool = False
    """It is no part of the configuration."""


class ListLayout(NamedTuple):
    roots: tuple[Branch, ...]
    keys: ListKeys
    references: Callable[[Node], Iterable[Key]]
    claims: Callable[[Node], Iterable[Claim]]
    place: Callable[[Node], tuple[str, ...] | None]
    """A second way to look entries up. It is given entries, and filters for them."""


class Datastore:
    def __init__(self, layout: ListLayout) -> None:
        self.layout = layout
        self._tables: dict[str, dict[str, Node]] = defaultdict(dict)
        self._users: dict[Key, dict[Key, None]] = {}
        self._claims: dict[str, dict[Key, Claim]] = {}
        self._placed: dict[tuple[str, ...], dict[Key, None]] = {}

    def get(self, key: Key, pending: Mapping[Key, Node | None] | None = None) -> Node | None:
        return pending[key] if pending and key in pending else self._tables[key[0]].get(key[1])

    def users(self, key: Key) -> Iterable[Key]:
        """The entries that refer to `key`."""
        return self._users.get(key, ())

    def snapshot(self) -> Changes:
        return {(table, name): node for table, entries in self._tables.items() for name, node in entries.items()}

    def changes_for(self, config: Node, default_operation: str, pending: Changes) -> Changes:
        """What an `edit-config` would change, on top of `pending`."""
        changes: Changes = {}
        for key, edit, operation in self._edits(config, self.layout.roots, default_operation):
            old = changes[key] if key in changes else self.get(key, pending)
            changes[key] = edited(old, edit, operation, self.layout.keys)
        return changes

    def check(self, changes: Changes) -> None:
        """Refuse changes that leave a reference dangling, or claim what is taken."""
        claimed: dict[str, dict[Key, Claim]] = defaultdict(dict)
        for key, node in changes.items():
            if node is None:
                if user := next((user for user in self.users(key) if user not in changes), None):
                    raise _dangling(user, key)
                continue
            for target in self.layout.references(node):
                if self.get(target, changes) is None:
                    raise _dangling(key, target)
            for claim in self.layout.claims(node):
                standing = (item for item in self._claims.get(claim.resource, {}).items() if item[0] not in changes)
                for rival, held in (*standing, *claimed[claim.resource].items()):
                    if claim.low < held.high and held.low < claim.high:
                        raise RpcError("operation-failed", f"{key[1]} clashes with {rival[1]} over {claim.resource}")
                claimed[claim.resource][key] = claim

    def apply(self, changes: Changes) -> Changes:
        """Returns the changes that would undo these."""
        undo = {key: self.get(key) for key in changes}
        for key, node in changes.items():
            if old := undo[key]:
                _forget(self._placed, self.layout.place(old), key)
                for target in self.layout.references(old):
                    _forget(self._users, target, key)
                for claim in self.layout.claims(old):
                    _forget(self._claims, claim.resource, key)
            if node is None:
                self._tables[key[0]].pop(key[1], None)
                continue
            self._tables[key[0]][key[1]] = node
            if place := self.layout.place(node):
                self._placed.setdefault(place, {})[key] = None
            for target in self.layout.references(node):
                self._users.setdefault(target, {})[key] = None
            for claim in self.layout.claims(node):
                self._claims.setdefault(claim.resource, {})[key] = claim
        return undo

    def read(
        self,
        patterns: Sequence[Node] | None,
        pending: Changes,
        dress: Callable[[Node], Node] | None,
        *,
        ordered: bool = False,
    ) -> str:
        """The XML that a subtree filter selects, or all of it. `dress` adds an entry's state."""
        return "".join(node.xml() for node in self.trees(patterns, pending, dress, ordered))

    def trees(
        self, patterns: Sequence[Node] | None, pending: Changes, dress: Callable[[Node], Node] | None, ordered: bool
    ) -> list[Node]:
        def branch_nodes(branch: Branch, outer: Sequence[Node] | None) -> Iterator[Node]:
            own = [part for part in outer or () if names(part, branch.namespace, branch.name)]
            if (outer is not None and not own) or (branch.is_state and not dress):
                return
            whole = outer is None or any(not part.children for part in own)
            if branch.branches:
                inner = None if whole else [child for part in own for child in part.children]
                if children := tuple(node for below in branch.branches for node in branch_nodes(below, inner)):
                    yield Node(branch.namespace, branch.name, "", children)
                return
            by_name: dict[str, list[Node]] = defaultdict(list)
            for part in own:
                place = None if pending or self._name_of(part) else self.layout.place(part)
                for name in [name for _, name in self._placed.get(place, ())] if place else [self._name_of(part)]:
                    by_name[name].append(part)
            unkeyed = by_name.pop("", [])
            entries = self._names_in(branch.name, pending) if whole or unkeyed else list(by_name)
            for name in sorted(entries) if ordered else entries:
                if node := self.get((branch.name, name), pending):
                    node = dress(node) if dress else node
                    if chosen := node if whole else filtered(node, unkeyed + by_name[name], self.layout.keys):
                        yield chosen

        return [node for root in self.layout.roots for node in branch_nodes(root, patterns)]

    def _names_in(self, table: str, pending: Changes) -> list[str]:
        return list(dict.fromkeys([*self._tables[table], *(name for kind, name in pending if kind == table)]))

    def _name_of(self, entry: Node) -> str:
        return entry.get(self.layout.keys[entry.name][0]) if entry.name in self.layout.keys else ""

    def _edits(self, parent: Node, branches: Sequence[Branch], inherited: str) -> Iterator[tuple[Key, Node, str]]:
        for edit in parent.children:
            branch = next((one for one in branches if (one.namespace, one.name) == edit[:2]), None)
            if branch is None:
                raise RpcError("unknown-element", f"{parent.name} has no {edit.name} in namespace {edit.namespace!r}")
            if branch.branches:
                operation = edit.operation or inherited
                if operation not in ("merge", "none"):
                    raise RpcError("operation-not-supported", f"cannot {operation} the whole of {edit.name}")
                yield from self._edits(edit, branch.branches, operation)
            elif edit.name in self.layout.keys and not self._name_of(edit):
                raise RpcError("missing-element", f"{edit.name} needs its key, {self.layout.keys[edit.name][0]}")
            else:
                yield (edit.name, self._name_of(edit)), edit, inherited


def _dangling(user: Key, target: Key) -> RpcError:
    return RpcError("data-missing", f"{' '.join(user)} needs {' '.join(target)}", app_tag="instance-required")


def _forget(index: dict[Any, dict[Key, Any]], place: object, key: Key) -> None:
    index.get(place, {}).pop(key, None)
    if not index.get(place):
        index.pop(place, None)
