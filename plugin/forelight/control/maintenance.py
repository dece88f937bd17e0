"""What an operator does with windows that needs no plan. Loading the network for one takes a second or more."""

from typing_extensions import TypedDict

from forelight.errors import InputError
from forelight.restoration.store import Store
from forelight.restoration.window import Maintenance, NoticeOutcome, Window
from forelight.schema import validating


class Imported(TypedDict):
    notice: str
    outcome: NoticeOutcome
    unknown_circuits: list[str]
    maintenance: Maintenance | None


class Selected(TypedDict):
    service: str
    runs_there: bool
    home_is_there: bool
    at_home: bool
    adoptable: bool
    releasable: bool


class Selection(TypedDict):
    spans: list[str]
    services: list[Selected]


def window_named(store: Store, name: str) -> Maintenance:
    for work in store.windows():
        if work.name == name:
            return work
    raise InputError(f"there is no window {name!r}; `forelight maintenance list` has their names")


def cancel_window(store: Store, name: str, by: str, stay: bool) -> Maintenance:
    if (work := window_named(store, name)).finished:
        raise InputError(f"{name} has already finished")
    changes = {"cancelled_by": by, "return_home": work.window.return_home and not stay}
    with validating():
        window = Window.model_validate(work.window.model_dump() | changes)
    store.put_window(name, window)
    return work.model_copy(update={"window": window})
