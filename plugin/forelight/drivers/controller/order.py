"""What a controller is asked for, and the little that a driver needs of its API."""

from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol

from forelight.network.imported import Circuit, Survey
from forelight.network.lightpath import LinePort
from forelight.network.spectrum import Slots


class Order(NamedTuple):
    """In the controller's own names."""

    key: str
    name: str
    ports: tuple[LinePort, ...]
    slots: Slots
    rate_gbps: int
    is_bare: bool
    """A wavelength alone, which leaves the client as it is."""
    avoid_handles: frozenset[str]
    avoid_roadms: frozenset[str]


class Controller(Protocol):
    label: str

    def key_for(self, name: str) -> str:
        """The identifier of a service that Forelight makes under this name."""

    def survey(self) -> Survey: ...

    def circuits(self) -> list[Circuit]: ...

    def circuit(self, key: str, /) -> Circuit | None: ...

    def is_going(self, circuit: Circuit) -> bool:
        """Whether it is being deleted, though the list does not say so."""

    def doubts(self, port: LinePort, is_swing: bool, busy: Collection[LinePort]) -> Iterable[str]:
        """Why a new service that is asked for on this port might not carry its client's traffic."""

    def create(self, order: Order) -> None:
        """Returns once the order is accepted, which promises nothing."""

    def delete(self, key: str, /) -> None: ...
