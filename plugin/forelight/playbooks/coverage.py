"""Every possible alarm against a playbook's rules, to find rules that never match and failures that none meets."""

from itertools import product
from typing import Any, get_args

from forelight.alarms.alarm import Alarm, Kind, Stage
from forelight.playbooks.schema import Cause, Playbook, When

_STAGES: tuple[Stage, ...] = ("warning", "confirmed")
_ANY_OTHER_SERVICE = ""


def rule_rows(playbook: Playbook) -> list[dict[str, Any]]:
    services = {_ANY_OTHER_SERVICE, *(name for rule in playbook.rules for name in rule.when.service)}
    alarms = [_alarm(stage, kind) for stage, kind in product(_STAGES, get_args(Kind)) if kind != "ageing"]
    labels = [{}, *(one for rule in playbook.rules for one in _labels_for(rule.when))]
    reached = {id(playbook.rule_for(*case)) for case in product(alarms, services, get_args(Cause), labels)}
    return [
        {
            "rule": rule.name,
            **{key: values or None for key, values in rule.when.model_dump(mode="json").items()},
            **rule.model_dump(include={"do", "avoid", "accept_outage", "revert_after_s"}),
            "reachable": id(rule) in reached,
        }
        for rule in playbook.rules
    ]


def unanswered_failures(playbook: Playbook) -> list[Kind]:
    """The kinds of alarm that mean lost traffic, and on which a service that no rule names would stay."""
    failures = [alarm for kind in get_args(Kind) if (alarm := _alarm("confirmed", kind)).is_failure]
    rules = ((alarm.kind, playbook.rule_for(alarm, _ANY_OTHER_SERVICE)) for alarm in failures)
    return [kind for kind, rule in rules if rule is None or rule.do != "move"]


def _labels_for(when: When) -> list[dict[str, str]]:
    """Each value that it asks for occurs in one of them."""
    first = {key: values[0] for key, values in when.labels.items()}
    return [first | {key: value} for key, values in when.labels.items() for value in values]


def _alarm(stage: Stage, kind: Kind) -> Alarm:
    return Alarm(stage=stage, kind=kind, subject="", time_s=0, since_s=0)
