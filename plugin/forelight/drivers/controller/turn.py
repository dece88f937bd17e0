"""One creation or deletion at a time: TransportPCE remembers only the last request that it was given."""

from threading import Lock

from forelight.clock import Clock


class Turn:
    """Held from a request until its outcome shows. It lapses, so that a silent controller blocks nobody for ever."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = Lock()
        self._holder: str | None = None
        self._until_s = 0.0

    def take(self, holder: str, for_s: float) -> bool:
        with self._lock:
            if self._holder in (None, holder) or self._clock.now_s() > self._until_s:
                self._holder, self._until_s = holder, self._clock.now_s() + for_s
            return self._holder == holder

    def release(self, holder: str) -> None:
        with self._lock:
            if self._holder == holder:
                self._holder = None
