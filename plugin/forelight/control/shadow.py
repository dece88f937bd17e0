"""Scoring a period of observing: what Forelight would have done, and what the untouched network then did."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from forelight.alarms.alarm import Alarm
from forelight.config import Config
from forelight.network.inventory import receiver
from forelight.playbooks.hindsight import Proposal, totals
from forelight.playbooks.schema import Playbook, load_playbook
from forelight.restoration.record import FORELIGHT, Restoration
from forelight.restoration.store import Store
from forelight.stores.journal import Journal

_SAME_TURN_S = 60.0
"""An alarm bears the device's time, and its record the loop's."""
_DRAIN_S = 2.0
"""For both metrics to be set, and the routers to choose new paths."""


class Shadow(TypedDict):
    proposals: list[dict[str, Any]]
    totals: dict[str, int]


def shadow(config: Config, store: Store, journal: Journal, days: float | None = None) -> Shadow:
    """Every proposal that never started, and every failure that had none. `days` counts back from the last sight."""
    playbook, snapshot = load_playbook(config.playbook), journal.snapshot()
    since_s = snapshot.time_s - days * 86_400 if snapshot and days else 0.0
    alarms: dict[str, list[Alarm]] = defaultdict(list)
    for entry in reversed(journal.history.alarms.latest(since_s=since_s - 86_400, with_evidence=False)):
        for name in entry.services:
            alarms[name].append(entry.alarm)
    records: dict[str, list[Restoration]] = defaultdict(list)
    for record in store.restorations(since_s):
        if record.request.trigger:
            records[record.request.service].append(record)
    states = store.services()
    proposals: list[Proposal] = []
    for name, service in config.services_by_name.items():
        working = [port.subject for port in states[name].working.ports] if name in states else []
        subjects = working or [receiver(end.device, end.ports[0]) for end in service.ends]
        proposals += _of_service(name, records[name], alarms[name], subjects, playbook, config)
    proposals = sorted((one for one in proposals if one.time_s >= since_s), key=lambda one: (one.time_s, one.service))
    return {"proposals": [one.row() for one in proposals], "totals": totals(proposals)}


def _of_service(
    name: str, records: list[Restoration], alarms: list[Alarm], subjects: list[str], playbook: Playbook, config: Config
) -> Iterator[Proposal]:
    unclaimed = sorted(alarms, key=lambda alarm: -alarm.time_s)
    missed: list[Alarm] = []
    for record in records:
        status = record.status
        own: list[Alarm] = []
        while unclaimed and (status.finished_s is None or unclaimed[-1].time_s <= status.finished_s):
            alarm = unclaimed.pop()
            (own if alarm.time_s >= (status.created_s or 0) - _SAME_TURN_S else missed).append(alarm)
        if status.started_s is None and record.request.cancelled_by in (None, FORELIGHT):
            yield _proposal(record, own, playbook, config)
    last_s = -_SAME_TURN_S
    for alarm in [*missed, *reversed(unclaimed)]:
        if alarm.is_failure and alarm.subject in subjects:
            if alarm.time_s >= last_s + _SAME_TURN_S:
                yield Proposal(name, alarm.since_s, failed_s=alarm.since_s)
            last_s = alarm.time_s


def _proposal(record: Restoration, alarms: list[Alarm], playbook: Playbook, config: Config) -> Proposal:
    status, request, created_s = record.status, record.request, record.status.created_s or 0.0
    assert request.trigger
    if status.old:  # A lit standby's failure is not the traffic's.
        ports = [port.subject for port in status.old.ports]
        alarms = [alarm for alarm in alarms if alarm.subject in ports or alarm.kind == "vibration"]
    failed_s = min((alarm.since_s for alarm in alarms if alarm.is_failure), default=None)
    proposal = Proposal(request.service, created_s, request.trigger.rule, failed_s=failed_s, is_over=record.finished)
    if status.method == "drain" and not status.drain_problem:
        # The traffic would have left at the first alarm, whether or not the light has another route.
        is_moved = status.new is not None and (request.goal == "move" or failed_s is not None)
        drained_s = created_s + _DRAIN_S
        return proposal._replace(started_s=created_s, moved_s=drained_s if is_moved else None, rescued_s=drained_s)
    if status.new is None:
        return proposal._replace(
            obstacle=status.drain_problem or (status.hold.reason if status.hold else "no safe route")
        )
    is_swing = status.method != "make-before-break"
    cause, labels = request.trigger.cause or "unsure", config.services_by_name[request.service].labels
    rules = ((alarm, playbook.rule_for(alarm, request.service, cause, labels)) for alarm in alarms)
    asked = (alarm for alarm, rule in rules if rule and rule.do == "move" and (rule.accept_outage or not is_swing))
    asked_s = min((alarm.time_s for alarm in asked), default=None)
    set_up_s = 0 if status.was_lit else config.waits.set_up_s(len(status.new.route))
    if is_swing:
        proposal = proposal._replace(obstacle=status.drain_problem)
        moved_s = None if asked_s is None else asked_s + set_up_s
        return proposal._replace(started_s=asked_s or created_s, moved_s=moved_s, rescued_s=moved_s)
    ready_s = created_s + set_up_s
    # A forecast that is withdrawn before the standby is ready moves nothing.
    is_withdrawn = failed_s is None and status.finished_s is not None and status.finished_s < ready_s
    moved_s = None if asked_s is None or is_withdrawn else max(asked_s, ready_s)
    rescued_s = min(ready_s, failed_s) if status.was_lit and failed_s is not None else ready_s
    return proposal._replace(started_s=created_s, moved_s=moved_s, rescued_s=rescued_s)
