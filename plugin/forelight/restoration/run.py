"""An unfinished restoration in the leader's memory: its record, and what need not survive a restart."""

import math
from concurrent.futures import Future

from forelight.clock import Clock
from forelight.network.lightpath import Lightpath
from forelight.restoration.guards import ROOM
from forelight.restoration.ledger import AlarmTrace, Row, Step, Stopwatch
from forelight.restoration.record import Edit, Obstacle, Phase, Request, Restoration, Status
from forelight.scheduling.metering import DeviceMeter

MAX_EDITS_KEPT = 200
QUEUES = {*ROOM, Obstacle.BUSY, Obstacle.PRIORITY}
"""Holds that end by themselves, as other restorations go on."""
_ON_NEW_PATH = (Phase.MAKE, Phase.SETTLE, Phase.VERIFY, Phase.ROLLBACK)
_TO_SWITCH = (Phase.PENDING, Phase.MAKE, Phase.SETTLE, Phase.VERIFY, Phase.SWITCH)

_WAITS_FOR_PEOPLE: dict[Obstacle, Step] = {Obstacle.APPROVAL: "approval", Obstacle.PAUSE: "pause"}


class Run:
    def __init__(self, record: Restoration, clock: Clock, budgets_ms: dict[Step, float], start_s: float) -> None:
        self.record, self.name = record, record.name
        self.stopwatch = Stopwatch(clock, record.status.ledger, budgets_ms, start_s)
        self._clock = clock
        self._earlier_wall_ms = record.status.wall_ms
        self.announced: tuple[object, ...] = ()
        self.next_stage = record.status.stage
        """After a restart the last stage is done again, with its whole wait: nobody knows how much had passed."""
        self.not_before_s = 0.0
        """The end of a wait that the optics need, and that no event may cut short."""
        self.phase_began_s = clock.now_s()
        self.troubled_since_s: float | None = None
        self.verified_s: float | None = None
        self.has_joined = self.was_losing_traffic = False
        self.was_switching = record.status.phase == Phase.SWITCH
        """It was taken over in mid-switch, so a command of the last process may still stand."""
        self.claims_room = False
        """Its drain is being judged or written, so other drains must count its link as away."""
        self.link_errors: int | None = None
        self.soaking_margin_db: float | None = None
        self.confirmation: AlarmTrace | None = None
        self.alarm_polled_s = math.inf
        """When the poll that raised its alarm was sent, on the monotonic clock."""
        self.inspected: Future[None] | None = None
        """Done once the devices have said whether a person has changed its service."""
        self._sleep: tuple[Step, float] | None = None

    @property
    def request(self) -> Request:
        return self.record.request

    @property
    def status(self) -> Status:
        return self.record.status

    @property
    def old(self) -> Lightpath:
        assert self.status.old
        return self.status.old

    @property
    def new(self) -> Lightpath:
        assert self.status.new
        return self.status.new

    @property
    def was_verified(self) -> bool:
        return self.status.was_lit or self.status.set_up_s is not None

    @property
    def has_swung(self) -> bool:
        """Whether its one line port has been given to the new path."""
        status = self.status
        has_begun = status.method != "make-before-break" and status.switched_s is not None
        return has_begun and status.phase in _ON_NEW_PATH and not status.returning

    @property
    def is_queueing(self) -> bool:
        return self.status.hold is not None and self.status.hold.by in QUEUES

    @property
    def awaits_room(self) -> bool:
        return self.status.hold is not None and self.status.hold.by in ROOM

    @property
    def awaits_a_person(self) -> bool:
        """The loop's own drain is stuck, so a person's request may take its place."""
        is_stuck = self.status.phase == Phase.DRAIN and self.status.hold is not None and not self.is_queueing
        return is_stuck and self.request.automatic

    @property
    def is_urgent(self) -> bool:
        """Its traffic is lost, and nothing but the work itself stands between it and the switch."""
        request, status = self.request, self.status
        is_due = status.phase in _TO_SWITCH and request.automatic and request.accept_outage
        return is_due and (status.hold is None or status.hold.by == Obstacle.LOCATING or self.is_queueing)

    @property
    def awaited_step(self) -> Step | None:
        """The ledger's name for its wait, while that is a person's doing."""
        return _WAITS_FOR_PEOPLE.get(self.status.hold.by) if self.status.hold else None

    @property
    def awaited_person(self) -> str | None:
        """Who has paused it, or has now answered it."""
        request, hold = self.request, self.status.hold
        if hold is None or hold.by != Obstacle.APPROVAL:
            return hold.paused_by if hold else None
        is_approved = not (self.record.asks_for_approval or request.cancelled_by)
        return request.approval.by if request.approval and is_approved else request.rejected_by

    def enter(self, phase: Phase, reason: str | None = None) -> None:
        self.status.phase, self.status.hold = phase, None
        self.status.reason = reason or self.status.reason
        self.status.stage = self.next_stage = 0
        self.claims_room = False
        self.phase_began_s, self.not_before_s, self.troubled_since_s = self._clock.now_s(), 0.0, None

    def troubled_for_s(self) -> float:
        """How long the present trouble has lasted, counting from the first time that this was asked."""
        if self.troubled_since_s is None:
            self.troubled_since_s = self._clock.now_s()
        return self._clock.now_s() - self.troubled_since_s

    def sleep(self, step: Step, wait_s: float) -> None:
        self._sleep = (step, self._clock.monotonic_s() + wait_s / self._clock.speed)

    def wake(self) -> None:
        """Account for the time since the last step ended."""
        confirmation, self.confirmation = self.confirmation, None
        sleep, self._sleep = self._sleep, None
        if awaited := self.awaited_step:
            self.stopwatch.waited(awaited, by=self.awaited_person)
        elif confirmation and self.status.phase == Phase.READY:
            self.stopwatch.alarm(confirmation)
            self.stopwatch.worked("playbook")
        elif sleep:
            self.stopwatch.waited(*sleep)
            self.stopwatch.worked(sleep[0])
        else:
            self.stopwatch.worked("reconcile")

    def take_over(self) -> None:
        """Account for the time since another loop last saved it. While a person was awaited, no loop was missed."""
        status, approval, now_s = self.status, self.request.approval, self._clock.now_s()
        self.stopwatch.closed_rows = len(status.ledger)
        if status.accounted_s is not None:
            missed_since_s = start_s = min(status.accounted_s, now_s)
            ms_per_s = 1000 / self._clock.speed
            if awaited := self.awaited_step:
                is_approved = awaited == "approval" and not self.record.asks_for_approval
                missed_since_s = min(max(approval.time_s, start_s), now_s) if approval and is_approved else now_s
                wait_ms = (missed_since_s - start_s) * ms_per_s
                status.ledger.append(Row(step=awaited, wait_ms=wait_ms, by=self.awaited_person))
            status.ledger.append(Row(step="handover", software_ms=(now_s - missed_since_s) * ms_per_s))
            self._earlier_wall_ms += (now_s - start_s) * ms_per_s
        self.close_books()

    def charge(self, meter: DeviceMeter) -> None:
        self.stopwatch.device_spans_s += meter.spans_s
        kept = meter.writes[: max(MAX_EDITS_KEPT - len(self.status.edits), 0)]
        self.status.edits += [Edit(device=device, time_s=time_s, request=text) for device, time_s, text in kept]

    def close_books(self) -> None:
        """Bring the record up to the stopwatch's last mark, before it is saved."""
        stopwatch, status = self.stopwatch, self.status
        status.wall_ms = self._earlier_wall_ms + (stopwatch.mark_s - stopwatch.start_s) * 1000
        status.accounted_s = self._clock.now_s() - (self._clock.monotonic_s() - stopwatch.mark_s) * self._clock.speed
