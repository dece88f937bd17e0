"""Time, as the rest of Forelight sees it. Nothing else reads the system's clock or sleeps."""

import time
from datetime import UTC, datetime
from typing import Protocol

_YEAR_2000_S = 946_684_800


class Clock(Protocol):
    speed: float
    """Seconds of `now_s` to one of `monotonic_s`: 1, unless a scenario is sped up."""

    def now_s(self) -> float:
        """The readings' clock: seconds that never step, back or forward."""

    def monotonic_s(self) -> float:
        """The stopwatch of the ledger."""

    def wall_s(self) -> float:
        """The time that other processes see. It may step, so it only dates what they read."""

    def thread_cpu_s(self) -> float:
        """For work that paces itself by what it costs."""

    def sleep(self, duration_s: float) -> None:
        """Let this much of `now_s` pass. It is for emulated devices: the loop's own jobs never sleep."""


class SteadyClock:
    """Unix time as it was at the start, advanced by the monotonic clock, so that a clock step changes nothing."""

    def __init__(self, speed: float = 1.0, start_s: float | None = None) -> None:
        self.speed = speed
        self._start_s = time.time() if start_s is None else start_s
        self._started_monotonic_s = time.monotonic()

    def now_s(self) -> float:
        return self._start_s + (time.monotonic() - self._started_monotonic_s) * self.speed

    def monotonic_s(self) -> float:
        return time.monotonic()

    def wall_s(self) -> float:
        return time.time()

    def thread_cpu_s(self) -> float:
        return time.thread_time()

    def sleep(self, duration_s: float) -> None:
        time.sleep(duration_s / self.speed)


class VirtualClock:
    """Moves only when told to."""

    def __init__(self, start_s: float = 0.0) -> None:
        self.speed = 1.0
        self._now_s = start_s

    def now_s(self) -> float:
        return self._now_s

    def monotonic_s(self) -> float:
        return self._now_s

    def wall_s(self) -> float:
        return self._now_s

    def thread_cpu_s(self) -> float:
        return 0.0

    def sleep(self, duration_s: float) -> None:
        self._now_s += duration_s

    def advance_to(self, time_s: float) -> None:
        self._now_s = max(self._now_s, time_s)


def clock_text(time_s: float) -> str:
    if _YEAR_2000_S < time_s < 10 * _YEAR_2000_S:
        return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%d %H:%M:%S")
    return f"{time_s:8.1f} s"
