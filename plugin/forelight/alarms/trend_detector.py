"""From columns of levels to alarms. The live monitor and the replay of a file are both thin shells around this."""

import math
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from forelight.alarms.alarm import Alarm
from forelight.alarms.settings import AlarmSettings
from forelight.alarms.stages import RAISING_SIGNS, Signs, StageChange, Stages
from forelight.alarms.steps import PastSteps, least_step_db, slide_db_per_s, sudden_loss_db
from forelight.models.forecast.features import NAMES, Features, descent, features, marked, stirring
from forelight.models.forecast.levels import MARGIN
from forelight.models.forecast.model import Belief, ForecastModel
from forelight.models.forecast.trends import READINGS_BEFORE_USUAL, STATE, States, Trends, fall_db, level_db
from forelight.telemetry.recording import Bools, Floats, Indices

FIGURES = ("margin_db", "usual_margin_db", "ttf_s", "ttf_low_s", "ttf_high_s")

_CLEAR_MARGIN_DB = 0.3
_CLEAR_HORIZONS = 1.5
_EARLY_END_SHARE = 0.85
_DOUBTFUL_CHANCE = 0.3
_LAST_MOMENT_SHARE = 2 / 3
_LAST_MOMENT_DOUBTS, _AT_PERIODS_S = (3, 15), (1, 15)
_LONGEST_SHIFT_S = 30
_READINGS_A_STEP_LOOKS_STEADY = 12
_SHARE_PAST_DOUBT = 0.8
_SIGNS = [Signs(*bits) for bits in product((False, True), repeat=len(Signs._fields))]
_BITS = 1 << np.arange(len(Signs._fields))[::-1]
_DARK, _LEAST_RAISING = int(_BITS[0]), int(_BITS[RAISING_SIGNS - 1])
_NO_READING = -1


class Detection(NamedTuple):
    alarms: list[Alarm]
    alarm_rows: list[int]
    figures: Floats
    """For each row, the FIGURES. Times are infinite where the signal was too quiet to ask the model."""
    features: Features
    """Set only for rows on which the model was asked."""
    imminent: Bools
    """Rows that would have confirmed a forecast, but for the persistence filter."""
    features_s: float
    inference_s: float


