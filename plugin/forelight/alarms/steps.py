"""Sudden losses of margin. A step says nothing of what comes next, so only a fall that follows it may be forecast."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np

from forelight.alarms.settings import AlarmSettings
from forelight.models.forecast.features import marked_fall_db
from forelight.models.forecast.levels import MARGIN
from forelight.models.forecast.trends import CHANNELS, WEIGHT, WINDOWS, States
from forelight.telemetry.recording import Floats

Margins = Sequence[float]
"""Of one reading: its margin, the usual margin, and what it has suddenly lost, in dB."""

_EDGE_READINGS = 3
_EDGE_S = 7.0
_TIMES_USUAL_CHANGE = 5
_FURTHER_DB, _FURTHER_SHARE = 1.0, 0.25
_STEPS_REMEMBERED = 100
_ALIKE_SHARE = 0.25
_EVEN_SHARE = 1 / 3


def least_step_db(usual_db: Floats, degradation_db: float) -> Floats:
    """Any loss that could raise an alarm."""
    return np.minimum(marked_fall_db(usual_db), degradation_db)


def sudden_loss_db(states: States, least_db: Floats) -> Floats:
    """What the margin has just lost, in a few readings or seconds. It is 0 where noise or a slope would explain it.

    A loss under `least_db` is given too, if it could pass for a further fall after a step.
    """
    least_db = np.minimum(least_db, _FURTHER_DB)
    recent, sums, rows = states["recent"][:, MARGIN], states["sums"], np.arange(len(states))
    window = np.searchsorted(WINDOWS, _EDGE_S / states["period_s"]) - 1
    mean_db = np.where(window >= 0, sums[rows, MARGIN, window] / sums[rows, WEIGHT, window], -np.inf)
    before_db = np.maximum(recent[:, -1 - _EDGE_READINGS : -1].max(axis=1), mean_db)
    loss_db, rows = np.zeros(len(states)), np.flatnonzero(before_db - recent[:, -1] >= least_db)
    if len(rows):
        recent, before_db, least_db = recent[rows], before_db[rows], least_db[rows]
        # The end of a spike upwards is no loss, unless the margin had come all the way back.
        was_back = before_db > states["usual"][rows, MARGIN] - least_db
        lost_db = np.where(was_back, before_db, np.minimum(before_db, np.median(recent, axis=1))) - recent[:, -1]
        unrest_db = _TIMES_USUAL_CHANGE * np.median(np.abs(np.diff(recent)), axis=1)
        loss_db[rows] = lost_db * (lost_db >= np.maximum(least_db, unrest_db))
    return loss_db


def slide_db_per_s(states: States, shortest_s: float) -> Floats:
    """The rate of a fall that each reading has shared in, for more readings than a step takes. Otherwise 0.

    At slow polls, such a fall can use the margin up while the trends still take it for spikes and steps.
    """
    recent = states["recent"][:, :, -_EDGE_READINGS - 2 :]
    falls_db, lasted_s = -np.diff(recent[:, MARGIN]), recent[:, CHANNELS, -1] - recent[:, CHANNELS, 0]
    is_even = (falls_db.min(axis=1) > _EVEN_SHARE * np.abs(falls_db.mean(axis=1))) & (lasted_s >= shortest_s)
    return np.asarray(is_even * falls_db.sum(axis=1) / np.maximum(lasted_s, shortest_s))


@dataclass(slots=True)
class Step:
    since_s: float
    top_db: float
    least_db: float
    floor_db: float
    edge_s: float
    """When the margin was last seen to drop."""
    readings: int = 0
    reported: bool = False

    @property
    def size_db(self) -> float:
        return self.top_db - self.floor_db


class Steps:
    """The steps that one subject's margin has not come back from, the latest last. A spike is a step that ends soon."""

    def __init__(self, settings: AlarmSettings) -> None:
        self._settings = settings
        self.standing: list[Step] = []

    @property
    def pending(self) -> bool:
        """Whether the latest is large enough to report, and has not been yet."""
        return bool(self.standing) and self._awaits_report(self.standing[-1])

    def explain(self, margin_db: float) -> bool:
        """Whether the margin is still about where the latest step left it."""
        if not self.standing:
            return False
        floor_db = self.standing[-1].floor_db
        return floor_db - margin_db < max(_FURTHER_DB, _FURTHER_SHARE * floor_db)

    def update(self, time_s: float, margins: Margins, falling: bool) -> list[Step]:
        """Take one reading. Gives the steps that have now lasted long enough to report, even if it ends them."""
        settings, standing, (now_db, usual_db, loss_db) = self._settings, self.standing, margins
        if falling and loss_db < usual_db - now_db - loss_db:
            loss_db = 0  # a lurch in a fall that has already cost more
        due = []
        while standing and now_db > min(standing[-1].top_db, usual_db) - standing[-1].least_db / 2:
            due.append(standing.pop())
        if loss_db and standing and self._settling(standing[-1], time_s):
            standing[-1].edge_s = time_s
        elif loss_db and not due:
            least_db = min(loss_db, float(least_step_db(np.array(usual_db), settings.degradation_db)))
            standing.append(Step(time_s, min(now_db + loss_db, usual_db), least_db, now_db, time_s))
        if standing:
            step = standing[-1]
            step.readings += 1
            if loss_db or now_db > step.floor_db + step.least_db:
                step.floor_db = now_db
            elif self._settling(step, time_s):
                step.floor_db += (now_db - step.floor_db) / 2
            due.append(step)
        due = [
            step
            for step in due
            if self._awaits_report(step)
            and step.readings >= settings.persistence.k
            and time_s - step.since_s >= settings.degradation_s
        ]
        for step in due:
            step.reported = True
        return due

    def _awaits_report(self, step: Step) -> bool:
        return not step.reported and step.size_db >= self._settings.degradation_db

    def _settling(self, step: Step, time_s: float) -> bool:
        return step.readings <= _EDGE_READINGS or time_s - step.edge_s <= _EDGE_S


class PastSteps:
    """One subject's reported steps, by which a repeat is recognised."""

    def __init__(self, state: Iterable[Sequence[float]] = ()) -> None:
        self._steps: deque[Sequence[float]] = deque(state, maxlen=_STEPS_REMEMBERED)

    def state(self) -> list[Sequence[float]]:
        return list(self._steps)

    def add(self, step: Step) -> dict[str, float]:
        """What an alarm says of the step: its size, how many like it came before, and how far apart."""
        self._steps.append((step.since_s, step.size_db))
        alike_s = [at_s for at_s, size_db in self._steps if abs(size_db - step.size_db) <= _ALIKE_SHARE * step.size_db]
        details = {"step_db": round(step.size_db, 2)}
        if len(alike_s) > 1:
            every_s = median(later - earlier for earlier, later in pairwise(alike_s))
            details |= {"repeats": len(alike_s) - 1, "every_s": round(every_s, 1)}
        return details
