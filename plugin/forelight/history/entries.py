"""What the history holds beside measurements. It needs no database library, so any command may import it."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from forelight.alarms.alarm import Alarm

Judgement = Literal["right", "false", "unsure"]


class AlarmEntry(BaseModel, defer_build=True):
    id: int = 0
    alarm: Alarm
    services: list[str] = []
    evidence: dict[str, Any] | None = None
    explanation: dict[str, Any] | None = None
    verdict: Judgement | None = None

    def summary(self) -> dict[str, Any]:
        return {
            "alarm": self.id,
            "time": self.alarm.time_s,
            **self.alarm.model_dump(include={"stage", "kind", "subject"}),
            "services": self.services,
            "verdict": self.verdict,
            "reason": (self.explanation or {}).get("sentence"),
        }


class Incident(BaseModel, defer_build=True):
    name: str
    state: Literal["open", "traffic restored", "repaired", "closed"] = "open"
    """It is `closed` if a person ended it."""
    opened_s: float
    restored_s: float | None = None
    """Since when no service has felt the fault."""
    closed_s: float | None = None
    closed_by: str | None = None
    cause: str
    place: str | None
    spans: list[str]
    sure: bool
    reason: str
    services: list[str] = []
    receivers: list[str] = []
    """At which it raised alarms."""
    moves: list[str] = []


class Spell(NamedTuple):
    """A time for which a service was watched, or was down."""

    kind: Literal["watched", "down"]
    ends: str
    """They name the service for good, also if it is renamed."""
    start_s: float
    end_s: float | None
    """None while it lasts."""
    service: str
    incident: str | None = None
