"""One way in which the network differs from the config, and the edits that would make the config agree."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from forelight.network.imported import Section

Kind = Literal[
    "new-service",
    "gone-service",
    "changed-service",
    "broken-service",
    "new-receiver",
    "new-link",
    "gone-link",
    "changed-link",
    "new-device",
    "changed-device",
]


class Edit(NamedTuple):
    path: tuple[str, ...]
    """Keys from the top of the config. An entry of a list goes by its name."""
    value: Any = None
    """None removes it."""


class Unmapped(NamedTuple):
    """A site, or a link between two, that the network file lacks."""

    sites: tuple[str, ...]
    sections: tuple[Section, ...] = ()


class Difference(NamedTuple):
    kind: Kind
    subject: str
    detail: str
    devices: frozenset[str]
    """Those whose replies show it."""
    edits: tuple[Edit, ...] = ()
    """There are none where a person must decide."""
    unmapped: Unmapped | None = None

    def row(self) -> dict[str, str]:
        return {"kind": self.kind, "subject": self.subject, "detail": self.detail}


def addition(section: str, entry: BaseModel) -> Edit:
    fields = _fields(entry)
    return Edit((section, fields["name"]), {"name": fields["name"]} | fields)


def edits_between(section: str, old: BaseModel, new: BaseModel) -> tuple[Edit, ...]:
    return tuple(_edits((section, _fields(old)["name"]), _fields(old), _fields(new)))


def _fields(entry: BaseModel) -> dict[str, Any]:
    return entry.model_dump(mode="json", exclude_defaults=True)


def _edits(path: tuple[str, ...], old: Any, new: Any) -> Iterator[Edit]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _edits((*path, key), old.get(key), new.get(key))
    elif old != new:
        yield Edit(path, new)
