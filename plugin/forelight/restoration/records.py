"""The leader's working copy of the store. Every change is written through before anything depends on it.

A failed write is treated as a crash: the copy is dropped, device writes stop, and all is read again from the store.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

from forelight.clock import Clock
from forelight.errors import InputError, StoreError, WritesStoppedError
from forelight.events import EventStream
from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath, derived_name
from forelight.network.plant import Plant
from forelight.restoration.announcements import announce
from forelight.restoration.ledger import AlarmTrace, Row, Step
from forelight.restoration.record import Edit, Hold, Phase, Request, Restoration, ServiceState, Status, Trigger
from forelight.restoration.reservations import Holder, Reservations
from forelight.restoration.run import Run
from forelight.restoration.store import Store


class Records:
    def __init__(
        self, store: Store, plant: Plant, clock: Clock, events: EventStream, budgets_ms: dict[Step, float]
    ) -> None:
        for model in (Row, Status, Restoration, Request, Trigger, Hold, Edit):
            model.model_rebuild()  # Now, and not during the first move.
        self.store = store
        self.services: dict[str, ServiceState] = {}
        self.reservations = Reservations(plant)
        self.on_service_change: Callable[[str], None] = lambda name: None
        self.lock = RLock()
        """Hold it to change a service on the strength of its present state."""
        self._plant = plant
        self._clock = clock
        self._events = events
        self._budgets_ms = budgets_ms
        self._term: str | None = None
        self._runs: dict[str, Run] = {}
        self._finished: dict[str, Restoration] = {}

    @property
    def leading(self) -> bool:
        return self._term is not None and self._term == self.store.term()

    def holds(self, run: Run) -> bool:
        """False for a run from before the lead was lost or the store was read again."""
        return self.leading and self._runs.get(run.name) is run

    def step_down(self) -> None:
        self._term = None

    def run(self, name: str) -> Run | None:
        return self._runs.get(name)

    def runs(self) -> list[Run]:
        return [run for run in list(self._runs.values()) if not run.record.finished]

    def any_urgent(self) -> bool:
        return any(run.is_urgent for run in list(self._runs.values()))

    def recent(self) -> list[Restoration]:
        return list((self._finished | {run.name: run.record for run in list(self._runs.values())}).values())

    def orphans_among(self, lightpaths: set[str]) -> set[str]:
        if not lightpaths:
            return lightpaths
        paths = [path for state in list(self.services.values()) for path in state.reserved]
        paths += [path for record in self.recent() for path in (record.status.old, record.status.new) if path]
        return lightpaths.difference(path.name for path in paths)

    def forget_finished(self, before_s: float) -> None:
        for record in list(self._finished.values()):
            if (record.status.finished_s or 0) < before_s:
                del self._finished[record.name]

    def load_services(self) -> list[ServiceState]:
        """Follow the stored services. Returns the states of those that the store does not know yet."""
        stored = self.store.services()
        for service in self._plant.services.values():
            state = self._checked(stored[service.name]) if service.name in stored else self._first_state(service)
            if state != self.services.get(service.name):
                self._remember(state)
        return [state for name, state in self.services.items() if name not in stored]

    def take_over(self, term: str, since_s: float) -> None:
        self.step_down()
        for name in self._runs:
            self.reservations.hold(Holder("restoration", name), ())
        self._runs = {}
        # Statuses first: a service's state is saved before the status that depends on it.
        stored = self.store.restorations(since_s=since_s)
        self.store.save_services(*self.load_services())
        self._finished = {record.name: _outline(record) for record in stored if record.finished}
        for record in stored:
            if not record.finished:
                self._resume(record)
        self._term = term

    def read_requests(self) -> list[Run]:
        """Take in what operators have asked for. Returns the runs whose request they amended."""
        known, amended = self._runs.copy(), []
        for name, request in self.store.requests().items():
            if name in known:
                if known[name].request != request:
                    known[name].record.request = request
                    amended.append(known[name])
            elif (record := self.store.restoration(name)) and not record.finished:
                self._begin(record, self._clock.monotonic_s())
        return amended

    def create(self, request: Request, trace: AlarmTrace | None = None) -> Run:
        name = derived_name(request.service, self._clock.now_s(), len(self._runs), len(self._finished))
        record = Restoration(name=name, request=request, status=Status(created_s=self._clock.now_s()))
        run = self._begin(record, trace.first_counted_s if trace else self._clock.monotonic_s())
        if trace:
            run.stopwatch.alarm(trace)
        run.stopwatch.worked("playbook")
        run.close_books()
        with self._writing(run):
            self.store.create(record)
        run.stopwatch.worked("record")
        return run

    def amend(self, run: Run, **changes: Any) -> None:
        amended = run.request.model_copy(update=changes)
        with self._writing(run):
            self.store.amend(run.name, amended.model_dump(mode="json", include=set(changes)))
        run.record.request = amended

    def save(self, run: Run) -> None:
        if run.record.finished:
            run.status.finished_s = self._clock.now_s()
        run.close_books()
        with self._writing(run):
            self.store.save_status(run.record)
        self._reserve(run.record)
        announce(run, self._events, self._clock.now_s())
        if run.record.finished:
            self._finished[run.name] = _outline(run.record)
            self._runs.pop(run.name, None)

    def change_service(self, name: str, by: Run | None = None, /, **changes: object) -> None:
        with self.lock:
            state = self.services[name].model_copy(update=changes)
            if state != self.services[name]:
                with self._writing(by):
                    self.store.save_services(state)
                self._remember(state)

    def set_leftover(self, path: Lightpath, by: Run | None = None, *, is_left: bool) -> None:
        with self.lock:
            others = tuple(other for other in self.services[path.service].leftovers if other.name != path.name)
            self.change_service(path.service, by, leftovers=(*others, path) if is_left else others)

    @contextmanager
    def _writing(self, run: Run | None) -> Iterator[None]:
        if not (self.holds(run) if run else self.leading):
            raise WritesStoppedError("this process no longer leads")
        try:
            yield
        except StoreError:
            self.step_down()
            raise

    def _begin(self, record: Restoration, start_s: float) -> Run:
        if record.status.created_s is None:
            record.status.created_s = self._clock.now_s()
        self._finished.pop(record.name, None)
        run = self._runs[record.name] = Run(record, self._clock, self._budgets_ms, start_s)
        self._reserve(record)
        return run

    def _resume(self, record: Restoration) -> None:
        status = record.status
        if status.phase != Phase.PENDING and record.request.service not in self._plant.services:
            raise InputError(f"service {record.request.service} is being moved by {record.name}; keep it in the config")
        rows_before = len(status.ledger)
        if status.accounted_s is not None:
            gap_ms = max(self._clock.now_s() - status.accounted_s, 0) * 1000 / self._clock.speed
            status.ledger.append(Row(step="handover", software_ms=gap_ms))
            status.wall_ms += gap_ms
        run = self._begin(record, self._clock.monotonic_s())
        run.stopwatch.closed_rows = rows_before
        run.close_books()
        self.store.save_status(record)

    def _reserve(self, record: Restoration) -> None:
        under_way = not record.finished and record.status.phase != Phase.PENDING
        paths = (record.status.old, record.status.new) if under_way else ()
        self.reservations.hold(Holder("restoration", record.name), paths)

    def _remember(self, state: ServiceState) -> None:
        self.services[state.name] = state
        self.reservations.hold(Holder("home", state.name), (state.home,))
        self.reservations.hold(Holder("service", state.name), (*state.lit, *state.leftovers))
        self.on_service_change(state.name)

    def _first_state(self, service: Service) -> ServiceState:
        working = self._plant.found_lightpath(service, service, 0)
        standby = self._plant.found_lightpath(service, service.standby, 1) if service.standby else None
        return ServiceState(name=service.name, working=working, home=working, standby=standby)

    def _checked(self, state: ServiceState) -> ServiceState:
        """The stored state, unless the config has changed under it."""
        service = self._plant.services[state.name]
        first = self._first_state(service)
        if (state.home.route, state.home.slots, state.home.ports) != (service.route, service.slots, first.home.ports):
            if any(path.ownership == "made" for path in (*state.lit, *state.leftovers)):
                raise InputError(
                    f"service {service.name} runs on a path that Forelight made, but its route, slots or ports have "
                    "changed in the config; change them back, or give the new service a new name"
                )
            return first
        for path in state.reserved:
            if unknown := [link for link in path.route if link not in self._plant.topology.links]:
                raise InputError(f"service {service.name} uses link {unknown[0]}, which the network no longer has")
        return state


def _outline(record: Restoration) -> Restoration:
    """What the guards need of a finished record. Its edits and plans, which are most of it, stay in the store."""
    return record.model_copy(update={"status": record.status.model_copy(update={"edits": [], "plans": []})})
