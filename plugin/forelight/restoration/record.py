"""What is stored about a move and about a service. Whoever asks writes the request; only the leader, the status."""

from enum import StrEnum
from typing import Literal, get_args

from pydantic import BaseModel, Field

from forelight.alarms.alarm import FAILURES, Kind
from forelight.network.inventory import Service
from forelight.network.lightpath import DeviceObject, Lightpath
from forelight.restoration.ledger import Row
from forelight.schema import Name, Strict

Goal = Literal["prepare", "move", "revert", "protect", "undrain", "adopt", "release", "retire"]
RETIRING = ("retire", "release")
"""The goals for a service that has left the config."""
InterventionKind = Literal["shut-down", "removed", "moved"]
Severity = Literal["warning", "confirmed", "errored", "down"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Each is worse than the one before."""
APPROVALS_KEPT = 100
FORELIGHT = "forelight"
"""Stands where a person's name would, for what the loop does by itself."""
EXPIRY = "expiry"
"""Cancels a request that no loop took up in time."""


class Phase(StrEnum):
    PENDING = "pending"
    MAKE = "make"
    SETTLE = "settle"
    VERIFY = "verify"
    READY = "ready"
    SWITCH = "switch"
    SOAK = "soak"
    BREAK = "break"
    STAGE = "stage"
    DRAIN = "drain"
    UNDRAIN = "undrain"
    ROLLBACK = "rollback"
    COMPLETED = "completed"
    ROLLED_BACK = "rolled-back"
    REFUSED = "refused"
    CANCELLED = "cancelled"


FINISHED = frozenset({Phase.COMPLETED, Phase.ROLLED_BACK, Phase.REFUSED, Phase.CANCELLED})


class Trigger(Strict):
    """The alarm behind a request."""

    kind: Kind
    subject: str
    time_s: float
    rule: str
    playbook: str = Field(description="digest of the playbook")
    model: str | None = Field(None, description="digest of the model that raised the alarm")
    cause: str | None = None
    place: str | None = None
    incident: str | None = None
    severity: Severity | None = Field(None, description="the worst that the service's alarms have been")


class Approval(Strict):
    by: Name
    time_s: float


class Request(Strict):
    service: Name
    goal: Goal = Field(
        "move",
        description="prepare a standby and wait; move; revert to the home route; protect with a lit standby; "
        "undrain an IP link that an earlier restoration left drained; "
        "adopt or release the service's paths; retire one that has left the config, and remove its paths",
    )
    avoid: tuple[Name, ...] | None = Field(None, description="spans or links; unless given, the whole present route")
    accept_outage: bool = Field(False, description="lets a service with one line port be swung over")
    requested_by: Name = "operator"
    automatic: bool = Field(False, description="asked for by a playbook, so that every guard applies")
    trigger: Trigger | None = None
    maintenance: Name | None = Field(None, description="the window that it is made for")
    revert_after_s: float | None = Field(None, description="wait-to-restore")
    objects: dict[Name, tuple[DeviceObject, ...]] = Field({}, description="to adopt, by the name of their lightpath")
    from_route: tuple[Name, ...] | None = Field(None, description="it is refused if the service has left these links")
    approval: Approval | None = None
    earlier_approvals: tuple[Approval, ...] = Field(
        (), max_length=APPROVALS_KEPT, description="they expired, or came before it was known that there is no room"
    )
    cancelled_by: Name | None = Field(None, description="set it to roll the restoration back")
    cancelled_severity: Severity | None = Field(None, description="the trigger's, as that person saw it")

    @property
    def rejected_by(self) -> str | None:
        """The person who has cancelled it."""
        return None if self.cancelled_by in (FORELIGHT, EXPIRY) else self.cancelled_by

    @property
    def is_leaders(self) -> bool:
        """Whether the loop itself wrote it."""
        return self.automatic or self.maintenance is not None

    @property
    def may_await_repair(self) -> bool:
        """Whether an IP link that has no other route is to be drained all the same."""
        return self.goal == "prepare" or (self.goal == "move" and bool(self.trigger or self.maintenance))

    @property
    def answers_a_failure(self) -> bool:
        return self.goal == "move" and self.trigger is not None and self.trigger.kind in FAILURES


class Edit(Strict):
    device: str
    time_s: float
    request: str


class Obstacle(StrEnum):
    OBSERVE = "observe"
    PAUSE = "pause"
    APPROVAL = "approval"
    INTERVENTION = "intervention"
    FROZEN = "frozen"
    MAINTENANCE = "maintenance"
    CIRCUIT_BREAKER = "circuit-breaker"
    DAMPING = "damping"
    RATE_LIMIT = "rate-limit"
    MOVES_AT_ONCE = "moves-at-once"
    TURN_UPS = "turn-ups"
    BUSY = "busy"
    PRIORITY = "priority"
    LOCATING = "locating"
    NO_SAFE_ROUTE = "no-safe-route"
    OUTAGE = "outage"
    DEVICE = "device"
    OLD_PATH = "old-path"
    NEW_PATH = "new-path"
    NO_ROOM = "no-room"
    ROUTER = "router"
    TRAFFIC = "traffic"
    UNFIT = "unfit"


class Hold(Strict):
    by: Obstacle
    reason: str
    paused_by: Name | None = None
    approval_s: float | None = Field(None, description="the time of the approval that has expired")
    until_s: float | None = Field(None, description="when it ends by itself, if that is known")


class SavedMetric(Strict):
    router: Name
    interface: Name
    setting: str
    old: int | None = Field(None, description="absent if the router used its default")
    drained: int


class Drain(Strict):
    metrics: tuple[SavedMetric, ...]
    since_s: float
    capacity_gbps: float | None = None
    before_failure: bool = Field(description="the link still worked when it was drained")
    is_written: bool = Field(False, description="both routers have taken it")
    was_empty: bool = Field(False, description="the counters showed no traffic when its light was taken away")
    away_s: float | None = Field(None, description="for how long the capacity was away, once it is back")


class Status(BaseModel, defer_build=True):
    phase: Phase = Phase.PENDING
    hold: Hold | None = Field(None, description="the guard or obstacle that it waits for")
    reason: str | None = Field(None, description="why it did not simply complete, or what it left")
    method: Literal["make-before-break", "break-before-make", "drain"] | None = None
    drain: Drain | None = None
    drain_problem: str | None = Field(None, description="what would stand against the drain that it proposes")
    old: Lightpath | None = None
    new: Lightpath | None = None
    diversity: Literal["risk-groups", "unknown"] | None = None
    expected_margin_db: float | None = None
    measured_margin_db: float | None = None
    neighbour_margins_db: dict[str, float] = Field(
        {}, description="of services beside the new route, before it was lit"
    )
    last_resort: bool = Field(False, description="traffic was lost, and no route avoided all that is in doubt")
    asks_first: bool = Field(False, description="it may not move traffic without an approval")
    was_lit: bool = Field(False, description="the new path was there before, and stays after a rollback")
    joined: bool = Field(False, description="a selector may have the new path as a member")
    irreversible: bool = Field(False, description="a rollback found the old path unfit, so traffic stays")
    returning: bool = Field(False, description="a swing failed, and the old path is being built again")
    failed: bool = Field(False, description="it is rolling back because a step failed, not on request")
    stage: int = Field(0, description="the driver's last stage within the phase")
    created_s: float | None = None
    started_s: float | None = None
    set_up_s: float | None = Field(None, description="from the start until the new path was verified")
    outage_s: float | None = Field(None, description="how long traffic was lost, if the old path failed or was swung")
    switched_s: float | None = None
    finished_s: float | None = None
    accounted_s: float | None = Field(None, description="the Unix time up to which the ledger is written")
    wall_ms: float = 0.0
    ledger: list[Row] = []
    plans: list[str] = []
    edits: list[Edit] = []

    @property
    def awaits_repair(self) -> bool:
        """Its link is drained, and has no other route."""
        is_stuck = self.phase == Phase.DRAIN and self.hold is not None and self.hold.by == Obstacle.NO_SAFE_ROUTE
        return is_stuck and self.drain is not None and self.drain.is_written

    @property
    def can_roll_back(self) -> bool:
        if self.phase in (Phase.ROLLBACK, Phase.UNDRAIN) or self.returning:
            return False
        if self.method == "make-before-break":
            return self.phase != Phase.BREAK or self.joined
        return self.phase not in (Phase.BREAK, Phase.SOAK)

    @property
    def drain_facts(self) -> dict[str, float | None]:
        drain = self.drain
        return {"drained_gbps": drain.capacity_gbps, "drained_s": drain.away_s} if drain and drain.is_written else {}


class Restoration(BaseModel, defer_build=True):
    name: Name
    request: Request
    status: Status = Field(default_factory=Status)

    @property
    def finished(self) -> bool:
        return self.status.phase in FINISHED

    @property
    def asks_for_approval(self) -> bool:
        """It is held for one, and none has come since."""
        hold, approval = self.status.hold, self.request.approval
        if hold is None or self.request.cancelled_by:
            return False
        if hold.by == Obstacle.NO_ROOM:
            return approval is None or approval.time_s <= (self.status.started_s or 0)
        return hold.by == Obstacle.APPROVAL and (approval is None or approval.time_s == hold.approval_s)

    def as_it_stands(self) -> "Restoration":
        """A copy that later changes to this one do not reach. Only the ledger's last row can still grow."""
        status = self.status
        ledger = [*status.ledger[:-1], *(row.model_copy() for row in status.ledger[-1:])]
        lists = {"ledger": ledger, "plans": status.plans.copy(), "edits": status.edits.copy()}
        return self.model_copy(update={"status": status.model_copy(update=lists)})

    def summary(self) -> dict[str, object]:
        status = self.status
        return {
            "restoration": self.name,
            "service": self.request.service,
            "phase": str(status.phase),
            "method": status.method,
            "route": list(status.new.route) if status.new else None,
            "margin_db": status.measured_margin_db,
            "diversity": status.diversity,
            "outage_s": status.outage_s,
            **status.drain_facts,
            "wall_ms": round(status.wall_ms, 3),
            "reason": status.hold.reason if status.hold else status.reason,
        }


class Suspicion(Strict):
    span: Name
    cause: str


class Intervention(Strict):
    """A loss of signal that someone seems to have meant. While it stands, Forelight writes nothing for the service."""

    kind: InterventionKind
    reason: str
    time_s: float
    interrupted: tuple[Name, ...] = ()
    """The restorations that were unfinished then. Whoever asked for them did not know of it."""


class Rejection(Strict):
    """A person has turned a move down. None is proposed for that fault again, unless things get worse."""

    by: Name
    time_s: float
    route: tuple[Name, ...]
    severity: Severity
    place: str | None = None
    incident: str | None = None


class ServiceState(Strict):
    name: Name
    working: Lightpath
    home: Lightpath
    """Its spectrum stays reserved while the service is away."""
    standby: Lightpath | None = None
    """Lit on the other line ports, and left in place: kept lit by choice, or not Forelight's to remove."""
    leftovers: tuple[Lightpath, ...] = ()
    """Unused, but still on a device that could not be reached. Their spectrum stays reserved."""
    half_built: Name | None = None
    """The working path's name, if the swing to it was given up before it had a signal."""
    revert_at_s: float | None = None
    suspects: tuple[Suspicion, ...] = ()
    """The spans that failed under it, until there is evidence of their repair."""
    drain: Drain | None = None
    """Saved before a router is written to, and kept until the metrics are back."""
    definition: Service | None = None
    """As last configured. A move needs it to end safely after the service has left the config."""
    former_names: tuple[Name, ...] = ()
    intervention: Intervention | None = None
    rejection: Rejection | None = None
    retired_by: Name | None = None
    """It has left the config, and this person has asked for its paths to be removed."""

    @property
    def made(self) -> tuple[Lightpath, ...]:
        return tuple(path for path in (*self.lit, *self.leftovers) if path.ownership == "made")

    @property
    def lit(self) -> tuple[Lightpath, ...]:
        return (self.working, self.standby) if self.standby else (self.working,)

    @property
    def reserved(self) -> tuple[Lightpath, ...]:
        return (*self.lit, self.home, *self.leftovers)


class Pause(Strict):
    by: Name
    time_s: float
    reason: str = ""
