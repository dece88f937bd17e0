"""What the history holds. It needs no database library, so any command may import it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from forelight.alarms.alarm import Alarm
from forelight.network.inventory import Service, receiver
from forelight.network.lightpath import Lightpath

if TYPE_CHECKING:
    from forelight.telemetry.recording import Floats

Quantity = Literal["margin_db", "span_loss_db", "laser_current_ma"]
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


class Commissioned(NamedTuple):
    margin_db: float
    time_s: float


class Measured(NamedTuple):
    """Readings of one quantity, in any order: a subject, a time and a value for each."""

    quantity: Quantity
    subjects: Sequence[str]
    time_s: "Sequence[float] | Floats"
    values: "Sequence[float] | Floats"
    """NaN where there was no light."""


def fibre(span: str, taker: str) -> str:
    """The subject of a span's loss in the direction of the device `taker`."""
    return f"{span} > {taker}"


def span_of(subject: str) -> str:
    """The span of a subject that `fibre` gave."""
    return subject.rpartition(" > ")[0]


def ends_of(service: Service) -> str:
    return " ".join(sorted(receiver(end.device, min(end.ports)) for end in service.ends))


def commissioning_key(subject: str, path: Lightpath) -> str:
    """A service that comes back to a route finds its margin there again."""
    return f"{subject} {path.route_text}"
