"""Polling a device's measurements, and finding the values in the reply without parsing it each time.

From one poll to the next only the numbers in a reply change. So they are cut out, and if the rest is byte for byte
what it was last time, each number means what it meant then. Any other reply is parsed as XML, with each number's
position standing in for it, to learn the new layout. A number that is not cut out stays in the rest: slower, and right.
"""

from collections.abc import Callable, Iterable
from hashlib import blake2b
from itertools import count, groupby
from operator import attrgetter
from secrets import token_hex
from typing import NamedTuple

from forelight.errors import RefusedError, UnreachableError
from forelight.netconf import openconfig_pm, openroadm_pm
from forelight.netconf.gauges import Dialect, Entries, Gauge, Poll
from forelight.netconf.ports import Home, Resource
from forelight.netconf.replies import read_data
from forelight.netconf.session import RawReply, Session
from forelight.network.inventory import Device

_DIALECTS = (openroadm_pm.DIALECT, openconfig_pm.DIALECT)
_MARK = f"#{token_hex(4)}#"
"""Random, so that no text in a reply is taken for it."""
_ANY = Resource(f"{_MARK}resource")


class _Shape:
    """What is where in one reply. Positions count the numbers that were cut out, and then the constants."""

    def __init__(self, device: Device, dialect: Dialect, message: bytes) -> None:
        positions = count()
        marked, self.cut_count = dialect.numbers.subn(
            lambda number: number[0].removesuffix(number[1]) + f"{_MARK}{next(positions)}".encode(), message
        )
        self.constants: dict[bytes, int] = {}
        self.gauges: list[Gauge] = []
        self.problem: str | None = None
        """Why it cannot be read."""
        try:
            data = read_data(device.name, "get", marked)
        except UnreachableError as error:
            self.problem, self.is_empty = str(error), True
        else:
            self.gauges += dialect.gauges(data, device.extensions, self._position)
            self.is_empty = len(data) == 0

    def _position(self, text: str) -> int:
        if text.startswith(_MARK) and text[len(_MARK) :].isdecimal():
            return int(text[len(_MARK) :])
        return self.constants.setdefault(text.encode(), self.cut_count + len(self.constants))


class ReplyLayout:
    """What is where in replies of one shape. Only one entry of each kind is parsed, unless `earlier` had it."""

    def __init__(
        self, device: Device, dialect: Dialect, message: bytes, rest: list[bytes], earlier: "ReplyLayout | None"
    ) -> None:
        kept_once: dict[bytes, bytes] = {}
        self.rest = [kept_once.setdefault(part, part) for part in rest]
        self.has_port_map = dialect.has_port_map
        self.gauges: list[Gauge] = []
        self.constants: list[bytes] = []
        self._shapes: dict[bytes, _Shape] = {}
        known, numbers_before = earlier._shapes if earlier else {}, 0
        head, entries, tail = _split(dialect, message, b"\0".join(rest))
        for entry in entries:
            key = blake2b(head + entry.outline + tail).digest()
            shape = self._shapes.get(key) or known.get(key) or _Shape(device, dialect, head + entry.xml + tail)
            self._shapes[key] = shape
            first_constant = len(self.rest) - 1 + len(self.constants)
            at = [*range(numbers_before, numbers_before + shape.cut_count)]
            at += range(first_constant, first_constant + len(shape.constants))
            for gauge in shape.gauges:
                self.gauges.append(gauge.moved(at, entry.resource if gauge.resource == _ANY else gauge.resource))
            self.constants += shape.constants
            numbers_before += shape.cut_count
        # A broken entry costs its own readings. If all are broken, so is the reply.
        if all(problems := [shape.problem for shape in self._shapes.values()]):
            raise UnreachableError(problems[0])
        self.is_empty = all(shape.is_empty for shape in self._shapes.values())


class _Entry(NamedTuple):
    xml: bytes
    outline: bytes
    """Without its numbers."""
    resource: Resource = _ANY
    """It has been cut out of both, so that all ports of one kind have one shape."""


