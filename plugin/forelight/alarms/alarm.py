"""What a detector says about a subject."""

from typing import Any, Literal

from pydantic import BaseModel

from forelight.events import EventStream

Stage = Literal["warning", "confirmed", "cleared"]
Kind = Literal["failure-forecast", "below-limit", "loss-of-signal", "errored", "degradation", "ageing", "vibration"]
FAILURES: tuple[Kind, ...] = ("loss-of-signal", "below-limit", "errored")


class Alarm(BaseModel, frozen=True, defer_build=True):
    stage: Stage
    kind: Kind
    subject: str
    time_s: float
    since_s: float
    """The first reading that counted towards this stage: the difference is what persistence cost."""
    details: dict[str, Any] = {}

    @property
    def is_failure(self) -> bool:
        """Whether traffic is being lost."""
        return self.stage == "confirmed" and self.kind in FAILURES

    @property
    def label(self) -> str:
        return f"{self.stage} {self.kind}" + " (expected)" * ("expected" in self.details)

    def during(self, maintenance: str | None) -> "Alarm":
        """Marked as expected, if planned work explains it."""
        marks = {"expected": True, "maintenance": maintenance}
        return self.model_copy(update={"details": self.details | marks}) if maintenance else self

    def publish(self, events: EventStream, **context: Any) -> None:
        events.emit(f"alarm.{self.stage}", self.time_s, self.subject, kind=self.kind, **self.details, **context)
