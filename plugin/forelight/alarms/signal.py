"""Watches the signal quality of live subjects: readings in, alarms out."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from forelight.alarms.alarm import Alarm, Kind
from forelight.alarms.drawing import draw_figure, draw_text, save_figure
from forelight.alarms.errored import ErroredSeconds
from forelight.alarms.evidence import Evidence, Explanation, explain
from forelight.alarms.gaps import Gaps
from forelight.alarms.history import Histories, History, Point, finite
from forelight.alarms.settings import AlarmSettings
from forelight.alarms.trend_detector import FIGURES, TrendDetector
from forelight.models.forecast import course
from forelight.models.forecast.features import NAMES, Features, features
from forelight.models.forecast.levels import MARGIN, dark_readings, levels_db, margin_db, values_of
from forelight.models.forecast.model import ForecastModel, open_model
from forelight.models.forecast.threads import one_thread
from forelight.models.forecast.trends import States, fall_db, level_db
from forelight.network.modes import Mode
from forelight.telemetry.reading import BLOCKS_HOLD_S, Reading
from forelight.telemetry.recording import Floats

__all__ = [
    "AlarmSettings",
    "Evidence",
    "Explanation",
    "Observation",
    "Outlook",
    "Point",
    "SignalMonitor",
    "draw_figure",
    "draw_text",
    "explain",
    "margin_db",
    "save_figure",
]

_READINGS_THAT_PROVE_A_CLOCK_STEP = 3
_LATEST_DELIVERY_S = 10
_QUIET_CHECKPOINT_S = 60.0
_CHECKPOINTS_AT_ONCE = 200
"""Beside those of subjects whose alarms have changed."""
_DEFAULT_SETTINGS = AlarmSettings()


class Levels(NamedTuple):
    """Of the readings that counted. NaN where a level is not known, as the margin is in the dark."""

    subjects: list[str]
    time_s: Floats
    margin_db: Floats
    laser_current_ma: Floats


class Observation(NamedTuple):
    alarms: list[Alarm]
    """Changes of stage only."""
    features_s: float = 0.0
    inference_s: float = 0.0
    carried: Sequence[Alarm] = ()
    """Those that stood before a restart, each with its subject's first reading since. They come before the changes."""
    levels: Levels | None = None


class Outlook(NamedTuple):
    """Times are infinite when no failure is in sight. While dark they are 0, and the margin is the last one seen."""

    time_s: float
    margin_db: float
    usual_margin_db: float
    ttf_s: float
    ttf_low_s: float
    ttf_high_s: float
    dark: bool = False


@dataclass(slots=True)
class _Subject:
    slot: int
    mode: Mode
    time_s: float = -math.inf
    dark: bool = False
    behind_s: float = -math.inf
    behind_count: int = 0
    errors: ErroredSeconds | None = None
    first_s: float | None = None
    is_clean: bool = False
    """It has been read before, and has lost no blocks lately."""
    standing: dict[Kind, Alarm] = field(default_factory=dict)


