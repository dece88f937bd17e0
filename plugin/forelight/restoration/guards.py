"""The guards. Every store and driver passes here before a path is lit, and again before traffic is switched."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from forelight.network.inventory import Autonomy, Service
from forelight.network.plant import Plant
from forelight.network.timing import PROFILES, Timing
from forelight.playbooks.schema import Guards, MaintenanceWindow
from forelight.restoration.record import FORELIGHT, Hold, Intervention, Obstacle, Pause, Phase, Request, Restoration

ROOM = Obstacle.MOVES_AT_ONCE, Obstacle.TURN_UPS
"""The holds of `lacks_room`."""
ATTEMPT_SPACING_S = 120.0
"""The longest that damping, a breaker or the rate limit holds a service that is down."""
AMPLE_MARGIN_DB = 3.0
"""A neighbour with this much bears the amplifiers' transient when many channels are lit at once."""
SET_UP_SAFETY_FACTOR = 1.5
_LIGHTING = (Phase.STAGE, Phase.MAKE, Phase.SETTLE)
_MOVING = (*_LIGHTING, Phase.VERIFY, Phase.SWITCH)
_STRICTEST_FIRST: tuple[Autonomy, ...] = ("observe", "approve", "prepare", "act")


class Situation(NamedTuple):
    """All that the guards look at."""

    plant: Plant
    guards: Guards
    autonomy: Autonomy
    pause: Pause | None
    now_s: float
    recent: Sequence[Restoration]
    """The unfinished restorations, and those that finished lately."""
    vibrating_spans: frozenset[str] = frozenset()
    time_left_s: Callable[[str], float] = lambda service: math.inf
    """Until a service may fail. It is 0 for one that is down."""
    waits: Timing = PROFILES["field"]
    open_spans: frozenset[str] = frozenset()
    """Under an open window of planned work."""
    booked_spans: frozenset[str] = frozenset()
    """They are being cleared for one, or have not been verified since."""
    intervention: Callable[[str], Intervention | None] = lambda service: None

    def is_rescue(self, request: Request) -> bool:
        """Whether it is to bring back traffic that is lost."""
        return request.goal == "move" and self.time_left_s(request.service) == 0

    def autonomy_of(self, service: Service) -> Autonomy:
        if self.plant.mode_of(service) is None:
            return "observe"
        settings = (self.autonomy, service.autonomy, self.guards.autonomy.get(service.name))
        return next(level for level in _STRICTEST_FIRST if level in settings)

    def asks_first(self, request: Request) -> bool:
        """Whether it needs an approval before it moves traffic."""
        return request.automatic and self.autonomy_of(self.plant.services[request.service]) != "act"

    def closed_spans(self, request: Request) -> frozenset[str]:
        """Its new path may not cross these. Only lost traffic may go onto a fibre that shakes or is booked."""
        windows = [window for window in self.guards.maintenance if window.is_open(self.now_s)]
        closed = self.plant.topology.spans_of([*self.guards.frozen, *(p for window in windows for p in window.places)])
        closed |= self.open_spans if request.answers_a_failure else self.open_spans | self.booked_spans
        return closed if request.automatic and request.accept_outage else closed | self.vibrating_spans

    def quiet_window(self, spans: frozenset[str]) -> MaintenanceWindow | None:
        """A window of the playbook that is open over any of these."""
        windows = (window for window in self.guards.maintenance if window.is_open(self.now_s))
        return next(
            (one for one in windows if not one.places or spans & self.plant.topology.spans_of(one.places)), None
        )


def before_switch(record: Restoration, now: Situation) -> Hold | None:
    return before_write(record, now) or _calendar(record, now) or _approval(record, now)


def before_start(record: Restoration, now: Situation) -> Hold | None:
    # A return home is in no hurry, and would hold the spare line ports while it waited.
    may_light = now.autonomy_of(now.plant.services[record.request.service]) == "prepare"
    may_light &= record.request.goal != "revert"
    return (
        before_write(record, now)
        or _calendar(record, now)
        or _history(record, now)
        or (None if may_light else _approval(record, now))
        or lacks_room(record, now)
    )


def before_drain(record: Restoration, now: Situation) -> Hold | None:
    """A drain is cheap and can be undone, so the limits on moves hold only the swing that follows it."""
    limits = _limits_reached(record, now) if record.request.automatic and not now.is_rescue(record.request) else ()
    return before_switch(record, now) or next((hold for hold, _ in limits if hold.by == Obstacle.RATE_LIMIT), None)


def before_write(record: Restoration, now: Situation) -> Hold | None:
    service = now.plant.services[record.request.service]
    if now.plant.mode_of(service) is None:
        return Hold(by=Obstacle.OBSERVE, reason=f"{service.name} has no transceiver mode, so it is only observed")
    if now.autonomy_of(service) == "observe":
        return Hold(
            by=Obstacle.OBSERVE, reason=f"{service.name} is only observed; set `autonomy` to approve, prepare or act"
        )
    if now.pause:
        reason = f"paused by {now.pause.by}" + (f": {now.pause.reason}" if now.pause.reason else "")
        return Hold(by=Obstacle.PAUSE, reason=reason, paused_by=now.pause.by)
    return intervened(record, now)


def intervened(record: Restoration, now: Situation) -> Hold | None:
    """Only a person who could know of the intervention may ask for a move, or for its end."""
    request, found = record.request, now.intervention(record.request.service)
    if found is None or request.cancelled_by not in (None, FORELIGHT):
        return None
    if request.is_leaders or record.name in found.interrupted:
        return Hold(by=Obstacle.INTERVENTION, reason=f"someone has changed {request.service}: {found.reason}")
    return None


