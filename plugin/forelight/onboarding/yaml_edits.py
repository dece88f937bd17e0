"""Changing values in a YAML file that a person keeps. All other text stays as it is, comments and layout included."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import yaml

from forelight.discovery.differences import Edit
from forelight.errors import InputError
from forelight.schema import canonical, parse_yaml

_LINE = re.compile(r".*?(?:\r\n|[\n\r\x85\u2028\u2029])|.+", re.DOTALL)
_BYTE_ORDER_MARK = "\ufeff"
_NO_WRAP = 1_000_000


class _Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class _Entry(NamedTuple):
    """Of a mapping, or of a list of things with names."""

    key: yaml.Node | None
    value: yaml.Node


def edited(text: str, edits: Iterable[Edit]) -> str:
    mark, text = _BYTE_ORDER_MARK * text.startswith(_BYTE_ORDER_MARK), text.removeprefix(_BYTE_ORDER_MARK)
    old, root = parse_yaml(text), yaml.compose(text, yaml.CSafeLoader)
    new = json.loads(json.dumps(old, default=str))  # A copy in which an alias no longer shares its anchor's value.
    before = json.loads(json.dumps(new))
    _apply(new, edits)
    assert root
    writer = _Writer(text)
    result = writer.spliced(writer.changes(_Entry(None, root), before, new))
    try:
        is_right = json.loads(json.dumps(parse_yaml(result), default=str)) == new
    except yaml.YAMLError:
        is_right = False
    if not is_right:
        raise InputError("what must change is shared through a YAML anchor, or has a rare layout: change it by hand")
    return mark + result


def _apply(document: dict[str, Any], edits: Iterable[Edit]) -> None:
    sections: dict[str, dict[str, Any]] = {}
    for (section, *keys), value in edits:
        if section not in sections:
            sections[section] = _by_name(document.get(section) or [])
        parent = sections[section]
        for depth, key in enumerate(keys, 1):
            key = canonical(key) if depth == 1 else next((k for k in parent if canonical(k) == canonical(key)), key)
            if depth == len(keys) and value is None:
                parent.pop(key, None)
            elif depth == len(keys):
                parent[key] = json.loads(json.dumps(value))
            elif depth == 1 and key not in parent:
                raise InputError(f"{key} is not among the file's {section}")
            else:
                parent = parent.setdefault(key, {})
    document |= {section: list(entries.values()) for section, entries in sections.items()}


def _by_name(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {canonical(str(entry["name"])): entry for entry in value}


def _has_entries(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and all(isinstance(one, dict) for one in value))


def _flow(value: Any) -> str:
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=_NO_WRAP)[1:-2]


def _block(value: Any) -> list[str]:
    """A mapping's entries or a list's, each with its values on one line."""
    if isinstance(value, list):
        return [("  " if index else "- ") + line for entry in value for index, line in enumerate(_block(entry))]
    lines = []
    for key, inner in value.items():
        is_list = bool(inner) and isinstance(inner, list) and _has_entries(inner)
        lines += [f"{_flow(key)}:", *_block(inner)] if is_list else [f"{_flow(key)}: {_flow(inner)}"]
    return lines


def _is_block(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


class _Writer:
    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text if text.endswith(("\n", "\r")) else text + self._newline
        self._line_starts = [0, *accumulate(map(len, _LINE.findall(self._text)))]

    def spliced(self, splices: Iterable[_Splice]) -> str:
        parts, at = list[str](), 0
        for start, end, text in sorted(splices, key=lambda splice: splice[:2]):
            parts += self._text[at:start], text
            at = end
        return "".join(parts) + self._text[at:]

    def changes(self, entry: _Entry, old: Any, new: Any, in_flow: bool = False) -> Iterator[_Splice]:
        key, node = entry
        if old == new:
            return
        is_alias = key is not None and self._at(node.start_mark) < self._at(key.end_mark)
        if old and new and type(old) is type(new) and _has_entries(old) and _has_entries(new) and not is_alias:
            yield from self._changes_inside(node, old, new)
        elif key and _is_block(node) and not is_alias:
            colon = self._text.index(":", self._at(key.end_mark)) + 1
            yield _Splice(colon, colon, f" {_flow(new)}")
            yield _Splice(self._line_starts[node.start_mark.line], self._line_after(node))
        elif key and not (old or in_flow) and isinstance(new, list) and _has_entries(new):
            yield _Splice(self._text.index(":", self._at(key.end_mark)) + 1, self._at(node.end_mark))
            yield self._lines_after(node, key.start_mark.column, _block(new))
        elif not is_alias:
            yield _Splice(self._at(node.start_mark), self._at(node.end_mark), _flow(new))

    def _changes_inside(self, node: yaml.Node, old: Any, new: Any) -> Iterator[_Splice]:
        before, after, is_list = _by_name(old), _by_name(new), isinstance(old, list)
        if is_list:
            entries = dict(zip(before, (_Entry(None, item) for item in node.value), strict=False))
        else:
            entries = {key.value: _Entry(key, value) for key, value in node.value}
        for name, entry in entries.items():
            if name in before and name in after:
                yield from self.changes(entry, before[name], after[name], not _is_block(node))
        # One that came through a merge key is overridden.
        added = {name: value for name, value in after.items() if name not in entries and value != before.get(name)}
        gone = [name in before and name not in after for name in entries]
        listed, more = list(entries.values()), list(added.values()) if is_list else added
        if _is_block(node):
            yield from self._in_block(node, listed, gone, more)
        else:
            yield from self._in_flow(listed, gone, more)

    def _in_block(self, node: yaml.Node, entries: Sequence[_Entry], gone: list[bool], more: Any) -> Iterator[_Splice]:
        for index, (key, value) in enumerate(entries):
            if not gone[index]:
                continue
            start = self._at(key.start_mark) if key else self._dash_before(value)
            line_start = max(self._text.rfind("\n", 0, start), self._text.rfind("\r", 0, start)) + 1
            if self._text[line_start:start].strip():
                # It shares its line with the dash of its list.
                yield _Splice(start, self._line_after(value, key), self._newline)
            else:
                yield _Splice(line_start, self._line_after(value, key))
        if more:
            key, value = entries[0]
            column = key.start_mark.column if key else self._dash_column(value)
            yield self._lines_after(node, column, _block(more))

    def _in_flow(self, entries: Sequence[_Entry], gone: list[bool], more: Any) -> Iterator[_Splice]:
        starts = [self._at((key or value).start_mark) for key, value in entries]
        ends = [self._at(value.end_mark) for _, value in entries]
        for is_gone, run in groupby(range(len(entries)), gone.__getitem__):
            first, *_, last = list(run) * 2
            if is_gone and last + 1 < len(entries):
                yield _Splice(starts[first], starts[last + 1])
            elif is_gone:
                yield _Splice(ends[first - 1] if first else starts[0], ends[last])
        if more:
            yield _Splice(ends[-1], ends[-1], ("" if all(gone) else ", ") + _flow(more)[1:-1])

    def _lines_after(self, node: yaml.Node, column: int, lines: Iterable[str]) -> _Splice:
        at = self._line_after(node)
        return _Splice(at, at, "".join(" " * column + line + self._newline for line in lines))

    def _line_after(self, node: yaml.Node, key: yaml.Node | None = None) -> int:
        """A block's own end mark lies past the comments that follow it, and an alias has the marks of its anchor."""
        while _is_block(node) and not (key and node.start_mark.index < key.start_mark.index):
            key, node = node.value[-1] if isinstance(node, yaml.MappingNode) else (None, node.value[-1])
        end = max(node.end_mark, (key or node).end_mark, key=self._at)
        return self._line_starts[end.line + bool(end.column)]

    def _dash_before(self, item: yaml.Node) -> int:
        line, dash = item.start_mark.line, re.compile(r" *-\s")
        while line and not dash.match(self._text, self._line_starts[line]):
            line -= 1
        return self._text.find("-", self._line_starts[line])

    def _dash_column(self, item: yaml.Node) -> int:
        head = self._text[: self._dash_before(item)]
        return len(head) - len(head.rstrip(" "))

    def _at(self, mark: Any) -> int:
        return int(self._line_starts[mark.line] + mark.column)
