"""Carries a router's OpenConfig paths over its session, be that NETCONF or gNMI."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from forelight.drivers.routers.openconfig import Leaves, Path, Step
from forelight.netconf.batches import alone, start
from forelight.netconf.openroadm_edits import leaf
from forelight.netconf.session import Session, Transaction
from forelight.netconf.xml import Element, local_name
from forelight.scheduling import Scheduler
from forelight.scheduling.waiting import results

_ROOT = "http://openconfig.net/yang/"
_NAMESPACES = {
    ("", "network-instances"): "network-instance",
    ("", "interfaces"): "interfaces",
    ("interface", "ethernet"): "interfaces/ethernet",
    ("interface", "aggregation"): "interfaces/aggregate",
    ("config", "aggregate-id"): "interfaces/aggregate",
}
"""Where the namespace changes, by the names of the parent and the child."""
_KEYS = {
    "network-instance": ("name",),
    "protocol": ("identifier", "name"),
    "area": ("identifier",),
    "interface": ("name", "interface-id", "id"),
    "level": ("level-number",),
    "af": ("afi-name", "safi-name"),
    "adjacency": ("system-id",),
    "neighbor": ("router-id",),
}
_IDENTITY_KEYS = {
    ("protocol", "identifier"): "policy-types",
    ("af", "afi-name"): "isis-types",
    ("af", "safi-name"): "isis-types",
}
_IDENTITY_LEAVES = ("adjacency-state", "port-speed")


class NetconfTransport:
    def __init__(self, session: Session, scheduler: Scheduler) -> None:
        self._session, self._scheduler = session, scheduler

    def get(self, paths: Sequence[Path]) -> Leaves:
        return dict(_leaves(self._session.get(_filter(tuple(paths))), ()))

    def update(self, paths: Sequence[Path], decide: Callable[[Leaves], Mapping[Path, int | str | None]]) -> None:
        def under_the_lock(write: Transaction) -> None:
            if values := decide(dict(_leaves(write.get(_filter(tuple(paths))), ()))):
                write.edit(_xml(values, lambda path: _setting(path, values[path])))

        results([start(self._scheduler, self._session, alone(under_the_lock))])


@lru_cache(maxsize=1024)
def _filter(paths: tuple[Path, ...]) -> str:
    """A server need not send the keys of a list that the filter does not ask for."""
    lists = {
        path[: at + 1] for path in paths for at, step in enumerate(path[:-1]) if step.name in _KEYS and not step.keys
    }
    keys = [(*path, Step(key)) for path in sorted(lists) for key in _own_keys(path)]
    return _xml([*keys, *paths], lambda path: f"<{path[-1].name}{_namespace(path)}/>")


def _own_keys(path: Path) -> tuple[str, ...]:
    if path[-1].name != "interface":
        return _KEYS[path[-1].name]
    return ("interface-id",) if Step("isis") in path else ("id",)


def _setting(path: Path, value: int | str | None) -> str:
    name, namespace = path[-1].name, _namespace(path)
    if value is None:
        return f'<{name}{namespace} nc:operation="delete"/>'
    return leaf(name, value).replace(">", f"{namespace}>", 1)


def _namespace(path: Path) -> str:
    module = _NAMESPACES.get((path[-2].name if len(path) > 1 else "", path[-1].name))
    return f' xmlns="{_ROOT}{module}"' if module else ""


def _xml(paths: Iterable[Path], last: Callable[[Path], str], depth: int = 1) -> str:
    groups: dict[Path, list[Path]] = {}
    for path in paths:
        groups.setdefault(path[:depth], []).append(path)
    parts = []
    for above, below in groups.items():
        name, keys = above[-1]
        inside = "".join(_key(name, *key) for key in keys)
        parts.append(
            last(above)
            if above in below
            else f"<{name}{_namespace(above)}>{inside}{_xml(below, last, depth + 1)}</{name}>"
        )
    return "".join(parts)


def _key(entry: str, name: str, value: str) -> str:
    if module := _IDENTITY_KEYS.get((entry, name)):
        return leaf(name, f"oc:{value}").replace(">", f' xmlns:oc="{_ROOT}{module}">', 1)
    return leaf(name, value)


def _leaves(parent: Element, above: Path) -> Iterator[tuple[Path, str]]:
    for element in parent:
        name = local_name(element)
        if not len(element):
            text = (element.text or "").strip()
            yield (*above, Step(name)), text.rpartition(":")[2] if name in _IDENTITY_LEAVES else text
            continue
        found = ((key, value.strip()) for key in _KEYS.get(name, ()) if (value := element.findtext(f"{{*}}{key}")))
        keys = tuple((key, text.rpartition(":")[2] if (name, key) in _IDENTITY_KEYS else text) for key, text in found)
        yield from _leaves(element, (*above, Step(name, keys)))
