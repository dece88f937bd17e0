"""The whole loop: readings, alarms, playbook, admission, reconciler.

All of it runs in the decision job, which owns the records, the runs, the incidents and the health. `Watch` turns
readings into standing alarms. `_decide` turns those into records and lets them start. One task for each restoration
then takes its steps. Workers do the I/O and the scoring, and other threads read `view` and `records.view`.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from forelight.alarms.alarm import Alarm
from forelight.config import Config
from forelight.drivers.context import Context
from forelight.drivers.routers import ConfiguredRouters
from forelight.errors import StoreError, WritesStoppedError, describe_failure
from forelight.history.entries import Incident
from forelight.loop.ageing import Ageing
from forelight.loop.audits import ROUND_S, Audits
from forelight.loop.comparing import Comparing
from forelight.loop.freshness import Freshness
from forelight.loop.history_writer import HistoryWriter
from forelight.loop.horizons import SET_UPS_CONSIDERED, Horizons
from forelight.loop.incidents import Incidents
from forelight.loop.inventory import Inventory
from forelight.loop.listening import Listening
from forelight.loop.model_versions import model_digests
from forelight.loop.people import People
from forelight.loop.picture import Picture
from forelight.loop.planned_work import PlannedWork
from forelight.loop.playbook_file import PlaybookFile
from forelight.loop.polling import Poller
from forelight.loop.receivers import Receivers
from forelight.loop.rejections import Rejections
from forelight.loop.remembering import Remembering
from forelight.loop.replicas import Replicas
from forelight.loop.suspects import Suspects
from forelight.loop.watch import Watch
from forelight.loop.ways_round import without_way_round
from forelight.maintenance.progress import Progress
from forelight.network.routes import Router
from forelight.restoration.admission import Admission
from forelight.restoration.drains.sequence import DrainAndSwing
from forelight.restoration.drains.watch import RouterWatch
from forelight.restoration.guards import Situation, makes_room
from forelight.restoration.health import Health
from forelight.restoration.make_before_break import MakeBeforeBreak
from forelight.restoration.planning import Planner
from forelight.restoration.reconciler import Reconciler
from forelight.restoration.record import Pause, Phase, ServiceState
from forelight.restoration.records import Records
from forelight.restoration.responder import Responder, concerns_of
from forelight.restoration.roles import Drivers
from forelight.restoration.run import Run
from forelight.restoration.swing import Swing
from forelight.restoration.verification import Verifier
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner
from forelight.stores.journal import Journal
from forelight.telemetry.reads import ReadingSource, Reads

REVIEW_S = 1.0
HOUSEKEEPING_S = 300.0
GATHER_AGAIN_S = 0.1
RESIGN_AFTER_S = 10.0
HUNG_AFTER_S = 60.0


class LoopView(NamedTuple):
    """For other threads. Nothing in it changes."""

    health: Health
    incidents: Sequence[Incident] = ()
    looking_repaired: frozenset[str] = frozenset()
    """The open incidents that only wait for their repair to last."""


class Loop:
    def __init__(
        self,
        context: Context,
        owner: Owner,
        records: Records,
        journal: Journal,
        drivers: Drivers,
        source: ReadingSource,
    ) -> None:
        config, plant, events, clock = context.config, context.plant, context.events, owner.clock
        self.plant, self.events = plant, events
        self.scheduler, self.clock = context.scheduler, clock
        self.context, self.owner, self.records, self.journal = context, owner, records, journal
        self.drivers, self.source, self.health = drivers, source, (health := Health(plant))
        self.view = LoopView(health.copy())
        self.store_problem: str | None = None
        self._failure: tuple[str, float] | None = None
        """Why it cannot decide, and since when."""
        self._pause: Pause | None = None
        """As last heard of. The write gate asks the store itself."""
        self._resumed: list[Run] = []
        self._suspects_reviewed_s = -math.inf

        self.playbook_file = PlaybookFile(config.playbook, plant, events, clock)
        self.inventory = Inventory(context, owner, records, self.playbook_file)
        self.router = Router(plant, config.restoration.min_margin_db)
        reads = Reads(source, owner, lambda name: name in plant.devices and plant.devices[name].role == "transponder")
        self.poller = Poller(context, owner, reads, health)
        freshness = Freshness(health, clock, events, self.poller.reading_lasts_s, config.poll_period_s)
        self.history_writer = HistoryWriter(owner, events, journal.history)
        self.watch = Watch(context, owner, health, self.history_writer, freshness)
        self.receivers = Receivers(plant, self.watch)
        self.comparing = Comparing(context, owner, records, drivers.paths, health)
        self.picture = Picture(context, owner, records, health, self.watch, journal)
        self._incidents = Incidents(context, records, health, self.poller.poll_now)
        self.ageing = Ageing(context, owner, records, journal.history)
        self.memory = Remembering(
            context, owner, records, health, self.watch, self._incidents, self.picture, self.history_writer
        )
        self._suspects = Suspects(plant, records, health, self._incidents.is_sound, clock, events)
        self._responder = Responder(config.restoration.retry_after_s, model_digests(config))
        self._rejections = Rejections(records, health)
        self.planner = planner = Planner(plant, self.router, records, health, self._incidents.is_sound)
        self._admission = Admission(records, planner, health, clock, self._wake)
        verifier = Verifier(reads, config.restoration.max_reading_age_s * clock.speed)
        parts = (owner, plant, records, *drivers[:2], verifier, health, clock, config.restoration, config.waits.soak_s)
        self.routers = RouterWatch(
            owner, plant, records, lambda: context.config.ip, ConfiguredRouters(context), events, config.poll_period_s
        )
        swing = (*parts, self.situation, planner.has_route, planner.propose)
        self._drain = DrainAndSwing(*swing, self.routers)
        sequences: dict[str | None, MakeBeforeBreak | Swing] = {
            "make-before-break": MakeBeforeBreak(*parts, self.situation),
            "break-before-make": Swing(*swing),
            "drain": self._drain,
        }
        self.people = People(context, owner, records, health, reads, drivers.inspector)
        patience_s = config.restoration.patience_s
        self._reconciler = Reconciler(records, sequences, clock, events, patience_s, self.people.before_step)
        self._audits = Audits(context, owner, records, drivers, health)
        progress = Progress(
            plant,
            records,
            planner,
            health,
            self._incidents.losses,
            self._incidents.is_sound,
            config.restoration.retry_after_s,
        )
        self.planned_work = PlannedWork(progress, self.router, owner, events, self.situation, self._wake)
        self.watch.expecting = self.planned_work.expecting

        self._replicas, on_vibration = None, self._on_vibration
        if members := records.store.members:
            along = self._incidents.devices_along
            self._replicas = Replicas(
                context, owner, members, records, health, self.watch, self.poller, along, on_vibration
            )
            self._replicas.shares_history = lambda: journal.history.is_shared and not self.history_writer.problem
            self._replicas.on_handover, self._replicas.on_rest = self.memory.resume, freshness.rest
            on_vibration = self._replicas.on_own_vibration
        self.listening = Listening(context, owner, records, on_vibration) if config.sensors else None

    def start(self) -> None:
        self.poller.deliver, self.picture.problem = self.watch.deliver, lambda: self.problem
        self.poller.on_change = self.watch.on_change = self._audits.on_selection = self._renew_views
        self.watch.on_alarm, self.records.saver.on_failure = self._wake_decision, self._on_failed_save
        self.records.on_service_change, self.inventory.on_change = self._on_service_change, self._on_inventory_change
        self.people.on_change, self.comparing.on_service_differs = self._on_inspection, self.people.look_into
        self._audits.look_for_people = self.people.look_again
        self.picture.receivers, self.picture.differences = lambda: self.receivers.states, self.comparing.rows
        self.comparing.on_change, self.events.labels_of = self.picture.renew, self.plant.labels_of
        self.picture.notices = self._notices
        self.memory.on_change, self.history_writer.on_change = self._wake_decision, self._renew_views
        self.records.follow_services(self.records.store.services())
        self.receivers.start()
        self.comparing.start()
        self.memory.start()
        self.ageing.start()
        self.poller.start()
        self.owner.run("normal", self._remember_normal)
        self.owner.run("housekeeping", self._housekeeping)
        self.records.store.serve(self.scheduler, partial(self.owner.post, self._wake_store))
        facts = {
            "autonomy": self.config.autonomy,
            "devices": len(self.plant.devices),
            "services": len(self.plant.services),
        }
        self.events.emit("loop.started", self.clock.now_s(), "loop", **facts)
        if self._replicas:
            self._replicas.start()
        if self.listening:
            self.watch.on_readings = self.listening.take
            self.listening.start()
        self.scheduler.run("watchdog", self._watchdog, ROUND_S)
        self.owner.post(self._wake_store)
        self.owner.release()

    @property
    def config(self) -> Config:
        return self.context.config

    @property
    def problem(self) -> str | None:
        """Why it cannot decide, if it cannot. Any thread may ask."""
        if self.clock.monotonic_s() > self.owner.busy_since_s + HUNG_AFTER_S:
            return "its decision job has hung"
        return self.store_problem or (f"it cannot decide: {failure[0]}" if (failure := self._failure) else None)

    def situation(self) -> Situation:
        now_s, services = self.clock.now_s(), self.records.services
        return Situation(
            self.plant,
            self.playbook_file.playbook.guards,
            self.config.autonomy,
            self._pause,
            now_s,
            self.records.recent(),
            self.health.vibrating_spans(),
            lambda name: self.health.time_left_s(services[name].working, now_s),
            self.config.waits,
            self.planned_work.open_spans,
            self.planned_work.booked_spans,
            lambda name: services[name].intervention,
        )

    def warning_horizons_s(self, states: Collection[ServiceState]) -> dict[str, float]:
        history = self.records.store.latest(SET_UPS_CONSIDERED * 2)
        guards = self.playbook_file.playbook.guards
        horizons = Horizons(self.config, self.router, guards, states, history, self.drivers.lights_in_turn)
        return {state.name: horizons.warning_s(state) for state in states}

    def incidents(self) -> Sequence[Incident]:
        return self.view.incidents

    def without_way_round(self) -> dict[str, list[str]]:
        """By service, the links that took its last way round. It searches routes, so the decision job must not ask."""
        closed_spans = self.planned_work.booked_spans.union(self.view.health.cut_spans.values())
        return without_way_round(self.plant, self.router, self.records.view.services.values(), closed_spans)

    def vibration_levels(self) -> list[dict[str, Any]]:
        return self.listening.levels() if self.listening else []

    def _notices(self) -> list[str]:
        notices, problem = self.inventory.notices(self._audits.removal_problems), self.history_writer.problem
        return [*notices, f"nothing is being recorded: {problem}"] if problem else notices

    def _decide(self) -> float | None:
        try:
            self._review()
        except WritesStoppedError:
            self._wake_store(REVIEW_S)
        except Exception as error:
            self._note_failure(error)
            raise
        # Only a leader's review shows that the failure is over: a follower skips most of it.
        self._failure = None if self.records.leading else self._failure
        self.owner.run("view", self._publish)
        if self.health.awaited:
            return GATHER_AGAIN_S
        is_busy = self.health.alarms or self.health.vibrating or self.records.runs()
        return REVIEW_S if is_busy else ROUND_S if self._incidents.any_open or self.health.stale else None

    def _review(self) -> None:
        """From alarms to incidents and, if this process leads, on to requests."""
        self.health.awaited = False
        alarmed = self.watch.alarmed_services().union(self._services_on(self.health.vibrating_spans()))
        meant = {name for name in alarmed if self.records.services[name].intervention}
        undecided = self.people.review(alarmed | self.watch.unmeasured_services())
        alarmed -= meant
        if self.memory.is_scribe():
            self._incidents.review(alarmed, undecided)
        for service in alarmed:
            if finding := self._incidents.of(service):
                self._suspects.note(service, finding)
        if not self.records.leading:
            self.watch.traces.clear()
            return
        self._respond(alarmed, undecided)
        # Only now, so that a resumed move has been checked against the alarms as they stand.
        while self._resumed:
            self._wake(self._resumed.pop())
        self._admit()
        self.inventory.review()
        if self.clock.now_s() >= self._suspects_reviewed_s + ROUND_S and not self.records.any_urgent():
            self._suspects_reviewed_s = self.clock.now_s()
            self._suspects.review()

    def _respond(self, alarmed: set[str], undecided: set[str]) -> None:
        playbook, now_s, runs = self.playbook_file.playbook, self.clock.now_s(), dict[str, Run]()
        traces = self.watch.traces
        self.watch.traces = {name: traces[name] for name in undecided if name in traces}
        for other in self.records.runs():
            if other.request.trigger or other.request.service not in runs:
                runs[other.request.service] = other
        services = self.plant.services
        for service in sorted(
            services.keys() & {*alarmed, *runs} - undecided, key=lambda name: (-services[name].priority, name)
        ):
            if self.records.services[service].intervention:
                continue
            alarms = self._incidents.diagnosed_alarms(self.records.services[service].working)
            concerns = concerns_of(service, alarms, playbook, services[service].labels)
            run, trace = runs.get(service), traces.get(service)
            is_unanswered = run is None or (not run.request.trigger and run.status.phase == Phase.PENDING)
            if concerns and is_unanswered and not self._rejections.holds(service, concerns):
                request = self._responder.request(service, concerns, playbook, self.records.recent(), now_s)
                run = self.records.create(request, trace, self.people.read_s(service)) if request else None
            is_unheard = not concerns and self.health.is_unheard(self.records.services[service].working)
            if run and run.request.trigger and not is_unheard:
                changes, is_escalation = self._responder.amendment(run.record, concerns, playbook, now_s)
                if is_escalation and trace:
                    run.confirmation, run.alarm_polled_s = trace, trace.asked_s
                if changes:
                    self.records.amend(run, **changes)
                    self._wake(run)
        self._responder.forget_all_but({run.name for run in self.records.runs()})

    def _admit(self) -> None:
        if self.records.leading and any(run.status.phase == Phase.PENDING for run in self.records.runs()):
            self._admission.admit(self.situation())

    async def _reconcile(self, name: str) -> float | None:
        if (run := self.records.run(name)) is None or run.status.phase == Phase.PENDING:
            return None
        wait_s = await self._reconciler.reconcile(run, partial(self._on_progress, run))
        if run.record.finished:
            self._wake_decision()
            self.planned_work.wake()
            if run.status.failed:
                self._audits.survey()
        return wait_s

    def _on_progress(self, run: Run, phase_before: Phase) -> None:
        for phase in (phase_before, run.status.phase):
            self._incidents.note_load(run.status, phase)
        if makes_room(phase_before, run.status.phase) and any(other.is_queueing for other in self.records.runs()):
            self.owner.run("admit", self._admit)

    def _on_service_change(self, name: str) -> None:
        if state := self.records.services.get(name) or self.receivers.states.get(name):
            self.watch.follow(state)
        else:
            self.watch.unfollow(name)
            self.health.selected.pop(name, None)
            self.picture.renew()
        self.memory.follow(name)

    def _on_inspection(self, service: str) -> None:
        self._resumed += [run for run in self.records.runs() if run.request.service == service and run.status.hold]
        self._wake_decision()

    def _on_inventory_change(self) -> None:
        self._suspects.load()
        if self.records.leading:
            self._audits.follow_plant()
            self.owner.run("routers", self.routers.beat)
            self._resumed = self.records.runs()
        self.owner.run("housekeeping", self._housekeeping)
        self._renew_views()
        self._wake_decision()

    def _on_vibration(self, alarm: Alarm, spans: frozenset[str]) -> None:
        alarm = alarm.during(self.planned_work.expecting(spans))
        if alarm.stage == "cleared":
            self.health.vibrating.pop(alarm.subject, None)
            self.watch.note_vibration(alarm, [])
        else:
            self.health.vibrating[alarm.subject] = alarm, spans
            self.watch.note_vibration(alarm, self._services_on(self.plant.sharing_risk(spans)))
        self._renew_views()
        self._wake_decision()

    def _services_on(self, spans: frozenset[str]) -> list[str]:
        names = self.records.reservations.services_on(self.plant.links_of(spans))
        return [name for name in names if spans & self.plant.spans(self.records.services[name].working)]

    async def _follow_store(self) -> float | None:
        try:
            await self._catch_up()
        except StoreError as error:
            self._note_store(str(error))
            self.records.saver.step_down()
        except Exception as error:
            self._note_failure(error)
            raise
        self._wake_decision()
        return None if self.records.leading else REVIEW_S

    async def _catch_up(self) -> None:
        records, store = self.records, self.records.store
        await self.inventory.follow_store()
        if (term := store.term()) is None:
            self._note_store(store.problem())
            if self.store_problem is None:
                records.follow_services(await self.owner.call(None, store.services))
                await self.planned_work.follow_store()
            has_successor = self._failure is not None and await self.owner.call(None, store.has_leader)
            self._failure = None if has_successor else self._failure
            return
        pause = await self.owner.call(None, store.pause)
        await self.planned_work.follow_store()
        if records.leading:
            self._resumed += await records.read_requests()
        else:
            await records.take_over(term, self.clock.now_s() - self.playbook_file.playbook.guards.memory_s)
            self._note_store(None)
            self.events.emit("loop.leading", self.clock.now_s(), "loop", resumed=len(records.runs()))
            self.memory.take_over()
            if self._replicas:
                self._replicas.review()
            self._suspects.load()
            self.planned_work.wake()
            self._audits.survey()
            self.owner.run("round", self._round)
            self.owner.run("routers", self.routers.beat)
            self._resumed = records.runs()
        self.inventory.answer()
        if (self._pause is None) != (pause is None):
            facts = {"by": pause.by, "reason": pause.reason or None} if pause else {}
            self.events.emit("loop.paused" if pause else "loop.resumed", self.clock.now_s(), "loop", **facts)
            self._resumed = records.runs()
        self._pause = pause

    def _remember_normal(self) -> float:
        self._incidents.remember_normal()
        return max(self.config.poll_period_s, 2.0)

    def _round(self) -> float | None:
        if not self.records.leading:
            self._wake_store(REVIEW_S)
            return None
        self.people.round()
        self._rejections.round(self.clock.now_s(), self.playbook_file.playbook.release_after_s)
        self._audits.round(self.situation())
        if self.records.runs() or self.health.suspect_spans:
            self._wake_decision()
        return ROUND_S

    async def _housekeeping(self) -> float:
        now_s, states = self.clock.now_s(), tuple(self.records.services.values())
        before_s = now_s - self.config.restoration.retention_days * 86_400
        try:
            self.watch.set_horizons(await self.owner.call(Urgency.POLL, self.warning_horizons_s, states))
            if self.records.leading:
                self.records.forget_finished(now_s - self.playbook_file.playbook.guards.memory_s)
                await self.owner.call(Urgency.AUDIT, self.records.store.prune, before_s)
        except StoreError as error:
            self._on_failed_save(error)
            return ROUND_S
        return HOUSEKEEPING_S

    def _watchdog(self) -> float:
        """A job of its own, so that it also runs while the decision job hangs."""
        self.playbook_file.reload()
        failure = self._failure
        has_failed = failure and self.clock.monotonic_s() >= failure[1] + RESIGN_AFTER_S
        if has_failed or self.clock.monotonic_s() > self.owner.busy_since_s + HUNG_AFTER_S:
            self.records.store.resign()
        return ROUND_S

    def _wake(self, run: Run) -> None:
        if run.status.phase != Phase.PENDING:
            self.owner.run(("restoration", run.name), partial(self._reconcile, run.name))
        elif run.status.method == "drain":
            self.owner.run(("preview", run.name), partial(self._drain.preview, run))

    def _wake_decision(self) -> None:
        self.owner.run("decide", self._decide)

    def _wake_store(self, delay_s: float = 0.0) -> None:
        self.owner.run("store", self._follow_store, delay_s)

    def _renew_views(self) -> None:
        self.picture.renew()
        self.owner.run("view", self._publish)

    def _publish(self) -> float:
        self.view = LoopView(self.health.copy(), self._incidents.all(), self._incidents.looking_repaired())
        return max(self.config.poll_period_s, REVIEW_S * self.clock.speed)

    def _on_failed_save(self, error: Exception) -> None:
        self.records.saver.step_down()
        self._wake_store(REVIEW_S)
        if isinstance(error, StoreError):
            self._note_store(str(error))
        elif not isinstance(error, WritesStoppedError):
            self.scheduler.report("save", error)

    def _note_failure(self, error: Exception) -> None:
        self._failure = describe_failure(error), self._failure[1] if self._failure else self.clock.monotonic_s()

    def _note_store(self, problem: str | None) -> None:
        if bool(problem) != bool(self.store_problem):
            self.events.emit("store.away" if problem else "store.back", self.clock.now_s(), "store", reason=problem)
        self.store_problem = problem
