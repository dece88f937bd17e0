"""The time seam. A job never sleeps: it returns the seconds until it next wants to run, or None."""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

from forelight.clock import Clock
from forelight.scheduling.convoy import Convoy

Job = Callable[[], float | None]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Scheduler(Protocol):
    @property
    def clock(self) -> Clock: ...

    @property
    def convoy(self) -> Convoy: ...

    def run(self, key: Hashable, job: Job, delay_s: float = 0.0) -> None:
        """Run `job` within `delay_s`. Jobs of one key never overlap: one asked for meanwhile runs afterwards."""

    def is_running(self, key: Hashable) -> bool: ...

    def start(self, call: Callable[[], None]) -> None:
        """Call at once, on another thread if possible. It must not wait for the scheduler's other work."""

    def map(self, call: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Call for all items, side by side if possible. Every call has ended before the first error is raised."""
