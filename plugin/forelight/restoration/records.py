"""The leader's working copy of the store. Every change is written through before anything depends on it.

A failed write is treated as a crash: the copy is dropped, device writes stop, and all is read again from the store.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from forelight.errors import WritesStoppedError
from forelight.events import EventStream
from forelight.network.lightpath import Lightpath, derived_name
from forelight.network.plant import Plant
from forelight.restoration.announcements import announcements
from forelight.restoration.ledger import AlarmTrace, Row, Step
from forelight.restoration.record import (
    FORELIGHT,
    RETIRING,
    Edit,
    Hold,
    Phase,
    Request,
    Restoration,
    ServiceState,
    Status,
    Trigger,
)
from forelight.restoration.rejections import lasting_changes
from forelight.restoration.reservations import Holder, Reservations
from forelight.restoration.roster import stranding, with_paths_of
from forelight.restoration.run import Run
from forelight.restoration.saving import Saver, Write
from forelight.restoration.states import Saving, States
from forelight.restoration.store import Store
from forelight.scheduling.owner import Owner


class RecordsView(NamedTuple):
    """For other threads. Nothing in it changes."""

    services: Mapping[str, ServiceState] = {}
    recent: Collection[Restoration] = ()
    departed: Mapping[str, ServiceState] = {}


class Records:
    def __init__(
        self, store: Store, plant: Plant, owner: Owner, events: EventStream, budgets_ms: dict[Step, float]
    ) -> None:
        for model in (Row, Status, Restoration, Request, Trigger, Hold, Edit):
            model.model_rebuild()  # Now, and not during the first move.
        self.store = store
        self.reservations = Reservations(plant)
        self._states = States(plant, self.reservations, lambda name: self.on_service_change(name))
        self.on_service_change: Callable[[str], None] = lambda name: None
        self.view = RecordsView()
        self.saver = Saver(store, owner)
        self._plant = plant
        self._owner = owner
        self._clock = owner.clock
        self._events = events
        self._budgets_ms = budgets_ms
        self._saved: dict[str, Restoration] = {}
        """The unfinished ones, as they were last handed to the store."""
        self._runs: dict[str, Run] = {}
        self._finished: dict[str, Restoration] = {}

    @property
    def services(self) -> Mapping[str, ServiceState]:
        return self._states.services

    @property
    def departed(self) -> Mapping[str, ServiceState]:
        return self._states.departed

    @property
    def leading(self) -> bool:
        """Any thread may ask."""
        return self.saver.leads

    def holds(self, run: Run) -> bool:
        """False for a run from before the lead was lost or the store was read again."""
        return self.leading and self._runs.get(run.name) is run

    def run(self, name: str) -> Run | None:
        return self._runs.get(name)

    def runs(self) -> list[Run]:
        return [run for run in self._runs.values() if not run.record.finished]

    def any_urgent(self) -> bool:
        return any(run.is_urgent for run in self._runs.values())

    def recent(self) -> list[Restoration]:
        return [*self._finished.values(), *(run.record for run in self._runs.values())]

    def orphans_among(self, lightpaths: set[str]) -> set[str]:
        """Any thread may ask."""
        services, recent, departed = self.view if lightpaths else RecordsView()
        paths = [path for state in services.values() for path in state.reserved]
        paths += [path for state in departed.values() for path in state.made if not self._plant.lack_of(path)]
        paths += [path for record in recent for path in (record.status.old, record.status.new) if path]
        return lightpaths.difference(path.name for path in paths)

    def forget_finished(self, before_s: float) -> None:
        self._finished = {name: one for name, one in self._finished.items() if (one.status.finished_s or 0) >= before_s}
        self._publish()

    def follow_services(self, stored: Mapping[str, ServiceState]) -> None:
        """For a process that does not lead."""
        self._states.follow(self._plant, stored, ())
        self._publish()

    def follow_plant(self, plant: Plant) -> None:
        """Put `plant` in force. No save may be under way, as a service's name may change."""
        stored, known = self._states.all(), self.services.keys()
        renamed = self._states.follow(plant, stored, [run.record for run in self.runs()])
        if self.leading:
            for name, saving in self._states.unsaved(stored):
                self.saver.add(name, Write(partial(saving.into, self.store)))
            self._follow_services(known, renamed)
        self._publish()

    async def take_over(self, term: str, since_s: float) -> None:
        self.saver.step_down()
        await self.saver.all_ended()
        # Statuses first: a service's state is saved before the status that depends on it.
        stored = await self._owner.call(None, self.store.restorations, since_s)
        services = await self._owner.call(None, self.store.services)
        unfinished = [record for record in stored if not record.finished]
        stranded = {record.name: lack for record in unfinished if (lack := stranding(self._plant, services, record))}
        given_up = (record for record in unfinished if record.name in stranded and record.request.service in services)
        known = services | {
            one.request.service: with_paths_of(services[one.request.service], one.status) for one in given_up
        }
        renamed = self._states.follow(self._plant, known, [one for one in unfinished if one.name not in stranded])
        version, savings = self._plant.version, [saving for _, saving in self._states.unsaved(services)]
        whole = Saving(
            [one for each in savings for one in each.states], [one for each in savings for one in each.dropped]
        )
        await self._owner.call(None, whole.into, self.store)
        if version != self._plant.version:
            await self.take_over(term, since_s)
            return
        for name in self._runs:
            self.reservations.hold(Holder("restoration", name), ())
        self._runs, self._saved = {}, {}
        self._finished = {record.name: _outline(record, self._clock.now_s()) for record in stored if record.finished}
        resumed = [self._resume(record) for record in unfinished]
        self.saver.term = term
        for run in resumed:
            if run.name in stranded:
                run.enter(Phase.CANCELLED, f"the config no longer has {stranded[run.name]}; its paths stay as they are")
                self.save(run)
            else:
                self._write_status(run)
        self._follow_services(services.keys() or self.services.keys(), renamed)
        self._publish()

    async def read_requests(self) -> list[Run]:
        """Take in what operators have asked for. Returns the runs whose request they amended."""
        await self.saver.all_ended(lambda write: bool(write.restoration) and not write.is_status)
        before = {name: run.request for name, run in self._runs.items()}
        unsaved = self.saver.unsaved_records()
        requests, fresh = await self._owner.call(None, _read_requests, self.store, unsaved.union(before))
        for record in fresh:
            # The loop itself may have made one meanwhile, and even ended it.
            ended = self._finished.get(record.name)
            if record.name not in self._runs and not (ended and ended.request.is_leaders):
                self._begin(record, self._clock.monotonic_s())
        # If the loop itself has amended one meanwhile, the store will report that change, and be read again.
        unchanged = [run for name, run in self._runs.items() if run.request is before.get(name) and name in requests]
        amended = [run for run in unchanged if run.request != requests[run.name]]
        for run in amended:
            run.record.request = requests[run.name]
            self._copy(run)  # While it is held, no save would show the answer to other operators.
        return amended

    async def saved(self, run: Run) -> None:
        """Await it before anything is asked of a device."""
        await self.saver.ended(run.request.service)
        self._require_lead(run)

    def create(
        self, request: Request, trace: AlarmTrace | None = None, read_s: Iterable[tuple[float, float]] = ()
    ) -> Run:
        """`read_s` is when devices were being asked, since the alarm."""
        self._require_lead(None)
        name = derived_name(request.service, self._clock.now_s(), len(self._runs), len(self._finished))
        record = Restoration(name=name, request=request, status=Status(created_s=self._clock.now_s()))
        run = self._begin(record, trace.first_counted_s if trace else self._clock.monotonic_s())
        if trace:
            run.stopwatch.alarm(trace)
            run.alarm_polled_s = trace.asked_s
        run.stopwatch.device_spans_s += read_s
        run.stopwatch.worked("playbook")
        run.close_books()
        self.saver.add(request.service, Write(partial(self.store.create, self._copy(run)), name))
        return run

    def amend(self, run: Run, **changes: Any) -> None:
        self._require_lead(run)
        run.record.request = run.request.model_copy(update=changes)
        fields = run.request.model_dump(mode="json", include=set(changes))
        self.saver.add(run.request.service, Write(partial(self.store.amend, run.name, fields), run.name))
        self._copy(run)

    def save(self, run: Run) -> None:
        self._require_lead(run)
        if run.record.finished:
            run.status.finished_s = self._clock.now_s()
            if state := self.services.get(run.request.service):
                self.change_service(state.name, run, **lasting_changes(run.record, state))
        run.close_books()
        self._write_status(run, *announcements(run, self._events, self._clock.now_s()))
        self._reserve(run.record)
        if run.record.finished:
            self._finished[run.name] = _outline(run.record, self._clock.now_s())
            del self._runs[run.name], self._saved[run.name]

    def change_service(self, name: str, by: Run | None = None, /, **changes: object) -> None:
        before = self.state_of(name)
        if before and (state := before.model_copy(update=changes)) != before:
            self._require_lead(by)
            self.saver.add(name, Write(partial(self.store.save_services, state)))
            self._states.put(state)
            self._owner.run("records view", self._publish)

    def state_of(self, name: str) -> ServiceState | None:
        return self.services.get(name) or self.departed.get(name)

    def set_leftover(self, path: Lightpath, by: Run | None = None, *, is_left: bool) -> None:
        if state := self.state_of(path.service):
            others = tuple(other for other in state.leftovers if other.name != path.name)
            self.change_service(path.service, by, leftovers=(*others, path) if is_left else others)

    def retire(self, name: str) -> None:
        """Forget a service that has left the config."""
        self._require_lead(None)
        self.saver.add(name, Write(partial(self.store.drop_service, name)))
        self._states.drop(name)
        self._events.emit("service.retired", self._clock.now_s(), name)
        self._publish()

    def give_up(self, run: Run, reason: str) -> None:
        """End a move where it is, with no write to any device. The service's state keeps both of its paths."""
        state = with_paths_of(self.services[run.request.service], run.status)
        paths = {key: getattr(state, key) for key in ("working", "standby", "leftovers", "half_built")}
        self.change_service(state.name, run, **paths)
        run.enter(Phase.CANCELLED, reason)
        self.save(run)

    def _require_lead(self, run: Run | None) -> None:
        if not (self.holds(run) if run else self.leading):
            raise WritesStoppedError("this process no longer leads")

    def _write_status(self, run: Run, *then: Callable[[], None]) -> None:
        save = partial(self.store.save_status, self._copy(run))
        self.saver.add(run.request.service, Write(save, run.name, is_status=True), *then)

    def _copy(self, run: Run) -> Restoration:
        self._saved[run.name] = copy = run.record.as_it_stands()
        self._owner.run("records view", self._publish)
        return copy

    def _publish(self) -> None:
        recent = [*self._finished.values(), *self._saved.values()]
        self.view = RecordsView(dict(self.services), recent, dict(self.departed))

    def _begin(self, record: Restoration, start_s: float) -> Run:
        if record.status.created_s is None:
            record.status.created_s = self._clock.now_s()
        self._finished.pop(record.name, None)
        run = self._runs[record.name] = Run(record, self._clock, self._budgets_ms, start_s)
        self._reserve(record)
        return run

    def _resume(self, record: Restoration) -> Run:
        run = self._begin(record, self._clock.monotonic_s())
        run.take_over()
        return run

    def _reserve(self, record: Restoration) -> None:
        under_way = not record.finished and record.status.phase != Phase.PENDING
        paths = (record.status.old, record.status.new) if under_way else ()
        self.reservations.hold(Holder("restoration", record.name), paths)

    def _follow_services(self, known: Collection[str], renamed: Mapping[str, str]) -> None:
        for event, name, details in self._states.news(known, renamed):
            self._events.emit(event, self._clock.now_s(), name, **details)
        # Damping and the breakers still count the moves that a service made under another name.
        now_called = {old: name for name, state in self.services.items() for old in state.former_names}
        for name, record in self._finished.items():
            if (old := record.request.service) in now_called and old not in self.services:
                request = record.request.model_copy(update={"service": now_called[old]})
                self._finished[name] = record.model_copy(update={"request": request})
        leaving = self._plant.leaving()
        for run in self.runs():
            if (name := run.request.service) not in self.services and run.request.goal not in RETIRING:
                run.enter(Phase.REFUSED, f"there is no service {name}")
                self.save(run)
            elif name in leaving and self.services[name].intervention:
                self.give_up(run, f"{name} has left the config; its paths stay as they are")
            elif name in leaving and run.status.switched_s is None and not run.request.cancelled_by:
                self.amend(run, cancelled_by=FORELIGHT)


def _read_requests(store: Store, known: set[str]) -> tuple[dict[str, Request], list[Restoration]]:
    requests = store.requests()
    records = (store.restoration(name) for name in requests if name not in known)
    return requests, [record for record in records if record and not record.finished]


def _outline(record: Restoration, now_s: float) -> Restoration:
    """What the guards need of a finished record. Its edits and plans, which are most of it, stay in the store.

    If the clock has been set back since, it counts as having ended now: otherwise it would hold retries for that long.
    """
    changes = {"edits": [], "plans": [], "finished_s": min(record.status.finished_s or now_s, now_s)}
    return record.model_copy(update={"status": record.status.model_copy(update=changes)})
