"""The emulated network's one lock and one agenda."""

import heapq
import threading
from collections import deque
from collections.abc import Callable
from enum import IntEnum
from itertools import count
from typing import Any

from forelight.clock import Clock

Task = Callable[[], None]
Event = dict[str, Any]


class Stage(IntEnum):
    """Within one instant, causes come before their effects."""

    EQUIPMENT = 0
    LIGHT = 1
    RECEIVERS = 2
    SELECTORS = 3
    WITNESS = 4


class Timeline:
    """`with timeline:` takes the lock and first plays out, each at its own time, whatever has fallen due."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.now_s = clock.now_s()
        self.listeners: list[Callable[[Event], None]] = []
        self._lock = threading.RLock()
        self._depth = 0
        self._ready: list[dict[Task, None]] = [{} for _ in Stage]
        self._agenda: list[tuple[float, int, Stage, Task]] = []
        self._booking: dict[Task, int] = {}
        self._numbers = count()
        self._outbox: deque[Task] = deque()
        self._delivering = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth += 1
        if self._depth == 1:
            until_s = self.clock.now_s()
            while (due_s := self.next_s()) is not None and due_s <= until_s:
                self.now_s = max(self.now_s, due_s)
                while self.next_s() == due_s:
                    _, _, stage, task = heapq.heappop(self._agenda)
                    del self._booking[task]
                    self.soon(stage, task)
                self.settle()
            self.now_s = max(self.now_s, until_s)

    def __exit__(self, *_: object) -> None:
        try:
            self.settle()
        finally:
            self._depth -= 1
            outermost = self._depth == 0
            self._lock.release()
        while outermost and self._outbox and self._delivering.acquire(blocking=False):
            try:
                while self._outbox:
                    self._outbox.popleft()()
            finally:
                self._delivering.release()

    def soon(self, stage: Stage, task: Task) -> None:
        """Run `task` once in this instant, however often it is asked for."""
        self._ready[stage][task] = None

    def book(self, time_s: float | None, stage: Stage, task: Task) -> None:
        """Replace the task's booking. None cancels it."""
        if time_s is None:
            self._booking.pop(task, None)
        else:
            self._booking[task] = number = next(self._numbers)
            heapq.heappush(self._agenda, (time_s, number, stage, task))

    def next_s(self) -> float | None:
        while self._agenda and self._booking.get(self._agenda[0][3]) != self._agenda[0][1]:
            heapq.heappop(self._agenda)
        return self._agenda[0][0] if self._agenda else None

    def settle(self) -> None:
        while ready := next(filter(None, self._ready), None):
            tasks = list(ready)
            ready.clear()
            for task in tasks:
                task()

    def deliver(self, call: Task) -> None:
        """Call outside code in order, once the lock is free, so that it may take locks of its own."""
        self._outbox.append(call)

    def announce(self, event: str, subject: str, **details: Any) -> None:
        record = {"event": event, "time": round(self.now_s, 3), "subject": subject, **details}

        def tell() -> None:
            for listener in self.listeners:
                listener(record)

        if self.listeners:
            self.deliver(tell)
