"""What an operator can see and do. It works through the store, so it needs no connection to the loop.

Each method marked as an operation is also a route of the API, and so works against a loop elsewhere. Its docstring
describes the route, and `by` is there the name of the caller's token.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import Field
from typing_extensions import TypedDict

from forelight.clock import Clock, SteadyClock
from forelight.config import Config
from forelight.config.declared import as_last_accepted
from forelight.control.exports import MoveExport, export_move, export_verdicts
from forelight.control.maintenance import Imported, Selection, cancel_window, window_named
from forelight.control.measured import NetworkOutlook, Series, import_recording, series_of
from forelight.control.moves import Preview, choices, preview
from forelight.control.past import INVENTORY_EVENTS, MarginRow, commissioned, downtime, margin_row
from forelight.control.service_rows import ServiceRow, former_names, service_row
from forelight.control.stories import Story, story
from forelight.errors import ConflictError, ForelightError, InputError
from forelight.history.downtime import Availability, Downtime, Outage
from forelight.history.entries import AlarmEntry, Incident, Judgement, Quantity, ends_of
from forelight.network.inventory import Autonomy
from forelight.network.lightpath import DeviceObject, derived_name
from forelight.restoration import answers
from forelight.restoration.latency import percentiles
from forelight.restoration.record import Goal, Pause, Request, Restoration
from forelight.restoration.store import Declaration, Declares, Store
from forelight.restoration.window import Maintenance, Places, Reason, Time, time_text
from forelight.schema import Name, validating
from forelight.stores.journal import Journal, Signal, Snapshot
from forelight.stores.opening import open_journal, open_store

if TYPE_CHECKING:
    from forelight.control.diary import Diary
    from forelight.loop.loop import Loop
    from forelight.network.topology import Topology
    from forelight.onboarding.attachment import AttachedNetwork
    from forelight.telemetry.recording import Recording

_RECENT = (10, 100, 1000, sys.maxsize)
_ANSWER_WITHIN_S = 5.0

Count = Annotated[int, Field(ge=1, le=1000)]
Days = Annotated[float, Field(gt=0, le=36_500)]
Until = Annotated[
    float, Field(ge=-1e11, le=1e11, description="the Unix time at which the `days` end; unless given, now")
]
Objects = dict[Name, tuple[DeviceObject, ...]]
Method = TypeVar("Method", bound=Callable[..., Any])

OPERATIONS: dict[str, Literal["GET", "POST"]] = {}


def operation(verb: Literal["GET", "POST"]) -> Callable[[Method], Method]:
    """A GET only reads. A POST needs an operator's token."""

    def register(method: Method) -> Method:
        OPERATIONS[method.__name__] = verb
        return method

    return register


class Overview(TypedDict):
    running: bool
    autonomy: Autonomy
    paused_by: str | None
    pause_reason: str | None
    blind_devices: dict[str, str]
    problem: str | None
    notices: list[str]
    differences: list[dict[str, str]]


class Latency(TypedDict):
    latest: str | None
    finished: int
    steps: list[dict[str, Any]]


