"""A device's measurements, as a subscription keeps them. A poll takes the latest, and sends nothing."""

import math
import threading
from collections import deque
from collections.abc import Callable
from functools import lru_cache

from forelight.clock import Clock
from forelight.errors import QuietError, RefusedError, UnreachableError
from forelight.gnmi.channel import StatusError
from forelight.gnmi.paths import Path
from forelight.gnmi.requests import Requests
from forelight.gnmi.subtrees import filter_paths
from forelight.gnmi.view import View, is_alarm
from forelight.netconf import openconfig_pm
from forelight.netconf.gauges import Poll
from forelight.netconf.session import BackOff
from forelight.netconf.xml import parse

USUAL_SAMPLES_S = (1.0, 10.0)
"""Many routers refuse to sample their optics more often than the second."""
QUIET_SAMPLES = 3
LEAF_LASTS_SAMPLES = 2.5
LONGEST_LAG_S = 30.0
_CLOCK_DRIFT = 1e-3

Intervals = list[tuple[Path, float | None]]


class GnmiFeed:
    """One caller at a time."""

    def __init__(self, requests: Requests, capabilities: tuple[str, ...], clock: Clock) -> None:
        self._requests, self._clock = requests, clock
        hello = " ".join(capabilities)
        self._paths = _paths("".join(part for name, part in openconfig_pm.DIALECT.filters.items() if name in hello))
        given_s = requests.settings.sample_s
        self._samples_s = (given_s,) if given_s else USUAL_SAMPLES_S
        self._intervals: Intervals = [(path, self._choices_s(path)[0]) for path in self._paths]
        self._view = View(requests.settings.origin)
        self._stream: _Stream | None = None
        self._back_off, self._refusal = BackOff(clock), ""

    def poll(self, on_dark: Callable[[str], None]) -> Poll:
        try:
            return self._streamed(on_dark) if self._requests.settings.subscribe and self._paths else self._asked()
        except StatusError as error:
            raise (UnreachableError if error.is_no_answer else RefusedError)(str(error)) from None

    def _asked(self) -> Poll:
        sent_s = self._clock.now_s()
        if self._paths:
            self._view.latest.take_whole(self._requests.get(self._paths, self._requests.timeout_s)())
        else:
            self._requests.capabilities()
        return self._view.poll(self._view.leaves(), sent_s)

    def _streamed(self, on_dark: Callable[[str], None]) -> Poll:
        if self._stream is None or self._stream.has_ended:
            self._stream = self._subscribe(on_dark)
            self._back_off.reset()
        stream = self._stream
        if not stream.has_samples:
            self._requests.capabilities()  # With nothing to sample, silence tells nothing.
        elif quiet_s := self._overdue_s(stream):
            is_hopeless = quiet_s > max(self._requests.timeout_s, 1.5 * USUAL_SAMPLES_S[-1])
            raise (UnreachableError if is_hopeless else QuietError)(f"its stream has been quiet for {quiet_s:.0f} s")
        return stream.poll()

    def _overdue_s(self, stream: "_Stream") -> float:
        """For how long it has been quiet, if that is too long."""
        quiet_since_s = self._clock.now_s() - QUIET_SAMPLES * stream.period_s * self._clock.speed
        if stream.heard_s < quiet_since_s:
            self._requests.channel.catch_up()  # Short of CPU, it may be we who are late.
        return (self._clock.now_s() - stream.heard_s) / self._clock.speed if stream.heard_s < quiet_since_s else 0

    def _subscribe(self, on_dark: Callable[[str], None]) -> "_Stream":
        """One path or interval that a device will not have fails the whole request. Each is then tried alone."""
        if self._back_off.waiting:
            raise RefusedError(self._refusal)
        try:
            try:
                return self._open(self._intervals, on_dark)
            except StatusError as error:
                taken = [one for path in self._paths for one in self._try(path)] if error.is_about_the_path else []
                if all(is_alarm(path) for path, _ in taken):
                    raise
            self._intervals = taken
            return self._open(taken, on_dark)
        except StatusError as error:
            if error.is_no_answer:
                raise
            self._back_off.fail()
            self._refusal = f"Subscribe gave {error}"
            raise RefusedError(self._refusal) from None

    def _try(self, path: Path) -> Intervals:
        for interval_s in self._choices_s(path):
            try:
                self._open([(path, interval_s)], lambda _: None).cancel()
                return [(path, interval_s)]
            except StatusError as error:
                if not error.is_about_the_path:
                    raise
        return []

    def _choices_s(self, path: Path) -> tuple[float | None, ...]:
        return (None, *self._samples_s) if is_alarm(path) else self._samples_s

    def _open(self, intervals: Intervals, on_dark: Callable[[str], None]) -> "_Stream":
        period_s = max(interval_s or 0 for _, interval_s in intervals)
        stream = _Stream(View(self._requests.settings.origin), self._clock, period_s, on_dark)
        request, channel = self._requests.subscription(intervals), self._requests.channel
        stream.cancel = channel.subscribe(request, stream.take, stream.end, self._requests.timeout_s)
        return stream