class TrendDetector:
    """Subjects are numbered slots."""

    def __init__(self, settings: AlarmSettings, model: ForecastModel, slots: int = 0) -> None:
        self._settings, self._model = settings, model
        self._degradation = settings.persistence.model_copy(update={"hold_s": settings.degradation_s})
        self._stages: dict[int, Stages] = {}
        self._past_steps: defaultdict[int, PastSteps] = defaultdict(PastSteps)
        self._busy = np.zeros(0, bool)
        self.unsettled = np.zeros(0, bool)
        """Whether a slot's last reading was one of its first, or under its usual levels."""
        self.trends = Trends()
        self.warning_horizon_s = np.zeros(0)
        self.grow(slots)

    def grow(self, slots: int) -> None:
        more = slots - len(self._busy)
        self.trends.grow(slots)
        self._busy = np.append(self._busy, np.zeros(more, bool))
        self.unsettled = np.append(self.unsettled, np.zeros(more, bool))
        self.warning_horizon_s = np.append(self.warning_horizon_s, np.full(more, self._settings.warning_horizon_s))

    def follow_clock(self, slot: int, time_s: float) -> None:
        """The subject's clock was set back, and its next reading is at `time_s`."""
        self.trends.restamp(slot, time_s)
        if slot in self._stages:
            self._stages[slot].follow_clock(time_s)
        self._past_steps.pop(slot, None)

    def forget(self, slot: int) -> None:
        self.trends.reset(slot)
        self._stages.pop(slot, None)
        self._past_steps.pop(slot, None)
        self._busy[slot] = False

    def state(self, slot: int) -> dict[str, Any]:
        """All that is known of a slot, for JSON."""
        return {
            "trend": b64encode(self.trends.states[slot : slot + 1].tobytes()).decode(),
            "stages": self._stages[slot].state() if slot in self._stages else None,
            "steps": self._past_steps[slot].state() if slot in self._past_steps else None,
        }

    def resume(self, slot: int, state: dict[str, Any], gap_s: float) -> None:
        (trend,) = np.frombuffer(b64decode(state["trend"]), STATE)
        self.forget(slot)
        self.trends.states[slot] = trend
        if state["stages"]:
            self._stages[slot], self._busy[slot] = Stages(self._settings, self._degradation), True
            self._stages[slot].resume(state["stages"], gap_s)
        if state["steps"]:
            self._past_steps[slot] = PastSteps(state["steps"])

    def go_back(self, slot: int, trend: States) -> None:
        """To an earlier trend, so that the readings since can be taken again. Alarms that were raised stay."""
        self.trends.states[slot] = trend[0]
        if slot in self._stages:
            self._stages[slot].forget_counts()

    def detect(self, names: Sequence[str], slots: Indices, time_s: Floats, levels: Floats, dark: Bools) -> Detection:
        """A slot's rows are adjacent and in time order. A row with no margin counts only if it is dark."""
        started_s, inference_s = perf_counter(), 0.0
        points = np.flatnonzero(~(dark | np.isnan(levels[:, MARGIN])))
        codes = np.where(dark, _DARK, _NO_READING)
        lost_db = np.zeros(len(slots))
        figures, asked = np.full((len(slots), len(FIGURES)), np.inf), np.empty((len(slots), len(NAMES)), np.float32)
        for places, block in self.trends.blocks(slots[points], time_s[points], levels.take(points, axis=0)):
            rows, latest = points[places], block.latest
            margin_db, fall = level_db(latest)[:, MARGIN], fall_db(latest)[:, MARGIN]
            figures[rows, 0], figures[rows, 1] = margin_db, margin_db + fall
            signs = self._level_signs(margin_db, fall)
            is_asked = stirring(latest) & (latest["count"] > READINGS_BEFORE_USUAL)
            self.unsettled[slots[rows]] = is_asked | (latest["count"] <= READINGS_BEFORE_USUAL + 1)
            for stirs, states in block.states(np.flatnonzero(is_asked)):
                least_db = least_step_db(figures[rows[stirs], 1], self._settings.degradation_db)
                lost_db[rows[stirs]] = lost = sudden_loss_db(states, least_db)
                signs[Signs._fields.index("sudden_loss"), stirs] = lost >= least_db
                asked[rows[stirs]] = seen = features(states)
                asked_s = perf_counter()
                belief = self._model.believe(seen)
                figures[rows[stirs], 2:] = times_s = belief.periods() * states["period_s"][:, None]
                inference_s += perf_counter() - asked_s
                for name, sign in self._forecast_signs(states, belief, times_s, slots[rows[stirs]]).items():
                    signs[Signs._fields.index(name), stirs] = sign
            codes[rows] = _BITS @ signs
        features_s = perf_counter() - started_s - inference_s
        changes = self._changes(slots, time_s, codes, figures, lost_db)
        alarms = [self._alarm(change, names, slots[row], float(time_s[row]), figures[row]) for row, change in changes]
        imminent = (np.maximum(codes, 0) & _BITS[Signs._fields.index("failure_imminent")]) > 0
        return Detection(alarms, [row for row, _ in changes], figures, asked, imminent, features_s, inference_s)

    def _level_signs(self, margin_db: Floats, fall: Floats) -> Bools:
        """The signs of rows on which no failure is forecast."""
        never = np.zeros(len(fall), bool)
        signs = {
            "below_limit": margin_db < 0,
            "fallen": (fall >= self._settings.degradation_db) & (margin_db >= 0),
            "above_limit": margin_db >= _CLEAR_MARGIN_DB,
            "no_failure_near": margin_db >= 0,
            "recovered": (fall < self._settings.degradation_db / 2) & (margin_db >= 0),
        }
        return np.array([signs.get(name, never) for name in Signs._fields])

    def _forecast_signs(self, states: States, belief: Belief, times_s: Floats, slots: Indices) -> dict[str, Bools]:
        settings, chance = self._settings, belief.chance
        # The filter's own wait is added, so that an alarm is out by the time its horizon is reached.
        wait_s = np.maximum(settings.persistence.hold_s, settings.persistence.k * states["period_s"])
        horizon_s = np.maximum(self.warning_horizon_s[slots], settings.confirm_horizon_s) + wait_s
        distant = (chance < _DOUBTFUL_CHANCE) | (times_s[:, 1] > _CLEAR_HORIZONS * horizon_s)
        margin_marked, laser_worn, real = marked(states)
        fall, margin_db = descent(states), level_db(states)[:, MARGIN]
        likely = real & (chance >= settings.warning_chance) & (times_s[:, 1] <= horizon_s)
        # The model doubts an even fall until most of the margin is gone, which is too late to light a standby.
        falling = margin_marked & fall.keeps_pace & (fall.lasted_s >= _LONGEST_SHIFT_S)
        at_risk_db, slide = fall.db_per_s * horizon_s, slide_db_per_s(states, _LONGEST_SHIFT_S)
        distant &= fall.levelled_off | (margin_db > _CLEAR_HORIZONS * at_risk_db)
        # A slide of days looks level between two steps of the readings.
        distant &= ~margin_marked | (margin_db >= _CLEAR_MARGIN_DB)
        # Whatever the model makes of it, a steady fall that has all but used the margin up is a failure.
        running_out = (
            falling
            & (fall.lasted_s >= _READINGS_A_STEP_LOOKS_STEADY * states["period_s"])
            & (fall.fall_db >= _SHARE_PAST_DOUBT * (margin_db + fall.fall_db))
            & (margin_db <= fall.db_per_s * (settings.confirm_horizon_s / 2 + wait_s))
        )
        return {
            "failure_near": likely | (falling & (margin_db <= at_risk_db)),
            "sliding": margin_marked & (slide > 0) & (margin_db <= slide * horizon_s),
            "failure_imminent": running_out | (real & self._imminent(chance, times_s, wait_s, states)),
            "no_failure_near": distant & (margin_db >= 0),
            "levelled_off": fall.levelled_off & (chance < 0.5),
            "laser_worn": laser_worn,
        }

    def _imminent(self, chance: Floats, times_s: Floats, wait_s: Floats, states: States) -> Bools:
        horizon_s, doubt = self._settings.confirm_horizon_s, (1 - chance) / (1 - self._settings.confirm_chance)
        # A wide range confirms by its early end: the failure may be only a minute away already.
        nearest_s = np.minimum(times_s[:, 0], times_s[:, 1] / _EARLY_END_SHARE)
        # A fall that may yet level off is given until two thirds of the horizon to do so.
        # Slow polls give too few readings for the model to become sure by then.
        accepted = np.interp(states["period_s"], _AT_PERIODS_S, _LAST_MOMENT_DOUBTS)
        last_moment = (doubt <= accepted) & (times_s[:, 0] - wait_s <= _LAST_MOMENT_SHARE * horizon_s)
        return np.asarray(last_moment | ((doubt <= 1) & (nearest_s - wait_s <= horizon_s)))

    def _changes(
        self, slots: Indices, time_s: Floats, codes: Indices, figures: Floats, lost_db: Floats
    ) -> list[tuple[int, StageChange]]:
        """Only subjects with something going on have stages, and only their rows are visited."""
        if not self._stages and codes.max(initial=0) < _LEAST_RAISING:
            return []
        self._busy[slots[codes >= _LEAST_RAISING]] = True
        rows = np.flatnonzero(self._busy[slots] & (codes != _NO_READING))
        changes: list[tuple[int, StageChange]] = []
        columns = (slots, time_s, codes, figures[:, 0], figures[:, 1], lost_db)
        for row, slot, at_s, code, *margins in zip(
            rows.tolist(), *(each[rows].tolist() for each in columns), strict=True
        ):
            stages = self._stages.get(slot)
            if stages is None:
                if code < _LEAST_RAISING:
                    continue
                stages = self._stages[slot] = Stages(self._settings, self._degradation)
            for change in stages.take(at_s, _SIGNS[code], margins):
                changes.append((row, change))
            if code < _LEAST_RAISING and stages.idle:
                del self._stages[slot]
        for slot in set(slots[rows].tolist()) - self._stages.keys():
            self._busy[slot] = False
        return changes

    def _alarm(self, change: StageChange, names: Sequence[str], slot: int, time_s: float, figures: Floats) -> Alarm:
        stage, kind, since_s, step = change
        forecast = kind == "failure-forecast" and stage != "cleared"
        shown = zip(FIGURES if forecast else FIGURES[:2], figures.tolist(), strict=False)
        details = {
            name: round(value, 2 if name.endswith("_db") else 1) for name, value in shown if math.isfinite(value)
        }
        if step:
            details |= self._past_steps[slot].add(step)
        return Alarm(stage=stage, kind=kind, subject=names[slot], time_s=time_s, since_s=since_s, details=details)
