"""Where an OpenConfig router has its metrics, adjacencies and counters. Any transport may carry these paths."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from forelight.clock import Clock
from forelight.restoration.drains.role import (
    BUNDLED,
    DRAINED_ISIS,
    DRAINED_OSPF,
    InterfaceState,
    Metric,
    MetricChange,
    bundle_in,
)

DEFAULT_METRIC = 10


class Step(NamedTuple):
    name: str
    keys: tuple[tuple[str, str], ...] = ()
    """Without keys, a list's name stands for all its entries."""


Path = tuple[Step, ...]
Leaves = Mapping[Path, str]
"""Names, and the values of identities, come without their module's prefix."""


class Transport(Protocol):
    def get(self, paths: Sequence[Path]) -> Leaves: ...

    def update(self, paths: Sequence[Path], decide: Callable[[Leaves], Mapping[Path, int | str | None]]) -> None:
        """Read `paths`, and set the leaves that `decide` returns, under a lock if there is one. None deletes."""


def _path(text: str) -> Path:
    return tuple(map(Step, text.split("/")))


_PROTOCOL = "network-instances/network-instance/protocols/protocol"
_OSPF_LEAVES = ("config/metric", "state/metric", "neighbors/neighbor/state/adjacency-state")
_ISIS_LEAVES = ("afi-safi/af/config", "afi-safi/af/state", "adjacencies/adjacency/state/adjacency-state")
_REFERENCE = "interface-ref/config/interface"
IGP_PATHS = (
    *(_path(f"{_PROTOCOL}/isis/interfaces/interface/levels/level/{leaf}") for leaf in _ISIS_LEAVES),
    _path(f"{_PROTOCOL}/isis/interfaces/interface/{_REFERENCE}"),
    *(
        _path(f"{_PROTOCOL}/{version}/areas/area/interfaces/interface/{leaf}")
        for version in ("ospfv2", "ospfv3")
        for leaf in (*_OSPF_LEAVES, _REFERENCE)
    ),
)
_SPEED, _BUNDLE, _STATUS = "ethernet/state/port-speed", "ethernet/config/aggregate-id", "state/oper-status"
_BUNDLE_SPEED, _MIN_LINKS, _LAG_TYPE = (f"aggregation/state/{leaf}" for leaf in ("lag-speed", "min-links", "lag-type"))
_OCTETS, _ERRORS = ("state/counters/out-octets", "state/counters/in-octets"), "state/counters/in-errors"
_ADJACENT = ("UP", "FULL")


class OpenConfigRouter:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport, self._clock = transport, clock

    def read(self, interfaces: Collection[str]) -> dict[str, InterfaceState]:
        wanted = (*_OCTETS, _ERRORS, _STATUS, _SPEED, _BUNDLE, _BUNDLE_SPEED, _MIN_LINKS, _LAG_TYPE)
        leaves = self._transport.get([*(_of(name, leaf) for name in interfaces for leaf in wanted), *IGP_PATHS])
        now_s, igp, facts = self._clock.now_s(), _Igp(leaves), _facts(leaves)
        return {name: _state(facts[name], igp, name, now_s) for name in interfaces if name in facts}

    def replace_metrics(self, changes: Sequence[MetricChange]) -> None:
        def decide(leaves: Leaves) -> dict[Path, int | str | None]:
            igp, facts, values = _Igp(leaves), _facts(leaves), dict[Path, int | str | None]()
            for one in changes:
                if not one.is_due({one.interface: _state(facts[one.interface], igp, one.interface, 0)}):
                    continue
                if bundle := bundle_in(one.setting):
                    values[_of(one.interface, _BUNDLE)] = bundle if one.wanted == BUNDLED else None
                else:
                    values[igp.paths[one.setting]] = one.wanted
            return values

        members = (_of(one.interface, _BUNDLE) for one in changes if bundle_in(one.setting))
        self._transport.update([*members, *IGP_PATHS], decide)


def _of(interface: str, leaf: str) -> Path:
    return Step("interfaces"), Step("interface", (("name", interface),)), *_path(leaf)


def _facts(leaves: Leaves) -> defaultdict[str, dict[str, str]]:
    """By interface, and by the path below it."""
    facts = defaultdict[str, dict[str, str]](dict)
    for path, text in leaves.items():
        if path[0].name == "interfaces" and len(path) > 2 and path[1].keys:
            facts[path[1].keys[0][1]][_names(path[2:])] = text
    return facts


class _Igp:
    """By interface, with its subinterfaces."""

    def __init__(self, leaves: Leaves) -> None:
        self.metrics: defaultdict[str, dict[str, Metric]] = defaultdict(dict)
        self.paths: dict[str, Path] = {}
        self.adjacent: set[str] = set()
        holders: dict[Path, str] = {}
        for path, entry in _below_interfaces(leaves):
            name = leaves.get((*entry, *_path(_REFERENCE))) or re.sub(r"\.\d+$", "", entry[-1].keys[0][1])
            families = [index for index, step in enumerate(path) if step.name == "af"]
            if path[-1].name == "adjacency-state" and leaves[path] in _ADJACENT:
                self.adjacent.add(name)
            if families or entry[4].name != "isis":
                holders[path[: families[0] + 1] if families else entry] = name
        for holder in sorted(holders, key=_rank):
            setting, path = _setting(holder), (*holder, *_path("config/metric"))
            configured, shown = _whole(leaves.get(path)), _whole(leaves.get((*holder, *_path("state/metric"))))
            drained = DRAINED_ISIS if holder[4].name == "isis" else DRAINED_OSPF
            self.metrics[holders[holder]][setting] = Metric(configured, configured or shown or DEFAULT_METRIC, drained)
            self.paths[setting] = path


def _below_interfaces(leaves: Leaves) -> Iterator[tuple[Path, Path]]:
    """Each leaf of an IGP's interface, with the path of that interface."""
    for path in leaves:
        if path[0].name == "network-instances":
            at = next((index for index, step in enumerate(path) if step.name == "interface" and step.keys), None)
            if at is not None and at > 4:
                yield path, path[: at + 1]


def _rank(holder: Path) -> tuple[object, ...]:
    """IS-IS before OSPF, level 2 before level 1, and IPv4 before IPv6."""
    return holder[4].name, Step("level", (("level-number", "1"),)) in holder, holder


def _setting(holder: Path) -> str:
    return " ".join([holder[4].name, *(value for step in holder for _, value in step.keys)])


def _names(path: Path) -> str:
    return "/".join(step.name for step in path)


def _whole(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,20}", text) else None


def _state(facts: Mapping[str, str], igp: _Igp, name: str, now_s: float) -> InterfaceState:
    sent, received = (_whole(facts.get(leaf)) for leaf in _OCTETS)
    rated = re.fullmatch(r"SPEED_([0-9]{1,5})([MG])B", facts.get(_SPEED, ""))
    speed_mbps = int(rated[1]) * (1000 if rated[2] == "G" else 1) if rated else _whole(facts.get(_BUNDLE_SPEED))
    return InterfaceState(
        metrics=igp.metrics[name],
        is_adjacent=name in igp.adjacent,
        speed_bps=speed_mbps and speed_mbps * 1e6,
        octets=None if sent is None or received is None else (sent, received),
        errors=_whole(facts.get(_ERRORS)) or 0,
        counted_s=now_s,
        bundle=facts.get(_BUNDLE) or None,
        is_up=facts.get(_STATUS, "UP") == "UP",
        min_links=_whole(facts.get(_MIN_LINKS)) or 1,
        keeps_members="runs no LACP to tell the other end" if facts.get(_LAG_TYPE) == "STATIC" else None,
    )
