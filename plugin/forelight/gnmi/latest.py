"""The latest value of each leaf that a device has sent.

A national network sends 300,000 values a second, so no Python runs for each. Messages are parsed by an outline of
gNMI's schema, in which paths and values stay bytes. A path is read only when it is first seen, and gets a slot.
"""

import re
import struct
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from forelight.gnmi.paths import Path, covers, pb, read_path
from forelight.gnmi.values import BadMessageError, is_openconfig_origin, leaves_of, parsed

MAX_PATHS = 200_000

Value = bytes | str
"""A `TypedValue` as it came, or the text of a leaf that came within a tree of JSON."""

_DOUBLE_TAG, _JSON_TAGS = 0x71, (b"\x52", b"\x5a")
_unpack_double = struct.Struct("<xd").unpack
_NUMBER = r"-?[0-9][-+.0-9eE]*"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_NAMES = ("name", "index", "id")
_JSON_NUMBERS = re.compile('":' + "".join(f'(?<!"{name}":)' for name in _NAMES) + rf'\s*"?({_NUMBER})(?=["\s,}}])')


def _outline() -> tuple[Any, Any]:
    """`update` is declared single, so protobuf merges all updates into one, with a list of paths and one of values."""
    field: Any = descriptor_pb2.FieldDescriptorProto
    one, many = {"label": field.LABEL_OPTIONAL}, {"label": field.LABEL_REPEATED}
    raw, notification = {"type": field.TYPE_BYTES}, {"type_name": "Notification"}
    messages = {
        "Updates": [("paths", 1, many | raw), ("values", 3, many | raw)],
        "Notification": [
            ("timestamp", 1, one | {"type": field.TYPE_INT64}),
            ("prefix", 2, one | raw),
            ("update", 4, one | {"type_name": "Updates"}),
            ("delete", 5, many | raw),
        ],
        "SubscribeResponse": [("update", 1, one | notification), ("is_sync", 3, one | {"type": field.TYPE_BOOL})],
        "GetResponse": [("notification", 1, many | notification)],
    }
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto")
    for name, fields in messages.items():
        file.message_type.add(name=name, field=[field(name=label, number=at, **kind) for label, at, kind in fields])
    kinds = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name
    return tuple(message_factory.GetMessageClass(kinds[name]) for name in ("SubscribeResponse", "GetResponse"))


_SubscribeResponse, _GetResponse = _outline()


class _Tree(NamedTuple):
    """A tree of JSON. While all but its numbers stays the same, it is not parsed again."""

    rest: list[str]
    slots: list[int]
    constants: dict[int, str]
    number_slots: list[int]


