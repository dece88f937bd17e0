"""The plan for all of a window's services together: who goes where, who cannot, and when the moves must begin."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from forelight.maintenance.places import known_spans, services_at, strangers, unknown_places
from forelight.maintenance.trials import Trial, request_for, try_out
from forelight.network.routes import Router
from forelight.restoration.guards import SET_UP_SAFETY_FACTOR, Situation
from forelight.restoration.health import Health
from forelight.restoration.planning import Planner
from forelight.restoration.record import Restoration, ServiceState, Status
from forelight.restoration.reservations import Holder, Reservations
from forelight.restoration.window import Maintenance, Plan, PlannedMove

USUAL_HOPS = 3
CHECKS_S = 20.0
"""For the requests and readings of one move, beside its waits."""


class Sketch(NamedTuple):
    """A copy of the books, in which a plan may take spectrum."""

    services: Mapping[str, ServiceState]
    reservations: Reservations

    def recent(self) -> list[Restoration]:
        return []


class Rival(NamedTuple):
    """Another window, which is open at the same time or too close for a service to move in between."""

    name: str
    spans: frozenset[str]
    start_s: float
    end_s: float


def rivals_of(work: Maintenance, others: Iterable[Maintenance], now: Situation) -> list[Rival]:
    gap_s, window = _lead_s([], now), work.window
    stored = (one for one in others if one.name != work.name and not one.window.is_over(now.now_s))
    spells = [(one.name, one.window.places, one.window.start_s, one.window.end_s) for one in stored]
    spells += [("playbook", one.places, one.start.timestamp(), one.end.timestamp()) for one in now.guards.maintenance]
    return [
        Rival(name, known_spans(now.plant, places), start_s, end_s + gap_s)
        for name, places, start_s, end_s in spells
        if start_s < window.end_s + gap_s and window.start_s < end_s + gap_s and end_s > now.now_s
    ]


def way_off(
    work: Maintenance, service: str, own: frozenset[str], rivals: Sequence[Rival], planner: Planner, now: Situation
) -> Trial:
    """Off the rivals' places too if it can, so that one move is enough."""
    avoid = own.union(*(rival.spans for rival in rivals))
    trial = try_out(request_for(work, service, "move", avoid), planner, now)
    if trial.has_route or avoid == own:
        return trial
    return try_out(request_for(work, service, "move", own), planner, now)


def make_plan(
    work: Maintenance, others: Iterable[Maintenance], sketch: Sketch, router: Router, health: Health, now: Situation
) -> Plan:
    """Services choose by priority, as they will when they move, and each keeps its spectrum from the rest."""
    plant, rivals = now.plant, rivals_of(work, others, now)
    # What holds today says nothing about the day of the work.
    guards = now.guards.model_copy(update={"maintenance": ()})
    now = Situation(plant, guards, now.autonomy, None, now.now_s, now.recent, waits=now.waits)
    now = now._replace(intervention=lambda service: sketch.services[service].intervention)
    planner, own = Planner(plant, router, sketch, health, lambda span: None), known_spans(plant, work.window.places)
    near = own.union(*(rival.spans for rival in rivals))
    moves, going, conflicts, notes = list[PlannedMove](), list[Status](), list[str](), list[str]()
    for state in services_at(plant, sketch, near):
        spans = plant.spans(state.working)
        if state.standby and spans.isdisjoint(own) and not own.isdisjoint(plant.spans(state.standby)):
            notes.append(f"the lit standby of {state.name} will be down")
        if spans.isdisjoint(near):
            continue
        trial = way_off(work, state.name, own, rivals, planner, now)
        if not near.issubset(trial.request.avoid or ()):
            conflicts += _conflicts(work, state, own, rivals, planner, now)
        if not spans.isdisjoint(own):
            moves.append(_planned_move(work, state, trial, now))
        if trial.hold is None:
            going.append(trial.status)
            sketch.reservations.hold(Holder("restoration", f"{work.name}/{state.name}"), (trial.status.new,))
    stuck = unknown_places(plant, work.window.places) | strangers(plant, sketch, own)
    notes += [f"{name}: {why}" for name, why in stuck.items()]
    return Plan(moves=tuple(moves), lead_s=_lead_s(going, now), conflicts=tuple(conflicts), notes=tuple(notes))


def _planned_move(work: Maintenance, state: ServiceState, trial: Trial, now: Situation) -> PlannedMove:
    plant, new, problem = now.plant, trial.status.new, trial.hold.reason if trial.hold else None
    ends = {plant.site_of(port.device) for port in state.working.ports}
    if sites := ends.intersection(map(plant.topology.spelling_of, work.window.places)):
        problem = f"it ends at {min(sites)}"
    return PlannedMove(
        service=state.name,
        priority=plant.services[state.name].priority,
        route=new.route if new else None,
        slots=str(new.slots) if new else None,
        margin_db=trial.status.expected_margin_db,
        method=trial.status.method,
        problem=problem,
    )


def _conflicts(
    work: Maintenance,
    state: ServiceState,
    own: frozenset[str],
    rivals: Sequence[Rival],
    planner: Planner,
    now: Situation,
) -> Iterator[str]:
    """Only rivals that are open together count together."""

    def is_safe_from(spans: frozenset[str]) -> bool:
        is_off = spans.isdisjoint(now.plant.spans(state.working))
        return is_off or try_out(request_for(work, state.name, "move", spans), planner, now).has_route

    for rival in rivals if is_safe_from(own) else ():
        group = [other for other in rivals if other.start_s <= rival.start_s < other.end_s]
        theirs = frozenset[str]().union(*(other.spans for other in group))
        if is_safe_from(theirs) and not is_safe_from(own | theirs):
            yield f"together with {', '.join(other.name for other in group)}, it leaves {state.name} no route"
            return


def _lead_s(going: Sequence[Status], now: Situation) -> float:
    """The moves queue as the guards say. There is time for one more turn, in case one fails."""
    routes = [status.new.route for status in going if status.new and not status.was_lit]
    busiest = max(Counter(link for route in routes for link in route).values(), default=0)
    turns = math.ceil(max(len(going) / now.guards.moves_at_once(), busiest / now.guards.turn_ups_per_span()))
    hops = max([USUAL_HOPS, *(len(path.route) for one in going for path in (one.old, one.new) if path)])
    set_up_s = max([now.waits.set_up_s(hops), *(record.status.set_up_s or 0 for record in now.recent)])
    move_s = set_up_s + now.waits.soak_s + hops * now.waits.hop_s + CHECKS_S
    return math.ceil(SET_UP_SAFETY_FACTOR * (turns + 1) * move_s)
