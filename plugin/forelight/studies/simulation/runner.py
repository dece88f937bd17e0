"""One policy's loop meets one fault. Only the devices that the service passes are polled."""

import math
from functools import partial
from typing import Any, NamedTuple

from forelight.alarms.settings import AlarmSettings, SignalPersistence
from forelight.emulator import faults
from forelight.emulator.plans import ServicePlan
from forelight.emulator.polarimeters import BLOCK_S
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.network.inventory import Sensor
from forelight.playbooks.schema import SHIPPED, load_playbook
from forelight.studies.rehearsal import Rehearsal
from forelight.studies.simulation.draws import Draw
from forelight.studies.simulation.network import StudiedNetwork

WARM_UP_POLLS = 120
LINE_POLL_EVERY = 30
"""ROADMs and amplifiers matter only for finding a fault's place, and the loop polls them itself when it needs to."""
AFTERMATH_S = 90.0
PATIENCE_S = 1800.0
"""Traffic that is not back this long after the failure waits for the repair."""

_CARRIED_OVER = ("alarms", "detectors", "forecast_model", "diagnosis_model", "vibration", "vibration_model")
_NO_PERSISTENCE = AlarmSettings(persistence=SignalPersistence(k=1, n=1, hold_s=0))
_REACTIVE_POLLS_BEFORE = 5
_LISTENING_BEFORE_S = 15.0


class Outcome(NamedTuple):
    lost_s: float = 0.0
    moves: int = 0
    """Away from home."""
    standbys: int = 0
    standby_ghz_hours: float = 0.0
    """On each link of a second path."""


class FaultCourse(NamedTuple):
    """A fault as it runs if nobody acts. Times count from its onset."""

    draw: Draw
    faults: list[faults.BaseFault]
    failure_s: float | None
    mended_s: float
    is_heard: bool


def meet_proactively(network: StudiedNetwork, course: FaultCourse) -> Outcome:
    config, draw = network.config, course.draw
    settings = {name: getattr(config, name) for name in (*_CARRIED_OVER, "poll_period_s", "folder")}
    sensors = [Sensor(name="polarimeter", spans=(draw.link.name,))] if course.is_heard else []
    with _EpisodeRunner(
        network, network.as_configured(draw.plan), course, **settings, sensors=sensors, stokes=None
    ) as run:
        unrestricted = network.playbook.guards.model_copy(update={"autonomy": {}})
        run.loop.playbook_file.playbook = network.playbook.model_copy(update={"guards": unrestricted})
        run.warm_up(WARM_UP_POLLS, LINE_POLL_EVERY)
        run.begin_fault()
        return run.see_through()


def meet_reactively(network: StudiedNetwork, course: FaultCourse) -> Outcome:
    """It believes the first bad reading, and the time that it still takes to notice is forgiven."""
    assert course.failure_s is not None
    plan = course.draw.plan
    plan = plan if plan.ip_link else plan.model_copy(update={"ports": 2, "standby": "dark", "standby_route": None})
    with _EpisodeRunner(network, plan, course, alarms=_NO_PERSISTENCE, poll_period_s=1) as run:
        run.loop.playbook_file.playbook = load_playbook(SHIPPED / "reactive.yaml")
        run.warm_up(10, line_poll_every=1)
        run.begin_fault()
        polls_before = min(math.floor(course.failure_s), _REACTIVE_POLLS_BEFORE)
        run.sleep_until(run.onset_s + course.failure_s - polls_before + 1e-3)
        outcome = run.see_through(stops_polling_once_started=True)
        if plan.ip_link:  # The routers notice by themselves.
            return outcome
        noticed_s = min((record.status.created_s or 0 for record in run.control.store.restorations()), default=0)
        return outcome._replace(lost_s=outcome.lost_s - max(noticed_s - run.onset_s - course.failure_s, 0))


