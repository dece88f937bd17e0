"""What the dialects have in common: a reply is a list of gauges, each a quantity of a resource."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from forelight.netconf.ports import Resource
from forelight.netconf.xml import Element

CORRECTED = "corrected_errors"
UNCORRECTABLE = "uncorrectable_blocks"
ALARMED = "loss_of_signal"
"""It is there only while the device has an alarm that says so."""
COUNTERS = (CORRECTED, UNCORRECTABLE)

Position = Callable[[str], int]
"""Says where the text of a leaf will be among the texts of a poll."""


class Gauge(NamedTuple):
    resource: Resource
    field: str
    """A field of `Reading`, or `CORRECTED`."""
    value_at: int
    retrieved_at: int | None = None
    started_at: int | None = None
    is_binned: bool = False
    rank: tuple[int, ...] = ()
    suspect: bool = False

    def moved(self, to: Sequence[int], resource: Resource) -> "Gauge":
        _, field, value_at, retrieved_at, started_at, is_binned, rank, suspect = self
        retrieved_at = None if retrieved_at is None else to[retrieved_at]
        started_at = None if started_at is None else to[started_at]
        return Gauge(resource, field, to[value_at], retrieved_at, started_at, is_binned, rank, suspect)


class Layout(Protocol):
    """What is where in a device's polls."""

    gauges: list[Gauge]
    has_port_map: bool


Text = bytes | str | float
"""A leaf's value, as it came."""


class Poll(NamedTuple):
    layout: Layout
    """The same object for as long as the replies keep their shape."""
    texts: Sequence[Text]
    """Indexed by the positions in the layout's gauges."""
    sent_s: float


class Feed(Protocol):
    """Measurements that a wire gets in its own way."""

    def poll(self, on_dark: Callable[[str], None]) -> Poll:
        """Between polls, `on_dark` gets the name of each port that loses its light, on the transport's thread."""


class Entries(NamedTuple):
    """A list whose entries can each be read without the others."""

    tag: bytes
    name: re.Pattern[bytes]
    """Its one group is the whole text of the leaf that names an entry's resource, if that is plain ASCII."""
    resource: Callable[[str], Resource]


class Dialect(NamedTuple):
    filters: Mapping[str, str]
    """Each part of the subtree filter, by the text in a hello that shows the device to have it."""
    numbers: re.Pattern[bytes]
    """Matches the leaves that change between polls. It ends with its one group, the whole text of the leaf."""
    gauges: Callable[[Element, Mapping[str, str], Position], Iterator[Gauge]]
    has_port_map: bool
    entries: Entries | None = None
