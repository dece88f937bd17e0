"""The changes that the driver asks Terraform for, and the inspection of the plans that it answers with."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from forelight.drivers.terraform.operations import PortPair, subjects
from forelight.drivers.terraform.resources import identity
from forelight.errors import RefusedError
from forelight.network.lightpath import LinePort, derived_name
from forelight.restoration.roles import Work


@dataclass(frozen=True)
class Change:
    """To one resource, which has a state to itself."""

    kind: str
    service: str
    attributes: Mapping[str, Any]
    verb: str
    work: Work | None = field(default=None, compare=False)

    @classmethod
    def of_lightpath(cls, verb: str, work: Work) -> Self:
        attributes = identity(work.lightpath)
        manner = {} if verb == "remove" else {"staged": verb == "stage", "settle": False}
        return cls("lightpath", attributes.pop("service"), attributes | manner, verb, work)

    @classmethod
    def of_members(cls, verb: str, service: str, members: Collection[LinePort]) -> Self:
        return cls("selector", service, {"members": sorted(subjects(members)), "selected": None}, verb)

    @classmethod
    def of_selection(cls, service: str, line: PortPair) -> Self:
        return cls("selector", service, {"members": None, "selected": subjects(line)}, "switch")

    @property
    def resource_type(self) -> str:
        return f"forelight_{self.kind}"

    @property
    def name(self) -> str:
        return self.work.lightpath.name if self.work else self.service

    @property
    def state(self) -> str:
        """The name of its Terraform workspace."""
        return f"{self.kind}-{self.name if self.work else derived_name(self.service)}"

    @property
    def destroys(self) -> bool:
        return self.verb == "remove"


def inspect(change: Change, plan: Mapping[str, Any]) -> None:
    """Refuse a plan, as `show -json` gives it, unless it does just what was asked."""
    steps = [step for step in plan.get("resource_changes", ()) if step["change"]["actions"] != ["no-op"]]
    for step in steps:
        if objection := _objection(change, step["type"], step["change"]):
            raise RefusedError(f"the plan to {change.verb} {change.name} is refused: it would {objection}")
    if len(steps) != 1:
        raise RefusedError(f"the plan to {change.verb} {change.name} is refused: it has {len(steps)} changes, not one")


def _objection(change: Change, resource_type: str, step: Mapping[str, Any]) -> str | None:
    other = change.work and change.work.other
    for values in filter(None, (step["before"], step["after"])):
        # A lightpath's state keeps the name that its service had when it was made.
        is_own_removal = change.destroys and values.get("name") == change.name
        if values.get("service", change.service) != change.service and not is_own_removal:
            return f"touch another service, {values['service']}"
        if other and values.get("name") == other.name:
            return f"touch {other.name}, the service's other path"
    if resource_type != change.resource_type:
        return f"change a {resource_type}"
    if step["actions"] not in ([["delete"]] if change.destroys else [["create"], ["update"]]):
        return f"{' and '.join(step['actions'])} the {change.kind}"
    values = step["before" if change.destroys else "after"]
    for key, wanted in change.attributes.items():
        if values.get(key) != wanted:
            return f"act on {key} {values.get(key)}, not {wanted}"
    return None
