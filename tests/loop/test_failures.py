"""Moves that go wrong, and must make nothing worse."""

import math

import pytest

from forelight.emulator.faults import AmplifierDrift, FibreCut, HiddenLoss
from rings import DETOUR, HOME, Ring, service


def assert_untouched(net, except_for=()):
    assert (net.route(), net.lost_ms()) == (HOME, 0)
    assert net.changed_devices() <= set(except_for)


def test_a_bad_standby_is_rolled_back(ring):
    net = ring(warm_up_s=3)
    net.lab.inject(HiddenLoss(place="A-C", db=14))
    record = net.reroute()
    assert record.status.phase == "rolled-back"
    assert "failed verification" in record.status.reason
    assert_untouched(net)


def test_after_a_bad_standby_another_route_is_tried(ring):
    net = ring(warm_up_s=3)
    hidden = HiddenLoss(place="A-C", db=14)
    net.lab.inject(hidden, FibreCut())
    assert net.finish().status.phase == "rolled-back"
    net.lab.repair(hidden)
    assert net.finish().status.phase == "completed"
    assert net.route() == DETOUR


@pytest.mark.parametrize("device", ["ROADM-A", "ROADM-C", "XPDR-B"])
@pytest.mark.parametrize("edit", [b"<interface>", b"gainLoss|pg-interfaces"], ids=["make", "later"])
def test_a_refused_edit_is_rolled_back(ring, device, edit):
    net = ring(warm_up_s=3)
    net.devices[device].refuse_edits(1, lambda request: any(word in request for word in edit.split(b"|")))
    record = net.reroute()
    assert record.status.phase == "rolled-back"
    assert device in record.status.reason
    assert_untouched(net)


@pytest.mark.parametrize("device", ["ROADM-C", "XPDR-B"])
def test_a_device_that_dies_midway_is_cleaned_when_it_returns(ring, device):
    net = ring(warm_up_s=3)
    request = net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    net.devices[device].dead = True
    record = net.finish(request)
    assert record.status.phase == "rolled-back"
    assert device in record.status.reason
    assert_untouched(net, except_for=[device])
    assert net.loop.records.reservations.taken("A-C") == record.status.new.slots.mask
    net.devices[device].dead = False
    net.run_for(60)
    assert_untouched(net)
    assert (net.state().leftovers, net.loop.records.reservations.taken("A-C")) == ((), 0)


def test_what_was_left_on_a_frozen_span_stays_until_it_thaws(ring, playbook):
    net = ring(warm_up_s=3, playbook=playbook())
    request = net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    net.devices["ROADM-C"].dead = True
    net.finish(request)
    playbook({"frozen": "A-C"})
    net.run_for(30)
    net.devices["ROADM-C"].dead, writes = False, net.writes
    net.run_for(90)
    assert net.writes == writes
    playbook()
    net.run_for(90)
    assert_untouched(net)


def test_a_move_keeps_clear_of_a_path_that_a_lost_database_has_forgotten():
    with Ring(service("one"), service("two"), warm_up_s=3) as net:
        net.control.reroute("one", "tester")
        net.until_phase("settle")
        orphan = net.last().status.new
        net.database.rows("DELETE FROM restorations")
        net.restart()
        net.run_for(3)
        record = net.reroute("two")
        assert (record.status.phase, net.route("two")) == ("completed", orphan.route)
        assert not record.status.new.slots.mask & orphan.slots.mask


def test_a_device_that_is_known_to_be_dead_rules_its_routes_out(ring):
    net = ring(warm_up_s=3)
    net.devices["ROADM-C"].dead = True
    net.run_for(3)
    record = net.reroute()
    assert record.status.phase == "refused"
    assert "ROADM-C" in record.status.reason
    assert net.writes == 0


def test_a_cut_that_no_service_feels_rules_its_routes_out(ring):
    net = ring(warm_up_s=5)
    net.lab.inject(FibreCut(place="B-C/2"))
    net.run_for(4)
    assert "B-C/2 is cut" in net.reroute().status.reason
    assert net.writes == 0


def test_a_lost_reply_or_a_short_lock_only_delays_the_move(ring):
    net = ring(warm_up_s=3)
    net.devices["XPDR-A"].lose_replies(2, lambda request: b"<commit" in request)
    net.devices["XPDR-B"].lose_replies(1, lambda request: b"Manual-Switch" in request)
    net.devices["ROADM-C"].hold_lock()
    request = net.control.reroute("svc-1", "tester")
    net.run_for(5)
    net.devices["ROADM-C"].release_lock()
    assert net.finish(request).status.phase == "completed"
    assert net.route() == DETOUR
    assert net.lost_ms() <= 20


def test_with_no_safe_route_it_says_so_and_changes_nothing(ring):
    net = ring(risk_groups={"river crossing": ["A-B/1", "B-C/2"]})
    net.lab.inject(AmplifierDrift(db=20, over_s=300))
    net.run_for(170)
    assert "nothing leads from A to B" in net.seen("restoration.held", held_by="no-safe-route")[0]["reason"]
    assert net.writes == 0


