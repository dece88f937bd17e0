"""Labelled rows to learn from."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from forelight.models.forecast.features import NAMES, Features, features, stirring
from forelight.models.forecast.levels import BER_MARGIN, LASER, MARGIN, PENALTY, margins_db
from forelight.models.forecast.model import SIGHT_PERIODS
from forelight.models.forecast.offline import recorded_levels, states_of
from forelight.telemetry.recording import Bools, Floats, Indices, Recording, run_starts

Knowledge = NDArray[np.int8]
EXACT, AT_LEAST, LATER = range(3)
"""What a time says: it failed then (never, if infinite); it lasted that long; it would have failed some time after."""

NO_PATH = -1
LASTING_S = 10.0
LASTING_READINGS = 3
WORN_LASER_DB = 7.0
"""Half as much drive current again: the usual end of a laser's life."""
_QUIET_SHARE = 0.4
_MOST_SKIPPED = 0.08


class Examples(NamedTuple):
    features: Features
    periods: Floats
    """To failure."""
    knowledge: Knowledge
    period_s: Floats
    stirring: Bools
    path: Indices
    """The lightpath's number in its recording, or NO_PATH."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        types = float, np.int8, float, bool, np.intp
        none = np.zeros((0, len(NAMES)), np.float32), *(np.zeros(0, each) for each in types)
        columns: list[Any] = [np.concatenate(column) for column in zip(none, *parts, strict=True)]
        return cls(*columns)

    def take(self, rows: Indices | Bools) -> Self:
        columns: list[Any] = [column[rows] for column in self]
        return type(self)(*columns)


class Labelled(NamedTuple):
    """The rows of a recording that are points on a trend, each with its truth."""

    path: Indices
    time_s: Floats
    levels: Floats
    ttf_s: Floats
    knowledge: Knowledge

    @classmethod
    def of(cls, recording: Recording) -> Self:
        time_s, levels, _ = recorded_levels(recording)
        return cls(recording.path, time_s, levels, *truth(recording)).take(~np.isnan(levels[:, MARGIN]))

    def take(self, rows: Indices | Bools) -> Self:
        columns: list[Any] = [column[rows] for column in self]
        return type(self)(*columns)

    def varied(self, random: Generator, by: float) -> Self:
        """The same lightpaths, each a little faster or slower, with more or less margin, and joined a little later.

        A network that sees a few hundred lightpaths only as they are learns to recognise them, not to forecast.
        """
        starts = run_starts(self.path)
        sizes = np.diff(starts, append=len(self.path))
        pace, gain = np.exp(random.uniform(-by, by, (2, len(starts))))
        skipped = random.uniform(0, _MOST_SKIPPED, len(starts)) * sizes
        counts = ((sizes - 1 - skipped).clip(0) / pace).astype(np.intp) + 1
        owner = np.repeat(np.arange(len(starts)), counts)
        steps = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        places = np.minimum(starts[owner] + skipped[owner] + steps * pace[owner], (starts + sizes - 1)[owner])
        near = self.take(np.rint(places).astype(np.intp))
        time_s = np.interp(places, np.arange(len(self.path)), self.time_s)
        ttf_s = np.where(near.ttf_s > 0, np.maximum(near.ttf_s + near.time_s - time_s, 0), near.ttf_s)
        near.levels[:, [MARGIN, BER_MARGIN, PENALTY]] *= gain[owner, None]
        near.levels[:, MARGIN] += self._failing_margin_db() * (1 - gain[owner])
        return near._replace(time_s=time_s / pace[owner], ttf_s=ttf_s / pace[owner])

    def _failing_margin_db(self) -> float:
        """About 0, unless a `ttf_s` column goes by another limit than ours. Variations must leave it where it is."""
        steps_s = np.diff(self.time_s, prepend=np.inf)
        last = (self.knowledge == EXACT) & (self.ttf_s > 0) & (self.ttf_s <= 2 * steps_s)
        return float(np.median(margins_db(self.levels[last]))) if last.any() else 0.0

    def examples(self, random: Generator, share: Floats | float = 1.0) -> Examples:
        """About `share` of the rows, and fewer of the quiet ones, which are much alike."""
        draws = np.where(np.isnan(self.ttf_s), np.inf, random.random(len(self.path)) / share)
        parts = []
        for rows, states in states_of(self.path, self.time_s, self.levels):
            stirs = stirring(states)
            kept = np.flatnonzero(draws[rows] < np.where(stirs, 1, _QUIET_SHARE))
            if len(kept):
                rows, states = rows[kept], states.take(kept)
                period_s = states["period_s"].copy()
                periods = self.ttf_s[rows] / period_s
                periods[periods > SIGHT_PERIODS] = np.inf
                known = np.where(np.isinf(periods), EXACT, self.knowledge[rows]).astype(np.int8)
                parts.append(Examples(features(states), periods, known, period_s, stirs[kept], self.path[rows]))
        return Examples.join(parts)


def truth(recording: Recording) -> tuple[Floats, Knowledge]:
    """Each row's time to failure, and what that time says: from the `ttf_s` column, else from lasting crossings."""
    knowledge = np.full(len(recording), EXACT, np.int8)
    if recording.ttf_s is not None:
        return _uncapped(recording, np.maximum(recording.ttf_s, 0)), knowledge
    time_s, levels, dark = recorded_levels(recording)
    margin_db = np.where(dark, -1.0, margins_db(levels))
    ttf_s = np.full(len(recording), np.nan)
    for start, end in zip(recording.bounds[:-1], recording.bounds[1:], strict=True):
        rows = start + np.flatnonzero(~np.isnan(margin_db[start:end]))
        if not len(rows):
            continue
        times, margins, laser = time_s[rows], margin_db[rows], levels[rows, LASER]
        known = laser[~np.isnan(laser)]
        worn_db = np.median(known[:15]) - laser if len(known) else np.zeros(len(rows))
        failed = _lasting(times, (margins < 0) | (worn_db > WORN_LASER_DB))
        falling = _still_falling(margins)
        failed[-1] |= falling and _ends_at_limit(margins)
        ttf_s[rows] = _next_s(np.where(failed, times, np.inf)) - times
        # A recording that stops in mid-fall does not show that the lightpath would have lived.
        if falling or _still_falling(known):
            unfinished = np.isinf(ttf_s[rows])
            ttf_s[rows[unfinished]], knowledge[rows[unfinished]] = times[-1] - times[unfinished], AT_LEAST
    return ttf_s, knowledge


