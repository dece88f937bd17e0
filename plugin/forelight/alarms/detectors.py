"""The detector seam, and the panel that makes several detectors speak as one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from forelight.alarms.alarm import Alarm, Kind
from forelight.alarms.signal import Observation, SignalMonitor
from forelight.errors import InputError
from forelight.network.modes import Mode
from forelight.telemetry.reading import Reading

_RANK = {"cleared": 0, "warning": 1, "confirmed": 2}
_TAKEN_BY_EVENTS = ("event", "time", "subject", "kind", "service", "standby")


class Detector(Protocol):
    """Turns readings into alarms. Its calls never overlap, and it must not block."""

    def watch(self, subject: str, mode: Mode, warning_horizon_s: float | None, /) -> None:
        """A receiver is lit. It may be said again, with a new horizon: the warning that its service needs."""

    def forget(self, subject: str, /) -> None:
        """It is no longer in use. Its alarms have been cleared."""

    def observe(self, readings: Sequence[Reading], /) -> Observation:
        """Take the new readings of all devices, and return each change of stage."""


class Panel:
    """An alarm stands at the highest stage that any detector gives it, so none can clear what another has raised."""

    def __init__(self, detectors: Mapping[str, Detector], on_error: Callable[[str, Exception], None]) -> None:
        monitors = {name: one for name, one in detectors.items() if isinstance(one, SignalMonitor)}
        if not monitors:
            raise InputError("`detectors` must include signal: it sees losses of signal, and keeps the evidence")
        self._own_name, self.monitor = next(iter(monitors.items()))
        self._others = {name: one for name, one in detectors.items() if name != self._own_name}
        self._on_error = on_error
        self._failed: set[str] = set()
        self._standing: dict[str, dict[Kind, dict[str, Alarm]]] = {}

    def watch(self, subject: str, mode: Mode, warning_horizon_s: float | None) -> None:
        self._standing.setdefault(subject, {})
        self.monitor.watch(subject, mode, warning_horizon_s)
        self._ask_others(lambda detector: detector.watch(subject, mode, warning_horizon_s))

    def forget(self, subject: str) -> None:
        self._standing.pop(subject, None)
        self.monitor.forget(subject)
        self._ask_others(lambda detector: detector.forget(subject))

    def observe(self, readings: Sequence[Reading]) -> Observation:
        own = self.monitor.observe(readings)
        if not self._others:
            return own
        carried = [alarm for one in own.carried if (alarm := self._merge(self._own_name, one))]
        said = [(self._own_name, alarm) for alarm in own.alarms]
        heard = self._ask_others(lambda detector: list(map(Alarm.model_validate, detector.observe(readings).alarms)))
        said += [(name, _signed(alarm, name)) for name, alarms in heard.items() for alarm in alarms]
        changes = (self._merge(name, alarm) for name, alarm in said if alarm.subject in self._standing)
        return own._replace(alarms=[alarm for alarm in changes if alarm], carried=carried)

    def _merge(self, name: str, alarm: Alarm) -> Alarm | None:
        voices = self._standing[alarm.subject].setdefault(alarm.kind, {})
        before = max((_RANK[voice.stage] for voice in voices.values()), default=0)
        voices[name] = alarm
        loudest = max([alarm, *voices.values()], key=lambda voice: _RANK[voice.stage])
        return loudest.model_copy(update={"time_s": alarm.time_s}) if _RANK[loudest.stage] != before else None

    def _ask_others(self, call: Callable[[Detector], Any]) -> dict[str, Any]:
        """A fault in a plugin must not blind the loop. Each run of errors is reported once."""
        answers = {}
        for name, detector in self._others.items():
            try:
                answers[name] = call(detector)
                self._failed.discard(name)
            except Exception as error:
                if name not in self._failed:
                    self._failed.add(name)
                    self._on_error(name, error)
        return answers


def _signed(alarm: Alarm, detector: str) -> Alarm:
    details = {key: value for key, value in alarm.details.items() if key not in _TAKEN_BY_EVENTS}
    return alarm.model_copy(update={"details": details | {"detector": detector}})
