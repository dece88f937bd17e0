"""What the driver lets through to `apply`."""

import pytest

from forelight.drivers.terraform.changes import Change, inspect
from forelight.drivers.terraform.resources import identity
from forelight.errors import RefusedError
from forelight.network.lightpath import Lightpath, LinePort
from forelight.restoration.roles import Work


def path(name, port, route):
    ports = tuple(LinePort(device=device, name=port) for device in "AZ")
    return Lightpath(name=name, service="svc", route=route, slots=(1, 8), ports=ports)


OLD, NEW = path("old", "1", ("A-Z",)), path("new", "2", ("A-B", "B-Z"))
MAKE, REMOVE = (Change.of_lightpath(verb, Work(NEW, other=OLD)) for verb in ("make", "remove"))
JOIN = Change.of_members("join", "svc", [*OLD.ports, *NEW.ports])
MADE = identity(NEW) | {"staged": False, "settle": False}
THEIRS = MADE | {"name": "third", "service": "theirs"}
JOINED = {"service": "svc", "members": ["A/1", "A/2", "Z/1", "Z/2"], "selected": None}


def step(actions, before=None, after=None, kind="lightpath"):
    return {"type": f"forelight_{kind}", "change": {"actions": actions.split(), "before": before, "after": after}}


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        (MAKE, [step("create", after=MADE)]),
        (MAKE, [step("update", MADE | {"staged": True}, MADE), step("no-op", JOINED, JOINED, "selector")]),
        (REMOVE, [step("delete", MADE)]),
        (REMOVE, [step("delete", MADE | {"service": "its former name"})]),
        (JOIN, [step("create", after=JOINED, kind="selector")]),
    ],
)
def test_what_was_asked_for_passes(change, steps):
    assert inspect(change, {"resource_changes": steps}) is None


@pytest.mark.parametrize(
    ("change", "steps", "objection"),
    [
        (MAKE, [step("delete create", identity(OLD), MADE)], "old, the service's other path"),
        (REMOVE, [step("delete", identity(OLD))], "old, the service's other path"),
        (REMOVE, [step("delete", MADE), step("delete", THEIRS)], "another service, theirs"),
        (REMOVE, [step("delete", MADE | {"ports": ["A/1", "Z/1"]})], "act on ports"),
        (MAKE, [step("delete create", MADE | {"slots": [9, 16]}, MADE)], "delete and create the lightpath"),
        (MAKE, [step("create", after=MADE | {"route": ["A-Z"]})], "act on route"),
        (MAKE, [step("create", after=MADE), step("delete", JOINED, kind="selector")], "change a forelight_selector"),
        (MAKE, [step("create", after=MADE)] * 2, "2 changes"),
        (MAKE, [], "0 changes"),
        (JOIN, [step("update", JOINED, JOINED | {"selected": ["A/2", "Z/2"]}, "selector")], "act on selected"),
    ],
)
def test_anything_else_is_refused(change, steps, objection):
    with pytest.raises(RefusedError, match=objection):
        inspect(change, {"resource_changes": steps})
