"""Between paths and the XML trees in which the drivers think.

It needs no schema, since OpenConfig keeps every leaf under `config` or `state`, but for the keys of a list's entry.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from xml.sax.saxutils import escape

from forelight.errors import RefusedError
from forelight.gnmi.paths import ANY, Path, Step, local
from forelight.gnmi.values import MAX_DEPTH, Leaf
from forelight.netconf.xml import NETCONF, Element, local_name

_KEYS = {"name", "index", "id", "identifier", "interface-id", "level-number", "afi-name", "safi-name"}
_KEYS |= {"system-id", "router-id"}
_HOLDERS_OF_LEAVES = ("config", "state")
_XML_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")


def filter_paths(subtree_filter: Element) -> list[Path]:
    return list(dict.fromkeys(path for root in subtree_filter for path, _ in _ends(root, ())))


def edit_changes(config: Element) -> dict[Path, str | None]:
    """The text that each leaf is to have. None deletes it."""
    changes = {}
    for path, element in (end for root in config for end in _ends(root, ())):
        if any(value == ANY for one in path for _, value in one.keys):
            raise RefusedError(f"a name of {ANY} cannot be written to, as gNMI takes it for all")
        is_deleted = element.get(f"{{{NETCONF}}}operation") in ("delete", "remove")
        changes[path] = None if is_deleted else element.text or ""
    return changes


def _ends(element: Element, above: Path) -> Iterator[tuple[Path, Element]]:
    name, keys, rest = local_name(element), [], []
    may_have_keys = name not in _HOLDERS_OF_LEAVES and not any(one.name in _HOLDERS_OF_LEAVES for one in above)
    for child in element:
        if may_have_keys and local_name(child) in _KEYS and not len(child):
            text = child.text or ANY
            keys.append((local_name(child), local(text) if text.partition(":")[0] in child.nsmap else text))
        else:
            rest.append(child)
    path = (*above, Step(name, tuple(sorted(keys))))
    if not rest:
        yield path, element
    for child in rest:
        yield from _ends(child, path)


def as_xml(leaves: Iterable[Leaf]) -> str:
    """Without namespaces, by which no reader goes. A leaf whose path XML cannot spell is left out."""
    root: dict[Any, Any] = {}
    for path, text in leaves:
        if 0 < len(path) <= MAX_DEPTH and not (len(path) > 1 and path[-1].name in dict(path[-2].keys)):
            parent = root
            for one in path[:-1]:
                parent = parent.setdefault(one, {})
            parent[path[-1].name, text] = None
    return _children(root)


def _children(parent: dict[Any, Any]) -> str:
    parts = []
    for key, below in parent.items():
        if below is None:
            parts.append(_element(key[0], escape(key[1])))
        else:
            keys = "".join(_element(name, escape(value)) for name, value in key.keys)
            parts.append(_element(key.name, keys + _children(below)))
    return "".join(parts)


def _element(name: str, content: str) -> str:
    return f"<{name}>{content}</{name}>" if _XML_NAME.fullmatch(name) else ""
