"""A device's latest leaves, as the OpenConfig dialect reads them."""

from collections.abc import Iterable
from typing import NamedTuple

from forelight.gnmi.latest import Latest, Value, numbers, text_of
from forelight.gnmi.paths import Path
from forelight.gnmi.subtrees import as_xml
from forelight.netconf import openconfig_pm
from forelight.netconf.gauges import Poll
from forelight.netconf.xml import Element, parse

_MARK = "#"


class Leaves(NamedTuple):
    """A copy of what `Latest` holds."""

    paths: list[Path]
    values: dict[int, Value]
    version: int


class View:
    def __init__(self, origin: str) -> None:
        self.latest = Latest(origin)
        self._layout: _Layout | None = None
        self._alarm_slots: set[int] = set()
        self._sorted = 0

    def leaves(self) -> Leaves:
        return Leaves(self.latest.paths, self.latest.values.copy(), self.latest.version)

    def poll(self, leaves: Leaves, sent_s: float) -> Poll:
        layout, value_at = self._layout, leaves.values.__getitem__
        if layout is None or layout.version != leaves.version or list(map(value_at, layout.named)) != layout.names:
            layout = self._layout = _Layout(leaves)
        return Poll(layout, numbers([*map(value_at, layout.measured), *layout.constants]), sent_s)

    def alarm_slots(self) -> set[int]:
        paths = self.latest.paths
        if self._sorted < len(paths):
            self._alarm_slots.update(slot for slot in range(self._sorted, len(paths)) if is_alarm(paths[slot]))
            self._sorted = len(paths)
        return self._alarm_slots

    def alarmed(self) -> set[str]:
        slots = self.alarm_slots() & self.latest.values.keys()
        return set(openconfig_pm.without_signal(_tree(self.latest, slots)))

    def lines_of(self, components: set[str]) -> list[str]:
        return [line for line, names in self._layout.lines.items() if names & components] if self._layout else []

    def expire_measurements(self) -> None:
        self.latest.expire(self._layout.measured if self._layout else ())


class _Layout:
    """Where the gauges' values are. It holds while no leaf comes or goes, and those that name things stay."""

    has_port_map = False

    def __init__(self, latest: Leaves) -> None:
        self.version = latest.version
        self.named = [slot for slot in latest.values if _is_name(latest.paths[slot])]
        self.names = [latest.values[slot] for slot in self.named]
        data, texts = _tree(latest, latest.values), dict[str, int]()
        gauges = list(openconfig_pm.DIALECT.gauges(data, {}, lambda text: texts.setdefault(text, len(texts))))
        marks = [text for text in texts if text.startswith(_MARK)]
        self.measured = [int(text.removeprefix(_MARK)) for text in marks]
        self.constants = [text for text in texts if not text.startswith(_MARK)]
        places = {text: at for at, text in enumerate(marks + self.constants)}
        moved = [places[text] for text in texts]
        self.gauges = [gauge.moved(moved, gauge.resource) for gauge in gauges]
        self.lines = openconfig_pm.names_of_lines(data)


def _tree(latest: Latest | Leaves, slots: Iterable[int]) -> Element:
    """Each leaf that names nothing has its slot in place of its value."""
    paths = latest.paths
    leaves = (
        (paths[slot], text_of(latest.values[slot]) if _is_name(paths[slot]) else f"{_MARK}{slot}") for slot in slots
    )
    return parse(f"<data>{as_xml(leaves)}</data>".encode(errors="replace"))


def _is_name(path: Path) -> bool:
    return bool(path) and path[-1].name in openconfig_pm.NAMING_LEAVES


def is_alarm(path: Path) -> bool:
    return bool(path) and path[0].name == "system"
