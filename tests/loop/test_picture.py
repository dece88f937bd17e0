"""No screen gives a false all-clear."""

import math
from functools import partial
from itertools import count

import pytest

from forelight.control import Control
from forelight.emulator.faults import FibreCut, Flapping, HiddenLoss, LockLoss
from forelight.restoration.responder import Responder
from rings import DETOUR, service


def test_a_healthy_service_is_shown_with_the_age_of_its_reading(ring):
    row = ring(poll_period_s=5).row()
    assert row["state"] == "healthy"
    assert 0 <= row["reading_age_s"] <= 10


def test_an_adoption_does_not_have_the_picture_painted_again(ring):
    loop, changes = ring().loop, []
    loop.watch.on_change = lambda: changes.append(None)
    (state,) = loop.records.services.values()
    loop.watch.follow(state.model_copy(update={"working": state.working.adopted(())}))
    assert not changes
    loop.watch.follow(state.model_copy(update={"working": state.working.model_copy(update={"name": "moved"})}))
    assert changes


@pytest.mark.parametrize(
    ("release", "habit"), [("18.0", "refresh_s"), ("openconfig", "refresh_s"), ("7.1", "counter_refresh_s")]
)
def test_frozen_measurements_are_shown_as_stale(ring, release, habit):
    run = ring(release=release, autonomy="observe")
    habits = run.devices["XPDR-B"].habits
    setattr(habits, habit, math.inf)
    run.run_for(30)
    assert (run.row()["state"], run.row()["margin_db"]) == ("stale", None)
    assert run.row()["reading_age_s"] > 25
    assert [one["subject"] for one in run.seen("reading.stale")] == ["XPDR-B"]
    setattr(habits, habit, 0)
    run.run_for(10)
    assert run.row()["state"] == "healthy"
    assert [one["subject"] for one in run.seen("reading.fresh")] == ["XPDR-B"]


@pytest.mark.parametrize("how", ["dead", "hung"])
def test_the_last_reading_of_a_silent_device_counts_for_nothing(ring, how):
    run = ring()
    setattr(run.devices["XPDR-B"], how, True)
    run.run_for(15)
    assert (run.row()["state"], run.row()["margin_db"]) == ("stale", None)


@pytest.mark.parametrize("habits", [{"refresh_s": 30}, {"counter_refresh_s": 10}, {"request_s": 0.3}], ids=str)
def test_a_slow_device_is_not_stale_once_its_pace_is_known(ring, habits):
    run = ring(release="7.1", habits=habits, poll_period_s=2, warm_up_s=150)
    run.events.clear()
    run.run_for(200)
    assert run.row()["state"] == "healthy"
    assert not run.events


@pytest.mark.parametrize("ber", [0, 0.5])
@pytest.mark.parametrize("release", ["18.0", "7.1", "openconfig"])
def test_light_without_lock_is_a_loss_of_signal(ring, release, ber):
    run = ring(release=release, autonomy="observe")
    run.lab.inject(LockLoss(port=run.state().working.ports[1].subject, ber=ber))
    run.run_for(30)
    assert run.seen("alarm.confirmed", kind="loss-of-signal")
    assert (run.row()["state"], run.row()["margin_db"]) == ("down", None)


def test_one_burst_of_lost_blocks_is_no_alarm_and_a_second_is(ring):
    run = ring(autonomy="observe")
    run.lab.inject(Flapping(place="A-B", db=22, on_s=2, off_s=60, for_s=100))
    run.run_for(50)
    assert not run.seen("alarm.confirmed")
    run.run_for(400)
    assert "confirmed errored" in run.row()["alarms"]
    run.run_for(300)
    assert run.seen("alarm.cleared", kind="errored")
    assert run.row()["state"] == "healthy"


def test_a_lit_standby_that_fails_is_reported(ring):
    run = ring(service(standby="lit"))
    run.lab.inject(FibreCut(place="A-C"))
    run.run_for(10)
    assert run.seen("alarm.confirmed", kind="loss-of-signal", standby=True)
    assert run.row()["state"] == "unprotected"
    assert run.row()["alarms"] == ["confirmed loss-of-signal on the standby"]


def test_the_route_shown_follows_a_selector_that_acts_alone_during_a_pause(ring):
    run = ring(service(standby="lit"))
    run.control.pause("tester")
    run.lab.inject(FibreCut(place="A-B"))
    run.run_for(15)
    assert tuple(run.row()["route"]) == run.route() == DETOUR


def test_news_is_shown_at_once_however_long_the_whole_picture_takes(ring, monkeypatch):
    run = ring(service(), service("other", route=DETOUR), autonomy="observe")
    monkeypatch.setattr(run.clock, "thread_cpu_s", partial(next, count()))
    run.run_for(3)
    run.lab.inject(FibreCut(place="A-B", for_s=5))
    run.run_for(2)
    assert (run.row()["state"], run.row("other")["state"]) == ("down", "healthy")
    run.run_for(6)
    assert run.row()["state"] == "healthy"


def test_a_switch_that_is_forced_onto_a_dark_port_is_not_shown_as_healthy(ring):
    run = ring(release="openconfig")
    switch = run.devices["OPS-A"]
    switch.operator_command("svc-1", "force", switch.selectors["svc-1"].members[1].name)
    run.run_for(15)
    assert (run.witness.is_up("svc-1"), run.row()["state"], run.row()["margin_db"]) == (False, "unknown", None)


def test_the_autonomy_shown_is_the_running_loops(ring):
    run = ring(autonomy="act")
    edited = run.config.model_copy(update={"autonomy": "observe"})
    assert Control(edited, run.control.store, run.control.journal, run.clock).overview()["autonomy"] == "act"


def test_a_picture_that_cannot_be_renewed_is_said_to_be_old(ring):
    run = ring()
    assert run.control.overview()["problem"] is None
    run.database.rows("PRAGMA query_only = ON")
    run.lab.inject(HiddenLoss(place="A-B", db=22, at_s=5))
    run.run_for(20)
    assert "its picture is" in run.control.overview()["problem"]
    assert (run.row()["state"], run.row()["margin_db"]) == ("stale", None)


def test_a_loop_that_cannot_decide_says_so_and_gives_up_the_lead(ring, monkeypatch):
    run, resignations = ring(), []
    monkeypatch.setattr(run.loop.records.store, "resign", lambda: resignations.append(run.clock.now_s()))
    with monkeypatch.context() as broken:
        broken.setattr(Responder, "forget_all_but", lambda *_: 1 / 0)
        broken.setattr(run.scheduler, "report", lambda *_: None)
        run.control.resume()
        run.run_for(25)
    assert "it cannot decide" in run.loop.problem
    assert resignations
    assert run.reroute().status.phase == "completed"
    assert run.loop.problem is None
