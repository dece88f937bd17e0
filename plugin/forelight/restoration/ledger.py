"""The latency account: every moment of a restoration belongs to one step, as software, device or waiting time."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from forelight.clock import Clock
from forelight.scheduling.metering import covered_s

Step = Literal[
    "poll",
    "features",
    "inference",
    "persistence",
    "playbook",
    "approval",
    "pause",
    "route",
    "record",
    "reconcile",
    "drain",
    "make",
    "settle",
    "verify",
    "switch",
    "soak",
    "break",
    "undrain",
    "rollback",
    "handover",
]

# For software and device time together. Deliberate waits have no budget.
DEFAULT_BUDGETS_MS: dict[Step, float] = {
    "poll": 500,
    "features": 50,
    "inference": 50,
    "playbook": 100,
    "route": 200,
    "record": 100,
    "reconcile": 100,
    "make": 3000,
    "settle": 3000,
    "verify": 1000,
    "switch": 500,
    "break": 5000,
    "rollback": 5000,
}


class Row(BaseModel, defer_build=True):
    step: Step
    software_ms: float = 0.0
    device_ms: float = 0.0
    wait_ms: float = 0.0
    budget_ms: float | None = None
    by: str | None = Field(None, description="who paused it, or who answered the proposal")

    @property
    def duration_ms(self) -> float:
        return self.software_ms + self.device_ms + self.wait_ms

    @property
    def over_budget(self) -> bool:
        return self.budget_ms is not None and self.software_ms + self.device_ms > self.budget_ms


class AlarmTrace(NamedTuple):
    """When the reading behind an alarm passed each stage, on the monotonic clock."""

    first_counted_s: float
    asked_s: float
    answered_s: float
    features_done_s: float
    inference_done_s: float


class Stopwatch:
    """Hands the time since its last mark to a row, so that nothing is counted twice or left out."""

    def __init__(self, clock: Clock, rows: list[Row], budgets_ms: dict[Step, float], start_s: float) -> None:
        self._clock = clock
        self._rows = rows
        self._budgets_ms = budgets_ms
        self.start_s = self.mark_s = start_s
        self.device_spans_s: list[tuple[float, float]] = []
        """When requests were out, since the last mark."""
        self.closed_rows = 0
        """These have been announced, and no longer grow."""

    def worked(self, step: Step, until_s: float | None = None) -> None:
        spans_s = [(max(start_s, self.mark_s), end_s) for start_s, end_s in self.device_spans_s]
        elapsed_ms, self.device_spans_s = self._take_ms(until_s), []
        device_ms = min(covered_s(spans_s) * 1000, elapsed_ms)
        row = self._row(step)
        row.device_ms += device_ms
        row.software_ms += elapsed_ms - device_ms

    def waited(self, step: Step, until_s: float | None = None, by: str | None = None) -> None:
        self._row(step, by).wait_ms += self._take_ms(until_s)

    def alarm(self, trace: AlarmTrace) -> None:
        self.waited("persistence", trace.asked_s)
        self._row("poll").device_ms += self._take_ms(trace.answered_s)
        self.worked("features", trace.features_done_s)
        self.worked("inference", trace.inference_done_s)

    def _take_ms(self, until_s: float | None) -> float:
        now_s = self._clock.monotonic_s()
        end_s = max(self.mark_s, now_s if until_s is None else min(until_s, now_s))
        elapsed_s, self.mark_s = end_s - self.mark_s, end_s
        return elapsed_s * 1000

    def _row(self, step: Step, by: str | None = None) -> Row:
        last = self._rows[-1] if len(self._rows) > self.closed_rows else None
        if last is None or last.step != step or (by and last.by not in (None, by)):
            self._rows.append(Row(step=step, budget_ms=self._budgets_ms.get(step)))
        if by:
            self._rows[-1].by = by
        return self._rows[-1]