def _next_s(due_s: Floats) -> Floats:
    return np.minimum.accumulate(due_s[::-1])[::-1]


def _uncapped(recording: Recording, ttf_s: Floats) -> Floats:
    """A column that stands still at its highest value was capped there. Later rows tell when it failed, if it did."""
    highest = np.max(ttf_s, initial=0, where=np.isfinite(ttf_s))
    at_cap = ttf_s == highest
    if not highest or np.count_nonzero(at_cap[1:] & at_cap[:-1]) <= 0.02 * len(ttf_s):
        return ttf_s
    due_s = np.where(ttf_s < highest, recording.time_s + ttf_s, np.inf)
    due_s = np.concatenate([_next_s(part) for part in np.split(due_s, recording.bounds[1:-1])])
    return np.where(at_cap, np.maximum(due_s - recording.time_s, highest), ttf_s)


def _lasting(time_s: Floats, below: Bools) -> Bools:
    """Noise makes a crossing flicker, so each reading first takes the side of most of its neighbours."""
    votes = np.convolve(np.pad(below, 2, mode="edge"), np.ones(5), "valid") > 2
    starts = run_starts(votes)
    sizes = np.diff(starts, append=len(votes))
    lasts = (sizes >= LASTING_READINGS) & (time_s[starts + sizes - 1] - time_s[starts] >= LASTING_S)
    lasts[-1] = True
    return np.repeat(votes[starts] & lasts, sizes)


def _ends_at_limit(margin_db: Floats) -> bool:
    """A recording that was stopped by its failure may, through noise, end a little above the limit."""
    rise_db, end_db = np.polyfit(np.arange(-8, 1), margin_db[-9:], 1)
    return bool(end_db <= 2 * np.median(np.abs(np.diff(margin_db[-60:]))) - min(rise_db, 0))


def _still_falling(level_db: Floats) -> bool:
    if len(level_db) < 10:
        return False
    tenths = [np.median(part) for part in np.array_split(level_db, 10)]
    return bool(tenths[0] - tenths[-1] > 1 and tenths[-2] - tenths[-1] > 0.1)
