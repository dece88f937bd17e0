"""A person's answer to a restoration. It applies to the state that they saw, or is refused with who did what."""

import hashlib
from typing import Any

from forelight.errors import ConflictError, InputError
from forelight.restoration.record import APPROVALS_KEPT, Approval, Obstacle, Phase, Restoration
from forelight.restoration.window import time_text

_STATES = {
    "warning": "has a warning",
    "confirmed": "has a confirmed alarm",
    "errored": "is losing blocks",
    "down": "is down",
}


def revision(record: Restoration) -> str:
    """It changes with all that could change a person's mind, and not with each step."""
    request, status = record.request, record.status
    asked = (request.goal, request.trigger and request.trigger.severity, request.approval, request.cancelled_by)
    lacks_room = status.hold is not None and status.hold.by == Obstacle.NO_ROOM
    reached = (status.started_s is None, status.switched_s is None, status.new and status.new.route, lacks_room)
    return hashlib.sha256(repr((record.name, asked, reached)).encode()).hexdigest()[:12]


def why_not_approve(record: Restoration) -> str | None:
    """An approval may also come early, while the standby is being lit or a guard holds the move."""
    request, status = record.request, record.status
    if record.asks_for_approval:
        return None
    if request.approval or request.cancelled_by:
        return "has been answered already"
    is_early = request.automatic and (status.phase == Phase.PENDING or status.asks_first)
    return None if is_early and status.switched_s is None and status.can_roll_back else "needs no approval"


def why_not_cancel(record: Restoration) -> str | None:
    status = record.status
    if record.request.rejected_by:
        return "has been answered already"
    # Only a person's cancellation lets a move end that an intervention holds.
    if status.hold and status.hold.by == Obstacle.INTERVENTION:
        return None
    if status.phase == Phase.ROLLBACK or status.returning or record.request.cancelled_by:
        return "is being called off already"
    return None if status.can_roll_back and not status.irreversible else "has gone too far to be rolled back"


def approval(record: Restoration, by: str, now_s: float, seen: str | None) -> dict[str, Any]:
    """The changes to its request."""
    _check(record, why_not_approve(record), seen)
    request = record.request
    changes: dict[str, Any] = {"approval": Approval(by=by, time_s=now_s).model_dump()}
    if request.approval:
        earlier = (*request.earlier_approvals, request.approval)[-APPROVALS_KEPT:]
        changes["earlier_approvals"] = [one.model_dump() for one in earlier]
    return changes


def cancellation(record: Restoration, by: str, seen: str | None) -> dict[str, Any]:
    """The changes to its request. Only someone who has seen another's approval may overrule it."""
    is_unseen = seen is None and overruled_approval(record, by)
    _check(
        record,
        why_not_cancel(record) or ("is no longer a proposal, so it would have to be overruled" if is_unseen else None),
        seen,
    )
    trigger = record.request.trigger
    return {"cancelled_by": by} | ({"cancelled_severity": trigger.severity} if trigger and trigger.severity else {})


def overruled_approval(record: Restoration, by: str) -> Approval | None:
    given = record.request.approval
    return given if given and given.by != by and not record.asks_for_approval else None


def account(record: Restoration) -> str:
    """Who has done what to it, and how it stands."""
    request, status = record.request, record.status
    facts = [f"{request.approval.by} approved it at {time_text(request.approval.time_s)}"] if request.approval else []
    facts += [f"{request.cancelled_by} cancelled it"] if request.cancelled_by else []
    if not record.finished:
        if status.switched_s is None and request.trigger and request.trigger.severity:
            facts.append(f"{request.service} {_STATES[request.trigger.severity]}")
        facts += [f"its new route is {status.new.route_text}"] if status.new else []
        facts.append(f"it is at the step {status.phase}")
    return "; ".join(facts)


def _check(record: Restoration, problem: str | None, seen: str | None) -> None:
    if record.finished:
        raise InputError(
            "; ".join(filter(None, (f"{record.name} has already ended: {record.status.phase}", account(record))))
        )
    if problem or seen not in (None, revision(record)):
        raise ConflictError(f"{record.name} {problem or 'has changed since you saw it'}: {account(record)}")
