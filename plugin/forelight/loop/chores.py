"""Reads of devices that can wait. In a large network they start one by one, and never crowd out polls or moves."""

from collections.abc import Callable, Hashable
from functools import partial
from threading import Lock
from typing import NamedTuple

from forelight.scheduling import Job

MOST_UNDER_WAY = 16
SLOWER_WHILE_BUSY = 10
FULL_AGAIN_S = 0.1

Schedule = Callable[[Hashable, Job], None]


class Chore(NamedTuple):
    key: Hashable
    job: Job
    gap_s: float
    """Until the next one starts: some ten times the CPU time that this one takes."""
    can_run: Callable[[], bool] = lambda: True
    """Asked when its turn comes. If not, it is dropped."""


class Chores:
    def __init__(self, schedule: Schedule, is_paced: bool, is_busy: Callable[[], bool]) -> None:
        self._schedule = schedule
        self._is_paced = is_paced
        self._is_busy = is_busy
        self._lock = Lock()
        self._waiting: tuple[dict[Hashable, Chore], ...] = ({}, {})
        self._under_way: set[Hashable] = set()
        self._is_pacing = False

    def add(self, chore: Chore, *, first: bool = False) -> None:
        """One that is waiting already keeps its place."""
        if not self._is_paced:
            self._schedule(chore.key, chore.job)
            return
        with self._lock:
            self._waiting[0 if first else 1].setdefault(chore.key, chore)
            was_pacing, self._is_pacing = self._is_pacing, True
        if not was_pacing:
            self._schedule("chores", self._start_next)

    def _start_next(self) -> float | None:
        if len(self._under_way) >= MOST_UNDER_WAY:
            return FULL_AGAIN_S
        while chore := self._take():
            if chore.key not in self._under_way and chore.can_run():
                self._under_way.add(chore.key)
                self._schedule(chore.key, partial(self._run, chore))
                return chore.gap_s * (SLOWER_WHILE_BUSY if self._is_busy() else 1)
        return None

    def _take(self) -> Chore | None:
        with self._lock:
            queue = next(filter(None, self._waiting), None)
            self._is_pacing = queue is not None
            return queue.pop(next(iter(queue))) if queue else None

    def _run(self, chore: Chore) -> float | None:
        try:
            return chore.job()
        finally:
            self._under_way.discard(chore.key)
