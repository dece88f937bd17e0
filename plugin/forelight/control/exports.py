"""What leaves Forelight for an audit or a training: records and alarms, joined."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from forelight.history.entries import AlarmEntry
from forelight.restoration.record import Restoration
from forelight.restoration.store import Store
from forelight.stores.journal import Journal

VERSION = 1
ALARM_TO_RECORD_S = 60.0
OUTCOME_WITHIN_S = 3600.0
OUTCOME_WITHIN_FORECASTS = 4


class MoveExport(TypedDict):
    version: int
    approver: str | None
    approvers: list[str]
    playbook: str | None
    model: str | None
    restoration: Restoration
    alarms: list[AlarmEntry]


def export_move(record: Restoration, journal: Journal) -> MoveExport:
    """Its approver is the first who approved it, or else the person who asked for it."""
    request, status, trigger = record.request, record.status, record.request.trigger
    began_s = min(math.inf if status.created_s is None else status.created_s, trigger.time_s if trigger else math.inf)
    ended_s = math.inf if status.finished_s is None else status.finished_s
    entries = journal.history.alarms.latest(
        since_s=began_s - ALARM_TO_RECORD_S, until_s=ended_s, service=request.service
    )
    asker = None if request.automatic else request.requested_by
    approvers = [one.by for one in (*request.earlier_approvals, request.approval) if one]
    return {
        "version": VERSION,
        "approver": approvers[0] if approvers else asker,
        "approvers": approvers,
        "playbook": trigger.playbook if trigger else None,
        "model": trigger.model if trigger else None,
        "restoration": record,
        "alarms": entries[::-1],
    }


def export_verdicts(store: Store, journal: Journal) -> Iterator[dict[str, Any]]:
    """The lines of a file for `train forecast --verdicts`: each judged alarm, and what then became of its path."""
    judged = [entry for entry in journal.history.alarms.judged() if entry.evidence]
    since_s = min((entry.alarm.time_s for entry in judged), default=math.inf)
    left_s: defaultdict[str, list[float]] = defaultdict(list)
    failed_s: defaultdict[str, list[float]] = defaultdict(list)
    for status in (record.status for record in store.restorations(since_s)):
        if status.old and status.switched_s is not None:
            for port in status.old.ports:
                left_s[port.subject].append(status.switched_s)
    for alarm in (entry.alarm for entry in journal.history.alarms.latest(since_s=since_s, with_evidence=False)):
        if alarm.is_failure:
            failed_s[alarm.subject].append(alarm.since_s)
    for times_s in (*left_s.values(), *failed_s.values()):
        times_s.sort()
    for entry in judged:
        subject = entry.alarm.subject
        moved_after_s, failed_after_s = _first_after(entry, left_s[subject]), _first_after(entry, failed_s[subject])
        line: dict[str, Any] = {
            "version": VERSION,
            "evidence": entry.evidence,
            "verdict": entry.verdict,
            "kind": entry.alarm.kind,
        }
        if failed_after_s < moved_after_s:
            line["failed_after_s"] = failed_after_s
        elif moved_after_s < math.inf:
            line |= {"moved": True, "moved_after_s": moved_after_s}
        yield line


def _first_after(entry: AlarmEntry, sorted_s: list[float]) -> float:
    """What came much later than the forecast said has another cause."""
    within_s = max(OUTCOME_WITHIN_S, OUTCOME_WITHIN_FORECASTS * ((entry.evidence or {}).get("ttf_s") or 0))
    first = bisect_left(sorted_s, entry.alarm.time_s)
    delay_s = sorted_s[first] - entry.alarm.time_s if first < len(sorted_s) else math.inf
    return delay_s if delay_s <= within_s else math.inf
