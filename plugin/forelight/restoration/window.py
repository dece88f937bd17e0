"""What is stored about planned work. Whoever asks writes the window; only the leader, its status."""

import math
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from forelight.schema import Name, Strict

MAX_PLACES = 1000
FIRST_YEAR, LAST_YEAR = 1970, 2999


def _in_utc(time: datetime) -> datetime:
    if not datetime(FIRST_YEAR, 1, 1, tzinfo=UTC) <= time < datetime(LAST_YEAR + 1, 1, 1, tzinfo=UTC):
        raise ValueError(f"the year must be from {FIRST_YEAR} to {LAST_YEAR}")
    return time.astimezone(UTC)


Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Places = Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_PLACES)]
Reason = Annotated[str, Field(max_length=1000)]
NoticeOutcome = Literal["added", "updated", "cancelled", "unchanged", "outdated", "past", "no impact", "not mapped"]


def time_text(time_s: float) -> str:
    return datetime.fromtimestamp(max(time_s, 0), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Notice(Strict):
    """The carrier's announcement behind a window."""

    provider: Name
    id: Name
    uid: Name
    sequence: int = 0
    stamp_s: float = 0.0

    @property
    def version(self) -> tuple[int, float]:
        return self.sequence, self.stamp_s


class Window(Strict):
    places: Places = Field(description="spans, links, sites or risk groups")
    start: Time = Field(description="by when they must be clear")
    end: Time | None = Field(None, description="unless given, it lasts until it is cancelled")
    return_home: bool = Field(True, description="bring the services back afterwards")
    accept_outage: bool = Field(False, description="lets services with one line port be swung over, and back")
    reason: Reason = ""
    requested_by: Name = "operator"
    cancelled_by: Name | None = Field(None, description="set it to end the window now")
    notice: Notice | None = None

    @model_validator(mode="after")
    def _ends_later(self) -> Self:
        if self.end_s <= self.start_s:
            raise ValueError("a window must end after it starts")
        return self

    @property
    def start_s(self) -> float:
        return self.start.timestamp()

    @property
    def end_s(self) -> float:
        return self.end.timestamp() if self.end else math.inf

    def is_over(self, now_s: float) -> bool:
        return self.cancelled_by is not None or now_s >= self.end_s

    def is_open(self, now_s: float) -> bool:
        return now_s >= self.start_s and not self.is_over(now_s)


class Stage(StrEnum):
    SCHEDULED = "scheduled"
    CLEARING = "clearing"
    CLEAR = "clear"
    VERIFYING = "verifying"
    RETURNING = "returning"
    DONE = "done"
    CANCELLED = "cancelled"


class PlannedMove(Strict):
    service: Name
    priority: int = 0
    route: tuple[Name, ...] | None = None
    slots: str | None = None
    margin_db: float | None = None
    method: str | None = None
    problem: str | None = Field(None, description="why it cannot go")


class Plan(Strict):
    moves: tuple[PlannedMove, ...] = ()
    lead_s: float = Field(0.0, description="how long before the start the moves must begin")
    conflicts: tuple[str, ...] = Field((), description="services that it cuts off together with other windows")
    notes: tuple[str, ...] = ()


class Displaced(Strict):
    """A service that was at home on the place, and is to be there again."""

    service: Name
    port: str = Field(description="a line port of its own, which a new name leaves as it is")
    path: Name = Field(description="the lightpath that Forelight last put it on")


class SpanLoss(Strict):
    span: Name
    towards: Name
    loss_db: float


class WindowStatus(Strict):
    phase: Stage = Stage.SCHEDULED
    plan: Plan | None = None
    was_open: bool = False
    left: dict[str, str] = Field({}, description="why each service is still on the place, or afterwards not at home")
    given_up: dict[str, str] = Field({}, description="why each of these services is not moved again")
    displaced: tuple[Displaced, ...] = ()
    losses_before: tuple[SpanLoss, ...] = ()
    awaited: dict[str, str] = Field({}, description="why each span does not count as back")
    worse_db: dict[str, float] = Field({}, description="the added loss of each span that came back worse")
    notes: tuple[str, ...] = ()
    finished_s: float | None = None


class Maintenance(BaseModel, frozen=True, defer_build=True):
    name: Name
    window: Window
    status: WindowStatus = Field(default_factory=WindowStatus)

    @property
    def finished(self) -> bool:
        return self.status.finished_s is not None

    @property
    def begin_s(self) -> float | None:
        """When the moves begin. It is not known before there is a plan."""
        return self.window.start_s - self.status.plan.lead_s if self.status.plan else None

    @property
    def services_left(self) -> int:
        """Before the moves begin, it goes by the plan."""
        if self.status.phase == Stage.SCHEDULED and (plan := self.status.plan):
            return sum(move.problem is not None for move in plan.moves) + len(plan.conflicts)
        return len(self.status.left)

    @property
    def remarks(self) -> list[str]:
        """All that a person should know, the most pressing first."""
        status, parts = self.status, list[str]()
        if status.phase == Stage.SCHEDULED and (plan := status.plan):
            parts += [
                *plan.conflicts,
                *(f"{one.service} cannot go: {one.problem}" for one in plan.moves if one.problem),
            ]
            parts += plan.notes
        parts += [f"{span} is {why}" for span, why in status.awaited.items()]
        parts += [f"{span} came back {db:.1f} dB worse" for span, db in status.worse_db.items()]
        return [*parts, *(f"{name}: {why}" for name, why in status.left.items()), *status.notes]

    @property
    def message(self) -> str:
        return "; ".join(self.remarks)

    def summary(self) -> dict[str, object]:
        window, plan, begin_s = self.window, self.status.plan, self.begin_s
        return {
            "maintenance": self.name,
            "places": list(window.places),
            "start": time_text(window.start_s),
            "end": time_text(window.end_s) if window.end else None,
            "moves_begin": None if begin_s is None else time_text(begin_s),
            "phase": str(self.status.phase),
            "services": len(plan.moves) if plan else None,
            "left": list(self.status.left),
            "reason": window.reason or None,
            "message": self.message or None,
        }
