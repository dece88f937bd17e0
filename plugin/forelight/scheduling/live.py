"""Jobs in real time: APScheduler keeps the timers, and a thread pool does the work."""

import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from datetime import UTC, datetime, timedelta
from threading import Condition
from typing import Any

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from forelight.clock import SteadyClock
from forelight.scheduling import Item, Job, Result
from forelight.scheduling.convoy import Convoy
from forelight.scheduling.memory import SWEEP_S, sweep, sweep_young, tune_memory

RETRY_AFTER_ERROR_S = 2.0
CONVOY_PATIENCE_S = 0.2
_CLOCK_STEP_S = 0.05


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

    def call_at(self, due_monotonic_s: float, call: Callable[..., None], *arguments: object) -> None:
        run_date = _wall_time(due_monotonic_s)
        self.add_job(call, "date", run_date=run_date, args=(due_monotonic_s, *arguments), name="timer")

    def _process_jobs(self) -> Any:
        offset_s = time.time() - time.monotonic()
        if abs(offset_s - self._offset_s) > _CLOCK_STEP_S:
            self._offset_s = offset_s
            for job in self.get_jobs():
                job.reschedule("date", run_date=_wall_time(job.args[0]))
        return super()._process_jobs()


def _wall_time(monotonic_s: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=monotonic_s - time.monotonic())


class LiveScheduler:
    def __init__(self, clock: SteadyClock, max_threads: int, on_error: Callable[[Hashable, Exception], None]) -> None:
        """Threads start only when needed. Allow one for each device, so that hung devices hold up no others."""
        tune_memory()
        self.clock = clock
        self.convoy = Convoy(CONVOY_PATIENCE_S)
        self._on_error = on_error
        self._jobs = ThreadPoolExecutor(max_threads, "forelight-job")
        self._calls = ThreadPoolExecutor(max_threads, "forelight-call")
        self._started = ThreadPoolExecutor(2 * max_threads, "forelight-device")
        self._changed = Condition()
        self._running: set[Hashable] = set()
        self._again: dict[Hashable, Job] = {}
        self._due_monotonic_s: dict[Hashable, float] = {}
        self._stopped = False
        self._timers = _SteadyTimers()
        self._timers.start()
        self.run("sweep", sweep, SWEEP_S)
        self.run("young sweep", sweep_young)

    def run(self, key: Hashable, job: Job, delay_s: float = 0.0) -> None:
        due_s = time.monotonic() + delay_s / self.clock.speed
        with self._changed:
            if self._stopped or due_s >= self._due_monotonic_s.get(key, float("inf")):
                return
            if delay_s <= 0:
                self._start(key, job)
                return
            self._due_monotonic_s[key] = due_s
        self._timers.call_at(due_s, self._on_timer, key, job)

    def is_running(self, key: Hashable) -> bool:
        return key in self._running

    def start(self, call: Callable[[], None]) -> None:
        self._started.submit(call)

    def map(self, call: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        others = [self._calls.submit(copy_context().run, call, item) for item in items[1:]]
        try:
            first = [call(item) for item in items[:1]]
        finally:
            wait(others)
        return first + [other.result() for other in others]

    def stop(self, timeout_s: float) -> None:
        """Start nothing more, and give what runs `timeout_s` to end."""
        with self._changed:
            if self._stopped:
                return
            self._stopped = True
            self._changed.wait_for(lambda: not self._running, timeout_s)
        self._timers.shutdown()
        for pool in (self._jobs, self._calls, self._started):
            pool.shutdown(wait=False)

    def _on_timer(self, due_s: float, key: Hashable, job: Job) -> None:
        with self._changed:
            if self._stopped or self._due_monotonic_s.get(key) != due_s:
                return
            if time.monotonic() >= due_s:
                self._start(key, job)
                return
        self._timers.call_at(due_s, self._on_timer, key, job)

    def _start(self, key: Hashable, job: Job) -> None:
        self._due_monotonic_s.pop(key, None)
        if key in self._running:
            self._again[key] = job
        else:
            self._running.add(key)
            self._jobs.submit(self._work, key, job)

    def _work(self, key: Hashable, job: Job) -> None:
        try:
            delay_s = job()
        except Exception as error:
            delay_s = RETRY_AFTER_ERROR_S
            self._on_error(key, error)
        with self._changed:
            self._running.discard(key)
            self._changed.notify_all()
            again = self._again.pop(key, None)
        if again:
            self.run(key, again)
        elif delay_s is not None:
            self.run(key, job, delay_s)
