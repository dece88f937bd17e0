"""A service in one row, as `status` and the console show it."""

from typing_extensions import TypedDict

from forelight.network.inventory import Service
from forelight.restoration.record import Restoration, ServiceState
from forelight.stores.journal import Signal


class ServiceRow(TypedDict):
    service: str
    route: list[str]
    slots: str
    at_home: bool
    ownership: str
    standby: list[str] | None
    leftovers: int
    margin_db: float | None
    ttf_s: float | None
    alarms: list[str]
    looks_like: str | None
    class_differs: bool | None
    restoration: str | None
    phase: str | None
    new_route: list[str] | None
    waiting: str | None


def service_row(service: Service, state: ServiceState | None, signal: Signal, move: Restoration | None) -> ServiceRow:
    working = state.working if state else service
    return {
        "service": service.name,
        "route": list(working.route),
        "slots": str(working.slots),
        "at_home": state is None or state.working.runs_like(state.home),
        "ownership": state.working.ownership if state else "foreign",
        "standby": list(state.standby.route) if state and state.standby else None,
        "leftovers": len(state.leftovers) if state else 0,
        "margin_db": signal.margin_db,
        "ttf_s": signal.ttf_s,
        "alarms": signal.alarms,
        "looks_like": signal.looks_like,
        "class_differs": signal.class_differs,
        "restoration": move.name if move else None,
        "phase": str(move.status.phase) if move else None,
        "new_route": list(move.status.new.route) if move and move.status.new else None,
        "waiting": move.status.hold.reason if move and move.status.hold else None,
    }
