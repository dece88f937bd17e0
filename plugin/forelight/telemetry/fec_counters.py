"""From a receiver's two FEC counters to a BER, and to the blocks that it has lately lost."""

from collections import deque
from datetime import datetime
from functools import lru_cache

SHORTEST_INTERVAL_S = 0.8
SLOWEST_REFRESH_S = 11.0
"""A counter that stands still for this long is taken to have nothing to count."""

_BIN_S = 900
_SURELY_SOME_ERRORS = 20
_FOUND_STEPPING_AFTER_S = 0.1


class BerMeter:
    """BER = the rise of the corrected errors / the bits sent meanwhile.

    A counter that stands still has either no errors to count or not been refreshed. To mistake the second for the
    first would pass a bad signal as perfect, so stillness counts only if the last BER makes it likely, or if it lasts.
    """

    def __init__(self, line_rate_gbps: float, is_binned: bool) -> None:
        self._bits_per_s = line_rate_gbps * 1e9
        self._is_binned = is_binned
        self._steps = False
        self.reset()

    @property
    def sees_no_errors(self) -> bool:
        return self.ber == 1 / self._bits_per_s

    def reset(self) -> None:
        self.ber: float | None = None
        self._count: float | None = None
        self._time_s = 0.0
        self._retrieved = self._started = b""
        self._has_moved_on = self._began_between_refreshes = False

    def update(self, count: float, time_s: float, retrieved: bytes, started: bytes) -> bool:
        """Whether `ber` is a new measurement. `retrieved` and `started` are the device's stamps, if it has them."""
        if self._count is None or count < self._count or started != self._started or self._is_new_bin(retrieved):
            self.reset()
            self._begin(count, time_s, retrieved, started)
            return False
        errors, interval_s = count - self._count, time_s - self._time_s
        if errors == 0 and not self._stillness_counts(interval_s, retrieved):
            return False
        if interval_s < SHORTEST_INTERVAL_S:
            return False
        # A first rise after standing still holds errors from before the first look, too.
        is_whole = errors < _SURELY_SOME_ERRORS or not self._began_between_refreshes
        if is_whole:
            # Under one error a second cannot be told from none, and a steady floor draws no false trend.
            self.ber = min(max(errors / self._true_interval_s(interval_s, retrieved), 1) / self._bits_per_s, 0.5)
        self._begin(count, time_s, retrieved, started)
        self._has_moved_on, self._began_between_refreshes = True, False
        return is_whole

    def _begin(self, count: float, time_s: float, retrieved: bytes, started: bytes) -> None:
        self._count, self._time_s, self._retrieved, self._started = count, time_s, retrieved, started

    def _stillness_counts(self, interval_s: float, retrieved: bytes) -> bool:
        if not self._has_moved_on:
            self._began_between_refreshes |= interval_s >= SHORTEST_INTERVAL_S
        is_likely = self.ber is not None and self.ber * self._bits_per_s * max(interval_s, 1) < _SURELY_SOME_ERRORS
        is_repeat = bool(retrieved) and retrieved == self._retrieved
        if is_repeat and self.ber is not None and not is_likely and interval_s >= _FOUND_STEPPING_AFTER_S:
            self._steps = True
        return not is_repeat and (is_likely or interval_s >= SLOWEST_REFRESH_S)

    def _true_interval_s(self, ours_s: float, retrieved: bytes) -> float:
        """Whole-second stamps are too coarse for a counter that runs on, but exact for one that steps with them."""
        now_s, before_s = _seconds(retrieved), _seconds(self._retrieved)
        if now_s is None or before_s is None:
            return ours_s
        theirs_s = now_s - before_s
        clock_stepped = theirs_s <= 0 or abs(theirs_s - ours_s) > SLOWEST_REFRESH_S
        is_exact = self._steps or b"." in retrieved or abs(theirs_s - ours_s) > 1
        return theirs_s if is_exact and not clock_stepped else ours_s

    def _is_new_bin(self, retrieved: bytes) -> bool:
        """Between slow polls, a new bin's counter can overtake the old one's."""
        return self._is_binned and (_seconds(retrieved) or 0) // _BIN_S != (_seconds(self._retrieved) or 0) // _BIN_S


class RecentBlocks:
    """Keeps each rise of the uncorrectable blocks for `hold_s`, so that no reader takes it from another."""

    def __init__(self, hold_s: float) -> None:
        self._hold_s = hold_s
        self._count = 0
        self._rises: deque[tuple[float, int]] = deque()
        self._held = 0

    def update(self, count: int, time_s: float) -> int:
        while self._rises and self._rises[0][0] <= time_s - self._hold_s:
            self._held -= self._rises.popleft()[1]
        if rise := count - self._count if count >= self._count else count:
            self._rises.append((time_s, rise))
            self._held += rise
        self._count = count
        return self._held


@lru_cache(maxsize=4096)
def _seconds(stamp: bytes) -> float | None:
    try:
        return datetime.fromisoformat(stamp.decode()).timestamp()
    except (ValueError, OverflowError):
        return None
