"""Recent readings of each subject, in a fixed amount of memory."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forelight.telemetry.recording import Floats, Indices

KEPT = 192
STRIDES = (1, 16)
"""The latest readings are all kept, and one in sixteen of those before them."""

_POINT = np.dtype([("time_s", float), ("margin_db", np.float32), ("laser_current_ma", np.float32)])


class Point(NamedTuple):
    time_s: float
    margin_db: float | None
    """None while there was no light."""
    laser_current_ma: float | None = None


class History(NamedTuple):
    """One subject's: a ring for each of STRIDES."""

    rings: NDArray[np.void]
    readings: int

    def points(self, every: int = 1) -> list[Point]:
        """Oldest first, and always ending with the latest."""
        first_recent, thinned = max(0, self.readings - KEPT), math.ceil(self.readings / STRIDES[1])
        older = np.arange(max(0, thinned - KEPT), math.ceil(first_recent / STRIDES[1]))
        recent = np.arange(first_recent, self.readings)
        points = self.rings.take(np.concatenate([KEPT + older % KEPT, recent % KEPT])[::-every][::-1])
        columns = [points[name].astype(float).round(3).tolist() for name in Point._fields]
        return [Point(at_s, finite(margin), finite(current)) for at_s, margin, current in zip(*columns, strict=True)]


class Histories:
    def __init__(self) -> None:
        self._rings = np.zeros((0, len(STRIDES), KEPT), _POINT)
        self._counts = np.zeros(0, np.intp)

    def grow(self, slots: int) -> None:
        rings = np.zeros((slots, len(STRIDES), KEPT), _POINT)
        rings[: len(self._rings)] = self._rings
        self._rings, self._counts = rings, np.append(self._counts, np.zeros(slots - len(self._counts), np.intp))

    def reset(self, slot: int) -> None:
        self._counts[slot] = 0

    def add(self, slots: Indices, time_s: Floats, margin_db: Floats, laser_current_ma: Floats) -> None:
        """A slot's rows are adjacent and in time order."""
        points = np.empty(len(slots), _POINT)
        points["time_s"], points["margin_db"], points["laser_current_ma"] = time_s, margin_db, laser_current_ma
        numbers = self._counts[slots]
        if (slots[1:] == slots[:-1]).any():
            numbers += np.arange(len(slots)) - np.searchsorted(slots, slots)
        self._counts[slots] = numbers + 1
        self._rings[slots, 0, numbers % KEPT] = points
        if len(due := np.flatnonzero(numbers % STRIDES[1] == 0)):
            self._rings[slots[due], 1, numbers[due] // STRIDES[1] % KEPT] = points[due]

    def copy(self, slot: int) -> History:
        return History(self._rings[slot].copy(), int(self._counts[slot]))


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
