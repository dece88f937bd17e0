"""Polls every device once a period, in groups of twenty. A slow device skips its own turns, and delays no other."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain

from forelight.drivers.context import Context
from forelight.errors import ForelightError
from forelight.restoration.health import Health
from forelight.scheduling import Urgency
from forelight.scheduling.owner import Owner, result_of
from forelight.telemetry.reading import Reading
from forelight.telemetry.reads import Read, Reads

SILENT_POLLS = 3
GROUP_SIZE = 20
GROUP_GAP_S = 0.08
LONGEST_BATCH_S = 0.2
"""The readings of several groups are scored together, which costs less."""
PERIODS_WAITED_FOR_SCORING = 3
SELDOM_BEATS = 10
POLLS_A_READING_LASTS = 2.5
FIRST_REPLY_S = 10.0
SECOND_LOOK_S = 1.0


class Poller:
    def __init__(self, context: Context, owner: Owner, reads: Reads, health: Health) -> None:
        self.deliver: Callable[[Read, float], None] = lambda read, can_wait_s: None
        self.on_change: Callable[[], None] = lambda: None
        """Called when a device becomes unreachable, or answers again."""
        self.seldom: frozenset[str] = frozenset()
        """Polled on one beat in `SELDOM_BEATS`."""
        self.idle: frozenset[str] = frozenset()
        """Not polled at all."""
        self.polls = self.skipped_polls = 0
        self._context, self._owner, self._reads, self._health = context, owner, reads, health
        self._clock, self._period_s = owner.clock, context.config.poll_period_s
        self.groups: list[list[str]] = []
        self._gap_s = self._batch_s = self.started_s = 0.0
        self._first_beats_s: list[float] = []
        self._beats: list[int] = []
        self._asked_s: dict[str, float] = {}
        self._delivered_s: dict[str, float] = {}
        self._unexplained: set[str] = set()
        self._watched: dict[str, list[str]] = {}

    def start(self) -> None:
        self.started_s = self._clock.now_s()
        self._follow_plant(self.started_s)
        self._context.plant.on_change(lambda: self._follow_plant(self._clock.now_s()))

    def next_beat_s(self, group: int) -> float:
        return self._first_beats_s[group] + self._beats[group] * self._period_s

    def poll_now(self, device: str) -> None:
        self._owner.run(("poll now", device), partial(self._poll, device, Urgency.RESTORATION))

    def reading_lasts_s(self, device: str) -> float:
        """For how long a reading of it holds: until the next is overdue, at the pace that the device has shown."""
        period_s = max(self._period_s * (SELDOM_BEATS if device in self.seldom else 1), self._clock.speed)
        pace = self._reads.paces[device]
        return POLLS_A_READING_LASTS * period_s + 2 * (pace.refresh_s + pace.response_s)

    def _follow_plant(self, now_s: float) -> None:
        """A device that stays keeps its place, and so its beat."""
        self._watched = self._context.plant.watched_by_device()
        devices, known = self._context.plant.devices, set(chain(*self.groups))
        for device in known - devices.keys():
            for part in (self._health.unreachable, self._health.polled_s, self._delivered_s, self._reads.paces):
                part.pop(device, None)
        self.groups = [[device for device in group if device in devices] for group in self.groups]
        for device in (device for device in devices if device not in known):
            if not self.groups or len(self.groups[-1]) == GROUP_SIZE:
                self.groups.append([])
            self.groups[-1].append(device)
        self._gap_s = min(self._period_s / max(len(self.groups), 1), GROUP_GAP_S * self._clock.speed)
        self._batch_s = min((len(self.groups) - 1) * self._gap_s / 2, LONGEST_BATCH_S * self._clock.speed)
        for group in range(len(self._beats), len(self.groups)):
            self._first_beats_s.append(self.started_s + group * self._gap_s)
            self._beats.append(max(math.ceil((now_s - self._first_beats_s[-1]) / self._period_s), 0))
            self._owner.run(("beat", group), partial(self._beat, group), self.next_beat_s(group) - now_s)

    def _beat(self, group: int) -> float:
        now_s = self._clock.now_s()
        missed_beats = max(int((now_s - self.next_beat_s(group)) / self._period_s), 0)
        self._beats[group] += 1 + missed_beats
        resting = self.seldom if self._beats[group] % SELDOM_BEATS > missed_beats else self.idle
        for device in (device for device in self.groups[group] if device not in resting):
            self.skipped_polls += missed_beats + (not self._take_turn(device, now_s))
        return self.next_beat_s(group) - now_s

    def _take_turn(self, device: str, now_s: float) -> bool:
        if self._owner.is_running(("poll", device)):
            if self._context.fleet[device].open_writes or self._reads.is_held_back(device):
                self._asked_s[device] = now_s
            silent_s, pace = now_s - self._asked_s[device], self._reads.paces[device]
            usual_s = pace.response_s if pace.first_read_s < now_s else FIRST_REPLY_S * self._clock.speed / SILENT_POLLS
            is_silent = silent_s >= SILENT_POLLS * max(self._period_s, self._clock.speed, usual_s)
            if is_silent and device not in self._health.unreachable:
                self._note(device, f"{device} has not answered for {silent_s:.0f} s")
                self._unexplained.add(device)
            return False
        # More readings would only wait behind those that have not been scored yet.
        last_s = self._delivered_s.get(device, -math.inf)
        is_recent = now_s - last_s < PERIODS_WAITED_FOR_SCORING * self._period_s
        if is_recent and self._health.polled_s.get(device, -math.inf) < last_s:
            return False
        self._asked_s[device] = now_s
        self._owner.run(("poll", device), partial(self._poll, device, Urgency.POLL))
        return True

    async def _poll(self, device: str, urgency: Urgency, again_s: float = SECOND_LOOK_S) -> None:
        can_wait_s = min(self._gap_s, self._batch_s) if urgency is Urgency.POLL else 0
        try:
            read = await result_of(self._reads.begin(device, urgency, partial(self._notified, device), can_wait_s))
        except ForelightError as error:
            self._note(device, str(error))
            return
        assert read.polled_s is not None
        self.polls += 1
        self._note(device, None)
        if urgency is Urgency.POLL:
            self._delivered_s[device] = read.polled_s
            self.deliver(read, self._batch_s)
        else:
            # It comes after the alarm that asked for it, even if the clock cannot tell them apart.
            self.deliver(read._replace(polled_s=math.nextafter(read.polled_s, math.inf)), 0)
        # A counter gives a BER only between two readings in one bin, and the next poll may be in the next bin.
        watched = (reading for reading in read.readings if reading.subject in self._health.watching)
        if again_s < self._period_s / 2 and any(reading.measured_s == -math.inf for reading in watched):
            self._owner.run(("second look", device), partial(self._poll, device, Urgency.POLL, 2 * again_s), again_s)

    def _notified(self, device: str, reading: Reading) -> None:
        """On the transport's thread."""
        now_s = self._clock.monotonic_s()
        self._owner.post(partial(self.deliver, Read(device, [reading], now_s, now_s), 0))

    def _note(self, device: str, problem: str | None) -> None:
        """A login or a call may fail long after the silence was reported, and only that failure tells the cause."""
        if device not in self._context.plant.devices:
            return
        before = self._health.unreachable.pop(device, None)
        if problem:
            self._health.unreachable[device] = problem
            if before is None or device in self._unexplained:
                facts = {"reason": problem, "services": self._watched.get(device)}
                self._context.events.emit("device.lost", self._clock.now_s(), device, **facts)
        elif before:
            self._context.events.emit("device.back", self._clock.now_s(), device)
        self._unexplained.discard(device)
        if problem != before:
            self.on_change()