class Latest:
    def __init__(self, origin: str) -> None:
        self.paths: list[Path] = [()]
        """By slot. The first takes whatever has another origin."""
        self.values: dict[int, Value] = {}
        self.version = 0
        """It rises whenever a leaf comes or goes."""
        self.stamp_ns = 0
        """Of the last streamed notification, on the device's clock."""
        self._origin = origin
        self._slots: dict[Path, int] = {}
        self._spellings: dict[bytes, dict[bytes, int]] = {}
        self._spelt = 0
        self._last: dict[bytes, tuple[bytes, list[int]]] = {}
        """The paths that last came under each prefix, in one piece. Comparing it is quicker than looking them up."""
        self._trees: dict[int, _Tree | None] = {}
        self._renewed: set[int] = set()

    def take_streamed(self, message: bytes) -> list[int] | None:
        """The slots that a `SubscribeResponse` has touched. None for the `sync_response`."""
        response = parsed(_SubscribeResponse, message)
        if response.is_sync:
            return None
        notification = response.update
        self.stamp_ns = notification.timestamp
        if (slots := self._take(notification)) is None:
            slots = self._take_uneven(parsed(pb.SubscribeResponse, message).update)
        return slots

    def take_whole(self, message: bytes) -> None:
        """A `GetResponse`. What it lacks is gone."""
        for at, notification in enumerate(parsed(_GetResponse, message).notification):
            if self._take(notification) is None:
                self._take_uneven(parsed(pb.GetResponse, message).notification[at])
        self.expire(self.values.keys())

    def expire(self, slots: Iterable[int]) -> None:
        """Drop those of them that have not been sent since the last call."""
        if not self._renewed.issuperset(slots := list(slots)):
            self._drop([slot for slot in slots if slot not in self._renewed])
        self._renewed = set()

    def _take(self, notification: Any) -> list[int] | None:
        """None if an update lacks its path or its value, so that the two lists do not pair up."""
        updates = notification.update
        values = updates.values[:]
        return self._store(notification, values) if len(updates.paths) == len(values) else None

    def _take_uneven(self, notification: Any) -> list[int]:
        outline = _SubscribeResponse.FromString(pb.SubscribeResponse(update=notification).SerializeToString()).update
        outline.update.paths[:] = [update.path.SerializeToString() for update in notification.update]
        return self._store(outline, [update.val.SerializeToString() for update in notification.update])

    def _store(self, notification: Any, values: list[bytes]) -> list[int]:
        prefix, updates, deleted = notification.prefix, notification.update, []
        for path in notification.delete:
            if (gone := self._read(prefix, path)) is not None:
                deleted += self._drop([slot for slot in self.values if covers(gone, self.paths[slot])])
        known, slots = self._last.get(prefix) or (None, [])
        updates.ClearField("values")
        if (paths := updates.SerializeToString()) != known:
            self._last[prefix] = paths, (slots := self._slots_of(prefix, updates.paths[:], values))
        count = len(self.values)
        if self._trees and not self._trees.keys().isdisjoint(slots):
            slots = [leaf for slot, value in zip(slots, values, strict=True) for leaf in self._unfold(slot, value)]
        else:
            self.values.update(zip(slots, values, strict=False))
        self._renewed.update(slots)
        self.version += len(self.values) != count
        return deleted + slots if deleted else slots

    def _slots_of(self, prefix: bytes, paths: list[bytes], values: list[bytes]) -> list[int]:
        spellings = self._spellings.setdefault(prefix, {})
        self._spelt += not spellings
        for path, value in zip(paths, values, strict=True) if not spellings.keys() >= set(paths) else ():
            if path not in spellings:
                self._spelt += 1
                whole = self._read(prefix, path)
                slot = spellings[path] = 0 if whole is None else self._slot(whole)
                if slot and (_json(value) or "").lstrip()[:1] in ("{", "["):
                    self._trees.setdefault(slot, None)
        if max(self._spelt, len(self.paths)) > MAX_PATHS:
            raise BadMessageError(f"it has sent over {MAX_PATHS:,} different paths")
        return list(map(spellings.__getitem__, paths))

    def _slot(self, path: Path) -> int:
        slot = self._slots.setdefault(path, len(self.paths))
        if slot == len(self.paths):
            self.paths.append(path)
        return slot

    def _read(self, prefix: bytes, path: bytes) -> Path | None:
        (origin, above), (own_origin, below) = _path(prefix), _path(path)
        return above + below if is_openconfig_origin(origin or own_origin, self._origin) else None

    def _unfold(self, slot: int, value: bytes) -> list[int]:
        if slot not in self._trees:
            self.values[slot] = value
            return [slot]
        document, tree = _json(value), self._trees[slot]
        parts = _JSON_NUMBERS.split(document or "")
        if tree and tree.rest == parts[::2]:
            self.values.update(tree.constants)
            self.values.update(zip(tree.number_slots, parts[1::2], strict=False))
            return tree.slots
        leaves = list(leaves_of(self.paths[slot], parsed(pb.TypedValue, value)))
        if len(self.paths) + len(leaves) > 2 * MAX_PATHS:
            raise BadMessageError(f"it has sent over {MAX_PATHS:,} different paths")
        slots = [self._slot(path) for path, _ in leaves]
        texts = dict(zip(slots, (text for _, text in leaves), strict=True))
        self.values.update(texts)
        numbers = {at: text for at, text in texts.items() if _is_cut(self.paths[at], text)}
        is_plain = document and len(texts) == len(slots) and list(numbers.values()) == parts[1::2]
        constants = {at: text for at, text in texts.items() if at not in numbers}
        self._trees[slot] = _Tree(parts[::2], slots, constants, list(numbers)) if is_plain else None
        return slots

    def _drop(self, slots: list[int]) -> list[int]:
        for slot in slots:
            self.values.pop(slot, None)
        self.version += bool(slots)
        return slots


def numbers(values: Collection[Any]) -> list[float | str]:
    """Each as something that `float` takes, if it is a number."""
    return [
        one
        if one.__class__ is str
        else _unpack_double(one)[0]
        if len(one) == 9 and one[0] == _DOUBLE_TAG
        else text_of(one)
        for one in values
    ]


@lru_cache(maxsize=32_768)
def _path(message: bytes) -> tuple[str, Path]:
    """With its origin. Devices of one kind have the same paths."""
    path = parsed(pb.Path, message)
    return path.origin, read_path(path)


def _is_cut(path: Path, text: str) -> bool:
    is_key = len(path) > 1 and path[-1].name in dict(path[-2].keys)
    return bool(path and _IS_NUMBER(text)) and path[-1].name not in _NAMES and not is_key


def _json(value: bytes) -> str | None:
    """The document of a `TypedValue` that is JSON. It follows a tag, and a length whose last byte is under 128."""
    if value[:1] not in _JSON_TAGS:
        return None
    start = 2
    while start < len(value) and value[start - 1] > 127:
        start += 1
    return value[start:].decode(errors="replace")


@lru_cache(maxsize=4096)
def text_of(value: Value) -> str:
    if isinstance(value, str):
        return value
    if (document := _json(value)) and _IS_NUMBER(bare := document.strip('"')):
        return bare
    try:
        return next((text for _, text in leaves_of((), parsed(pb.TypedValue, value))), "")
    except BadMessageError:
        return ""
