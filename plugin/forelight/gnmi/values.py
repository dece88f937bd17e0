"""Typed values, in PROTO and in JSON_IETF (RFC 7951), as the text that YANG gives them."""

import json
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from forelight.errors import UnreachableError
from forelight.gnmi.paths import Path, local, pb, read_path, step

Leaf = tuple[Path, str]

MAX_DEPTH = 64
_WIDE = ("frequency",)
_DECIMAL = ("target-output-power",)
_WHOLE = ("metric", "wait-to-restore-time")
_BOOLEAN = ("enabled",)


class BadMessageError(UnreachableError):
    """What a device sent cannot be read."""


def parsed(kind: Any, message: bytes) -> Any:
    try:
        return kind.FromString(message)
    except DecodeError:
        raise BadMessageError("a message is not valid gNMI") from None


def is_openconfig_origin(origin: str, asked: str) -> bool:
    return origin in ("", asked) or origin.startswith("openconfig")


def leaves_in(notification: Any, origin: str) -> Iterator[Leaf]:
    prefix = read_path(notification.prefix)
    for update in notification.update:
        if is_openconfig_origin(notification.prefix.origin or update.path.origin, origin):
            yield from leaves_of(prefix + read_path(update.path), update.val)


def leaves_of(path: Path, value: Any) -> Iterator[Leaf]:
    """One leaf, the members of a leaf-list, or all that is in a tree of JSON."""
    kind = value.WhichOneof("value")
    if kind in ("json_ietf_val", "json_val"):
        tree = _parsed(getattr(value, kind))
        # Some devices wrap a value in the name of its own node.
        if path and isinstance(tree, dict) and [local(name) for name in tree] == [path[-1].name]:
            (tree,) = tree.values()
        yield from _flattened(path, tree)
    elif kind == "leaflist_val":
        for member in value.leaflist_val.element:
            yield from leaves_of(path, member)
    elif kind == "decimal_val":
        yield path, f"{value.decimal_val.digits}e-{value.decimal_val.precision}"
    elif kind == "float_val":
        yield path, f"{value.float_val:.7g}"
    elif kind in ("string_val", "ascii_val", "int_val", "uint_val", "double_val", "bool_val"):
        yield path, _text(getattr(value, kind))


def typed_value(leaf: str, text: str, as_json: bool) -> Any:
    """For the leaves that Forelight writes. In JSON, 64-bit and decimal numbers are strings."""
    if leaf in _BOOLEAN:
        return pb.TypedValue(json_ietf_val=text.encode()) if as_json else pb.TypedValue(bool_val=text == "true")
    if as_json:
        return pb.TypedValue(json_ietf_val=json.dumps(int(text) if leaf in _WHOLE else text).encode())
    if leaf in (*_WIDE, *_WHOLE):
        return pb.TypedValue(uint_val=int(text))
    return pb.TypedValue(double_val=float(text)) if leaf in _DECIMAL else pb.TypedValue(string_val=text)


def _parsed(document: bytes) -> object:
    """None if it is no JSON: a bad value costs only itself."""
    try:
        return json.loads(document.decode(errors="replace"), parse_float=str, parse_int=str, strict=False)
    except (ValueError, RecursionError):
        return None


def _flattened(path: Path, tree: object) -> Iterator[Leaf]:
    if len(path) > MAX_DEPTH:
        raise BadMessageError(f"a value is over the limit of {MAX_DEPTH} levels")
    if isinstance(tree, dict):
        for name, below in tree.items():
            yield from _flattened((*path, step(name)), below)
    elif isinstance(tree, list):
        for entry in tree if path else ():
            if isinstance(entry, dict):
                # In OpenConfig, the only leaves straight under a list's entry are its keys.
                keys = [(key, _text(value)) for key, value in entry.items() if isinstance(value, str | bool)]
                yield from _flattened((*path[:-1], step(path[-1].name, keys) if keys else path[-1]), entry)
            elif not isinstance(entry, list):
                yield from _flattened(path, entry)
    elif tree is not None:
        yield path, _text(tree)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
