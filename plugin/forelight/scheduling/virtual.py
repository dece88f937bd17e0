"""Jobs on a virtual clock, in one thread and always in the same order."""

import heapq
from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import Protocol

from forelight.clock import VirtualClock
from forelight.errors import ForelightError
from forelight.scheduling import Item, Job, Result
from forelight.scheduling.convoy import Convoy


class World(Protocol):
    """Something that changes by itself as time passes, such as an emulated network."""

    def next_change_s(self) -> float | None: ...

    def advance(self) -> None: ...


class VirtualScheduler:
    def __init__(self, clock: VirtualClock, world: World | None = None) -> None:
        self.clock = clock
        self.convoy = Convoy(patience_s=0.0)
        self._world = world
        self._queue: list[tuple[float, int, Hashable, Job]] = []
        self._waiting: dict[Hashable, tuple[float, int]] = {}
        self._tickets = count()

    def run(self, key: Hashable, job: Job, delay_s: float = 0.0) -> None:
        due_s = self.clock.now_s() + delay_s
        if key not in self._waiting or due_s < self._waiting[key][0]:
            self._waiting[key] = (due_s, next(self._tickets))
            heapq.heappush(self._queue, (*self._waiting[key], key, job))

    def is_running(self, key: Hashable) -> bool:
        return False

    def start(self, call: Callable[[], None]) -> None:
        call()

    def map(self, call: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        results, errors = [], []
        for item in items:
            try:
                results.append(call(item))
            except ForelightError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return results

    def run_for(self, duration_s: float, until: Callable[[], object] = lambda: False) -> None:
        """Let `duration_s` pass, or less if `until` becomes true."""
        end_s = self.clock.now_s() + duration_s
        while not until():
            job_s = self._queue[0][0] if self._queue else float("inf")
            change_s = self._world.next_change_s() if self._world else None
            if change_s is None or change_s <= self.clock.now_s():
                change_s = float("inf")
            self._advance_to(min(job_s, change_s, end_s))
            if min(job_s, change_s) > end_s:
                return
            if job_s <= change_s:
                self._run_next()

    def _advance_to(self, time_s: float) -> None:
        if time_s > self.clock.now_s():
            self.clock.advance_to(time_s)
            if self._world:
                self._world.advance()

    def _run_next(self) -> None:
        due_s, ticket, key, job = heapq.heappop(self._queue)
        if self._waiting.get(key) == (due_s, ticket):
            del self._waiting[key]
            if (delay_s := job()) is not None:
                self.run(key, job, delay_s)
