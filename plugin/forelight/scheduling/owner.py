"""The decision job: the one owner of the loop's state.

Its tasks take turns, and lose theirs only at an `await`. They do no I/O: each hands a call with immutable arguments to
a worker, whose result comes back through the inbox. So nothing that they share needs a lock.
"""

import math
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable
from concurrent.futures import Future
from functools import partial
from types import coroutine
from typing import Any

from forelight.errors import WritesStoppedError
from forelight.scheduling import RETRY_AFTER_ERROR_S, Result, Scheduler, Urgency
from forelight.scheduling.agenda import Agenda

Task = Callable[[], Awaitable[float | None] | float | None]
"""Like a job, it returns the seconds until it next wants to run."""


@coroutine
def result_of(future: Future[Result]) -> Generator[Future[Result], None, Result]:
    if not future.done():
        yield future
    return future.result()


class Owner:
    def __init__(self, scheduler: Scheduler) -> None:
        self.clock = scheduler.clock
        self.busy_since_s = math.inf
        """On the monotonic clock."""
        self.map = scheduler.map
        """For a worker's own use."""
        self._scheduler = scheduler
        self._inbox: deque[Callable[[], object]] = deque()
        self._agenda: Agenda[Task] = Agenda()
        self._suspended: set[object] = set()
        """Kept here, so that Python does not close a task from inside when a loop is thrown away."""
        self._is_asleep = False

    def post(self, call: Callable[[], object], can_wait_s: float = 0.0) -> None:
        """Have the owner make this call. Other threads may only use this and `ask`."""
        self._inbox.append(call)
        if self._is_asleep:
            self._is_asleep = can_wait_s > 0
            self._scheduler.run(self, self._work, can_wait_s)

    def release(self) -> None:
        """Until this is called, the state belongs to the thread that is building it."""
        self._scheduler.run(self, self._work)

    def ask(self, question: Callable[[], Awaitable[Result]]) -> Future[Result]:
        answer: Future[Result] = Future()

        async def task() -> None:
            try:
                answer.set_result(await question())
            except Exception as error:
                answer.set_exception(error)

        self.post(partial(self.run, answer, task))
        return answer

    def run(self, key: Hashable, task: Task, delay_s: float = 0.0) -> None:
        """Tasks of one key never overlap: one asked for meanwhile runs afterwards."""
        self._agenda.add(key, task, self.clock.now_s() + delay_s)

    def is_running(self, key: Hashable) -> bool:
        return key in self._agenda.running

    def start(self, urgency: Urgency | None, call: Callable[..., Result], *arguments: object) -> Future[Result]:
        return self._scheduler.start(partial(call, *arguments), urgency)

    async def call(self, urgency: Urgency | None, call: Callable[..., Result], *arguments: object) -> Result:
        return await result_of(self.start(urgency, call, *arguments))

    def _work(self) -> None:
        self._is_asleep = False
        try:
            while True:
                self.busy_since_s = self.clock.monotonic_s()
                if self._inbox:
                    self._inbox.popleft()()
                elif due := self._agenda.take(self.clock.now_s() + 1e-9):
                    self._advance(self._perform(*due))
                else:
                    return
        finally:
            # Asleep before the last look at the inbox, so that whoever posts after that look wakes it.
            self.busy_since_s, self._is_asleep = math.inf, True
            delay_s = 0 if self._inbox else self._agenda.next_due_s() - self.clock.now_s()
            self._scheduler.run(self, self._work, max(delay_s, 0))

    async def _perform(self, key: Hashable, task: Task) -> None:
        delay_s: float | None = RETRY_AFTER_ERROR_S
        try:
            outcome = task()
            delay_s = await outcome if isinstance(outcome, Awaitable) else outcome
        except WritesStoppedError:
            pass  # The lead is lost, which the task that follows the store deals with.
        except Exception as error:
            self._scheduler.report(key, error)
        finally:
            self._agenda.finish(key, task, self.clock.now_s(), delay_s)

    def _advance(self, steps: Coroutine[Future[Any], None, None]) -> None:
        self._suspended.discard(steps)
        try:
            awaited = steps.send(None)
        except StopIteration:
            return
        self._suspended.add(steps)
        awaited.add_done_callback(lambda _: self.post(partial(self._advance, steps)))