class Control:
    def __init__(
        self,
        config: Config,
        store: Store,
        journal: Journal,
        clock: Clock,
        loop: "Loop | None" = None,
        topology: "Topology | None" = None,
    ) -> None:
        """`loop` is one that runs in this process. Its copy of the services and its sessions are then used."""
        self._config = config
        self.store = store
        self.journal, self.history = journal, journal.history
        self._clock = clock
        self._loop, self._topology = loop, topology
        self._attachment: AttachedNetwork | None = None

    @property
    def config(self) -> Config:
        return self._loop.config if self._loop else as_last_accepted(self._config, self._declared)

    @cached_property
    def _declared(self) -> list[Declaration]:
        """Read only when needed, so that a pause never waits for them."""
        return self.store.declared() if isinstance(self.store, Declares) else []

    @classmethod
    def of(cls, loop: "Loop") -> Self:
        return cls(loop.config, loop.records.store, loop.journal, loop.clock, loop)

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

    def unfinished(self) -> list[Restoration]:
        return self.store.restorations(since_s=math.inf)

    @operation("GET")
    def restorations(self, count: Count = 20) -> list[dict[str, Any]]:
        """The latest restorations in brief, newest first."""
        return [record.summary() | choices(record) for record in reversed(self.store.latest(count))]

    @operation("GET")
    def restoration(self, name: Name) -> Restoration:
        """A restoration by its own name, or the latest of the service with this name."""
        if record := self.store.restoration(name):
            return record
        name = self.config.spelling_of(name)
        if name not in self.config.services_by_name:
            raise InputError(f"there is no restoration or service {name!r}")
        # Months of records take seconds to read, and the one that is wanted is mostly recent.
        recent = chain.from_iterable(reversed(self.store.latest(count)) for count in _RECENT)
        for record in chain(reversed(self.unfinished()), recent):
            if record.request.service == name:
                return record
        raise InputError(f"{name} has no restoration")

    @operation("GET")
    def latency(self, count: Count = 1000) -> Latency:
        """Each step's percentiles over the latest restorations, and the name of the last that started."""
        started = [record for record in self.store.latest(count) if record.status.started_s is not None]
        finished = [record for record in started if record.finished]
        latest = started[-1].name if started else None
        return {"latest": latest, "finished": len(finished), "steps": percentiles(finished)}

    @operation("GET")
    def shadow(self, days: Annotated[float, Field(gt=0)] | None = None) -> dict[str, Any]:
        """What the loop would have done while it only observed, and what then happened."""
        from forelight.control.shadow import shadow

        return dict(shadow(self.config, self.store, self.journal, days))

    @operation("GET")
    def export(self, name: Name) -> MoveExport:
        """All about one move: its record and device edits, the readings behind its alarms, and who allowed it."""
        return export_move(self.restoration(name), self.journal)

    @operation("GET")
    def alarms(self, service: Name | None = None, count: Count = 20) -> list[AlarmEntry]:
        """The latest alarms with their readings and reasons, newest first."""
        return self.history.alarms.latest(service=service and self.config.watched_named(service).name, limit=count)

    @operation("GET")
    def alarm(self, which: Name | None = None) -> AlarmEntry:
        """An alarm by its number, or the latest of a service, or the latest of all."""
        if which and which.isdecimal() and which not in self.config.watched_by_name:
            return self.history.alarms.numbered(int(which))
        for entry in self.alarms(which, 1):
            return entry
        raise InputError(f"{which or 'the network'} has had no alarm")

    @operation("GET")
    def verdicts(self) -> list[dict[str, Any]]:
        """The judged alarms, oldest first, as the lines of a file for `train forecast --verdicts`."""
        return list(export_verdicts(self.store, self.journal))

    @operation("POST")
    def judge(self, which: Name, verdict: Judgement) -> AlarmEntry:
        """Say whether a failure was really coming. `which` is an alarm's number, or a service for its latest."""
        entry = self.alarm(which)
        self.history.alarms.judge(entry.id, verdict)
        return entry.model_copy(update={"verdict": verdict})

    @operation("GET")
    def incidents(self, count: Count = 20) -> list[Incident]:
        """All incidents that have not ended, and the latest that have, newest first."""
        return self.history.incidents.latest(count)[::-1]

    @operation("GET")
    def incident(self, name: Name) -> Story:
        """One incident with its timeline and margins, who was down, and an estimate of that without Forelight."""
        incident = self.history.incidents.named(name)
        moves = list(filter(None, map(self.store.restoration, incident.moves)))
        return story(
            incident, self.history, moves, self._downtime(None, incident.opened_s).outages(), self._clock.now_s()
        )

    @operation("POST")
    def close_incident(self, name: Name, by: str) -> Incident:
        """End an incident without evidence of its repair. Its alarms and suspect spans stay as they are."""
        if (incident := self.history.incidents.named(name)).closed_s is not None:
            raise InputError(f"{name} has already ended: {incident.state}")
        self.history.incidents.close(name, self._clock.now_s(), by)
        self.history.request("close", by, self._clock.now_s())
        return self.history.incidents.named(name)

    @operation("GET")
    def outages(
        self, service: Name | None = None, days: Days | None = None, until_s: Until | None = None
    ) -> list[Outage]:
        """Each spell of lost traffic, going by the readings, oldest first."""
        since_s, until_s = self._period_s(days, until_s)
        return [one for one in self._downtime(service, since_s).outages() if one["start_s"] <= until_s]

    @operation("GET")
    def availability(
        self, service: Name | None = None, days: Days = 30, until_s: Until | None = None
    ) -> list[Availability]:
        """For how long each service was down, up and unwatched in the last days, or in those before `until_s`."""
        since_s, until_s = self._period_s(days, self._clock.now_s() if until_s is None else until_s)
        return self._downtime(service, since_s).availability(since_s, until_s)

    @operation("GET")
    def changes(
        self, days: Days | None = None, until_s: Until | None = None, count: Count = 100
    ) -> list[dict[str, Any]]:
        """The events that tell of changes to the config, and of other people's to the network, newest first."""
        return self.history.events.latest(INVENTORY_EVENTS, *self._period_s(days, until_s), count)

    @operation("GET")
    def outlook(self, count: Annotated[int, Field(ge=1)] | None = None) -> NetworkOutlook:
        """Each lightpath's and span's ageing, and the days until its margin runs out, the worst first."""
        from forelight.history.survey import lit_receivers, survey

        if self._loop:
            found = self._loop.ageing.survey()
        else:
            found = survey(
                self.history, lit_receivers(self.config, self.store.services().values()), self._clock.now_s()
            )
        return {"lightpaths": found.lightpaths[:count], "spans": found.spans[:count]}

    @operation("GET")
    def measurements(
        self,
        name: Name,
        quantity: Quantity | None = None,
        days: Days | None = None,
        in_full: bool = False,
        points: Count | None = None,
        until_s: Until | None = None,
    ) -> list[Series]:
        """A service's, receiver's, span's or link's bins of 15 minutes, or its recent readings, in at most `points`."""
        period_s = self._period_s(days, until_s)
        return list(series_of(self.config, self.history, name, quantity, period_s, in_full, points))

    def import_history(self, recording: "Recording") -> list[dict[str, Any]]:
        rows = import_recording(self.config, self.history, self.store.services(), recording, self._clock.now_s())
        if self._loop:
            self._loop.ageing.look_again()
        return rows

    @operation("GET")
    def margins(self, service: Name | None = None) -> list[MarginRow]:
        """Each service's margin at commissioning, and what it has lost since."""
        names = [self.config.service_named(service).name] if service else self.config.services_by_name
        states = self._loop.records.view.services if self._loop else self.store.services()
        margins = self._loop.memory.commissioning.margins if self._loop else commissioned(self.history)
        signals = snapshot.signals_now(self._clock) if (snapshot := self._snapshot()) else {}
        return [margin_row(states[name], margins, signals.get(name)) for name in names if name in states]

    @operation("POST")
    def reset_margin(self, service: Name, by: str) -> None:
        """Take a service's present levels, and those of its spans, for normal. That ends a `degradation`."""
        wanted, snapshot = self.config.service_named(service), self._snapshot()
        if not self.store.has_leader():
            raise ForelightError("no loop is running; start `forelight run` first")
        signal = snapshot.signals_now(self._clock).get(wanted.name) if snapshot else None
        if signal and (signal.state == "down" or any("failure-forecast" in alarm for alarm in signal.alarms)):
            raise ForelightError(f"{wanted.name} is down or failing, and that must not become normal")
        self.history.request(f"reset {ends_of(wanted)}", by, self._clock.now_s())

    @operation("POST")
    def reroute(
        self,
        service: Name,
        by: str,
        avoid: tuple[Name, ...] = (),
        accept_outage: bool = False,
        from_route: tuple[Name, ...] = (),
    ) -> Restoration:
        """Ask for a move off the spans or links in `avoid`, or else off the whole present route.

        The loop may still refuse it, as it does if the service is no longer on `from_route`.
        """
        options = {"avoid": avoid or None, "accept_outage": accept_outage, "from_route": from_route or None}
        return self._request(self.config.service_named(service).name, "move", by, **options)

    @operation("POST")
    def revert(
        self, service: Name, by: str, accept_outage: bool = False, from_route: tuple[Name, ...] = ()
    ) -> Restoration:
        """Ask for a move back to the home route. The loop may still refuse it, as for `reroute`."""
        options = {"accept_outage": accept_outage, "from_route": from_route or None}
        return self._request(self.config.service_named(service).name, "revert", by, **options)

    @operation("GET")
    def plan_move(
        self, service: Name, revert: bool = False, avoid: tuple[Name, ...] = (), accept_outage: bool = False
    ) -> Preview:
        """The route and margin that `reroute` or `revert` would get now, or why it would not. It changes nothing."""
        name, goal = self.config.service_named(service).name, "revert" if revert else "move"
        with validating():
            request = Request(service=name, goal=goal, avoid=avoid or None, accept_outage=accept_outage)
        if (loop := self._loop) is None:
            return self._diary().preview(request)

        from forelight.maintenance.trials import try_out

        async def ask() -> Preview:
            if (state := loop.records.services.get(name)) is None:
                raise ForelightError(f"{name} is not in force yet, as a change to the config waits for a move to end")
            return preview(state, try_out(request, loop.planner, loop.situation()))

        return loop.owner.ask(ask).result(_ANSWER_WITHIN_S)

    @operation("POST")
    def approve(self, name: Name, by: str, seen: Name | None = None) -> Restoration:
        """Let a proposed restoration go ahead. It is refused if `seen` is not the restoration's present `revision`."""
        return self._answer(name, partial(answers.approval, by=by, now_s=self._clock.now_s(), seen=seen))

    @operation("POST")
    def cancel(self, name: Name, by: str, seen: Name | None = None) -> Restoration:
        """Reject a proposal, or roll back a move in flight. One that someone else has approved needs `seen`."""
        return self._answer(name, partial(answers.cancellation, by=by, seen=seen))

    @operation("POST")
    def adoptable(self, service: Name) -> Objects:
        """What adopting would hand over, by lightpath. It changes nothing, but reads the devices, so it is a POST."""
        from forelight.onboarding.adoption import adoptable

        with self._attached() as attached:
            return adoptable(attached, self.config.spelling_of(service))

    @operation("POST")
    def adopt(self, service: Name, objects: Objects, by: str) -> None:
        """Let Forelight remove these once traffic has left them. They must be what `adoptable` still gives."""
        from forelight.onboarding.adoption import adopt

        with self._attached() as attached:
            adopt(attached, self.config.spelling_of(service), objects, by)

    @operation("GET")
    def releasable(self, service: Name) -> Objects:
        """What releasing would give back, by lightpath."""
        from forelight.onboarding.adoption import releasable

        with self._attached() as attached:
            return releasable(attached, self.config.spelling_of(service))

    @operation("POST")
    def release(self, service: Name, by: str) -> None:
        """Give a service's paths back, so that Forelight leaves them alone."""
        from forelight.onboarding.adoption import release

        with self._attached() as attached:
            release(attached, self.config.spelling_of(service), by)

    @operation("GET")
    def retirable(self, service: Name) -> Objects:
        """What Forelight has made for a service that has left the config, by lightpath."""
        state = self.store.services().get(service)
        if service in self.config.services_by_name:
            raise InputError(f"{service} is still in the config; take it out first")
        if not (state and state.made):
            raise InputError(f"Forelight keeps nothing for a service called {service!r}")
        return {path.name: path.objects for path in state.made}

    @operation("POST")
    def retire(self, service: Name, by: str, remove: bool) -> Restoration:
        """Forget a service that has left the config. What Forelight made is removed, or else stays lit."""
        self.retirable(service)
        return self._request(service, "retire" if remove else "release", by)

    @operation("POST")
    def pause(self, by: str, reason: Annotated[str, Field(max_length=1000)] = "") -> Pause:
        """Stop all writes to devices. If someone else has done so already, their pause stays, and is returned."""
        with validating():
            pause = Pause(by=by, time_s=self._clock.now_s(), reason=reason)
        if (standing := self.store.pause()) and standing.by != by:
            return standing
        self.store.set_pause(pause)
        return pause

    @operation("POST")
    def resume(self, seen_s: float | None = None) -> None:
        """End a pause. With `seen_s`, only the one that began then."""
        if seen_s is not None and (pause := self.store.pause()) and pause.time_s != seen_s:
            since = f"{pause.by} paused it again at {time_text(pause.time_s)}"
            raise ConflictError(f"{since}: {pause.reason}" if pause.reason else since)
        self.store.set_pause(None)

    @operation("GET")
    def services_at(self, place: Name | None = None) -> Selection:
        """The services by priority, and how each stands to a span, link, site or risk group."""
        return self._diary().select(place)

    @operation("GET")
    def maintenances(self, with_finished: bool = False) -> list[Maintenance]:
        """The windows of planned work by their start, each with its plan and who is left."""
        works = (work for work in self.store.windows() if with_finished or not work.finished)
        return sorted(works, key=lambda work: work.window.start)

    @operation("GET")
    def maintenance(self, name: Name) -> Maintenance:
        """One window of planned work."""
        return window_named(self.store, name)

    @operation("POST")
    def plan_maintenance(
        self, places: Places, start: Time | None = None, end: Time | None = None, accept_outage: bool = False
    ) -> Maintenance:
        """Who would go where, who could not, and how early the moves would begin. It changes nothing."""
        return self._diary().draft(places=places, start=start, end=end, accept_outage=accept_outage)

    @operation("POST")
    def add_maintenance(
        self,
        places: Places,
        by: str,
        start: Time | None = None,
        end: Time | None = None,
        reason: Reason = "",
        return_home: bool = True,
        accept_outage: bool = False,
        force: bool = False,
    ) -> Maintenance:
        """Add a window, from now unless it has a start. Only `force` lets it cut a service off with another one."""
        diary, options = self._diary(), {"reason": reason, "return_home": return_home, "accept_outage": accept_outage}
        return diary.add(diary.draft(places=places, start=start, end=end, requested_by=by, **options), force)

    @operation("POST")
    def cancel_maintenance(self, name: Name, by: str, stay: bool = False) -> Maintenance:
        """Call a window off, or end it now. Unless they are to `stay`, its services then come home."""
        return cancel_window(self.store, name, by, stay)

    @operation("POST")
    def import_maintenance(self, calendar: str, by: str) -> list[Imported]:
        """Add, update or cancel windows from the text of a carrier's iCalendar notice."""
        return self._diary().take_notices(calendar, by)

    @contextmanager
    def staying_attached(self) -> Iterator[None]:
        """Inside the block, the network is loaded once and its sessions are kept, for many adoptions in a row."""
        with self._attached() as self._attachment:
            try:
                yield
            finally:
                self._attachment = None

    def _diary(self) -> "Diary":
        from forelight.config.plant import load_plant
        from forelight.control.diary import Diary

        plant = self._loop.plant if self._loop else load_plant(self.config, self._topology)
        self._topology = plant.topology
        return Diary(self.config, plant, self.store, self._clock.now_s())

    def _attached(self) -> AbstractContextManager["AttachedNetwork"]:
        from forelight.onboarding.attachment import AttachedNetwork, attach

        held = AttachedNetwork(self._loop, time.sleep, is_running=True) if self._loop else self._attachment
        return nullcontext(held) if held else attach(self.config)

    def _period_s(self, days: float | None, until_s: float | None) -> tuple[float, float]:
        end_s = self._clock.now_s() if until_s is None else until_s
        return end_s - days * 86_400 if days else -math.inf, math.inf if until_s is None else until_s

    def _downtime(self, service: str | None, since_s: float) -> Downtime:
        running_at_s = self._clock.now_s() if self.store.has_leader() else None
        return downtime(self.config, self.history, service, since_s, running_at_s)

    def _snapshot(self) -> Snapshot | None:
        """What a stopped loop last saw says nothing about now."""
        if self._loop:
            return self._loop.picture.latest
        return self.journal.snapshot() if self.store.has_leader() else None

    def _request(self, service: str, goal: Goal, by: str, **options: Any) -> Restoration:
        # Left in the store, the request would move traffic whenever a loop next started.
        if not self.store.has_leader():
            raise ForelightError("no loop is running; start `forelight run` first")
        with validating():
            request = Request(service=service, goal=goal, requested_by=by, **options)
        name = derived_name(service, goal, self._clock.now_s())
        while self.store.restoration(name):
            name = derived_name(service, name)
        record = Restoration(name=name, request=request)
        self.store.create(record)
        return record

    def _answer(self, name: str, answer: Callable[[Restoration], dict[str, Any]]) -> Restoration:
        def changes_to(record: Restoration) -> dict[str, Any]:
            with validating():
                changes = answer(record)
                Request.model_validate(record.request.model_dump() | changes)
            return changes

        record = self.restoration(name)
        if record.finished:
            changes_to(record)  # It refuses, and says who ended it. The record may be in the archive by now.
        return self.store.revise(record.name, changes_to)


@contextmanager
def open_control(config: Config) -> Iterator[Control]:
    with ExitStack() as resources:
        store, database = open_store(config, resources)
        yield Control(config, store, open_journal(config, resources, database), SteadyClock())
