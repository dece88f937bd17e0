"""Which services could be moved off their route before, and cannot now, because of a cut or of planned work."""

from collections.abc import Collection, Iterable

from forelight.network.plant import Plant
from forelight.network.routes import Router
from forelight.restoration.record import ServiceState


def without_way_round(
    plant: Plant, router: Router, states: Iterable[ServiceState], closed_spans: Collection[str]
) -> dict[str, list[str]]:
    """By service: the closed links on the way round that it had. Free spectrum is not considered."""
    closed = plant.links_of(plant.topology.link_of_span.keys() & closed_spans)
    lost = {}
    for state in states if closed else ():
        if plant.lack_of(state.working):  # The inventory has changed, and its state has yet to follow.
            continue
        # A lit standby holds the spare line ports, so it is the only way round.
        usual = state.standby.route if state.standby else router.way_round(state.working)
        blocked = closed.intersection(usual or ())
        if blocked and (state.standby or not router.way_round(state.working, closed)):
            lost[state.name] = sorted(blocked)
    return lost
