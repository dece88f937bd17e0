"""The events that tell what has changed in a restoration since it was last saved."""

from collections.abc import Callable
from functools import partial
from typing import Any

from forelight.events import EventStream
from forelight.restoration.record import FORELIGHT
from forelight.restoration.remedies import remedy
from forelight.restoration.run import Run


def announcements(run: Run, events: EventStream, now_s: float) -> list[Callable[[], None]]:
    """To be made once the save has succeeded."""
    status, request, due = run.status, run.request, list[Callable[[], None]]()

    def emit(event: str, **details: Any) -> None:
        due.append(
            partial(events.emit, f"restoration.{event}", now_s, request.service, restoration=run.name, **details)
        )

    in_new_phase = run.announced[:1] != (status.phase,)
    closed_rows = len(status.ledger) - (0 if in_new_phase else 1)
    for row in status.ledger[run.stopwatch.closed_rows : closed_rows]:
        parts = ("duration_ms", "software_ms", "device_ms", "wait_ms")
        times_ms = {part: round(getattr(row, part), 3) for part in parts}
        emit("step", step=row.step, **times_ms, **{"by": row.by} if row.by else {})
        if row.over_budget:
            emit("overrun", step=row.step, budget_ms=row.budget_ms, **times_ms)
    run.stopwatch.closed_rows = max(closed_rows, run.stopwatch.closed_rows)

    facts: dict[str, Any] = {"goal": request.goal, "route": list(status.new.route) if status.new else None}
    facts |= {"cause": request.trigger.cause, "place": request.trigger.place} if request.trigger else {}
    if run.record.finished:
        outcome = {"method": status.method, "diversity": status.diversity, "wall_ms": round(status.wall_ms, 3)}
        people = {"requested_by": request.requested_by, "cancelled_by": request.cancelled_by}
        facts |= {key: by for key, by in people.items() if by != FORELIGHT}
        facts["approved_by"] = request.approval and request.approval.by
        emit(status.phase, **facts, **outcome, **status.drain_facts, outage_s=status.outage_s, reason=status.reason)
    elif in_new_phase:
        emit("phase", phase=str(status.phase), **facts, method=status.method, reason=status.reason)
    if status.hold and run.announced[1:] != (status.hold.by, request.goal):
        emit("held", held_by=str(status.hold.by), **facts, reason=status.hold.reason, remedy=remedy(status.hold))
    run.announced = (status.phase, status.hold and status.hold.by, request.goal)
    return due
