"""The flexible grid: 768 slots of 6.25 GHz from 191.325 THz, counted from 1."""

import math
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

SLOT_COUNT = 768
SLOT_THZ = 0.00625
GRID_START_THZ = 191.325


class Slots(NamedTuple):
    """A continuous run of slots, both ends included.

    >>> Slots(761, 768).centre_thz
    196.1
    """

    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.low}:{self.high}"

    @classmethod
    def covering(cls, min_thz: float, max_thz: float) -> "Slots":
        """The slots that a band touches.

        >>> Slots.covering(196.08, 196.12)
        Slots(low=761, high=768)
        """
        low = math.floor(round((min_thz - GRID_START_THZ) / SLOT_THZ, 3)) + 1
        return cls(max(low, 1), min(math.ceil(round((max_thz - GRID_START_THZ) / SLOT_THZ, 3)), SLOT_COUNT))

    @property
    def width(self) -> int:
        return max(self.high - self.low + 1, 0)

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << (self.low - 1)

    @property
    def min_thz(self) -> float:
        return round(GRID_START_THZ + (self.low - 1) * SLOT_THZ, 6)

    @property
    def max_thz(self) -> float:
        return round(GRID_START_THZ + self.high * SLOT_THZ, 6)

    @property
    def centre_thz(self) -> float:
        return round((self.min_thz + self.max_thz) / 2, 6)


def _on_grid(slots: Slots) -> Slots:
    if not 1 <= slots.low <= slots.high <= SLOT_COUNT:
        raise ValueError(f"slots are [low, high], from 1 to {SLOT_COUNT}")
    return slots


GridSlots = Annotated[Slots, AfterValidator(_on_grid)]


def first_free(taken_mask: int, width: int) -> Slots | None:
    """The highest free run. Its edges lie on the 12.5 GHz grid, which is what a ROADM's filters can be set to."""
    for low in range((SLOT_COUNT - width) // 2 * 2 + 1, 0, -2):
        if not taken_mask >> (low - 1) & ((1 << width) - 1):
            return Slots(low, low + width - 1)
    return None