class SignalMonitor:
    """The caller serialises calls."""

    def __init__(self, settings: AlarmSettings = _DEFAULT_SETTINGS, model: ForecastModel | Path | None = None) -> None:
        self.settings, self.model = settings, open_model(model)
        self._detector, self._histories = TrendDetector(settings, self.model), Histories()
        self._gaps = Gaps(self._detector, settings.persistence)
        self._subjects: dict[str, _Subject] = {}
        self._names: list[str] = []
        self._free_slots: list[int] = []
        self._resumed: set[str] = set()
        """Subjects with alarms from before a restart, and no reading since."""
        self._unsaved_since_s = np.zeros(0)
        course.readers()  # built now, so that the first alarm does not wait for them

    def watch(self, subject: str, mode: Mode, warning_horizon_s: float | None = None) -> None:
        """Start watching. For a subject that is watched already, only the horizon changes, if one is given."""
        if subject not in self._subjects:
            slot = self._take_slot()
            self._subjects[subject], self._names[slot] = _Subject(slot, mode), subject
            self._detector.warning_horizon_s[slot] = self.settings.warning_horizon_s
        if warning_horizon_s is not None:
            self._detector.warning_horizon_s[self._subjects[subject].slot] = warning_horizon_s

    def forget(self, subject: str) -> None:
        """Drop a subject's trend, history and alarms. No alarm is cleared aloud."""
        if watched := self._subjects.pop(subject, None):
            self._detector.forget(watched.slot)
            self._histories.reset(watched.slot)
            self._free_slots.append(watched.slot)
            self._unsaved_since_s[watched.slot] = math.inf
            self._resumed.discard(subject)
            self._gaps.forget(watched.slot)

    def observe(self, readings: Sequence[Reading]) -> Observation:
        started_s = perf_counter()
        readings = [reading for reading in readings if reading.subject in self._subjects]
        subjects = [self._subjects[reading.subject] for reading in readings]
        values = values_of(readings)
        levels, dark = _levels_by_mode(values, subjects), dark_readings(readings, values)
        times = [reading.time_s for reading in readings]
        darks, telling = dark.tolist(), (dark | ~np.isnan(levels[:, MARGIN])).tolist()
        in_time_order = sorted(range(len(times)), key=times.__getitem__)
        fresh = [row for row in in_time_order if telling[row] and self._accept(subjects[row], times[row], darks[row])]
        in_doubt = (row for row in in_time_order if readings[row].uncorrectable_blocks or not subjects[row].is_clean)
        errored = [alarm for row in in_doubt if (alarm := self._errored(subjects[row], readings[row], darks[row]))]
        carried = (
            self._carried([*(readings[row].subject for row in fresh), *(alarm.subject for alarm in errored)])
            if self._resumed
            else []
        )
        if not fresh:
            return Observation(self._noted(errored), carried=carried)
        slots = np.array([subjects[row].slot for row in fresh])
        by_slot = slots.argsort(kind="stable")
        slots, rows = slots[by_slot], np.array(fresh)[by_slot]
        time_s, prepared_s = np.array(times, float)[rows], perf_counter() - started_s
        with one_thread(len(rows)):
            columns = self._names, slots, time_s, levels[rows], dark[rows]
            again, found = self._gaps.take(*columns), self._detector.detect(*columns)
        self._histories.add(slots, time_s, found.figures[:, 0], values[rows, -1])
        alarms = self._noted(sorted([*again, *found.alarms, *errored], key=lambda alarm: alarm.time_s))
        alarms += self._noted([ended for alarm in carried if (ended := self._unproven_errors(alarm))])
        self._unsaved_since_s[slots] = np.minimum(self._unsaved_since_s[slots], time_s)
        names, margins_db = [self._names[slot] for slot in slots.tolist()], found.figures[:, 0]
        seen = Levels(names, time_s, np.where(dark[rows], np.nan, margins_db), values[rows, -1])
        return Observation(alarms, prepared_s + found.features_s, found.inference_s, carried, seen)

    def checkpoints(self, now_s: float) -> dict[str, str]:
        """For `resume`, of the subjects that are due. A quiet one changes little, and is due once a minute."""
        waited_s = np.where(self._detector.unsettled, _QUIET_CHECKPOINT_S, 0) + now_s - self._unsaved_since_s
        due = np.flatnonzero(waited_s >= _QUIET_CHECKPOINT_S)
        most = _CHECKPOINTS_AT_ONCE + np.count_nonzero(waited_s == math.inf)
        due = due[np.argsort(-waited_s[due])[:most]]
        self._unsaved_since_s[due] = math.inf
        return {self._names[slot]: self._checkpoint(self._subjects[self._names[slot]]) for slot in due.tolist()}

    @staticmethod
    def has_alarms(checkpoint: str) -> bool:
        return '"alarms": []' not in checkpoint

    def resume(self, subject: str, checkpoint: str, now_s: float) -> None:
        """Go on from a checkpoint, unless the subject has another mode by now, or has raised an alarm of its own."""
        watched, saved = self._subjects.get(subject), json.loads(checkpoint)
        if not watched or watched.standing or saved["limit_db"] != watched.mode.osnr_limit_db:
            return
        self._detector.resume(watched.slot, saved, abs(now_s - saved["time_s"]))
        self._histories.reset(watched.slot)
        watched.time_s, watched.dark, set_back_s = saved["time_s"], saved["dark"], max(saved["time_s"] - now_s, 0)
        self._gaps.expect(watched.slot)
        if set_back_s:
            self._detector.follow_clock(watched.slot, now_s)
            watched.time_s = -math.inf
        if saved["errors"]:
            watched.errors, watched.is_clean = ErroredSeconds(self.settings), False
            watched.errors.resume(saved["errors"])
        for fields in saved["alarms"]:
            alarm = Alarm(**fields | {name: fields[name] - set_back_s for name in ("time_s", "since_s")})
            watched.standing[alarm.kind] = alarm
            self._resumed.add(subject)

    def outlook(self, subject: str) -> Outlook | None:
        """None until the subject has shown light."""
        return self.outlooks([subject]).get(subject)

    def outlooks(self, subjects: Iterable[str]) -> dict[str, Outlook]:
        """Of those that are watched and have shown light. Many cost little more than one."""
        states = self._detector.trends.states
        lit = {name: one for name in subjects if (one := self._subjects.get(name)) and states["count"][one.slot]}
        if not lit:
            return {}
        states = states.take([one.slot for one in lit.values()])
        return dict(zip(lit, _outlooks(self.model, lit.values(), states, features(states)), strict=True))

    def history(self, subject: str) -> list[Point]:
        """The last 192 readings, after a thinned view of the 3,000 before them."""
        return self._histories.copy(self._subjects[subject].slot).points() if subject in self._subjects else []

    def evidence(self, subject: str) -> Evidence:
        """A snapshot of a watched subject after its latest reading."""
        return self.evidence_later(subject)()

    def evidence_later(self, subject: str) -> Callable[[], Evidence]:
        """Only copies what is known now. The result builds the evidence from that, at any time and on any thread."""
        watched = self._subjects[subject]
        state, history = self._detector.trends.states.take([watched.slot]), self._histories.copy(watched.slot)
        return partial(_evidence, self.model, subject, replace(watched), state, history)

    def _checkpoint(self, subject: _Subject) -> str:
        own = {
            "limit_db": subject.mode.osnr_limit_db,
            "time_s": subject.time_s,
            "dark": subject.dark,
            "errors": subject.errors and subject.errors.state(),
            "alarms": [alarm.model_dump() for alarm in subject.standing.values()],
        }
        return json.dumps(own | self._detector.state(subject.slot))

    def _carried(self, subjects: list[str]) -> list[Alarm]:
        heard = sorted(self._resumed.intersection(subjects))
        self._resumed.difference_update(heard)
        return [alarm for subject in heard for alarm in self._subjects[subject].standing.values()]

    def _unproven_errors(self, carried: Alarm) -> Alarm | None:
        """A first reading cannot show that blocks are still being lost, and an old alarm must not start a move."""
        subject = self._subjects[carried.subject]
        failures = [alarm for alarm in subject.standing.values() if alarm.is_failure]
        if (
            failures != [carried]
            or carried.kind != "errored"
            or not (subject.errors and subject.errors.may_be_over(subject.time_s))
        ):
            return None
        subject.errors, subject.is_clean, at_s = None, True, subject.time_s
        return Alarm(stage="cleared", kind="errored", subject=carried.subject, time_s=at_s, since_s=at_s)

    def _noted(self, alarms: list[Alarm]) -> list[Alarm]:
        for alarm in alarms:
            subject = self._subjects[alarm.subject]
            subject.standing[alarm.kind], self._unsaved_since_s[subject.slot] = alarm, -math.inf
            if alarm.stage == "cleared":
                del subject.standing[alarm.kind]
        return alarms

    def _take_slot(self) -> int:
        if not self._free_slots:
            known, slots = len(self._names), max(8, len(self._names) * 3 // 2)
            self._detector.grow(slots)
            self._histories.grow(slots)
            self._unsaved_since_s = np.append(self._unsaved_since_s, np.full(slots - known, math.inf))
            self._names += [""] * (slots - known)
            self._free_slots = list(reversed(range(known, slots)))
        return self._free_slots.pop()

    def _errored(self, subject: _Subject, reading: Reading, dark: bool) -> Alarm | None:
        if subject.first_s is None:
            subject.first_s, subject.is_clean = reading.time_s, subject.errors is None
        # A counter's first reading holds all that it has ever counted.
        if reading.uncorrectable_blocks and 0 <= reading.time_s - subject.first_s <= BLOCKS_HOLD_S:
            return None
        if subject.errors is None:
            if not reading.uncorrectable_blocks:
                return None
            subject.errors = ErroredSeconds(self.settings)
        alarm = subject.errors.update(reading, dark)
        subject.is_clean = subject.errors.idle
        subject.errors = None if subject.is_clean else subject.errors
        return alarm

    def _accept(self, subject: _Subject, time_s: float, dark: bool) -> bool:
        """A reading served twice or late does not count. A run of them that moves on means the clock was set back."""
        if not math.isfinite(time_s):
            return False
        if time_s <= subject.time_s and not (dark and time_s == subject.time_s):
            if not subject.behind_s < time_s < subject.time_s - _LATEST_DELIVERY_S:
                subject.behind_s = min(subject.behind_s, time_s)
                return False
            subject.behind_s, subject.behind_count = time_s, subject.behind_count + 1
            if subject.behind_count < _READINGS_THAT_PROVE_A_CLOCK_STEP:
                return False
            self._detector.follow_clock(subject.slot, time_s)
            self._histories.reset(subject.slot)
        subject.time_s, subject.dark, subject.behind_s, subject.behind_count = time_s, dark, -math.inf, 0
        return True


def _outlooks(model: ForecastModel, subjects: Iterable[_Subject], states: States, seen: Features) -> list[Outlook]:
    margin_db = level_db(states)[:, MARGIN]
    margins_db = np.column_stack([margin_db, margin_db + fall_db(states)[:, MARGIN]]).tolist()
    with one_thread(len(states)):
        forecasts_s = model.foresee_s(states, seen).tolist()
    return [
        Outlook._make([one.time_s, *margins, *([0.0] * 3 if one.dark else times_s), one.dark])
        for one, margins, times_s in zip(subjects, margins_db, forecasts_s, strict=True)
    ]


def _evidence(model: ForecastModel, name: str, subject: _Subject, state: States, history: History) -> Evidence:
    known: dict[str, Any] = {"history": history.points(every=2)}
    if state["count"][0]:
        seen = features(state)
        (outlook,) = _outlooks(model, [subject], state, seen)
        known |= {figure: finite(round(getattr(outlook, figure), 3)) for figure in FIGURES}
        known["features"] = dict(zip(NAMES, seen[0].astype(float).round(4).tolist(), strict=True))
        known["period_s"] = float(state["period_s"][0])
    return Evidence.model_construct(
        subject=name,
        time_s=float(finite(subject.time_s) or 0),
        mode=subject.mode.name,
        limit_db=subject.mode.osnr_limit_db,
        dark=subject.dark,
        **known,
    )


def _levels_by_mode(values: Floats, subjects: list[_Subject]) -> Floats:
    rows_of: dict[int, list[int]] = {}
    for row, subject in enumerate(subjects):
        rows_of.setdefault(id(subject.mode), []).append(row)
    if len(rows_of) == 1:
        return levels_db(values, subjects[0].mode)
    levels = np.empty((len(values), 5))
    for rows in rows_of.values():
        levels[rows] = levels_db(values[rows], subjects[rows[0]].mode)
    return levels