def test_a_route_without_margin_is_not_lit(ring):
    net = ring(service(mode="400G-oFEC"), warm_up_s=3)
    assert "dB of margin" in net.reroute().status.reason
    assert net.writes == 0


def test_an_operators_force_is_never_overridden(ring):
    net = ring(warm_up_s=3)
    request = net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    net.devices["XPDR-B"].operator_command("svc-1", "force")
    record = net.finish(request)
    assert (record.status.phase, record.status.reason) == ("rolled-back", "an operator's Force stands at XPDR-B")
    assert_untouched(net)
    assert net.loop.drivers.selector.read(net.config.services[0])[1].operator_command == "Force"


def test_a_selector_whose_command_names_the_interface_to_leave(ring):
    net = ring(warm_up_s=3)
    net.devices["XPDR-B"].habits.names_interface_to_leave = True
    assert net.reroute().status.phase == net.revert().status.phase == "completed"
    assert net.route() == HOME
    assert net.lost_ms() <= 40


def test_a_cut_on_the_new_path_during_the_soak_goes_back_to_the_old(ring):
    net = ring(profile="field", warm_up_s=3, poll_period_s=5)
    request = net.control.reroute("svc-1", "tester")
    net.until_phase("soak")
    net.lab.inject(FibreCut(place="A-C"))
    assert net.finish(request).status.phase == "rolled-back"
    assert net.state().working.route == net.route() == HOME
    assert net.changed_devices() == set()
    assert net.lost_ms() <= 40


def test_cancelling_does_not_take_traffic_back_to_a_dead_path(ring):
    net = ring(profile="field", warm_up_s=3, poll_period_s=5)
    net.lab.inject(FibreCut())
    net.until_phase("soak")
    lost_ms = net.lost_ms() + 20
    record = net.finish(net.control.cancel("svc-1", "tester"))
    assert "traffic stays on the new path" in record.status.reason
    assert net.route() == DETOUR
    assert net.lost_ms() <= lost_ms


@pytest.mark.parametrize("phase", ["settle", "soak"])
def test_cancelling_rolls_back(ring, phase):
    net = ring(warm_up_s=3)
    net.control.reroute("svc-1", "tester")
    net.until_phase(phase)
    assert net.finish(net.control.cancel("svc-1", "tester")).status.phase == "rolled-back"
    assert (net.route(), net.changed_devices()) == (HOME, set())


def test_a_swing_onto_a_dead_route_builds_the_old_path_again(ring):
    net = ring(service(ports=1), warm_up_s=3)
    net.lab.inject(HiddenLoss(place="A-C", db=20))
    assert net.reroute(accept_outage=True).status.phase == "rolled-back"
    assert net.route() == HOME
    assert "ROADM-C" not in net.changed_devices()


def test_a_channel_that_the_config_does_not_know_keeps_its_slots(ring):
    net = ring(service(), service("stranger", z="C", slots=(761, 768)), warm_up_s=0)
    net.restart(services=net.config.services[:1])
    net.run_for(3)
    assert net.reroute().status.new.slots.high < 761
    assert net.lost_ms("stranger") == 0


def test_the_last_free_slots_go_to_the_most_important_service(ring):
    fillers = [service(f"filler-{number}", z="C", ports=1) for number in range(95)]
    net = ring(service("bronze"), service("gold", priority=9), *fillers, warm_up_s=0, poll_period_s=5)
    net.restart(services=net.config.services[:2])
    net.run_for(6)
    net.lab.inject(FibreCut(place="A-B"))
    net.run_for(30)
    assert (net.route("gold"), net.route("bronze")) == (DETOUR, ())
    assert net.seen("restoration.held", subject="bronze", held_by="no-safe-route")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("moment", ["before_write", "after_write"])
def test_a_kill_at_any_write_is_resumed(ring, moment):
    for fatal_write in range(1, 100, 3):
        net = ring(warm_up_s=1, poll_period_s=30)
        left = [fatal_write]

        def count(_, left=left):
            left[0] -= 1
            if left[0] == 0:
                raise Killed

        for device in net.devices.values():
            setattr(device, moment, count)
        request = net.control.reroute("svc-1", "tester")
        try:
            net.finish(request)
        except Killed:
            net.restart(after_s=2)
        else:
            assert fatal_write > 40
            return
        status = net.finish(request).status
        assert (status.phase, net.route(), net.lost_ms() <= 20) == ("completed", DETOUR, True), fatal_write
        assert net.loop.drivers.paths.find(status.old) == ()
        assert "handover" in [row.step for row in status.ledger]
        assert math.isclose(sum(row.duration_ms for row in status.ledger), (status.finished_s - status.created_s) * 1e3)
    pytest.fail("the move never ended")
