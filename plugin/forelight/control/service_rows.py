"""A service in one row, as `status` and the console show it."""

from collections.abc import Mapping

from typing_extensions import TypedDict

from forelight.network.inventory import Receiver, Service
from forelight.restoration.record import Hold, Obstacle, Restoration, ServiceState
from forelight.restoration.remedies import AFTER_REJECTION, remedy
from forelight.restoration.window import time_text
from forelight.stores.journal import Signal, State


class ServiceRow(TypedDict):
    service: str
    state: State
    route: list[str]
    slots: str | None
    at_home: bool
    ownership: str | None
    standby: list[str] | None
    leftovers: int
    drained: bool
    margin_db: float | None
    reading_age_s: float | None
    ttf_s: float | None
    alarms: list[str]
    looks_like: str | None
    class_differs: bool | None
    restoration: str | None
    phase: str | None
    new_route: list[str] | None
    waiting: str | None
    remedy: str | None
    differs: str | None
    labels: dict[str, str]
    intervention: str | None


def former_names(services: Mapping[str, Service], states: Mapping[str, ServiceState]) -> dict[str, str]:
    """By new name. A rename takes effect only when a loop runs, and no move is under way."""
    former = {port.subject: name for name in states.keys() - services.keys() for port in states[name].working.ports}
    new = services.keys() - states.keys() if former else ()
    return {name: former[subject] for name in new for subject in services[name].receivers if subject in former}


def service_row(
    service: Service | Receiver,
    state: ServiceState | None,
    signal: Signal,
    move: Restoration | None,
    differs: str | None,
) -> ServiceRow:
    """A receiver that is only watched has no route, slots or ownership."""
    known = [*(state.lit if state else ()), *([move.status.new] if move and move.status.new else ())]
    carrying = next((path for path in known if path.route == signal.route), state.working if state else None)
    standby = next((path for path in state.lit if path is not carrying), None) if state else None
    channel = (carrying or service) if isinstance(service, Service) else None
    waiting, way_out = _wait(state, move)
    return {
        "service": service.name,
        "state": signal.state,
        "route": list(channel.route) if channel else [],
        "slots": str(channel.slots) if channel else None,
        "at_home": state is None or carrying is None or carrying.runs_like(state.home),
        "ownership": carrying.ownership if carrying else "foreign" if channel else None,
        "standby": list(standby.route) if standby else None,
        "leftovers": len(state.leftovers) if state else 0,
        "drained": bool(state and state.drain),
        "margin_db": signal.margin_db,
        "reading_age_s": signal.age_s,
        "ttf_s": signal.ttf_s,
        "alarms": signal.alarms,
        "looks_like": signal.looks_like,
        "class_differs": signal.class_differs,
        "restoration": move.name if move else None,
        "phase": str(move.status.phase) if move else None,
        "new_route": list(move.status.new.route) if move and move.status.new else None,
        "waiting": waiting,
        "remedy": way_out,
        "differs": differs,
        "labels": service.labels,
        "intervention": state.intervention.reason if state and state.intervention else None,
    }


def _wait(state: ServiceState | None, move: Restoration | None) -> tuple[str | None, str | None]:
    """Why nothing moves, and what would change that."""
    if move:
        return (hold.reason, remedy(hold)) if (hold := move.status.hold) else (None, None)
    if state and state.intervention:
        return None, remedy(Hold(by=Obstacle.INTERVENTION, reason=state.intervention.reason))
    if state and state.rejection:
        return f"{state.rejection.by} rejected its move at {time_text(state.rejection.time_s)}", AFTER_REJECTION
    return None, None
