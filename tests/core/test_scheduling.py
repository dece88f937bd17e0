import gc
import threading
import time
import tracemalloc
from datetime import datetime, timedelta
from functools import partial

import pytest
from apscheduler.schedulers import base as apscheduler_base

from forelight.clock import SteadyClock, VirtualClock
from forelight.errors import DeviceError
from forelight.scheduling import live
from forelight.scheduling.owner import Owner
from forelight.scheduling.virtual import VirtualScheduler
from forelight.scheduling.waiting import sleep_until

PATIENCE_S = 20


@pytest.fixture
def scheduler():
    errors = []
    scheduler = live.LiveScheduler(SteadyClock(), lambda key, error: errors.append(error))
    scheduler.errors = errors
    yield scheduler
    scheduler.stop(1)


@pytest.fixture
def step_wall_clock(monkeypatch):
    offset_s, real_time = [0.0], time.time

    class Stepped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(seconds=offset_s[0])

    monkeypatch.setattr(time, "time", lambda: real_time() + offset_s[0])
    for module in (live, apscheduler_base):
        monkeypatch.setattr(module, "datetime", Stepped)
    return lambda seconds: offset_s.__setitem__(0, seconds)


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_timers_neither_stall_nor_flood_when_the_wall_clock_steps(scheduler, step_wall_clock, step_s):
    soon, much_later = threading.Event(), threading.Event()
    before_s = scheduler.clock.now_s()
    scheduler.run("soon", soon.set, 0.2)
    scheduler.run("much later", much_later.set, 600)
    step_wall_clock(step_s)
    assert soon.wait(PATIENCE_S)
    assert not much_later.is_set()
    assert 0 < scheduler.clock.now_s() - before_s < 600


def test_a_job_never_overlaps_itself_and_no_wake_up_is_lost(scheduler):
    entered, release, runs = threading.Semaphore(0), threading.Event(), []

    def job():
        runs.append(True)
        entered.release()
        release.wait(PATIENCE_S)

    scheduler.run("job", job)
    assert entered.acquire(timeout=PATIENCE_S)
    for _ in range(5):
        scheduler.run("job", job)
    assert runs == [True]
    release.set()
    assert entered.acquire(timeout=PATIENCE_S)
    scheduler.stop(PATIENCE_S)
    assert runs == [True, True]


def test_a_host_that_embeds_the_loop_keeps_its_own_collector_settings():
    before = gc.get_threshold()
    live.LiveScheduler(SteadyClock(), print).stop(1)
    assert gc.get_threshold() == before


def test_slow_workers_overlap_on_the_virtual_clock():
    scheduler, ended_s = VirtualScheduler(clock := VirtualClock()), []
    scheduler.run(
        "all", lambda: ended_s.extend(scheduler.map(lambda s: sleep_until(clock, s) or clock.now_s(), [3, 1, 2]))
    )
    scheduler.run_for(10)
    assert ended_s == [3, 1, 2]


def test_a_seed_draws_the_order_in_which_workers_finish():
    def order(seed):
        scheduler, ended = VirtualScheduler(VirtualClock(), seed=seed), []
        scheduler.run("all", lambda: scheduler.map(ended.append, range(6)) and None)
        scheduler.run_for(1)
        return tuple(ended)

    assert order(None) == tuple(range(6))
    assert order(1) == order(1) != order(2)


def test_the_owner_s_tasks_run_one_at_a_time_and_survive_an_error(scheduler):
    owner, inside, overlaps, failures = Owner(scheduler), [], [], iter([ValueError("once")])

    async def task(number):
        for _ in range(20):
            inside.append(number)
            time.sleep(0.0002)
            overlaps.extend(inside[1:])
            inside.clear()
            assert await owner.call(None, abs, -number) == number

    def fail_once():
        for error in failures:
            raise error

    owner.run("failing", fail_once)
    owner.release()
    answers = [owner.ask(partial(task, number)) for number in range(8)]
    assert [answer.result(PATIENCE_S) for answer in answers] == [None] * 8
    assert (overlaps, list(map(str, scheduler.errors))) == ([], ["once"])


@pytest.mark.parametrize("kind", ["live", "virtual"])
def test_map_lets_every_call_end_before_it_raises(scheduler, kind):
    done = []

    def call(number):
        if number == 0:
            raise DeviceError("the first one fails")
        done.append(number)

    with pytest.raises(DeviceError):
        (scheduler if kind == "live" else VirtualScheduler(VirtualClock())).map(call, range(4))
    assert sorted(done) == [1, 2, 3]


def test_timers_leave_nothing_behind(scheduler):
    def tick(times):
        waits_s, done = iter([0.001] * times), threading.Event()
        scheduler.run("tick", lambda: next(waits_s, None) or done.set())
        assert done.wait(PATIENCE_S)
        gc.collect()
        return len(tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/uuid.py")]).traces)

    tracemalloc.start()
    try:
        assert tick(200) < 20, "the ids of past timers are kept"
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_timer_may_be_firing_while_the_timers_shut_down():
    timers, has_fired = live._SteadyTimers(), threading.Event()

    def fire(_):
        has_fired.set()
        while timers.running:
            time.sleep(0.001)

    timers.start()
    timers.call_at(time.monotonic(), fire)
    assert has_fired.wait(PATIENCE_S)
    timers.shutdown()
    assert not timers.running
