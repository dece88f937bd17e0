"""A person's no. It holds for that service and fault until things get worse, and outlasts the record that it ended."""

from collections.abc import Iterable

from forelight.alarms.alarm import Alarm
from forelight.restoration.record import SEVERITIES, Phase, Rejection, Restoration, ServiceState, Severity


def severity_of(alarms: Iterable[Alarm]) -> Severity:
    return max(map(_severity, alarms), key=SEVERITIES.index)


def is_worse(severity: Severity, before: Severity | None) -> bool:
    return before is None or SEVERITIES.index(severity) > SEVERITIES.index(before)


def lasting_changes(record: Restoration, state: ServiceState) -> dict[str, object]:
    """What a restoration that has just ended leaves in its service's state."""
    request, trigger = record.request, record.request.trigger
    if request.rejected_by is None or record.status.phase == Phase.COMPLETED:
        has_moved = state.rejection is not None and state.rejection.route != state.working.route
        return {"rejection": None} if has_moved else {}
    if trigger is None:
        return {"revert_at_s": None} if request.automatic and request.goal == "revert" else {}
    rejection = Rejection(
        by=request.rejected_by,
        time_s=record.status.finished_s or 0,
        route=state.working.route,
        severity=request.cancelled_severity or trigger.severity or "warning",
        place=trigger.place,
        incident=trigger.incident,
    )
    return {"rejection": rejection}


def _severity(alarm: Alarm) -> Severity:
    if alarm.is_failure:
        return "errored" if alarm.kind == "errored" else "down"
    return "confirmed" if alarm.stage == "confirmed" else "warning"
