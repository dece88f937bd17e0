"""One subject's signal alarms: what each reading suggests goes in, and changes of stage come out."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any, NamedTuple

from forelight.alarms.alarm import Kind, Stage
from forelight.alarms.persistence import Persistence, PersistenceFilter
from forelight.alarms.settings import AlarmSettings
from forelight.alarms.steps import Margins, Step, Steps


class Signs(NamedTuple):
    """What one reading suggests, before any persistence. The first seven can raise an alarm."""

    dark: bool
    below_limit: bool
    failure_near: bool
    failure_imminent: bool
    fallen: bool
    sudden_loss: bool
    sliding: bool
    above_limit: bool
    no_failure_near: bool
    levelled_off: bool
    recovered: bool
    laser_worn: bool


RAISING_SIGNS = 7


class StageChange(NamedTuple):
    stage: Stage
    kind: Kind
    since_s: float
    step: Step | None = None


class Stages:
    """An alarm clears only when the signal is better. A worse kind therefore joins it, and never replaces it."""

    def __init__(self, settings: AlarmSettings, degradation: Persistence) -> None:
        persistence = settings.persistence
        self._dark, self._steps = False, Steps(settings)
        self._falling = False
        """Whether a failure was in sight at the last reading, for another reason than a step."""
        self._filters = tuple(PersistenceFilter(each) for each in (persistence, persistence, persistence, degradation))
        """For below the limit, a warning, a confirmation and a degradation."""

    @property
    def idle(self) -> bool:
        return not (self._dark or self._steps.standing) and all(each.idle for each in self._filters)

    def state(self) -> list[Any]:
        steps = [astuple(step) for step in self._steps.standing]
        return [self._dark, self._falling, steps, [each.state() for each in self._filters]]

    def resume(self, state: list[Any], gap_s: float) -> None:
        self._dark, self._falling, steps, filters = state
        self._steps.standing = [Step(*step) for step in steps]
        for each, its_state in zip(self._filters, filters, strict=True):
            each.resume(its_state, gap_s)

    def forget_counts(self) -> None:
        for each in self._filters:
            each.force(each.raised, each.since_s)

    def follow_clock(self, time_s: float) -> None:
        self.forget_counts()
        for step in self._steps.standing:
            step.since_s = step.edge_s = time_s

    def take(self, time_s: float, signs: Signs, margins: Margins) -> Iterator[StageChange]:
        if signs.dark != self._dark:
            self._dark = signs.dark
            self.forget_counts()
            yield StageChange("confirmed" if signs.dark else "cleared", "loss-of-signal", time_s)
        if signs.dark:
            return
        below, warning, confirmed, degradation = self._filters
        if below.update(time_s, signs.below_limit, signs.above_limit):
            yield StageChange("confirmed" if below.raised else "cleared", "below-limit", below.since_s)
        ahead, stepped = not (below.raised or signs.below_limit), False
        if signs.sudden_loss or self._steps.standing:
            for step in self._steps.update(time_s, margins, self._falling):
                if not below.raised:
                    degradation.force(True, step.since_s)
                    yield StageChange("confirmed", "degradation", step.since_s, step)
            stepped = self._steps.explain(margins[0]) and not signs.laser_worn
        self._falling = not (signs.no_failure_near or stepped)
        if not confirmed.raised and confirmed.update(time_s, signs.failure_imminent and not stepped, False, ahead):
            if not warning.raised:
                warning.force(True, confirmed.since_s)
                yield StageChange("warning", "failure-forecast", warning.since_s)
            yield StageChange("confirmed", "failure-forecast", confirmed.since_s)
        elif warning.update(
            time_s, signs.sliding or (signs.failure_near and not stepped), signs.no_failure_near, ahead
        ):
            if not warning.raised:
                confirmed.force(False, time_s)
            yield StageChange("warning" if warning.raised else "cleared", "failure-forecast", warning.since_s)
        # A step that is large enough reports itself.
        settled = (signs.levelled_off or stepped) and ahead and not (warning.raised or self._steps.pending)
        if degradation.update(time_s, signs.fallen, signs.recovered, settled):
            yield StageChange("confirmed" if degradation.raised else "cleared", "degradation", degradation.since_s)
