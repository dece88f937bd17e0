"""Records as custom resources, and back. The API version is their format version."""

import json
import re
from datetime import UTC, datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from forelight.errors import StoreError
from forelight.network.lightpath import derived_name
from forelight.restoration.record import FINISHED, Pause, Phase, Request, Restoration, ServiceState, Status
from forelight.schema import describe
from forelight.stores.kubernetes.api import Kind, Object, name_of

API_VERSION = "forelight.dev/v1alpha1"
RESTORATION = Kind(API_VERSION, "Restoration", "restorations")
SERVICE = Kind(API_VERSION, "OpticalService", "opticalservices")
PAUSE = Kind(API_VERSION, "Pause", "pauses")
MAINTENANCE = Kind(API_VERSION, "Maintenance", "maintenances")
LEDGER_PAGE = Kind(API_VERSION, "LedgerPage", "ledgerpages")
FINALIZER = "forelight.dev/roll-back"
ACCEPTED = "Accepted"
DELETION = "deletion"
"""Stands in `cancelled_by`, since Kubernetes does not record who deleted an object."""
MAX_TEXT_BYTES = 700_000
"""Of the plans and edits in one status. etcd refuses an object over 1.5 MB, and the move must not depend on that."""

_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_Model = TypeVar("_Model", bound=BaseModel)


class Condition(BaseModel):
    type: str
    status: Literal["True", "False"]
    reason: str
    message: str
    lastTransitionTime: str
    observedGeneration: int


class _ForKubectl(BaseModel):
    conditions: list[Condition] = []
    route: str | None = None
    leader: str | None = Field(None, description="the term of the leader that last wrote it")


class RestorationStatus(_ForKubectl, Status):
    message: str | None = Field(None, description="what it waits for, or else why it ended as it did")
    latency_ms: float | None = Field(None, description="software and device time until the switch, without the waits")


class ServiceStatus(_ForKubectl, ServiceState):
    pass


class LedgerPageSpec(BaseModel):
    records: dict[str, str] = Field(description="by name and uid: JSON, gzipped, in base64")


def is_object_name(name: str) -> bool:
    return bool(_OBJECT_NAME.fullmatch(name))


def service_object_name(service: str) -> str:
    return service if is_object_name(service) else derived_name(service)


def is_finished(restoration: Object) -> bool:
    return restoration.get("status", {}).get("phase") in FINISHED


def has_finalizer(restoration: Object) -> bool:
    return FINALIZER in restoration["metadata"].get("finalizers", ())


def age_order(restoration: Object) -> tuple[str, float, str]:
    """Kubernetes stamps whole seconds."""
    created_s = restoration.get("status", {}).get("created_s", float("inf"))
    return restoration["metadata"]["creationTimestamp"], created_s, name_of(restoration)


def to_fields(model: BaseModel) -> Object:
    fields: Object = json.loads(model.model_dump_json(exclude_none=True))
    return fields


def read_request(found: Object) -> Request:
    was_deleted = "deletionTimestamp" in found["metadata"] and not is_finished(found)
    return read_fields(Request, ({"cancelled_by": DELETION} if was_deleted else {}) | found["spec"], found)


def read_restoration(found: Object) -> Restoration:
    status = read_fields(Status, found.get("status", {}), found)
    return Restoration(name=name_of(found), request=read_request(found), status=status)


def read_service(found: Object) -> ServiceState:
    own = {key: value for key, value in found["status"].items() if key not in _ForKubectl.model_fields}
    return read_fields(ServiceState, own, found)


def read_pause(found: Object) -> Pause:
    created_s = datetime.fromisoformat(found["metadata"]["creationTimestamp"]).timestamp()
    return read_fields(Pause, {"time_s": created_s} | found["spec"], found)


def restoration_status(record: Restoration, before: Object) -> Object:
    status = record.status
    fields = to_fields(status)
    for bulky in ("edits", "plans"):
        while len(json.dumps(fields[bulky])) > MAX_TEXT_BYTES / 2:
            fields[bulky] = fields[bulky][: len(fields[bulky]) // 2]
    reason, message = status.phase.title().replace("-", ""), status.hold.reason if status.hold else status.reason
    facts = {
        "Held": status.hold is not None,
        "Verified": status.set_up_s is not None or status.switched_s is not None or status.phase == Phase.READY,
        "Finished": record.finished,
        "Completed": status.phase == Phase.COMPLETED,
    }
    shown = {"route": status.new and status.new.route_text, "message": message, "latency_ms": _latency_ms(status)}
    fields["conditions"] = conditions(before, facts, reason, message or "")
    return fields | {key: value for key, value in shown.items() if value is not None}


def service_status(state: ServiceState, before: Object) -> Object:
    facts = {"AtHome": state.working.runs_like(state.home), "StandbyLit": state.standby is not None}
    return to_fields(state) | {"route": state.working.route_text, "conditions": conditions(before, facts, "Recorded")}


def acceptance(service: Object) -> Object | None:
    return next((one for one in service.get("status", {}).get("conditions", ()) if one["type"] == ACCEPTED), None)


def verdict(service: Object, refusal: str | None) -> Object:
    return conditions(service, {ACCEPTED: not refusal}, "Refused" if refusal else "InForce", refusal or "")[0]


def with_acceptance(status: Object, condition: Object | None) -> Object:
    others = [one for one in status.get("conditions", ()) if one["type"] != ACCEPTED]
    return status | {"conditions": [condition, *others] if condition else others}


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _latency_ms(status: Status) -> float | None:
    switches = [index for index, row in enumerate(status.ledger) if row.step == "switch"]
    if not switches:
        return None
    return round(sum(row.software_ms + row.device_ms for row in status.ledger[: switches[-1] + 1]), 1)


def conditions(before: Object, facts: dict[str, bool], reason: str, message: str = "") -> list[Object]:
    earlier = before.get("status", {}).get("conditions", ())
    since = {(old["type"], old["status"]): old["lastTransitionTime"] for old in earlier}
    common = {"reason": reason, "message": message, "observedGeneration": before["metadata"]["generation"]}
    now = timestamp()
    return [
        {"type": name, "status": str(holds), "lastTransitionTime": since.get((name, str(holds)), now)} | common
        for name, holds in facts.items()
    ]


def read_fields(model: type[_Model], fields: Object, found: Object) -> _Model:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise StoreError(f"cannot read the resource {name_of(found)}: {describe(error)}") from None
