"""What would become of a request, without making it."""

from typing import NamedTuple

from forelight.clock import VirtualClock
from forelight.errors import InputError
from forelight.network.routes import NoRouteError
from forelight.restoration.admission import outage_hold
from forelight.restoration.guards import Situation, before_switch
from forelight.restoration.planning import Planner
from forelight.restoration.record import Goal, Hold, Obstacle, Request, Restoration, Status
from forelight.restoration.run import Run
from forelight.restoration.window import Maintenance


class Trial(NamedTuple):
    request: Request
    status: Status
    hold: Hold | None

    @property
    def has_route(self) -> bool:
        return self.status.new is not None


def request_for(work: Maintenance, service: str, goal: Goal, avoid: frozenset[str] = frozenset()) -> Request:
    """It counts as the request of whoever asked for the window, so it needs no approval and is not damped."""
    return Request(
        service=service,
        goal=goal,
        avoid=tuple(sorted(avoid)) or None,
        accept_outage=work.window.accept_outage,
        requested_by=work.window.requested_by,
        maintenance=work.name,
    )


def try_out(request: Request, planner: Planner, now: Situation) -> Trial:
    run = Run(Restoration(name=request.service, request=request), VirtualClock(now.now_s), {}, 0)
    try:
        planner.propose(run, now.closed_spans(request))
    except (NoRouteError, InputError) as error:
        if isinstance(error, NoRouteError) and run.status.method == "drain" and request.may_await_repair:
            return Trial(request, run.status, before_switch(run.record, now))
        return Trial(request, Status(), Hold(by=Obstacle.NO_SAFE_ROUTE, reason=f"no safe route: {error}"))
    return Trial(request, run.status, before_switch(run.record, now) or outage_hold(run))
