"""The latest events, numbered. The emitting thread only appends; each reader follows at its own pace."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from threading import Condition, Thread
from typing import NamedTuple

from forelight.events import Event

KEPT = 20_000
LAST_WORDS_S = 2.0
GATHER_S = 0.02
"""A follower that woke for every event of a burst would take turns away from the threads that emit them."""


class Batch(NamedTuple):
    events: list[Event]
    last: int
    """The number of the latest event so far."""
    missed: int
    """So many were dropped before the reader came for them."""


class Feed:
    def __init__(self, kept: int = KEPT) -> None:
        self.last = 0
        self._events: deque[Event] = deque(maxlen=kept)
        self._arrival = Condition()

    def append(self, event: Event) -> None:
        with self._arrival:
            self._events.append(event)
            self.last += 1
            self._arrival.notify_all()

    def after(self, number: int) -> Batch:
        with self._arrival:
            wanted = max(self.last - number, 0)
            events = list(islice(reversed(self._events), wanted))[::-1]
            return Batch(events, self.last, wanted - len(events))

    @contextmanager
    def followed(self, name: str, take: Callable[[Batch], None]) -> Iterator[None]:
        """Calls `take` on a thread of its own, which may be as slow as it likes."""
        is_open = True

        def follow(number: int) -> None:
            while is_open or number < self.last:
                with self._arrival:
                    if is_open and number == self.last:
                        self._arrival.wait()
                batch = self.after(number)
                number = batch.last
                take(batch)
                time.sleep(GATHER_S if is_open else 0)

        thread = Thread(target=follow, args=(self.last,), name=name, daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._arrival:
                is_open = False
                self._arrival.notify_all()
            thread.join(LAST_WORDS_S)
