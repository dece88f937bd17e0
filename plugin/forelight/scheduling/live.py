"""Jobs in real time: APScheduler keeps the timers, and a thread pool does the work."""

import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import partial
from threading import Condition
from typing import Any

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler

from forelight.clock import SteadyClock
from forelight.scheduling import RETRY_AFTER_ERROR_S, Job, Result, Scheduler, Urgency
from forelight.scheduling.agenda import Agenda
from forelight.scheduling.load import LoadPolicy
from forelight.scheduling.waiting import fulfil

MOST_THREADS = 16_384
"""They start only when needed. Each hung device may hold a few, and must hold up no other."""
_CLOCK_STEP_S = 0.05
_TIMER_SLACK_S = 0.001  # A job may wait this much longer for a timer that is already set.
_urgency: ContextVar[Urgency | None] = ContextVar("urgency", default=None)


class _OnTheSpot(DebugExecutor):  # type: ignore[misc]
    """A timer only hands its job to the pool, so it needs no thread of its own."""

    def submit_job(self, job: Any, run_times: object) -> None:
        """APScheduler's own keeps, for ever, a count for each job that ends before it has been counted."""
        job.func(*job.args)


class _SteadyTimers(BackgroundScheduler):  # type: ignore[misc]
    """APScheduler follows the wall clock. This one sets its timers again whenever that clock has stepped."""

    def __init__(self) -> None:
        super().__init__(executors={"default": _OnTheSpot()}, timezone=UTC)
        self._offset_s = time.time() - time.monotonic()

    def call_at(self, due_monotonic_s: float, call: Callable[[float], None]) -> None:
        self.add_job(call, "date", run_date=_wall_time(due_monotonic_s), args=(due_monotonic_s,), name="timer")

    def _process_jobs(self) -> Any:
        offset_s = time.time() - time.monotonic()
        try:
            if abs(offset_s - self._offset_s) > _CLOCK_STEP_S:
                self._offset_s = offset_s
                for job in self.get_jobs():
                    job.reschedule("date", run_date=_wall_time(job.args[0]))
            return super()._process_jobs()
        except JobLookupError:
            # A shutdown hides the jobs before it takes the lock, even from a timer that is just firing.
            if self.running:
                raise
            return None


def _wall_time(monotonic_s: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=monotonic_s - time.monotonic())


class LiveScheduler(Scheduler):
    clock: SteadyClock

    def __init__(self, clock: SteadyClock, on_error: Callable[[Hashable, Exception], None]) -> None:
        self.clock = clock
        self._on_error = on_error
        self._pool = ThreadPoolExecutor(MOST_THREADS, "forelight")
        self._changed = Condition()
        self._agenda: Agenda[Job] = Agenda()
        self._load: LoadPolicy[Callable[[], None]] = LoadPolicy(time.monotonic(), time.process_time, clock.speed)
        self._timers_s: set[float] = set()
        self._at_work = 0
        self._is_stopped = False
        self._timers = _SteadyTimers()
        self._timers.start()

    def run(self, key: Hashable, job: Job, delay_s: float = 0.0) -> None:
        with self._changed:
            self._agenda.add(key, job, time.monotonic() + delay_s / self.clock.speed)
        self._dispatch()

    def start(self, call: Callable[[], Result], urgency: Urgency | None = None) -> Future[Result]:
        outcome: Future[Result] = Future()
        with self._changed:
            if urgency is None:
                self._submit(partial(fulfil, outcome, call), _urgency.get())
                return outcome
            self._load.add(partial(fulfil, outcome, call), urgency, time.monotonic())
        self._dispatch()
        return outcome

    def report(self, key: Hashable, error: Exception) -> None:
        self._on_error(key, error)

    def stop(self, timeout_s: float) -> None:
        """Start nothing new, and give what has begun `timeout_s` to end."""
        with self._changed:
            if self._is_stopped:
                return
            self._is_stopped = True
            self._changed.wait_for(lambda: not self._at_work, timeout_s)
        self._timers.shutdown()
        self._pool.shutdown(wait=False)

    def _dispatch(self, timer_s: float = math.inf) -> None:
        with self._changed:
            if self._is_stopped:
                return
            now_s = time.monotonic()
            while due := self._agenda.take(now_s):
                self._submit(partial(self._run_job, *due), None)
            for call, urgency in self._load.admit(now_s, now_s - timer_s):
                self._submit(call, urgency)
            self._timers_s.discard(timer_s)
            due_s = min(self._agenda.next_due_s(), now_s + self._load.look_again_s)
            if due_s + _TIMER_SLACK_S >= min(self._timers_s, default=math.inf):
                return
            self._timers_s.add(due_s)
        # APScheduler calls back while it holds its own lock, so ours must be free by now.
        self._timers.call_at(due_s, self._dispatch)

    def _submit(self, call: Callable[[], None], urgency: Urgency | None) -> None:
        self._pool.submit(self._work, call, urgency)
        self._at_work += 1

    def _work(self, call: Callable[[], None], urgency: Urgency | None) -> None:
        _urgency.set(urgency)
        began_cpu_s = time.thread_time()
        try:
            call()
        finally:
            with self._changed:
                if urgency is not None:
                    self._load.finish(call, urgency, time.monotonic(), time.thread_time() - began_cpu_s)
                self._at_work -= 1
                if self._is_stopped:
                    self._changed.notify_all()
            if urgency is None or self._load.look_again_s < math.inf:
                self._dispatch()

    def _run_job(self, key: Hashable, job: Job) -> None:
        try:
            delay_s = job()
        except Exception as error:
            delay_s = RETRY_AFTER_ERROR_S
            self.report(key, error)
        with self._changed:
            self._agenda.finish(key, job, time.monotonic(), delay_s and delay_s / self.clock.speed)
