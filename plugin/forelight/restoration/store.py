"""The store seam: where records live. Methods raise `StoreError` while the store is away."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

from forelight.network.inventory import Service
from forelight.restoration.record import Pause, Request, Restoration, ServiceState
from forelight.restoration.window import Maintenance, Window
from forelight.scheduling import Scheduler

if TYPE_CHECKING:
    from forelight.netconf.fencing import Writers


class Members(Protocol):
    """The replicas of one network. No method but `join` waits or raises."""

    name: str

    def join(self, on_change: Callable[[], None]) -> None: ...

    def publish(self, report: str, *, at_once: bool) -> None:
        """A replica that stops calling this is soon taken for dead."""

    def others(self) -> dict[str, str]:
        """The latest report of each that is known to be alive."""


class Declaration(NamedTuple):
    """A service that someone has put into the store, and not into the config file."""

    name: str
    version: Hashable
    """It changes with what they ask for."""
    wanted: Service | None
    in_force: Service | None
    """As it was last accepted."""
    problem: str | None
    """Why nothing is `wanted`."""
    is_bare: bool
    """It has a name and no more, like the record of a service of the file."""


@runtime_checkable
class Declares(Protocol):
    """A store in which people can declare services."""

    def declared(self) -> list[Declaration]:
        """Oldest first."""

    def answer(self, judged: Collection[Declaration], refusals: Mapping[str, str], in_file: Collection[str]) -> None:
        """The leader tells each whether it is accepted, and lets those go that are deleted and no longer needed."""


class Store(Protocol):
    @property
    def members(self) -> Members | None:
        """None unless it can serve several loops at once."""

    @property
    def writers(self) -> "Writers | None":
        """None unless its leader can be replaced while it still runs."""

    def restorations(self, since_s: float = 0.0) -> list[Restoration]:
        """Oldest first, without those that finished before `since_s`."""

    def latest(self, count: int) -> list[Restoration]:
        """The last `count`, oldest first."""

    def requests(self) -> dict[str, Request]:
        """Of the unfinished restorations, by name. It never goes back behind this process's own amendments."""

    def restoration(self, name: str) -> Restoration | None: ...

    def create(self, restoration: Restoration) -> None: ...

    def amend(self, name: str, changes: dict[str, Any]) -> None:
        """Set fields of the request, given in their JSON form, and leave the others as they are."""

    def revise(self, name: str, changes_to: Callable[[Restoration], dict[str, Any]]) -> Restoration:
        """A person's amendment. Nobody writes between the record that `changes_to` is given and its changes."""

    def save_status(self, restoration: Restoration) -> None: ...

    def prune(self, before_s: float) -> None:
        """Drop the records and windows that finished before then."""

    def windows(self) -> list[Maintenance]:
        """The finished ones too. A loop asks after every change, so it must be quick."""

    def put_window(self, name: str, window: Window) -> None:
        """Adds it, or replaces the one of that name and keeps the status."""

    def save_window_status(self, work: Maintenance) -> None: ...

    def services(self) -> dict[str, ServiceState]: ...

    def save_services(self, *states: ServiceState) -> None: ...

    def drop_service(self, name: str) -> None:
        """One that is not there is no error."""

    def pause(self) -> Pause | None:
        """Asked before every device write, so it must be quick."""

    def set_pause(self, pause: Pause | None) -> None: ...

    def serve(self, scheduler: Scheduler, on_change: Callable[[], None]) -> None:
        """Begin to serve a loop: seek the lead, and call `on_change` when requests, the pause or the lead change."""

    def term(self) -> str | None:
        """Names this process's unbroken term as the leader. None while it may not write to devices. It never waits."""

    def resign(self) -> None:
        """Give the lead up at once, and leave it to any other replica for a while. It raises nothing."""

    def problem(self) -> str | None:
        """Why the store cannot be reached now, if it cannot."""

    def has_leader(self) -> bool:
        """Whether any loop is serving this store."""

    def close(self) -> None: ...
