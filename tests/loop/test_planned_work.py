"""Planned work, judged by the emulator's witness."""

from datetime import UTC, datetime

import pytest

from forelight.clock import VirtualClock
from forelight.emulator.changes import ShutDown
from forelight.emulator.faults import AmplifierDrift, FibreCut, SpanLoss
from forelight.emulator.lab import Lab
from forelight.errors import InputError
from forelight.network.spectrum import Slots
from forelight.restoration.reservations import Holder
from rings import DETOUR, HOME, service

SLOW = {"poll_period_s": 10, "warm_up_s": 25}


def at(time_s):
    return datetime.fromtimestamp(time_s, UTC)


def add(net, place, start_s=None, end_s=None, **options):
    start, end = (time_s and at(time_s) for time_s in (start_s, end_s))
    return net.control.add_maintenance((place,), "planner", start, end, **options)


def until(net, work, event, within_s=600):
    """Returns the window as it is stored once the event has come."""
    before = len(net.seen(f"maintenance.{event}", subject=work.name))
    net.run_for(within_s, lambda: len(net.seen(f"maintenance.{event}", subject=work.name)) > before)
    assert net.seen(f"maintenance.{event}", subject=work.name)[before:], net.control.maintenance(work.name).summary()
    assert net.seen("loop.error") == []
    return net.control.maintenance(work.name)


def test_the_busiest_link_of_sweden_is_cut_in_a_window_across_a_restart(ring):
    lab = Lab.from_network("sweden_openroadmv5", 30, clock=VirtualClock(), profile="field")
    net = ring(lab=lab, poll_period_s=120, warm_up_s=1)
    homes = {plan.name: net.route(plan.name) for plan in lab.plans}
    link = max(lab.topology.links, key=lambda link: sum(link in route for route in homes.values()))
    work = add(net, link, 2400, 2700)
    planned = {move.service: move.route for move in work.status.plan.moves}
    assert planned.keys() == {name for name, route in homes.items() if link in route}
    assert (len(planned) > 3, work.begin_s > 0) == (True, True)

    net.run_for(work.begin_s - 5 - net.clock.now_s())
    assert net.writes == 0
    until(net, work, "clear", work.window.start_s - net.clock.now_s())
    assert {name: net.route(name) for name in planned} == planned
    lab.inject(FibreCut(place=link, at_s=2400 - net.clock.now_s(), for_s=290))
    net.run_for(2500 - net.clock.now_s())
    net.restart(after_s=30)
    done = until(net, work, "done", 3000)
    assert (done.message, {name: net.route(name) for name in homes}) == ("", homes)
    assert net.seen("maintenance.not-clear") == []
    assert all(row["at_home"] for row in net.control.services())
    assert {name for name in homes if net.lost_ms(name)} == planned.keys()
    assert max(map(net.lost_ms, homes)) <= 50


def test_a_fibre_that_is_late_is_waited_for_and_one_that_is_worse_is_reported(ring):
    net = ring(service(adopt=False), autonomy="approve", **SLOW)
    work = add(net, "A-B/2", None, 120)
    until(net, work, "clear")
    net.lab.inject(cut := FibreCut(place="A-B/2"), SpanLoss(place="A-B/2", db=2.5, towards="A"))
    net.run_for(40)
    assert [alarm["maintenance"] for alarm in net.seen("alarm.confirmed", expected=True)] == [work.name] * 2
    assert net.row()["alarms"] == ["confirmed loss-of-signal (expected) on the standby"]
    net.restart()
    assert "A-B/2 is dark" in until(net, work, "waiting").message
    net.run_for(60)
    assert net.phases() == ["completed"]
    net.lab.repair(cut)
    assert until(net, work, "done").status.worse_db == {"A-B/2": pytest.approx(2.5, abs=0.3)}
    assert net.seen("maintenance.returning")[0]["message"].endswith("svc-1: it is being moved")
    assert (len(net.seen("maintenance.worse")), net.route(), net.lost_ms() <= 50) == (1, HOME, True)


def test_who_cannot_go_is_named_and_is_restored_when_the_fibre_is_cut(ring):
    net = ring(service(ports=1), service("seen", adopt=False), **SLOW)
    net.restart(services=net.config.services[:1])
    work = add(net, "A-B", 100, 300)
    assert "accept an outage" in work.status.plan.moves[0].problem
    assert set(until(net, work, "not-clear").status.left) == {"svc-1", "others on A-B"}
    net.restart()
    assert net.writes == 0
    net.lab.inject(FibreCut(for_s=100))
    assert "accept an outage" in until(net, work, "done").status.left["svc-1"]
    assert (net.route(), net.seen("maintenance.clear")) == (DETOUR, [])


