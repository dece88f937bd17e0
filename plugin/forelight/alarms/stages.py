"""One subject's signal alarms: what each reading suggests goes in, and changes of stage come out."""

from collections.abc import Iterator
from typing import NamedTuple

from forelight.alarms.alarm import Kind, Stage
from forelight.alarms.persistence import Persistence, PersistenceFilter


class Signs(NamedTuple):
    """What one reading suggests, before any persistence. The first five can raise an alarm."""

    dark: bool
    below_limit: bool
    failure_near: bool
    failure_imminent: bool
    fallen: bool
    above_limit: bool
    no_failure_near: bool
    levelled_off: bool
    recovered: bool


RAISING_SIGNS = 5


class Change(NamedTuple):
    stage: Stage
    kind: Kind
    since_s: float


class Stages:
    """An alarm clears only when the signal is better. A worse kind therefore joins it, and never replaces it."""

    def __init__(self, persistence: Persistence, degradation: Persistence) -> None:
        self._dark = False
        self._filters = tuple(PersistenceFilter(each) for each in (persistence, persistence, persistence, degradation))
        """For below the limit, a warning, a confirmation and a degradation."""

    @property
    def idle(self) -> bool:
        return not self._dark and all(each.idle for each in self._filters)

    def forget_counts(self) -> None:
        for each in self._filters:
            each.force(each.raised, each.since_s)

    def step(self, time_s: float, signs: Signs) -> Iterator[Change]:
        if signs.dark != self._dark:
            self._dark = signs.dark
            self.forget_counts()
            yield Change("confirmed" if signs.dark else "cleared", "loss-of-signal", time_s)
        if signs.dark:
            return
        below, warning, confirmed, degradation = self._filters
        if below.update(time_s, signs.below_limit, signs.above_limit):
            yield Change("confirmed" if below.raised else "cleared", "below-limit", below.since_s)
        ahead = not (below.raised or signs.below_limit)
        if not confirmed.raised and confirmed.update(time_s, signs.failure_imminent, False, ahead):
            if not warning.raised:
                warning.force(True, confirmed.since_s)
                yield Change("warning", "failure-forecast", warning.since_s)
            yield Change("confirmed", "failure-forecast", confirmed.since_s)
        elif warning.update(time_s, signs.failure_near, signs.no_failure_near, ahead):
            if not warning.raised:
                confirmed.force(False, time_s)
            yield Change("warning" if warning.raised else "cleared", "failure-forecast", warning.since_s)
        if degradation.update(
            time_s, signs.fallen, signs.recovered, signs.levelled_off and ahead and not warning.raised
        ):
            yield Change("confirmed" if degradation.raised else "cleared", "degradation", degradation.since_s)
