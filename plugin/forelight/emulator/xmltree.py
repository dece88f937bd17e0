"""Immutable XML data trees, with NETCONF's merge (RFC 6241, 7.2) and subtree filter (section 6)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

BASE = "urn:ietf:params:xml:ns:netconf:base:1.0"
_OPERATION = f"{{{BASE}}}operation"
OPERATIONS = ("merge", "replace", "create", "delete", "remove", "none")

ListKeys = Mapping[str, tuple[str, ...]]
"""The key leaves of each list. A leaf-list has none: its value is its key."""


class RpcError(Exception):
    def __init__(self, tag: str, message: str, *, app_tag: str = "", info: str = "") -> None:
        super().__init__(message)
        self.tag, self.app_tag, self.info = tag, app_tag, info

    def xml(self) -> str:
        layer = "protocol" if self.tag in ("lock-denied", "in-use", "operation-not-supported") else "application"
        return (
            f"<rpc-error><error-type>{'rpc' if self.tag == 'malformed-message' else layer}</error-type>"
            f"<error-tag>{self.tag}</error-tag><error-severity>error</error-severity>"
            + (f"<error-app-tag>{self.app_tag}</error-app-tag>" if self.app_tag else "")
            + f'<error-message xml:lang="en">{escape(str(self))}</error-message>'
            + (f"<error-info>{self.info}</error-info>" if self.info else "")
            + "</rpc-error>"
        )


class Node(NamedTuple):
    namespace: str
    name: str
    text: str = ""
    children: tuple["Node", ...] = ()
    prefix: tuple[str, str] | None = None
    """The prefix that the text uses, and its namespace."""
    operation: str | None = None

    def child(self, name: str) -> "Node | None":
        for child in self.children:
            if child.name == name:
                return child
        return None

    def get(self, name: str, *below: str) -> str:
        """The text at a path, or nothing."""
        for child in self.children:
            if child.name == name:
                return child.get(*below) if below else child.text
        return ""

    def texts(self, name: str) -> list[str]:
        return [child.text for child in self.children if child.name == name]

    def with_leaves(self, leaves: Mapping[str, str], *more: "Node") -> "Node":
        added = (Node(self.namespace, name, text) for name, text in leaves.items())
        return self._replace(children=(*self.children, *added, *more))

    def xml(self, outer_namespace: str = "") -> str:
        start = self.name if self.namespace == outer_namespace else f"{self.name} xmlns={quoteattr(self.namespace)}"
        if self.prefix:
            start += f" xmlns:{self.prefix[0]}={quoteattr(self.prefix[1])}"
        # Leaves, and the entries of a long list, rarely change between two reads.
        is_long = len(self.children) > _LONG_LIST
        parts = [
            (Node.xml if one.children and not is_long else _kept_xml)(one, self.namespace) for one in self.children
        ]
        return f"<{start}>{''.join(parts) or escape(self.text)}</{self.name}>"


_LONG_LIST = 24
_kept_xml = lru_cache(maxsize=16_384)(Node.xml)


def parse_element(document: bytes | str) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(document, parser)
    except etree.XMLSyntaxError as error:
        raise RpcError("malformed-message", f"not well-formed XML: {error}") from None
    if root.getroottree().docinfo.doctype:
        raise RpcError("malformed-message", "NETCONF allows no document type declaration")
    return root


def to_node(element: etree._Element) -> Node:
    operation = element.get(_OPERATION) if element.keys() else None
    if len(element):
        return Node(*_leaf(str(element.tag), "")[:3], tuple([to_node(child) for child in element]), None, operation)
    leaf = _leaf(str(element.tag), element.text)
    prefix, colon, _ = leaf.text.lstrip("/").partition(":")
    meaning = element.nsmap.get(prefix) if colon else None
    if meaning or operation is not None:
        return Node(*leaf[:4], (prefix, meaning) if meaning else None, operation)
    return leaf


@lru_cache(maxsize=4096)
def _leaf(tag: str, text: str | None) -> Node:
    namespace, _, name = tag.rpartition("}")
    return Node(namespace[1:], name, (text or "").strip())


def parse(document: bytes | str) -> Node:
    return to_node(parse_element(document))


def edited(old: Node | None, edit: Node, inherited: str, keys: ListKeys) -> Node | None:
    """`old` after `edit`. None stands for a node that is absent."""
    operation = edit.operation or inherited
    if operation not in OPERATIONS:
        raise RpcError("bad-attribute", f"there is no operation {operation!r}")
    if old is None and operation in ("delete", "none"):
        raise RpcError("data-missing", f"{_label(edit, keys)} does not exist")
    if old is not None and operation == "create":
        raise RpcError("data-exists", f"{_label(edit, keys)} exists already")
    if operation in ("delete", "remove"):
        return None
    kept = old.children if old and operation != "replace" else ()
    if not edit.children and not kept:
        return old if operation == "none" else edit._replace(operation=None) if edit.operation else edit
    children: dict[tuple[str, ...], Node | None] = {_identity(child, keys): child for child in kept}
    for child in edit.children:
        identity = _identity(child, keys)
        children[identity] = edited(children.get(identity), child, "none" if operation == "none" else "merge", keys)
    return Node(edit.namespace, edit.name, "", tuple(filter(None, children.values())))


def names(pattern: Node, namespace: str, name: str) -> bool:
    """A filter without a namespace of its own matches any."""
    return pattern.name == name and pattern.namespace in (namespace, "", BASE)


def filtered(node: Node, patterns: Sequence[Node], keys: ListKeys) -> Node | None:
    """What any of `patterns`, which all name `node`, selects of it. List entries keep their keys."""
    wanted: list[Node] = []
    for pattern in patterns:
        if not pattern.children:
            if not pattern.text or value_of(pattern) == value_of(node):
                return node
            continue
        matches = [part for part in pattern.children if part.text]
        if all(_holds(node.children, match) for match in matches):
            if len(matches) == len(pattern.children):
                return node
            wanted += pattern.children
    chosen = [
        filtered(child, [part for part in wanted if names(part, child.namespace, child.name)], keys)
        for child in (node.children if wanted else ())
    ]
    if not any(chosen):
        return None
    own_keys = keys.get(node.name, ())
    children = (child if child.name in own_keys else part for child, part in zip(node.children, chosen, strict=True))
    return node._replace(children=tuple(filter(None, children)))


def _holds(children: Iterable[Node], match: Node) -> bool:
    named = [child for child in children if child.name == match.name]
    return any(names(match, child.namespace, child.name) and value_of(child) == value_of(match) for child in named)


def value_of(leaf: Node) -> str:
    return leaf.text.replace(f"{leaf.prefix[0]}:", f"{{{leaf.prefix[1]}}}") if leaf.prefix else leaf.text


def _identity(node: Node, keys: ListKeys) -> tuple[str, ...]:
    if node.name not in keys:
        return (node.name,)
    return (node.name, node.text, *(value_of(leaf) if (leaf := node.child(key)) else "" for key in keys[node.name]))


def _label(node: Node, keys: ListKeys) -> str:
    return " ".join(filter(None, _identity(node, keys)))
