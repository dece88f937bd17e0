"""The event stream: everything that Forelight sees and does, as one structlog pipeline."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, TextIO

Event = dict[str, Any]
Listener = Callable[[Event], None]

_ABOUT_A_SERVICE = ("restoration.", "service.")
_STRICT = json.JSONEncoder(allow_nan=False, default=str)


class EventStream:
    """Hands each event to every listener, on the emitting thread. A listener must be quick and must not raise."""

    def __init__(self, *listeners: Listener) -> None:
        import structlog  # Most commands only need this module's JSON, and should start quickly.

        self.labels_of: Callable[[str], Mapping[str, str] | None] = lambda service: None
        """Each event about a service, or with a list of `services`, carries their labels."""
        self._listeners = listeners
        self._log = structlog.wrap_logger(
            structlog.ReturnLogger(), [self._publish], wrapper_class=structlog.make_filtering_bound_logger(0)
        ).bind()

    def subscribe(self, listener: Listener) -> None:
        self._listeners = (*self._listeners, listener)

    def unsubscribe(self, listener: Listener) -> None:
        self._listeners = tuple(other for other in self._listeners if other != listener)

    def emit(self, event: str, time_s: float, subject: str, /, **details: Any) -> None:
        service = subject if event.startswith(_ABOUT_A_SERVICE) else details.get("service")
        if isinstance(service, str) and (labels := self.labels_of(service)):
            details["labels"] = dict(labels)
        if isinstance(services := details.get("services"), list):
            details["service_labels"] = {one: dict(own) for one in services if (own := self.labels_of(one))} or None
        self._log.info(event, time=round(time_s, 3), subject=subject, **details)

    def _publish(self, _logger: object, _method: str, fields: Mapping[str, Any]) -> str:
        event = {"event": fields["event"], **{key: value for key, value in fields.items() if value is not None}}
        for listener in self._listeners:
            listener(event)
        return ""


def to_json(value: object) -> str:
    """One line of strict JSON, in which infinity and NaN become null."""
    try:
        return _STRICT.encode(value)
    except ValueError:  # To look at every number first would take longer than the writing.
        return _STRICT.encode(_finite(value))


def json_lines(output: TextIO) -> Listener:
    def write(event: Event) -> None:
        output.write(to_json(event) + "\n")
        output.flush()

    return write


def _finite(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
