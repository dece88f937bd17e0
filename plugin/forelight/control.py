"""What an operator can see and do. It works through the store, so it needs no connection to the loop."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from forelight.clock import Clock, SteadyClock
from forelight.config import Config
from forelight.errors import ForelightError, InputError
from forelight.network.inventory import Service
from forelight.network.lightpath import derived_name
from forelight.restoration.record import Approval, Goal, Pause, Request, Restoration
from forelight.restoration.store import Store
from forelight.stores.database import Database
from forelight.stores.journal import AlarmEntry, Journal, Signal, Snapshot


class Control:
    def __init__(self, config: Config, store: Store, journal: Journal, clock: Clock) -> None:
        self.config = config
        self.store = store
        self.journal = journal
        self._clock = clock

    def overview(self) -> dict[str, Any]:
        pause, snapshot = self.store.pause(), self._snapshot()
        return {
            "running": self.store.has_leader(),
            "autonomy": self.config.autonomy,
            "paused_by": pause and pause.by,
            "pause_reason": pause and pause.reason,
            "blind_devices": snapshot.blind,
        }

    def services(self) -> list[dict[str, Any]]:
        states, signals = self.store.services(), self._snapshot().signals
        moves = {record.request.service: record for record in self.unfinished()}
        rows = []
        for service in self.config.services:
            state, move, signal = states.get(service.name), moves.get(service.name), signals.get(service.name, Signal())
            working = state.working if state else service
            rows.append(
                {
                    "service": service.name,
                    "route": list(working.route),
                    "slots": str(working.slots),
                    "at_home": state is None or state.working.runs_like(state.home),
                    "ownership": state.working.ownership if state else "foreign",
                    "standby": list(state.standby.route) if state and state.standby else None,
                    "leftovers": len(state.leftovers) if state else 0,
                    **signal.model_dump(),
                    "restoration": move and move.name,
                    "phase": move and str(move.status.phase),
                    "new_route": list(move.status.new.route) if move and move.status.new else None,
                    "waiting": move.status.hold.reason if move and move.status.hold else None,
                }
            )
        return rows

    def unfinished(self) -> list[Restoration]:
        return self.store.restorations(since_s=float("inf"))

    def restoration(self, name: str) -> Restoration:
        """By its own name, or the latest of the service with this name."""
        if record := self.store.restoration(name):
            return record
        if name not in self.config.services_by_name:
            raise InputError(f"there is no restoration or service {name!r}")
        for since_s in (float("inf"), 0.0):
            for record in reversed(self.store.restorations(since_s)):
                if record.request.service == name:
                    return record
        raise InputError(f"{name} has no restoration")

    def alarms(self, service: str | None, count: int) -> list[AlarmEntry]:
        """Newest first."""
        return self.journal.alarms(service=service and self._service(service).name, limit=count)

    def alarm(self, which: str | None) -> AlarmEntry:
        """By its number, or the latest of a service, or the latest of all."""
        if which and which.isdecimal() and which not in self.config.services_by_name:
            return self.journal.alarm(int(which))
        for entry in self.alarms(which, 1):
            return entry
        raise InputError(f"{which or 'the network'} has had no alarm")

    def reroute(self, service: str, by: str, avoid: Sequence[str] = (), accept_outage: bool = False) -> Restoration:
        return self._request(self._service(service), "move", by, tuple(avoid) or None, accept_outage)

    def revert(self, service: str, by: str, accept_outage: bool = False) -> Restoration:
        return self._request(self._service(service), "revert", by, None, accept_outage)

    def approve(self, name: str, by: str) -> Restoration:
        return self._amend(name, {"approval": Approval(by=by, time_s=self._clock.now_s()).model_dump()})

    def cancel(self, name: str, by: str) -> Restoration:
        """Rejects a proposal, or rolls back a move in flight."""
        return self._amend(name, {"cancelled_by": by})

    def pause(self, by: str, reason: str = "") -> None:
        self.store.set_pause(Pause(by=by, time_s=self._clock.now_s(), reason=reason))

    def resume(self) -> None:
        self.store.set_pause(None)

    def _snapshot(self) -> Snapshot:
        """What a stopped loop last saw says nothing about now."""
        return (self.journal.snapshot() if self.store.has_leader() else None) or Snapshot(time_s=0)

    def _service(self, name: str) -> Service:
        if name not in self.config.services_by_name:
            raise InputError(f"there is no service {name!r}")
        return self.config.services_by_name[name]

    def _request(
        self, service: Service, goal: Goal, by: str, avoid: tuple[str, ...] | None, accept_outage: bool
    ) -> Restoration:
        # Left in the store, the request would move traffic whenever a loop next started.
        if not self.store.has_leader():
            raise ForelightError("no loop is running; start `forelight run` first")
        request = Request(service=service.name, goal=goal, avoid=avoid, accept_outage=accept_outage, requested_by=by)
        name = derived_name(service.name, goal, self._clock.now_s())
        while self.store.restoration(name):
            name = derived_name(service.name, name)
        record = Restoration(name=name, request=request)
        self.store.create(record)
        return record

    def _amend(self, name: str, changes: dict[str, Any]) -> Restoration:
        record = self.restoration(name)
        if record.finished:
            raise InputError(f"{record.name} has already ended: {record.status.phase}")
        Request.model_validate(record.request.model_dump() | changes)
        self.store.amend(record.name, changes)
        return record


@contextmanager
def open_control(config: Config) -> Iterator[Control]:
    with ExitStack() as resources:
        database = Database(config.database)
        resources.callback(database.close)
        store: Store = config.store.load("stores")(config, database)
        resources.callback(store.close)
        yield Control(config, store, Journal(database), SteadyClock())
