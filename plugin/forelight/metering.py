"""Telling the time spent waiting for devices from our own, and keeping what was written to them."""

from collections.abc import Iterator, Sequence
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

    def send(self) -> None:
        with self._lock:
            if not self._requests_out:
                self._since_s = self._clock.monotonic_s()
            self._requests_out += 1

    def receive(self) -> None:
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


_charged: ContextVar[Sequence[DeviceMeter | None]] = ContextVar("charged", default=())


def own_meter() -> DeviceMeter | None:
    """Of the restoration that this thread works for, if it works for one alone."""
    meters = _charged.get()
    return meters[0] if len(meters) == 1 else None


@contextmanager
def charged_to(meters: Sequence[DeviceMeter | None]) -> Iterator[None]:
    """Charge the requests of this thread, and of the calls that it starts."""
    token = _charged.set(meters)
    try:
        yield
    finally:
        _charged.reset(token)


@contextmanager
def metered_request(device: str, write: bytes | None = None) -> Iterator[None]:
    """Of a write that serves several restorations, each keeps only its own part, and does so itself."""
    if write and (own := own_meter()):
        own.wrote(device, write.decode())
    meters = [meter for meter in _charged.get() if meter]
    for meter in meters:
        meter.send()
    try:
        yield
    finally:
        for meter in meters:
            meter.receive()
