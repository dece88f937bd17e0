"""The playbook file: rules that say what an alarm leads to, and guards that say when nothing may move."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AwareDatetime, BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from forelight.alarms.alarm import Alarm, Kind
from forelight.network.inventory import Autonomy
from forelight.schema import Name, Strict, load_yaml

SHIPPED = Path(__file__).parent / "shipped"

USUAL_MOVES_AT_ONCE, USUAL_TURN_UPS_PER_SPAN, MOST_IN_A_HURRY = 16, 8, 64

Action = Literal["notify", "prepare", "move"]
Cause = Literal["laser", "amplifier", "nonlinear", "filter", "span-loss", "cut", "digging", "unsure"]
_STRENGTH: dict[Action, int] = {"notify": 0, "prepare": 1, "move": 2}
_Value = TypeVar("_Value")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


OneOrMore = Annotated[tuple[_Value, ...], BeforeValidator(_listed)]


class When(Strict):
    """Every key that is given must match."""

    stage: OneOrMore[Literal["warning", "confirmed"]] = ()
    kind: OneOrMore[Kind] = ()
    cause: OneOrMore[Cause] = ()
    service: OneOrMore[Name] = ()
    labels: dict[Name, Annotated[OneOrMore[Name], Field(min_length=1)]] = Field({})

    @model_validator(mode="after")
    def _is_for_rules(self) -> Self:
        if "ageing" in self.kind:
            raise ValueError("an ageing alarm only notifies, and no rule sees it")
        return self

    def matches(self, alarm: Alarm, service: str, cause: str, labels: Mapping[str, str]) -> bool:
        facts = ((self.stage, alarm.stage), (self.kind, alarm.kind), (self.cause, cause), (self.service, service))
        has_labels = all(labels.get(key) in wanted for key, wanted in self.labels.items())
        return has_labels and all(not wanted or fact in wanted for wanted, fact in facts)


class Rule(Strict):
    name: Name
    when: When
    do: Action
    avoid: Literal["fault", "route"] = Field("fault", description="`fault` is the whole route unless its place is sure")
    accept_outage: bool = False
    revert_after_s: PositiveFloat | None = None

    @property
    def strength(self) -> tuple[int, bool]:
        return _STRENGTH[self.do], self.accept_outage


class Limit(Strict):
    count: PositiveInt
    within_s: PositiveFloat

    def used(self, times_s: Iterable[float | None], now_s: float) -> int:
        return sum(time_s is not None and time_s > now_s - self.within_s for time_s in times_s)

    def full_until_s(self, times_s: Iterable[float | None], now_s: float, needed: int = 1) -> float | None:
        """None if there is room for so many more now. There always is once none is used."""
        used_s = [time_s for time_s in times_s if time_s is not None and time_s > now_s - self.within_s]
        too_many = min(len(used_s) + needed - self.count, len(used_s))
        return sorted(used_s)[too_many - 1] + self.within_s if too_many > 0 else None


class MaintenanceWindow(Strict):
    start: AwareDatetime
    end: AwareDatetime
    places: OneOrMore[Name] = Field((), description="spans or links; none means the whole network")

    @model_validator(mode="after")
    def _ends_later(self) -> Self:
        if self.end <= self.start:
            raise ValueError("a window must end after it starts")
        return self

    def is_open(self, now_s: float) -> bool:
        return self.start.timestamp() <= now_s < self.end.timestamp()


class Guards(Strict):
    autonomy: dict[Name, Autonomy] = Field(
        {}, description="for single services; it can only be stricter than the config's"
    )
    max_moves_at_once: PositiveInt | None = Field(None, description="unless given: 16, or 64 when time is short")
    max_turn_ups_per_span: PositiveInt | None = Field(None, description="unless given: 8, or 64 when time is short")
    network_moves: Limit = Limit(count=200, within_s=600)
    service_moves: Limit = Limit(count=2, within_s=3600)
    service_rollbacks: Limit = Limit(count=3, within_s=3600)
    network_rollbacks: Limit = Limit(count=30, within_s=600)
    approval_expires_s: PositiveFloat = 900
    maintenance: tuple[MaintenanceWindow, ...] = ()
    frozen: OneOrMore[Name] = ()

    def moves_at_once(self, *, in_a_hurry: bool = False) -> int:
        return self.max_moves_at_once or (MOST_IN_A_HURRY if in_a_hurry else USUAL_MOVES_AT_ONCE)

    def turn_ups_per_span(self, *, in_a_hurry: bool = False) -> int:
        return self.max_turn_ups_per_span or (MOST_IN_A_HURRY if in_a_hurry else USUAL_TURN_UPS_PER_SPAN)

    @property
    def memory_s(self) -> float:
        limits = (self.network_moves, self.service_moves, self.service_rollbacks, self.network_rollbacks)
        return max(limit.within_s for limit in limits)

    @property
    def places(self) -> list[str]:
        return [*self.frozen, *(place for window in self.maintenance for place in window.places)]


class Playbook(Strict):
    version: Literal[1] = 1
    rules: tuple[Rule, ...]
    release_after_s: PositiveFloat = Field(300, description="of quiet, before an unused standby goes dark again")
    guards: Guards = Guards()

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    @property
    def service_names(self) -> set[str]:
        return {*self.guards.autonomy, *(name for rule in self.rules for name in rule.when.service)}

    def rule_for(
        self, alarm: Alarm, service: str, cause: str = "unsure", labels: Mapping[str, str] | None = None
    ) -> Rule | None:
        """The first rule that matches."""
        return next((rule for rule in self.rules if rule.when.matches(alarm, service, cause, labels or {})), None)


def load_playbook(path: Path | None = None) -> Playbook:
    return load_yaml(path or SHIPPED / "default.yaml", Playbook)