def _split(dialect: Dialect, message: bytes, outline: bytes) -> tuple[bytes, list[_Entry], bytes]:
    """A reply as its head, its list's entries, and its tail. One that is not plainly that is a single entry."""
    if listed := dialect.entries:
        head, start_tag, body = message.partition(b"<%b>" % listed.tag)
        *entries, tail = (start_tag + body).split(end_tag := b"</%b>" % listed.tag)
        are_siblings = all(entry.lstrip().startswith(start_tag) for entry in entries) and listed.tag not in head + tail
        if entries and are_siblings and b"<!" not in message and not dialect.numbers.search(head + tail):
            pairs = zip(entries, outline.removeprefix(head).split(end_tag), strict=False)
            return head, [_unnamed(listed, xml + end_tag, outline) for xml, outline in pairs], tail
    return b"", [_Entry(message, outline)], b""


def _unnamed(listed: Entries, xml: bytes, outline: bytes) -> _Entry:
    if not (name := listed.name.search(xml)):
        return _Entry(xml, outline)
    blank = name[0].removesuffix(name[1] + b"</") + _ANY.name.encode() + b"</"
    resource = listed.resource(name[1].decode().strip())
    return _Entry(xml.replace(name[0], blank, 1), outline.replace(name[0], blank, 1), resource)


class PmReader:
    """Polls one device, in the first dialect that it has measurements in."""

    def __init__(self, session: Session, on_dark: Callable[[str], None] = lambda port: None) -> None:
        self._session, self._on_dark = session, on_dark
        self._capabilities: tuple[str, ...] | None = None
        self._requests: list[tuple[Dialect, str]] = []
        self._layout: ReplyLayout | None = None

    def poll(self) -> Poll:
        if fed := self._session.poll_feed(self._on_dark):
            return fed
        if (capabilities := self._session.capabilities) is not self._capabilities:
            self._requests, self._capabilities = _requests_for(capabilities), capabilities
        empty, refusal = None, RefusedError()
        for dialect, filter_xml in self._requests:
            try:
                poll = self._decode(dialect, self._session.get_raw(filter_xml))
            except RefusedError as error:
                refusal = error
                continue
            if self._layout and not self._layout.is_empty:
                self._requests = [(dialect, filter_xml)]
                return poll
            empty = poll
        if empty is None:
            raise refusal
        return empty

    def _decode(self, dialect: Dialect, reply: RawReply) -> Poll:
        parts, layout = dialect.numbers.split(reply.message), self._layout
        if layout is None or layout.rest != parts[::2]:
            layout = self._layout = ReplyLayout(self._session.device, dialect, reply.message, parts[::2], layout)
        return Poll(layout, parts[1::2] + layout.constants, reply.sent_s)


def best_gauges(gauges: Iterable[Gauge], home_of: Callable[[Resource], Home | None]) -> dict[str, list[Gauge]]:
    """Group by home, and keep one gauge for each field: that of the lowest rank.

    Even if that one is suspect, none takes its place: a bin or another interface would show a step that is not there.
    """
    best: dict[str, dict[str, tuple[tuple[bool, int, tuple[int, ...]], Gauge]]] = {}
    for resource, own in groupby(gauges, attrgetter("resource")):
        if home := home_of(resource):
            fields = best.setdefault(home.name, {})
            for gauge in own:
                rank = (gauge.is_binned, home.rank, gauge.rank)
                if gauge.field not in fields or rank < fields[gauge.field][0]:
                    fields[gauge.field] = rank, gauge
    return {name: [gauge for _, gauge in fields.values()] for name, fields in best.items()}


def _requests_for(capabilities: tuple[str, ...]) -> list[tuple[Dialect, str]]:
    """A YANG 1.1 device need not list its modules in the hello. If it lists none that is known, ask for all."""
    hello = " ".join(capabilities)
    listed = [(dialect, [part for name, part in dialect.filters.items() if name in hello]) for dialect in _DIALECTS]
    requests = [(dialect, "".join(parts)) for dialect, parts in listed if parts]
    return requests or [(dialect, "".join(dialect.filters.values())) for dialect in _DIALECTS]
