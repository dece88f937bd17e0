"""Telling the time spent waiting for devices from our own, and keeping what was written to them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import NamedTuple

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
        if write:
            self.wrote(device, write.decode())
        with self._lock:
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

    def wrote(self, device: str, request: str) -> None:
        self.writes.append((device, self._clock.now_s(), request))

    def take_s(self) -> float:
        with self._lock:
            total_s, self._total_s = self._total_s, 0.0
        return total_s


class _SharedMeter(NamedTuple):
    """For a request that serves several restorations. Each keeps only its own part of a write, and does so itself."""

    meters: list[DeviceMeter]

    @contextmanager
    def request(self, device: str, write: bytes | None = None) -> Iterator[None]:
        with ExitStack() as requests:
            for meter in self.meters:
                requests.enter_context(meter.request(device))
            yield


current_meter: ContextVar[DeviceMeter | _SharedMeter | None] = ContextVar("current_meter", default=None)


def own_meter() -> DeviceMeter | None:
    """Of the restoration that this thread works for."""
    meter = current_meter.get()
    return meter if isinstance(meter, DeviceMeter) else None


@contextmanager
def charged_to(meters: Sequence[DeviceMeter | None]) -> Iterator[None]:
    """Charge the requests of this thread, and of the calls that it starts."""
    token = current_meter.set(meters[0] if len(meters) == 1 else _SharedMeter([meter for meter in meters if meter]))
    try:
        yield
    finally:
        current_meter.reset(token)
