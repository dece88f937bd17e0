"""Moves as a person meets them: what one would do before it is asked for, and what can be done about one under way."""

from typing import TYPE_CHECKING, Any

from typing_extensions import TypedDict

from forelight.restoration.answers import revision, why_not_approve, why_not_cancel
from forelight.restoration.record import Restoration, ServiceState
from forelight.restoration.remedies import remedy

if TYPE_CHECKING:
    from forelight.maintenance.trials import Trial


class Preview(TypedDict):
    service: str
    from_route: list[str]
    route: list[str] | None
    margin_db: float | None
    method: str | None
    problem: str | None


def preview(state: ServiceState, trial: "Trial") -> Preview:
    new, hold = trial.status.new, trial.hold
    return {
        "service": state.name,
        "from_route": list(state.working.route),
        "route": list(new.route) if new else None,
        "margin_db": trial.status.expected_margin_db,
        "method": trial.status.method,
        "problem": hold.reason if hold else None,
    }


def choices(record: Restoration) -> dict[str, Any]:
    """What a person needs to answer it."""
    request, status, is_open = record.request, record.status, not record.finished
    is_early = status.asks_first and status.new is not None and not (status.hold and status.hold.by == "observe")
    return {
        "revision": revision(record),
        "can_approve": is_open and (record.asks_for_approval or (is_early and not why_not_approve(record))),
        "can_cancel": is_open and not why_not_cancel(record),
        "approved_by": request.approval.by if request.approval else None,
        "cancelled_by": request.cancelled_by,
        "remedy": remedy(status.hold) if status.hold else None,
    }
