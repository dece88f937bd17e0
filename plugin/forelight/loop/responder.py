"""From standing alarms to requests. It looks at how things are, not at what happened, so nothing can be missed."""

from collections.abc import Callable
from typing import Any, NamedTuple

from forelight.alarms.alarm import Alarm
from forelight.clock import Clock
from forelight.playbooks.schema import Playbook, Rule
from forelight.restoration.health import Health
from forelight.restoration.ledger import AlarmTrace
from forelight.restoration.record import FORELIGHT, Goal, Phase, Request, Trigger
from forelight.restoration.records import Records
from forelight.restoration.run import Run


class Concern(NamedTuple):
    """The alarm that asks the most for a service, and the rule that says so."""

    alarm: Alarm
    rule: Rule

    @property
    def goal(self) -> Goal:
        return "move" if self.rule.do == "move" else "prepare"


class Responder:
    def __init__(
        self, records: Records, health: Health, clock: Clock, retry_after_s: float, wake: Callable[[Run], None]
    ) -> None:
        self._records = records
        self._health = health
        self._clock = clock
        self._retry_after_s = retry_after_s
        self._wake = wake
        self._quiet_since_s: dict[str, float] = {}
        self._seen_alarmed: set[str] = set()

    def review(self, alarmed_services: set[str], playbook: Playbook, traces: dict[str, AlarmTrace]) -> None:
        runs: dict[str, Run] = {}
        for run in self._records.runs():
            if run.request.trigger or run.request.service not in runs:
                runs[run.request.service] = run
        for service in sorted(self._records.services.keys() & (alarmed_services | runs.keys())):
            concern, current = self._concern(service, playbook), runs.get(service)
            if current and current.request.trigger:
                self._follow(current, concern, playbook, traces.get(service))
            elif concern and (current is None or current.status.phase == Phase.PENDING):
                self._start(service, concern, playbook, traces.get(service))
        names = {run.name for run in self._records.runs()}
        self._seen_alarmed &= names
        self._quiet_since_s = {name: since_s for name, since_s in self._quiet_since_s.items() if name in names}

    def _concern(self, service: str, playbook: Playbook) -> Concern | None:
        concerns = [
            Concern(alarm, rule)
            for alarm in self._health.alarms_on(self._records.services[service].working)
            if (rule := playbook.rule_for(alarm, service)) and rule.do != "notify"
        ]
        return max(concerns, key=lambda concern: (concern.rule.strength, concern.alarm.time_s), default=None)

    def _start(self, service: str, concern: Concern, playbook: Playbook, trace: AlarmTrace | None) -> None:
        for record in self._records.recent():
            ended_s = record.status.finished_s
            if record.request.service == service and record.request.trigger and ended_s is not None:
                was_rejected = record.request.cancelled_by not in (None, FORELIGHT)
                failed_lately = record.status.failed and self._clock.now_s() < ended_s + self._retry_after_s
                # News since then, such as a loss of signal, deserves a new try at once.
                if (was_rejected or failed_lately) and concern.alarm.time_s <= ended_s:
                    return
        request = Request(service=service, requested_by=FORELIGHT, automatic=True, **self._asks(concern, playbook))
        self._seen_alarmed.add(self._records.create(request, trace).name)

    def _follow(self, run: Run, concern: Concern | None, playbook: Playbook, trace: AlarmTrace | None) -> None:
        request = run.request
        assert request.trigger
        if run.status.switched_s is not None or request.cancelled_by:
            return
        changes: dict[str, object] = {}
        if concern:
            self._quiet_since_s.pop(run.name, None)
            self._seen_alarmed.add(run.name)
            if concern.rule.strength > (2 if request.goal == "move" else 1, request.accept_outage):
                changes, run.confirmation = dict(self._asks(concern, playbook)), trace
        else:
            quiet_s = self._clock.now_s() - self._quiet_since_s.setdefault(run.name, self._clock.now_s())
            if run.status.phase == Phase.PENDING or quiet_s >= playbook.release_after_s:
                changes = {"cancelled_by": FORELIGHT}
        # A path that did fail is left even if it recovers, unless leaving costs an outage. A forecast can be withdrawn.
        is_withdrawable = request.trigger.kind == "failure-forecast" or run.status.method == "break-before-make"
        is_withdrawn = run.name in self._seen_alarmed and not (concern and concern.goal == "move")
        if request.goal == "move" and is_withdrawable and is_withdrawn:
            changes |= {"goal": "prepare", "accept_outage": False}
        if changes:
            self._records.amend(run, **changes)
            self._wake(run)

    def _asks(self, concern: Concern, playbook: Playbook) -> dict[str, Any]:
        alarm, rule = concern
        return {
            "goal": concern.goal,
            "accept_outage": rule.accept_outage,
            "revert_after_s": None if alarm.kind == "vibration" else rule.revert_after_s,
            "trigger": Trigger(
                kind=alarm.kind, subject=alarm.subject, time_s=alarm.time_s, rule=rule.name, playbook=playbook.digest
            ),
        }