class _EpisodeRunner(Rehearsal):
    def __init__(self, network: StudiedNetwork, plan: ServicePlan, course: FaultCourse, **settings: Any) -> None:
        risk_groups = {name: tuple(sorted(spans)) for name, spans in network.plant.risk_groups.items()}
        lab = network.lab(plan, course.draw.seed)
        super().__init__(lab, risk_groups=risk_groups, restoration=network.config.restoration, **settings)
        self.loop.poller.groups = [[] for _ in self.loop.poller.groups]
        self._plan, self._course, self._width_ghz = plan, course, network.width_ghz(plan)
        self._polls, self._line_poll_every, self._is_polling = 0, 1, True
        self.onset_s = math.inf
        route = plan.route or ()
        places = {*route, *lab.topology.spans_of(route)}
        devices = self.config.devices
        self._ends = [device.name for device in devices if device.role == "transponder"]
        self._line = [one.name for one in devices if places.intersection([*one.degrees, *one.spans.values()])]

    def warm_up(self, polls: int, line_poll_every: int) -> None:
        self._line_poll_every = line_poll_every
        period_s = self.config.poll_period_s
        # Faults do not begin on the beat.
        self.onset_s = (polls + self._course.draw.seed % 97 / 97) * period_s
        self.scheduler.run("polls", self._poll)
        if self.config.sensors:
            self._listen()
        self.run_for(self.onset_s)

    def begin_fault(self) -> None:
        mended_s = self._course.mended_s
        self.lab.inject(
            *(one.model_copy(update={"for_s": one.for_s or mended_s - one.at_s}) for one in self._course.faults)
        )

    def sleep_until(self, time_s: float) -> None:
        """Nothing is polled until then, and the beat starts again from there."""
        self.clock.advance_to(time_s)
        self.lab.advance()
        self.scheduler.run("polls", self._poll)

    def see_through(self, stops_polling_once_started: bool = False) -> Outcome:
        course, records = self._course, self.loop.records
        noticing_s = self.config.alarms.persistence.n * self.config.poll_period_s
        over_s = self.onset_s + (course.failure_s or course.draw.duration_s) + noticing_s

        def is_settled() -> bool:
            runs = records.runs()
            if runs:
                status = runs[0].status
                self._is_polling = (status.started_s if stops_polling_once_started else status.switched_s) is None
                return False
            self._is_polling = True
            is_over = self._is_away() or self.clock.now_s() > over_s + AFTERMATH_S
            return is_over and self.lab.witness.is_up(self._plan.name)

        self.run_for(over_s + PATIENCE_S - self.clock.now_s(), is_settled)
        if self._is_away() or records.runs() or not self.lab.witness.is_up(self._plan.name):
            self._return_after_repair()
        return self._outcome()

    def _return_after_repair(self) -> None:
        self.restart(max(self.onset_s + self._course.mended_s + 1 - self.clock.now_s(), 0), sensors=())
        self.loop.poller.groups = [[] for _ in self.loop.poller.groups]
        self.run_for(1)
        self.run_for(PATIENCE_S, lambda: not self.loop.records.runs())
        # With one line port, going home costs an outage, which nobody would ask for.
        if self._is_away() and (self._plan.ports == 2 or self._plan.ip_link):
            self.control.revert(self._plan.name, "simulation")
            self.run_for(1)
            self.run_for(PATIENCE_S, lambda: not self.loop.records.runs())

    def _outcome(self) -> Outcome:
        now_s = self.clock.now_s()
        records = (record for record in self.control.store.restorations() if record.request.automatic)
        started = [record.status for record in records if record.status.started_s is not None]
        link_seconds = 0.0
        for status in started:
            if status.new and status.started_s is not None and not status.was_lit:
                # Home's spectrum stays reserved, so a detour is extra for as long as it is used.
                dark_s = now_s if status.phase == "completed" else status.finished_s or now_s
                link_seconds += len(status.new.route) * (dark_s - status.started_s)
        return Outcome(
            lost_s=self.lab.lost_ms(self._plan.name) / 1000,
            moves=sum(status.switched_s is not None for status in started),
            standbys=sum(not status.was_lit for status in started),
            standby_ghz_hours=self._width_ghz * link_seconds / 3600,
        )

    def _is_away(self) -> bool:
        state = self.loop.records.services[self._plan.name]
        return state.working.name != state.home.name

    def _poll(self) -> float:
        if self._is_polling:
            is_lines_turn = self._polls % self._line_poll_every == 0
            for device in [*self._ends, *(self._line if is_lines_turn else ())]:
                self.loop.owner.post(partial(self.loop.poller.poll_now, device))
            self._polls += 1
        return self.config.poll_period_s

    def _listen(self) -> None:
        """From just before the shaking until an alarm is confirmed, which then stands."""
        fault, loop, start_s = self._course.faults[0], self.loop, max(self.onset_s - _LISTENING_BEFORE_S, 0)
        assert isinstance(fault, faults.Shaking)
        fibre = SimulatedFibre("polarimeter", (self._course.draw.seed, 0), start_s)
        end_s = fibre.disturb(fault.source, self.onset_s, fault.lasts_s).end_s
        if isinstance(fault, faults.Drilling):
            fibre.cut(end_s)

        def send() -> float | None:
            assert loop.listening
            if len(block := fibre.block_until(self.clock.now_s())):
                loop.listening.hear(block)
            is_confirmed = any(alarm.stage == "confirmed" for alarm, _ in loop.health.vibrating.values())
            return None if is_confirmed or self.clock.now_s() > end_s + _LISTENING_BEFORE_S else BLOCK_S

        self.scheduler.run("polarimeter", send, start_s)
