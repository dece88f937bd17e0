"""The persistence filter: k of the last n readings raise, and only a run of clearly good ones clears."""

from typing import Any, Self

from pydantic import Field, NonNegativeFloat, model_validator

from forelight.schema import Strict


class Persistence(Strict):
    k: int = Field(3, ge=1, le=63, description="how many bad readings raise an alarm")
    n: int = Field(4, ge=1, le=63, description="among how many consecutive readings they must be")
    hold_s: NonNegativeFloat = Field(0.0, description="how long they must last")
    clear_after: int = Field(5, ge=1, description="how many consecutive good readings clear it")
    clear_hold_s: NonNegativeFloat = Field(0.0, description="how long those must last")

    @model_validator(mode="after")
    def _k_fits(self) -> Self:
        if self.k > self.n:
            raise ValueError(f"k ({self.k}) cannot be more than n ({self.n})")
        return self


class PersistenceFilter:
    """One filter for one subject. A reading that is neither `bad` nor `good` lies in the hysteresis band."""

    __slots__ = ("_good_count", "_good_since_s", "_may_be_over", "_recent", "_settings", "raised", "since_s")

    def __init__(self, settings: Persistence) -> None:
        self._settings = settings
        self._recent = 0
        self._good_count = 0
        self._good_since_s = 0.0
        self.raised = self._may_be_over = False
        self.since_s = 0.0
        """The first reading that counted towards the last change."""

    @property
    def idle(self) -> bool:
        """No reading but a bad one can change anything."""
        return not (self.raised or self._recent)

    def update(self, time_s: float, bad: bool, good: bool, may_raise: bool = True) -> bool:
        """Take one reading. True if it changed `raised`. Without `may_raise`, a bad reading only counts."""
        if self.idle and not bad:
            return False
        settings = self._settings
        if self.raised:
            may_be_over, self._may_be_over = self._may_be_over, False
            if bad or not good:
                self._good_count = 0
                return False
            if not self._good_count:
                self._good_since_s = time_s
            self._good_count += 1
            is_early = self._good_count < settings.clear_after or time_s - self._good_since_s < settings.clear_hold_s
            if is_early and not may_be_over:
                return False
            self.force(False, self._good_since_s)
            return True
        # The hold starts again once more readings were fine than k of n allows.
        if bad and not self._recent & ((1 << settings.n - settings.k + 1) - 1):
            self.since_s = time_s
        self._recent = (self._recent << 1 | bad) & ((1 << settings.n) - 1)
        lasted = self._recent.bit_count() >= settings.k and time_s - self.since_s >= settings.hold_s
        self.raised = bad and lasted and may_raise
        return self.raised

    def state(self) -> list[Any]:
        return [self.raised, self.since_s, self._recent, self._good_count, self._good_since_s]

    def resume(self, state: list[Any], gap_s: float) -> None:
        """After a gap in which it could have cleared, one good reading is enough: no old alarm may start a move."""
        self.raised, self.since_s, self._recent, self._good_count, self._good_since_s = state
        self._may_be_over = self.raised and gap_s >= self._settings.clear_hold_s

    def force(self, raised: bool, since_s: float) -> None:
        """Set the state without evidence, and forget what had been counted."""
        self.raised, self.since_s, self._recent, self._good_count = raised, since_s, 0, 0
        self._may_be_over = False