class _Stream:
    """Periods are in real seconds, as the device was asked for them."""

    def __init__(self, view: View, clock: Clock, period_s: float, on_dark: Callable[[str], None]) -> None:
        self.cancel: Callable[[], None] = lambda: None
        self.has_ended = self.has_samples = False
        self.period_s = self._least_period_s = max(period_s, USUAL_SAMPLES_S[0])
        """As asked for, or as the device has shown: some take any interval, and keep their own."""
        self.heard_s = self._polled_s = clock.now_s()
        self._view, self._clock, self._on_dark, self._asked_s = view, clock, on_dark, period_s
        self._lock = threading.Lock()
        self._is_synced = False
        self._news_s = self.heard_s
        """When the first sample came that no poll has taken."""
        self._lag = _Lag()
        self._gaps_s: deque[float] = deque(maxlen=3)
        self._unswept_s = 0.0
        self._dark: set[str] = set()

    def take(self, message: bytes) -> bool:
        view, darkened = self._view, list[str]()
        with self._lock:
            slots = view.latest.take_streamed(message)
            if slots is None:
                self._is_synced, self.heard_s, self._dark = True, self._clock.now_s(), view.alarmed()
                return True
            alarm_slots = view.alarm_slots()
            if slots and not (alarm_slots and alarm_slots.issuperset(slots)):
                self._note_sample()
            if self._is_synced and alarm_slots and not alarm_slots.isdisjoint(slots):
                before, self._dark = self._dark, view.alarmed()
                darkened = view.lines_of(self._dark - before)
        for line in darkened:
            self._on_dark(line)
        return False

    def end(self, _cause: Exception) -> None:
        """The next poll subscribes again, and so finds the cause if it lasts."""
        self.has_ended = True

    def poll(self) -> Poll:
        """Its time is when the values came, lest a reading from before a switch pass for a later one."""
        with self._lock:
            if not self.has_samples:
                self._polled_s = self._clock.now_s()
            elif self._news_s <= self.heard_s:
                self._polled_s = max(self._news_s, self.heard_s - self._asked_s * self._clock.speed)
                self._polled_s -= self._lag.behind_s
            self._news_s = math.inf
            # A new layout takes long to work out, and the thread that would wait for it serves all devices.
            leaves = self._view.leaves()
        return self._view.poll(leaves, self._polled_s)

    def _note_sample(self) -> None:
        now_s = self._clock.now_s()
        gap_s, self.heard_s, self.has_samples = (now_s - self.heard_s) / self._clock.speed, now_s, True
        if now_s < self._news_s:
            self._news_s = now_s
        if not self._is_synced:
            return
        self._lag.note(self._view.latest.stamp_ns / 1e9, now_s)
        if self._lag.behind_s > max(LONGEST_LAG_S, QUIET_SAMPLES * self.period_s) * self._clock.speed:
            raise UnreachableError("its stream has fallen behind")
        if gap_s > self._least_period_s / 2:
            self._gaps_s.append(gap_s)
            self.period_s = max(self._least_period_s, min(self._gaps_s))
        # A device may stop sending a leaf without deleting it, as with the BER of a receiver that has lost its lock.
        self._unswept_s += min(gap_s, self.period_s)
        if self._unswept_s > LEAF_LASTS_SAMPLES * self.period_s:
            self._unswept_s = 0
            self._view.expire_measurements()


class _Lag:
    """How much longer the last sample took to arrive than the quickest. The device's clock need not be right."""

    def __init__(self) -> None:
        self.behind_s = self._stamp_s = 0.0
        self._least_s = math.inf

    def note(self, stamp_s: float, now_s: float) -> None:
        if stamp_s != self._stamp_s:
            step_s, delay_s, self._stamp_s = stamp_s - self._stamp_s, now_s - stamp_s, stamp_s
            self._least_s = min(delay_s, self._least_s + _CLOCK_DRIFT * step_s) if step_s > 0 else delay_s
            self.behind_s = delay_s - self._least_s


@lru_cache
def _paths(filter_xml: str) -> list[Path]:
    return filter_paths(parse(f"<filter>{filter_xml}</filter>".encode()))
