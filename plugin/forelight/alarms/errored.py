"""The `errored` alarm: uncorrectable blocks are lost traffic, however good the margin looks between them."""

import math
from typing import Any

from forelight.alarms.alarm import Alarm, Stage
from forelight.alarms.settings import AlarmSettings
from forelight.telemetry.reading import BLOCKS_HOLD_S, Reading


class ErroredSeconds:
    """One receiver's bursts of lost blocks. A short one is only remembered: a second, or a long one, is an alarm."""

    def __init__(self, settings: AlarmSettings) -> None:
        self._window_s = settings.errored_window_s
        self._longest_burst_s = settings.persistence.hold_s + BLOCKS_HOLD_S
        self._clear_hold_s = settings.persistence.clear_hold_s
        self._is_raised = self._has_repeated = False
        self._burst_began_s: float | None = None
        self._last_errored_s = -math.inf

    @property
    def idle(self) -> bool:
        return self._last_errored_s == -math.inf

    def state(self) -> list[Any]:
        return [self._is_raised, self._has_repeated, self._burst_began_s, self._last_errored_s]

    def resume(self, state: list[Any]) -> None:
        self._is_raised, self._has_repeated, self._burst_began_s, self._last_errored_s = state

    def may_be_over(self, time_s: float) -> bool:
        return abs(time_s - self._last_errored_s) >= (self._window_s if self._has_repeated else self._clear_hold_s)

    def update(self, reading: Reading, dark: bool) -> Alarm | None:
        """Returns the change of stage, if there is one."""
        time_s = reading.time_s
        if dark:
            # The blocks on either side of a loss of signal belong to that alarm.
            self._burst_began_s = math.inf
            return None
        if not reading.uncorrectable_blocks:
            self._burst_began_s = None
            is_clean = reading.measured_s == time_s and not reading.blocks_in_doubt
            clean_s = abs(time_s - self._last_errored_s) if is_clean else 0
            is_over = self._is_raised and is_clean and self.may_be_over(time_s)
            self._is_raised &= not is_over
            if clean_s >= self._window_s:
                self._last_errored_s = -math.inf
            return self._alarm("cleared", reading, time_s) if is_over else None
        self._has_repeated |= self._burst_began_s is None and not self.idle
        began_s = self._burst_began_s = time_s if self._burst_began_s is None else min(self._burst_began_s, time_s)
        self._last_errored_s = time_s
        if self._is_raised or not (self._has_repeated or time_s - began_s >= self._longest_burst_s):
            return None
        self._is_raised = True
        return self._alarm("confirmed", reading, began_s)

    def _alarm(self, stage: Stage, reading: Reading, since_s: float) -> Alarm:
        details = {"blocks": reading.uncorrectable_blocks} if stage == "confirmed" else {}
        return Alarm(
            stage=stage,
            kind="errored",
            subject=reading.subject,
            time_s=reading.time_s,
            since_s=since_s,
            details=details,
        )
