"""The guards. Every store and driver passes here before a path is lit, and again before traffic is switched."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from forelight.network.inventory import Autonomy, Service
from forelight.network.plant import Plant
from forelight.playbooks.schema import Guards
from forelight.restoration.record import Hold, Pause, Phase, Request, Restoration

ROOM = MOVES_AT_ONCE, TURN_UPS = "moves-at-once", "turn-ups"
"""The holds of `lacks_room`."""
_LIGHTING = (Phase.STAGE, Phase.MAKE, Phase.SETTLE)
_MOVING = (*_LIGHTING, Phase.VERIFY, Phase.SWITCH)
_STRICTEST_FIRST: tuple[Autonomy, ...] = ("observe", "approve", "act")


class Situation(NamedTuple):
    """All that the guards look at."""

    plant: Plant
    guards: Guards
    autonomy: Autonomy
    pause: Pause | None
    now_s: float
    recent: Sequence[Restoration]
    """The unfinished restorations, and those that finished lately."""
    shaking_spans: frozenset[str] = frozenset()

    def autonomy_of(self, service: Service) -> Autonomy:
        if self.plant.mode_of(service) is None:
            return "observe"
        settings = (self.autonomy, service.autonomy, self.guards.autonomy.get(service.name))
        return next(level for level in _STRICTEST_FIRST if level in settings)

    def closed_spans(self, request: Request) -> frozenset[str]:
        """Its new path may not cross these. Only traffic that is lost already may go onto a fibre that shakes."""
        windows = [window for window in self.guards.maintenance if window.is_open(self.now_s)]
        closed = self.plant.topology.spans_of([*self.guards.frozen, *(p for window in windows for p in window.places)])
        return closed if request.automatic and request.accept_outage else closed | self.shaking_spans


def before_switch(record: Restoration, now: Situation) -> Hold | None:
    return before_write(record, now) or _calendar(record, now) or _approval(record, now)


def before_start(record: Restoration, now: Situation) -> Hold | None:
    return (
        before_write(record, now)
        or _calendar(record, now)
        or _history(record, now)
        or _approval(record, now)
        or lacks_room(record, now)
    )


def before_write(record: Restoration, now: Situation) -> Hold | None:
    service = now.plant.services[record.request.service]
    if now.plant.mode_of(service) is None:
        return Hold(by="observe", reason=f"{service.name} has no transceiver mode, so it is only observed")
    if now.autonomy_of(service) == "observe":
        return Hold(by="observe", reason=f"{service.name} is only observed; set `autonomy` to approve or act")
    if now.pause:
        return Hold(
            by="pause", reason=f"paused by {now.pause.by}" + (f": {now.pause.reason}" if now.pause.reason else "")
        )
    return None


def _calendar(record: Restoration, now: Situation) -> Hold | None:
    topology = now.plant.topology
    spans = topology.spans_of(link for path in (record.status.old, record.status.new) if path for link in path.route)
    if frozen := spans & topology.spans_of(now.guards.frozen):
        return Hold(by="frozen", reason=f"{min(frozen)} is frozen")
    for window in now.guards.maintenance if record.request.automatic else ():
        if window.is_open(now.now_s) and (not window.places or spans & topology.spans_of(window.places)):
            return Hold(by="maintenance", reason=f"a maintenance window is open until {window.end:%Y-%m-%d %H:%M %Z}")
    return None


def _approval(record: Restoration, now: Situation) -> Hold | None:
    request = record.request
    if not request.automatic or now.autonomy_of(now.plant.services[request.service]) == "act":
        return None
    if request.approval is None:
        return Hold(by="approval", reason="waiting for approval")
    if now.now_s > request.approval.time_s + now.guards.approval_expires_s:
        return Hold(by="approval", reason=f"the approval by {request.approval.by} has expired")
    return None


def _history(record: Restoration, now: Situation) -> Hold | None:
    if not record.request.automatic:
        return None
    guards = now.guards
    own = [other for other in now.recent if other.request.service == record.request.service]
    for limit, records, whose in (
        (guards.service_rollbacks, own, "this service"),
        (guards.network_rollbacks, now.recent, "the network"),
    ):
        if limit.used((other.status.finished_s for other in records if other.status.failed), now.now_s) >= limit.count:
            return Hold(by="circuit-breaker", reason=f"{limit.count} rollbacks in {whose} within {limit.within_s:g} s")
    # A service only returns home if it could still leave again.
    moves_needed = {"revert": 2, "protect": 0}.get(record.request.goal, 1)
    moves = guards.service_moves.used((one.status.switched_s for one in own if one.request.automatic), now.now_s)
    if moves and moves + moves_needed > guards.service_moves.count:
        return Hold(by="damping", reason=f"moved {moves} time(s) within {guards.service_moves.within_s:g} s")
    limit = guards.network_moves
    if limit.used((other.status.started_s for other in now.recent), now.now_s) >= limit.count:
        return Hold(by="rate-limit", reason=f"{limit.count} restorations began within {limit.within_s:g} s")
    return None


def makes_room(before: Phase, after: Phase) -> bool:
    return any(before in phases and after not in phases for phases in (_LIGHTING, _MOVING))


def lacks_room(record: Restoration, now: Situation) -> Hold | None:
    moving = [other.status for other in now.recent if other.status.phase in _MOVING]
    if len(moving) >= now.guards.max_moves_at_once:
        return Hold(by=MOVES_AT_ONCE, reason=f"{now.guards.max_moves_at_once} moves are under way")
    if record.status.new is None or record.status.was_lit:
        return None
    turn_ups = Counter(
        link for status in moving if status.phase in _LIGHTING and status.new for link in status.new.route
    )
    for link in record.status.new.route:
        if turn_ups[link] >= now.guards.max_turn_ups_per_span:
            return Hold(by=TURN_UPS, reason=f"{now.guards.max_turn_ups_per_span} channels are being lit on {link}")
    return None
