"""From standing alarms to what should be asked for. It changes no record, so a dry run can use it as the loop does.

It looks at how things are, not at what happened, so nothing can be missed.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from forelight.alarms.alarm import Alarm
from forelight.diagnosis.findings import Finding
from forelight.playbooks.schema import Playbook, Rule
from forelight.restoration.record import FORELIGHT, Goal, Phase, Rejection, Request, Restoration, Trigger
from forelight.restoration.rejections import is_worse, severity_of

Diagnosis = tuple[Finding, str]
"""With the name of its incident."""
_SWINGS = ("break-before-make", "drain")


class Concern(NamedTuple):
    """An alarm on a service's working path, what is known of its fault, and the rule that it matches."""

    alarm: Alarm
    known: Diagnosis | None
    rule: Rule

    @property
    def goal(self) -> Goal:
        return "move" if self.rule.do == "move" else "prepare"


class Amendment(NamedTuple):
    changes: dict[str, Any]
    is_escalation: bool


def concerns_of(
    service: str,
    alarms: Iterable[tuple[Alarm, Diagnosis | None]],
    playbook: Playbook,
    labels: Mapping[str, str] | None = None,
) -> list[Concern]:
    """The one that asks the most comes first."""
    concerns = [
        Concern(alarm, known, rule)
        for alarm, known in alarms
        if (rule := playbook.rule_for(alarm, service, known[0].cause if known else "unsure", labels))
        and rule.do != "notify"
    ]
    return sorted(concerns, key=lambda concern: (concern.rule.strength, concern.alarm.time_s), reverse=True)


def is_rejected(concerns: list[Concern], rejection: Rejection) -> bool:
    """The other end's alarm is no news. A worse alarm is, and so is a later one that has a fault of its own."""
    later = (one.known for one in concerns if one.known and one.alarm.time_s > rejection.time_s)
    is_other = any(
        rejection.incident not in (None, incident) and finding.sure and finding.place != rejection.place
        for finding, incident in later
    )
    return not (is_other or is_worse(severity_of(one.alarm for one in concerns), rejection.severity))


def _with_diagnosis(trigger: Trigger, diagnosed: Trigger) -> Trigger:
    return trigger.model_copy(update=diagnosed.model_dump(include={"cause", "place", "incident"}))


class Responder:
    def __init__(self, retry_after_s: float, model_digests: Mapping[str, str]) -> None:
        self._retry_after_s = retry_after_s
        self._model_digests = model_digests
        self._quiet_since_s: dict[str, float] = {}
        self._seen_alarmed: set[str] = set()
        """A resumed restoration is not withdrawn just because the new leader has not seen its alarm yet."""

    def forget_all_but(self, restorations: Collection[str]) -> None:
        self._seen_alarmed.intersection_update(restorations)
        self._quiet_since_s = {name: since_s for name, since_s in self._quiet_since_s.items() if name in restorations}

    def request(
        self, service: str, concerns: list[Concern], playbook: Playbook, past: Iterable[Restoration], now_s: float
    ) -> Request | None:
        """For a service that has concerns, and no restoration for them yet. Call `amendment` from then on."""
        for record in past:
            ended_s = record.status.finished_s
            if record.request.service == service and record.request.trigger and ended_s is not None:
                failed_lately = record.status.failed and now_s < ended_s + self._retry_after_s
                # News since then, such as a loss of signal, deserves a new try at once.
                if failed_lately and concerns[0].alarm.time_s <= ended_s:
                    return None
        return Request(service=service, requested_by=FORELIGHT, automatic=True, **self._asks(concerns, playbook))

    def amendment(self, record: Restoration, concerns: list[Concern], playbook: Playbook, now_s: float) -> Amendment:
        request, is_pending, is_escalation = record.request, record.status.phase == Phase.PENDING, False
        assert request.trigger
        changes: dict[str, Any] = {}
        if record.status.switched_s is not None or request.cancelled_by:
            return Amendment(changes, is_escalation)
        if concerns:
            self._quiet_since_s.pop(record.name, None)
            self._seen_alarmed.add(record.name)
            asks = self._asks(concerns, playbook)
            is_sure = all(concern.known and concern.known[0].sure for concern in concerns)
            is_news = (asks["avoid"], asks["trigger"].cause) != (request.avoid, request.trigger.cause)
            if concerns[0].rule.strength > (2 if request.goal == "move" else 1, request.accept_outage):
                changes, is_escalation = asks, True
                if not (is_pending or concerns[0].known):
                    # A ready standby is switched to before the new alarm is diagnosed.
                    changes["trigger"] = _with_diagnosis(asks["trigger"], request.trigger)
            elif is_news and (is_pending or is_sure):
                changes = {"avoid": asks["avoid"], "trigger": _with_diagnosis(request.trigger, asks["trigger"])}
            trigger = changes.get("trigger", request.trigger)
            if is_worse(asks["trigger"].severity, trigger.severity):
                changes["trigger"] = trigger.model_copy(update={"severity": asks["trigger"].severity})
            if not (is_pending or is_sure):
                # A doubt is no reason to give up a standby that is being lit: verification will judge it.
                changes.pop("avoid", None)
        elif is_pending or now_s >= self._quiet_since_s.setdefault(record.name, now_s) + playbook.release_after_s:
            changes = {"cancelled_by": FORELIGHT}
        # A path that did fail is left even if it recovers, unless leaving costs an outage. A forecast can be withdrawn.
        is_withdrawable = request.trigger.kind == "failure-forecast" or record.status.method in _SWINGS
        is_withdrawn = record.name in self._seen_alarmed and not (concerns and concerns[0].goal == "move")
        if request.goal == "move" and is_withdrawable and is_withdrawn:
            severity = severity_of(one.alarm for one in concerns) if concerns else "warning"
            trigger = changes.get("trigger", request.trigger).model_copy(update={"severity": severity})
            changes |= {"goal": "prepare", "accept_outage": False, "trigger": trigger}
        return Amendment(changes, is_escalation)

    def _asks(self, concerns: list[Concern], playbook: Playbook) -> dict[str, Any]:
        alarm, known, rule = concerns[0]
        trigger = Trigger(
            kind=alarm.kind,
            subject=alarm.subject,
            time_s=alarm.time_s,
            rule=rule.name,
            playbook=playbook.digest,
            model=alarm.details.get("detector") or self._model_digests.get(alarm.kind),
            severity=severity_of(one.alarm for one in concerns),
            **{"cause": known[0].cause, "place": known[0].place, "incident": known[1]} if known else {},
        )
        # A sensor hears its whole fibre, and lost traffic is better off on a shaking one than on none.
        heeded = [one for one in concerns if one.alarm.kind != "vibration" or not rule.accept_outage]
        spans = [one.known[0].spans for one in heeded if one.known]
        is_located = len(spans) == len(heeded) and rule.avoid == "fault"
        is_dug_at = any(concern.alarm.kind == "vibration" for concern in concerns)
        return {
            "goal": concerns[0].goal,
            "avoid": tuple(sorted(frozenset().union(*spans))) if is_located else None,
            "accept_outage": rule.accept_outage,
            "revert_after_s": None if is_dug_at else rule.revert_after_s,
            "trigger": trigger,
        }
