"""What all of an operator's operations share."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import Field

from forelight.clock import Clock
from forelight.config import Config
from forelight.config.declared import as_last_accepted
from forelight.errors import ForelightError
from forelight.network.lightpath import derived_name
from forelight.restoration.record import Goal, Request, Restoration
from forelight.restoration.store import Declaration, Declares, Store
from forelight.schema import validating
from forelight.stores.journal import Journal, Snapshot

if TYPE_CHECKING:
    from forelight.control.diary import Diary
    from forelight.loop.loop import Loop
    from forelight.network.topology import Topology

Count = Annotated[int, Field(ge=1, le=1000)]
Method = TypeVar("Method", bound=Callable[..., Any])

OPERATIONS: dict[str, Literal["GET", "POST"]] = {}


def operation(verb: Literal["GET", "POST"]) -> Callable[[Method], Method]:
    """A GET only reads. A POST needs an operator's token."""

    def register(method: Method) -> Method:
        OPERATIONS[method.__name__] = verb
        return method

    return register


class ControlBase:
    def __init__(
        self,
        config: Config,
        store: Store,
        journal: Journal,
        clock: Clock,
        loop: "Loop | None" = None,
        topology: "Topology | None" = None,
    ) -> None:
        """`loop` is one that runs in this process. Its copy of the services and its sessions are then used."""
        self._config = config
        self.store = store
        self.journal, self.history = journal, journal.history
        self._clock = clock
        self._loop, self._topology = loop, topology

    @property
    def config(self) -> Config:
        return self._loop.config if self._loop else as_last_accepted(self._config, self._declared)

    @cached_property
    def _declared(self) -> list[Declaration]:
        """Read only when needed, so that a pause never waits for them."""
        return self.store.declared() if isinstance(self.store, Declares) else []

    @classmethod
    def of(cls, loop: "Loop") -> Self:
        return cls(loop.config, loop.records.store, loop.journal, loop.clock, loop)

    def _diary(self) -> "Diary":
        from forelight.config.plant import load_plant
        from forelight.control.diary import Diary

        plant = self._loop.plant if self._loop else load_plant(self.config, self._topology)
        self._topology = plant.topology
        return Diary(self.config, plant, self.store, self._clock.now_s())

    def _snapshot(self) -> Snapshot | None:
        """What a stopped loop last saw says nothing about now."""
        if self._loop:
            return self._loop.picture.latest
        return self.journal.snapshot() if self.store.has_leader() else None

    def _request(self, service: str, goal: Goal, by: str, **options: Any) -> Restoration:
        # Left in the store, the request would move traffic whenever a loop next started.
        if not self.store.has_leader():
            raise ForelightError("no loop is running; start `forelight run` first")
        with validating():
            request = Request(service=service, goal=goal, requested_by=by, **options)
        name = derived_name(service, goal, self._clock.now_s())
        while self.store.restoration(name):
            name = derived_name(service, name)
        record = Restoration(name=name, request=request)
        self.store.create(record)
        return record