def test_the_last_slots_go_to_the_most_important_as_the_plan_says(ring):
    net = ring(service("low", priority=1), service("high", priority=5), **SLOW)
    net.loop.records.reservations.hold_masks(Holder("foreign", "others"), {"A-C": Slots(9, 768).mask})
    work = add(net, "A-B", 300, 400)
    high, low = until(net, work, "planned").status.plan.moves
    assert (high.service, high.slots, high.problem, high.margin_db > 1) == ("high", "1:8", None, True)
    assert "no 8 continuous free slots" in low.problem
    assert "no 8 continuous free slots" in until(net, work, "not-clear").status.left["low"]
    assert (net.route("high"), net.route("low")) == (DETOUR, HOME)


def test_windows_that_together_cut_a_service_off_are_refused_or_flagged(ring):
    net = ring(**SLOW)
    first = add(net, "A-B", 5000, 6000)
    add(net, "B-C", 9000, 9500)
    with pytest.raises(InputError, match=f"together with {first.name}, it leaves svc-1 no route"):
        add(net, "C", 5500, 7000)
    forced = add(net, "C", 5500, 7000, force=True)
    assert until(net, forced, "planned").status.plan.conflicts == forced.status.plan.conflicts
    assert add(net, "A", 20_000, 21_000).status.plan.moves[0].problem == "it ends at A"


def test_a_cancelled_window_rolls_back_and_one_that_is_put_off_goes_home(ring):
    net = ring(risk_groups={"duct": ["A-B/1"]}, **SLOW)
    work = add(net, "duct", 60, 9000)
    net.until_phase("settle")
    net.control.cancel_maintenance(work.name, "planner")
    until(net, work, "cancelled")
    assert (net.phases(), net.lost_ms()) == (["rolled-back"], 0)

    until(net, work := add(net, "duct", 200, 9000), "clear")
    net.control.store.put_window(work.name, work.window.model_copy(update={"start": at(8000)}))
    assert until(net, work, "scheduled").status.displaced == ()
    assert net.route() == HOME


def test_a_link_whose_roadms_were_never_read_is_not_clear(ring):
    net = ring(**SLOW)
    net.devices["ROADM-B"].dead = net.devices["ROADM-C"].dead = True
    net.restart()
    assert until(net, add(net, "B-C"), "not-clear").status.left == {"B-C": "its ROADMs have not been read yet"}


def test_a_renamed_service_comes_home_and_one_that_has_left_is_not_waited_for(ring):
    net = ring(service(), service("ceased"), **SLOW)
    until(net, work := add(net, "A-B"), "clear")
    net.reconfigure(services=[net.config.services[0].model_copy(update={"name": "renamed"})])
    net.run_for(20)
    net.control.cancel_maintenance(work.name, "planner")
    assert until(net, work, "done").message == ""
    assert (net.route(), net.route("ceased")) == (HOME, DETOUR)


def test_a_window_does_not_relight_a_service_that_a_person_has_shut_down(ring):
    net = ring(**SLOW)
    net.lab.change(ShutDown())
    net.run_for(40)
    work = add(net, "A-B", 200, 300)
    assert "someone has changed svc-1" in work.status.plan.moves[0].problem
    until(net, work, "done")
    assert (net.writes, net.records()) == (0, [])


def test_what_a_person_has_done_stands(ring):
    net = ring(service("moved"), service("kept"), service("told", a="B", z="C"), **SLOW)
    work = add(net, "A-B")
    net.until_phase("settle")
    net.control.cancel("kept", "night shift")
    net.run_for(100)
    assert net.control.maintenance(work.name).status.left == {"kept": "night shift cancelled its move"}
    assert net.revert("moved").status.phase == "refused"

    net.control.pause("night shift")
    net.control.cancel_maintenance(work.name, "planner")
    assert until(net, work, "returning").status.left == {"moved": "paused by night shift"}
    net.control.resume()
    net.control.reroute("moved", "night shift")
    assert "moved was moved by someone else" in until(net, work, "done").message
    net.run_for(60)
    assert (net.last().request.requested_by, net.row("moved")["at_home"]) == ("night shift", False)

    until(net, work := add(net, "B-C", return_home=False), "clear")
    net.control.cancel_maintenance(work.name, "planner")
    until(net, work, "done")
    assert net.route("told") == ("A-B", "A-C")


@pytest.mark.parametrize("places", [[], ["A-B"]])
def test_a_playbooks_window_holds_a_forecast_but_not_a_rescue(ring, playbook, places):
    window = {"start": at(0), "end": at(9000), "places": places}
    net = ring(playbook=playbook({"maintenance": [window]}), poll_period_s=3)
    net.lab.inject(AmplifierDrift(db=20, over_s=200))
    net.run_for(400, lambda: net.seen("restoration.held"))
    assert (net.seen("restoration.held")[0]["held_by"], net.writes) == ("maintenance", 0)
    net.lab.inject(FibreCut())
    assert (net.finish().status.phase, net.route()) == ("completed", DETOUR)
    assert {event.get("maintenance") for event in net.seen("alarm.confirmed") + net.seen("alarm.cleared")} == {
        "playbook"
    }
