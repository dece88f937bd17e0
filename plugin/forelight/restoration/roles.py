"""The driver seam: the three roles through which Forelight meets a network.

Every method may be called again after a crash, and must then find and keep what is already there. None sleeps.
Failures are `DeviceError`s. A driver checks the write gate before each write, and lets `WritesStoppedError` pass.
"""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from forelight.network.inventory import Service
from forelight.network.lightpath import DeviceObject, Lightpath, LinePort
from forelight.network.plant import Fibre


class Work(NamedTuple):
    lightpath: Lightpath
    stage: int = 0
    """Counts from 0, and goes up by one after each `Progress` that asks for a wait."""
    avoid_spans: frozenset[str] = frozenset()
    other: Lightpath | None = None
    """The service's other path, which must not be touched. If it has the same line ports, they pass between the two."""

    @property
    def shares_ports(self) -> bool:
        return self.other is not None and self.other.ports == self.lightpath.ports


class Progress(NamedTuple):
    wait_s: float | None = None
    """Call again, with the next stage, after this long. None: done."""
    built: Lightpath | None = None
    """From `make`: the route, slots and objects that are really there."""
    plan: str | None = None
    """Kept with the record."""
    repeats: bool = False
    """From `settle`: after the wait, call the same stage again."""


class PathDriver(Protocol):
    def stage(self, work: Work) -> Progress:
        """Configure what can be, without touching a line or add/drop port: those still carry the other path."""

    def make(self, work: Work) -> Progress:
        """Configure the lightpath. Its route is a proposal: a controller may choose another."""

    def settle(self, work: Work) -> Progress:
        """Bring up the light."""

    def remove(self, work: Work) -> Progress:
        """Fade and delete what Forelight owns of it. Do all that can be done before raising for what cannot."""

    def find(self, lightpath: Lightpath) -> tuple[DeviceObject, ...]:
        """The objects that make up the lightpath now, whoever made them."""

    def foreign_spectrum(self, device: str) -> Mapping[Fibre, int]:
        """Masks of the slots in use at one ROADM by channels that Forelight did not make, or has no record of."""


class Position(NamedTuple):
    """One end's selector."""

    active: LinePort
    operator_command: str | None = None
    """A Force or Lockout, which Forelight never overrides."""
    members: tuple[LinePort, ...] = ()
    """The line ports that it can select, the active one too."""
    has_signal: bool = True
    """False only if the device says that the active port has none."""

    def carries(self, port: LinePort) -> bool:
        """Whether the port is selected, and has traffic on it or an operator's command that keeps it selected."""
        return self.active == port and (self.has_signal or self.operator_command is not None)


class Selector(Protocol):
    def read(self, service: Service) -> tuple[Position, Position]: ...

    def join(self, service: Service, lightpath: Lightpath) -> Progress:
        """Make the lightpath selectable at both ends."""

    def switch(self, service: Service, lightpath: Lightpath) -> Progress:
        """Make it selectable if it is not, select it at both ends, confirm that, and leave no command standing."""

    def leave(self, service: Service, lightpath: Lightpath) -> Progress:
        """Make it unselectable. Refuses if it carries an end's traffic, or if anything else leads the client to it."""


@runtime_checkable
class Reclaims(Protocol):
    """A selector whose devices may not show whose command stands."""

    def reclaim(self, service: Service, lightpath: Lightpath) -> Progress:
        """The record says that a switch to the lightpath was under way when the last process ended."""


class Inquiry(NamedTuple):
    service: Service
    lightpath: Lightpath
    others: tuple[Lightpath, ...] = ()
    """The service's other paths, which are no news."""
    silent: frozenset[str] = frozenset()
    """Devices that are known not to answer."""
    lit_s: float = math.inf
    """Only a device that has started since then can have lost the lightpath in a reboot."""
    is_swinging: bool = False
    """Forelight itself is changing its route and tuning."""
    is_taken_down: bool = False
    """Forelight has done so, and a path in its place is someone else's."""
    leftovers: tuple[Lightpath, ...] = ()
    """Those of the others that are waiting to be removed."""


class Alteration(NamedTuple):
    device: str
    kind: Literal["shut-down", "removed", "rebuilt", "rebooted"]
    what: str


class Inspection(NamedTuple):
    alterations: tuple[Alteration, ...] = ()
    elsewhere: Lightpath | None = None
    """A whole path, built by someone else, on which the service runs instead."""


class Inspector(Protocol):
    def inspect(self, inquiry: Inquiry) -> Inspection:
        """How the lightpath's configuration differs from a working one. It only reads, and skips what it cannot."""


class Drivers(NamedTuple):
    paths: PathDriver
    selector: Selector
    inspector: Inspector | None = None
    """Without one, every loss of signal is taken for a fault."""
    lights_in_turn: bool = False
    """It begins a path only once the one before is lit."""
