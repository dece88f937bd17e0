"""Telling the time spent waiting for devices from our own, and keeping what was written to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

from forelight.clock import Clock


class DeviceMeter:
    """Measures the time in which any request is out. Requests to several devices at once count once."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = Lock()
        self._requests_out = 0
        self._since_s = 0.0
        self._total_s = 0.0
        self.writes: list[tuple[str, float, str]] = []

    @contextmanager
    def request(self, device: str, write: bytes | None = None) -> Iterator[None]:
        with self._lock:
            if write:
                self.writes.append((device, self._clock.now_s(), write.decode()))
            if not self._requests_out:
                self._since_s = self._clock.monotonic_s()
            self._requests_out += 1
        try:
            yield
        finally:
            with self._lock:
                self._requests_out -= 1
                if not self._requests_out:
                    self._total_s += self._clock.monotonic_s() - self._since_s

    @contextmanager
    def active(self) -> Iterator[None]:
        """Charge the requests of this thread, and of the calls that it starts, to this meter."""
        token = current_meter.set(self)
        try:
            yield
        finally:
            current_meter.reset(token)

    def take_s(self) -> float:
        with self._lock:
            total_s, self._total_s = self._total_s, 0.0
        return total_s


current_meter: ContextVar[DeviceMeter | None] = ContextVar("current_meter", default=None)
