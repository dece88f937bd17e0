"""What was normal: the middle of a few values from before the fault."""

import math
from collections.abc import Hashable
from statistics import median

FIRST_VALUES = 3
FIRST_GAP_S = 1.0
LATER_GAP_S = 1800.0
VALUES_KEPT = 8
"""So normal is what held some three hours ago. A slower drift has no sure cause, and its whole route is avoided."""


class Baselines:
    def __init__(self) -> None:
        self._past: dict[Hashable, tuple[tuple[float, tuple[float, ...]], ...]] = {}

    def is_due(self, key: Hashable, time_s: float) -> bool:
        past = self._past.get(key)
        return not past or time_s - past[-1][0] >= (FIRST_GAP_S if len(past) < FIRST_VALUES else LATER_GAP_S)

    def add(self, key: Hashable, time_s: float, values: tuple[float, ...]) -> None:
        self._past[key] = (*self._past.get(key, ()), (time_s, values))[-VALUES_KEPT:]

    def forget(self, key: Hashable) -> None:
        self._past.pop(key, None)

    def change(self, key: Hashable, values: tuple[float, ...]) -> tuple[float, ...]:
        """Each value less its normal. NaN where either is not known."""
        oldest = [old for _, old in self._past.get(key, ())[:FIRST_VALUES]]
        known = ([old[index] for old in oldest if not math.isnan(old[index])] for index in range(len(values)))
        return tuple(value - median(past) if past else math.nan for value, past in zip(values, known, strict=True))
