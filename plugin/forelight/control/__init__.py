"""What an operator can see and do. It works through the store, so it needs no connection to the loop.

Each method marked as an operation is also a route of the API, and so works against a loop elsewhere. Its docstring
describes the route, and `by` is there the name of the caller's token.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from typing_extensions import TypedDict

from forelight.clock import SteadyClock
from forelight.config import Config
from forelight.control.move_operations import MoveOperations
from forelight.control.operation import operation
from forelight.control.ownership_operations import OwnershipOperations
from forelight.control.past_operations import PastOperations
from forelight.control.service_rows import ServiceRow, former_names, service_row
from forelight.control.work_operations import WorkOperations
from forelight.network.inventory import Autonomy
from forelight.stores.journal import Signal
from forelight.stores.opening import open_journal, open_store


class Overview(TypedDict):
    running: bool
    autonomy: Autonomy
    paused_by: str | None
    pause_reason: str | None
    blind_devices: dict[str, str]
    problem: str | None
    notices: list[str]
    differences: list[dict[str, str]]


class Control(MoveOperations, OwnershipOperations, PastOperations, WorkOperations):
    @operation("GET")
    def overview(self) -> Overview:
        """Whether a loop runs, how far it may go, who paused it, and what keeps it from seeing or deciding."""
        pause, is_running, snapshot = self.store.pause(), self.store.has_leader(), self._snapshot()
        problem = snapshot.problem if snapshot else None
        if snapshot and snapshot.is_old(self._clock):
            problem = f"its picture is {snapshot.age_s(self._clock):.0f} s old: it has hung, or cannot write"
        elif is_running and snapshot is None:
            problem = f"it has written no picture to {self.config.database}"
        return {
            "running": is_running,
            "autonomy": (snapshot and snapshot.autonomy) or self.config.autonomy,
            "paused_by": pause.by if pause else None,
            "pause_reason": pause.reason if pause else None,
            "blind_devices": snapshot.blind if snapshot else {},
            "problem": problem,
            "notices": snapshot.notices if snapshot else [],
            "differences": snapshot.differences if snapshot else [],
        }

    @operation("GET")
    def services(self) -> list[ServiceRow]:
        """Each service's route, signal and unfinished move, and the signal of each receiver that is only watched."""
        states = self._loop.records.view.services if self._loop else self.store.services()
        signals, unknown = snapshot.signals_now(self._clock) if (snapshot := self._snapshot()) else {}, Signal()
        under_way_last = sorted(self.unfinished(), key=lambda record: record.status.started_s is not None)
        moves = {record.request.service: record for record in under_way_last}
        found = snapshot.differences if snapshot else ()
        differs = {one["subject"]: one["kind"] for one in found if one["kind"].endswith("-service")}
        former = former_names(self.config.services_by_name, states)
        watched = ((former.get(name, name), service) for name, service in self.config.watched_by_name.items())
        return [
            service_row(service, states.get(name), signals.get(name, unknown), moves.get(name), differs.get(name))
            for name, service in watched
        ]


@contextmanager
def open_control(config: Config) -> Iterator[Control]:
    with ExitStack() as resources:
        store, database = open_store(config, resources)
        yield Control(config, store, open_journal(config, resources, database), SteadyClock())