def _calendar(record: Restoration, now: Situation) -> Hold | None:
    topology = now.plant.topology
    spans = topology.spans_of(link for path in (record.status.old, record.status.new) if path for link in path.route)
    if frozen := spans & topology.spans_of(now.guards.frozen):
        return Hold(by=Obstacle.FROZEN, reason=f"{min(frozen)} is frozen")
    if record.request.automatic and not record.request.answers_a_failure and (window := now.quiet_window(spans)):
        reason = f"a maintenance window is open until {window.end:%Y-%m-%d %H:%M %Z}"
        return Hold(by=Obstacle.MAINTENANCE, reason=reason)
    return None


def _approval(record: Restoration, now: Situation) -> Hold | None:
    request = record.request
    if not now.asks_first(request):
        return None
    if request.approval is None:
        return Hold(by=Obstacle.APPROVAL, reason="waiting for approval")
    if now.now_s > request.approval.time_s + now.guards.approval_expires_s:
        reason = f"the approval by {request.approval.by} has expired"
        return Hold(by=Obstacle.APPROVAL, reason=reason, approval_s=request.approval.time_s)
    return None


def _history(record: Restoration, now: Situation) -> Hold | None:
    """These limits protect working traffic. For a service that is down, they only space the attempts."""
    if not record.request.automatic:
        return None
    spacing_s = ATTEMPT_SPACING_S if now.is_rescue(record.request) else math.inf
    for hold, since_s in _limits_reached(record, now):
        if now.now_s < since_s + spacing_s:
            return hold.model_copy(update={"until_s": min(hold.until_s or math.inf, since_s + spacing_s)})
    return None


def _limits_reached(record: Restoration, now: Situation) -> Iterator[tuple[Hold, float]]:
    """Each with the time from which an attempt is spaced: the service's last, or for the network's limits this one."""
    guards, asked_s = now.guards, record.status.created_s or now.now_s
    own = [other for other in now.recent if other.request.service == record.request.service]
    tried_s = max((other.status.finished_s or 0 for other in own if other.status.started_s is not None), default=0)
    for limit, records, whose, since_s in (
        (guards.service_rollbacks, own, "this service", tried_s),
        (guards.network_rollbacks, now.recent, "the network", asked_s),
    ):
        if until_s := limit.full_until_s((one.status.finished_s for one in records if one.status.failed), now.now_s):
            reason = f"{limit.count} rollbacks in {whose} within {limit.within_s:g} s"
            yield Hold(by=Obstacle.CIRCUIT_BREAKER, reason=reason, until_s=until_s), since_s
    # A service only returns home if it could still leave again.
    moves_needed = {"revert": 2, "protect": 0}.get(record.request.goal, 1)
    limit, moved_s = guards.service_moves, [one.status.switched_s for one in own if one.request.automatic]
    if until_s := limit.full_until_s(moved_s, now.now_s, moves_needed):
        reason = f"moved {limit.used(moved_s, now.now_s)} time(s) within {limit.within_s:g} s"
        yield Hold(by=Obstacle.DAMPING, reason=reason, until_s=until_s), tried_s
    limit = guards.network_moves
    if until_s := limit.full_until_s((other.status.started_s for other in now.recent), now.now_s):
        reason = f"{limit.count} restorations began within {limit.within_s:g} s"
        yield Hold(by=Obstacle.RATE_LIMIT, reason=reason, until_s=until_s), asked_s


def makes_room(before: Phase, after: Phase) -> bool:
    return any(before in phases and after not in phases for phases in (_LIGHTING, _MOVING))


def lacks_room(record: Restoration, now: Situation) -> Hold | None:
    hold = _lacks_room(record, now, in_a_hurry=False)
    return _lacks_room(record, now, in_a_hurry=True) if hold and _may_hurry(record, now) else hold


def _may_hurry(record: Restoration, now: Situation) -> bool:
    """Whether the queue would outlast the service, and the neighbours on its new route have margin to spare."""
    status = record.status
    queued = sum(other.status.phase == Phase.PENDING for other in now.recent)
    turns = 1 + math.ceil(queued / min(now.guards.turn_ups_per_span(), now.guards.moves_at_once()))
    needed_s = SET_UP_SAFETY_FACTOR * turns * now.waits.set_up_s(len(status.new.route) if status.new else 1)
    has_margin = all(margin_db >= AMPLE_MARGIN_DB for margin_db in status.neighbour_margins_db.values())
    return has_margin and now.time_left_s(record.request.service) <= needed_s


def _lacks_room(record: Restoration, now: Situation, in_a_hurry: bool) -> Hold | None:
    under_way = (other.status for other in now.recent if other.status.phase in _MOVING)
    moving = [status for status in under_way if not (status.hold and status.hold.by == Obstacle.INTERVENTION)]
    if len(moving) >= (most := now.guards.moves_at_once(in_a_hurry=in_a_hurry)):
        return Hold(by=Obstacle.MOVES_AT_ONCE, reason=f"{most} moves are under way")
    if record.status.new is None or record.status.was_lit:
        return None
    turn_ups = Counter(
        link for status in moving if status.phase in _LIGHTING and status.new for link in status.new.route
    )
    for link in record.status.new.route:
        if turn_ups[link] >= (most := now.guards.turn_ups_per_span(in_a_hurry=in_a_hurry)):
            return Hold(by=Obstacle.TURN_UPS, reason=f"{most} channels are being lit on {link}")
    return None
