"""What a playbook would have done about recorded alarms: the loop's own responder and guards, with no network.

A recording follows one path whatever is done. So each episode of alarms is met as though the service were back on it.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from forelight.alarms.alarm import Alarm, Kind
from forelight.diagnosis.findings import Finding
from forelight.network.inventory import Service
from forelight.network.modes import plain_limit
from forelight.network.plant import Plant
from forelight.network.topology import NO_TOPOLOGY
from forelight.playbooks.hindsight import Proposal
from forelight.playbooks.schema import Playbook, Rule
from forelight.restoration.guards import Situation, before_start, before_switch
from forelight.restoration.record import Hold, Obstacle, Phase, Restoration
from forelight.restoration.responder import Responder, concerns_of

_NETWORK_WIDE = (Obstacle.MOVES_AT_ONCE, Obstacle.RATE_LIMIT, Obstacle.MAINTENANCE)

Labels = Mapping[str, Mapping[str, str]]
"""By service."""


class DryRunResult(NamedTuple):
    steps: list[dict[str, Any]]
    """As events: each alarm with the rule that it matched, and each thing that would have followed."""
    proposals: list[Proposal]
    unused_rules: list[str]


@dataclass
class _Case:
    record: Restoration
    proposal: Proposal


@dataclass
class _Path:
    alarms: dict[Kind, Alarm] = field(default_factory=dict)
    case: _Case | None = None


def try_playbook(
    playbook: Playbook, alarms: Iterable[Alarm], set_up_s: float, end_s: float, cause: str, labels: Labels | None = None
) -> DryRunResult:
    """`alarms` are in time order, and their subjects stand for services. The recording ends at `end_s`."""
    alarms = list(alarms)
    labels = {alarm.subject: (labels or {}).get(alarm.subject, {}) for alarm in alarms}
    run = _DryRun(playbook, labels, set_up_s, cause)
    used = set()
    for alarm in alarms:
        run.pass_time(alarm.time_s)
        rule = (
            None if alarm.stage == "cleared" else playbook.rule_for(alarm, alarm.subject, cause, labels[alarm.subject])
        )
        used.add(id(rule))
        run.take(alarm, rule)
    run.pass_time(end_s)
    return DryRunResult(run.steps, run.proposals(), [rule.name for rule in playbook.rules if id(rule) not in used])


class _DryRun:
    def __init__(self, playbook: Playbook, labels: Labels, set_up_s: float, cause: str) -> None:
        self.steps: list[dict[str, Any]] = []
        self._playbook, self._labels, self._set_up_s = playbook, labels, set_up_s
        self._responder = Responder(retry_after_s=0, model_digests={})
        self._diagnosis = Finding(cause, None, frozenset(), False, "assumed"), "assumed"
        # A recording names no spans, so only what holds for the whole network can apply.
        windows = tuple(window for window in playbook.guards.maintenance if not window.places)
        self._guards = playbook.guards.model_copy(update={"frozen": (), "maintenance": windows})
        self._plant = Plant(NO_TOPOLOGY, (), (), {"any": plain_limit()}, {})
        self._plant.services = {name: Service.model_construct(name=name, mode="any") for name in labels}  # type: ignore[call-arg]
        self._paths: dict[str, _Path] = defaultdict(_Path)
        self._queued: dict[str, None] = {}
        self._agenda = sorted((window.end.timestamp(), "") for window in windows)
        self._recent: list[Restoration] = []
        self._proposals: list[Proposal] = []

    def pass_time(self, until_s: float) -> None:
        while self._agenda and self._agenda[0][0] <= until_s:
            now_s, name = heapq.heappop(self._agenda)
            if name:
                self._review(name, now_s)
            for waiting in list(self._queued):
                self._review(waiting, now_s)
                if waiting in self._queued:
                    break

    def take(self, alarm: Alarm, rule: Rule | None) -> None:
        name, path = alarm.subject, self._paths[alarm.subject]
        was_failing = any(other.is_failure for other in path.alarms.values())
        path.alarms[alarm.kind] = alarm
        if alarm.stage == "cleared":
            del path.alarms[alarm.kind]
        matched = {"rule": rule.name, "do": rule.do} if rule else {} if alarm.stage == "cleared" else {"rule": None}
        self._step(f"alarm.{alarm.stage}", alarm.time_s, name, kind=alarm.kind, **matched)
        self._review(name, alarm.time_s)
        if alarm.is_failure and path.case and path.case.proposal.failed_s is None:
            path.case.proposal = path.case.proposal._replace(failed_s=alarm.since_s)
        elif alarm.is_failure and not (path.case or was_failing):
            self._proposals.append(Proposal(name, alarm.since_s, failed_s=alarm.since_s))

    def proposals(self) -> list[Proposal]:
        still_open = [path.case.proposal._replace(is_over=False) for path in self._paths.values() if path.case]
        return sorted([*self._proposals, *still_open], key=lambda proposal: (proposal.time_s, proposal.service))

    def _review(self, name: str, now_s: float) -> None:
        path = self._paths[name]
        alarms = ((alarm, self._diagnosis) for alarm in path.alarms.values())
        concerns = concerns_of(name, alarms, self._playbook, self._labels[name])
        if (
            concerns
            and path.case is None
            and (request := self._responder.request(name, concerns, self._playbook, (), now_s))
        ):
            record = Restoration.model_construct(name=f"{name} at {now_s}", request=request)
            path.case = _Case(record, Proposal(name, now_s, concerns[0].rule.name))
        if (case := path.case) is None:
            return
        record, status = case.record, case.record.status
        changes = self._responder.amendment(record, concerns, self._playbook, now_s).changes
        record.request = record.request.model_copy(update=changes)
        if record.request.cancelled_by and not record.finished:
            if status.phase != Phase.PENDING:
                self._step("would.release", now_s, name)
            status.phase = Phase.ROLLED_BACK
        if status.phase == Phase.PENDING:
            self._start(case, now_s)
        if status.phase == Phase.MAKE and now_s >= (case.proposal.rescued_s or 0):
            status.phase = Phase.READY
            self._step("would.stand-by", now_s, name)
        if status.phase == Phase.READY and record.request.goal == "move":
            self._switch(case, now_s)
        if not (concerns or record.finished):
            self._look_again(now_s + self._playbook.release_after_s, name)
        elif not (concerns or any(alarm.is_failure for alarm in path.alarms.values())):
            self._proposals.append(case.proposal)
            self._queued.pop(name, None)
            path.case = None

    def _start(self, case: _Case, now_s: float) -> None:
        name, status, guards = case.proposal.service, case.record.status, self._guards
        if self._is_held(case, before_start(case.record, self._situation(now_s)), now_s):
            return
        status.phase, status.started_s = Phase.MAKE, now_s
        self._recent.append(case.record)
        case.proposal = case.proposal._replace(started_s=now_s, rescued_s=now_s + self._set_up_s)
        self._step("would.prepare", now_s, name)
        self._look_again(now_s + self._set_up_s, name)
        self._look_again(now_s + guards.network_moves.within_s + 1e-3, "")

    def _switch(self, case: _Case, now_s: float) -> None:
        if not self._is_held(case, before_switch(case.record, self._situation(now_s)), now_s):
            case.record.status.phase, case.record.status.switched_s = Phase.COMPLETED, now_s
            case.proposal = case.proposal._replace(moved_s=now_s)
            self._step("would.move", now_s, case.proposal.service)
            self._look_again(now_s + self._guards.service_moves.within_s + 1e-3, case.proposal.service)

    def _is_held(self, case: _Case, hold: Hold | None, now_s: float) -> bool:
        name, status = case.proposal.service, case.record.status
        if hold and hold != status.hold:
            self._step("would.wait", now_s, name, guard=str(hold.by), reason=hold.reason)
            case.proposal = case.proposal._replace(obstacle=hold.reason)
        if hold and hold.by in _NETWORK_WIDE:
            self._queued[name] = None
        else:
            self._queued.pop(name, None)
        status.hold = hold
        return hold is not None

    def _situation(self, now_s: float) -> Situation:
        def last_s(record: Restoration) -> float:
            return (record.status.switched_s or record.status.started_s or 0) if record.finished else math.inf

        forgotten_s = now_s - self._guards.memory_s
        self._recent = [record for record in self._recent if last_s(record) >= forgotten_s]
        return Situation(self._plant, self._guards, "act", None, now_s, self._recent)

    def _look_again(self, time_s: float, name: str) -> None:
        heapq.heappush(self._agenda, (time_s, name))

    def _step(self, event: str, time_s: float, subject: str, **details: Any) -> None:
        self.steps.append({"event": event, "time": round(time_s, 3), "subject": subject, **details})
