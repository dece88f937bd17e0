"""The detectors, which only the scoring worker touches. It is handed readings, and hands back alarms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from forelight.alarms.alarm import Alarm
from forelight.alarms.detectors import Detector, Panel
from forelight.alarms.signal import Evidence, Levels, Observation, SignalMonitor
from forelight.drivers.context import Context
from forelight.errors import InputError
from forelight.host.plugins import Plugin
from forelight.schema import Strict
from forelight.telemetry.netconf_source import NewReadings
from forelight.telemetry.reading import Reading


class ScoredBatch(NamedTuple):
    alarms: list[tuple[Alarm, Callable[[], Evidence] | None]]
    """Each with the call that builds its evidence, which takes time."""
    new_readings: list[Reading]
    features_done_s: float
    inference_done_s: float
    carried: Sequence[Alarm]
    levels: Levels | None


def build_signal(context: Context, plugin: Plugin) -> SignalMonitor:
    plugin.options(Strict)  # It has none: its settings are the config's `alarms`.
    return SignalMonitor(context.config.alarms, context.config.forecast_model)


class Scorer:
    def __init__(self, context: Context) -> None:
        self._clock, self._events = context.scheduler.clock, context.events
        detectors: dict[str, Detector] = {}
        for plugin in context.config.detectors:
            if plugin.name in detectors:
                raise InputError(f"detector {plugin.name} is listed twice")
            detectors[plugin.name] = plugin.load("detectors")(context, plugin)
        self.panel = Panel(detectors, self._report)
        self._new = NewReadings()

    def score(self, first: Sequence[Callable[[], None]], readings: Sequence[Reading]) -> ScoredBatch:
        """`first` are the calls to the detectors that have been asked for since the last batch."""
        for call in first:
            call()
        new = self._new.filter(readings)
        observation = self.panel.observe(new) if new else Observation([])
        scored_s, evidence_later = self._clock.monotonic_s(), self.panel.monitor.evidence_later
        alarms = [(one, None if one.stage == "cleared" else evidence_later(one.subject)) for one in observation.alarms]
        return ScoredBatch(
            alarms, new, scored_s - observation.inference_s, scored_s, observation.carried, observation.levels
        )

    def _report(self, name: str, error: Exception) -> None:
        reason = f"{type(error).__name__}: {error}"
        self._events.emit("loop.error", self._clock.now_s(), "loop", job=f"detector {name}", reason=reason)
