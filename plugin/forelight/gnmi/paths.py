"""Paths, and gNMI's own messages."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pygnmi.spec.v080 import gnmi_pb2

pb: Any = gnmi_pb2

ANY = "*"
_MODULE = re.compile(r"^(?:openconfig|oc)-[\w-]+:")


class Step(NamedTuple):
    name: str
    keys: tuple[tuple[str, str], ...] = ()
    """In the order of their names."""


Path = tuple[Step, ...]


def step(name: str, keys: Iterable[tuple[str, str]] = ()) -> Step:
    """Devices differ in whether a name, or a key that is an identity, comes with its module."""
    return Step(local(name), tuple(sorted((local(key), _MODULE.sub("", value)) for key, value in keys)))


def local(name: str) -> str:
    return name.rpartition(":")[2]


def read_path(message: Any) -> Path:
    return tuple(step(element.name, element.key.items()) for element in message.elem)


def path_message(path: Path, origin: str = "") -> Any:
    return pb.Path(origin=origin, elem=[pb.PathElem(name=name, key=dict(keys)) for name, keys in path])


def covers(pattern: Path, path: Path) -> bool:
    """Whether `path` is at or below `pattern`. A key that is left out stands for all."""
    return len(pattern) <= len(path) and all(map(matches, pattern, path))


def matches(pattern: Step, found: Step) -> bool:
    return pattern.name in (found.name, ANY) and all(key in found.keys or key[1] == ANY for key in pattern.keys)


def path_text(path: Path) -> str:
    return "".join(f"/{name}" + "".join(f"[{key}={value}]" for key, value in keys) for name, keys in path) or "/"
