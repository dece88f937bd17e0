"""Moves that go well."""

import pytest

from forelight.emulator.faults import AmplifierDrift, FibreCut, LaserAgeing, NonlinearInterference, SpanLoss, Spikes
from forelight.emulator.lab import load_scenario
from forelight.netconf.session import Session
from forelight.playbooks.schema import SHIPPED
from rings import DETOUR, HOME, service


@pytest.mark.parametrize(
    "fault",
    [AmplifierDrift(db=20, over_s=300), AmplifierDrift(db=20, over_s=150), NonlinearInterference(), LaserAgeing()],
    ids=["drift", "quick drift", "nonlinear", "laser"],
)
def test_a_gradual_fault_is_left_before_it_costs_traffic(ring, fault):
    net = ring()
    net.lab.inject(fault)
    record = net.finish()
    net.run_for(200)
    assert (record.status.phase, record.status.method) == ("completed", "make-before-break")
    assert net.lost_ms() <= 20
    assert not net.seen("alarm.confirmed", kind="below-limit")
    assert net.phases() == ["completed"]
    assert net.loop.drivers.paths.find(record.status.old) == ()


def test_the_standby_is_lit_on_the_warning_and_taken_on_the_confirmation(ring):
    net = ring()
    net.lab.inject(AmplifierDrift(db=20, over_s=900))
    net.until_phase("ready")
    assert not net.seen("alarm.confirmed")
    assert net.route() == HOME
    net.finish()
    assert net.seen("alarm.confirmed", kind="failure-forecast")
    assert net.route() == DETOUR


def test_a_twenty_minute_drift_on_field_timing_from_fec_counters_alone_is_repeatable(ring):
    def run():
        net = ring(profile="field", release="7.1")
        net.lab.inject(AmplifierDrift(db=20, over_s=2000))
        assert net.finish(within_s=1500).status.phase == "completed"
        assert net.route() == DETOUR
        assert net.lost_ms() <= 20
        return net.events

    assert run() == run()


def test_services_that_must_take_turns_are_warned_early_enough_for_the_last(ring, playbook):
    names, one_at_a_time = ["one", "two", "three", "four"], playbook({"max_turn_ups_per_span": 1})
    net = ring(*map(service, names), profile="field", poll_period_s=3, playbook=one_at_a_time)
    net.lab.inject(AmplifierDrift(db=20, over_s=3000))
    net.run_for(2000, lambda: all(net.witness.route(name).a_to_z == DETOUR for name in names))
    assert all(net.route(name) == DETOUR and net.lost_ms(name) <= 20 for name in names)


def test_reactive_restoration_loses_at_least_twenty_times_more(ring):
    lost_ms = []
    for playbook in ("default.yaml", "reactive.yaml"):
        net = ring(playbook=SHIPPED / playbook, warm_up_s=0)
        net.lab.play(load_scenario("amplifier-drift"))
        assert net.finish().status.phase == "completed"
        lost_ms.append(net.lost_ms())
    assert 0 < 20 * lost_ms[0] <= lost_ms[1]


def test_a_cut_is_restored_with_its_true_outage(ring):
    net = ring()
    net.lab.inject(FibreCut(at_s=0.3))
    net.finish()
    assert net.route() == DETOUR
    # Heard by notification, not by the next poll: 3 s for the lasers, and 2 s for each of two hops.
    assert 7000 <= net.lost_ms() <= 7100


@pytest.mark.parametrize(
    "fault", [Spikes(), Spikes(db=15, on_s=3), SpanLoss(db=4, over_s=5)], ids=["spikes", "deep spikes", "steady loss"]
)
def test_spikes_and_a_steady_loss_move_nothing(ring, fault):
    net = ring()
    net.lab.inject(fault)
    net.run_for(400)
    assert (net.writes, net.records()) == (0, [])


@pytest.mark.parametrize(
    "options",
    [{"release": "18.0"}, {"release": "7.1", "running_only": True}, {"release": "2.2.1", "base_1_0_only": True}],
    ids=lambda options: options["release"],
)
def test_reroute_and_revert_leave_no_trace_on_the_detour(ring, options):
    net = ring(**options, warm_up_s=3)
    assert net.reroute().status.phase == "completed"
    assert net.route() == DETOUR
    assert net.loop.drivers.paths.find(net.state().home) == ()
    assert net.revert().status.phase == "completed"
    assert net.route() == HOME
    assert net.state().working.runs_like(net.state().home)
    assert "ROADM-C" not in net.changed_devices()
    assert net.lost_ms() <= 40
    alarms = '<active-alarm-list xmlns="http://org/openroadm/alarm"/>'
    for name in ("XPDR-A", "XPDR-B"):
        session = Session(net.config.devices_by_name[name], net.lab.connect, net.clock, 1)
        assert session.get(alarms).find(".//{*}cause") is None, "a command was left standing"


def test_a_service_does_not_return_by_itself(ring):
    net = ring(poll_period_s=10)
    net.lab.inject(FibreCut(for_s=60))
    net.run_for(4000)
    assert net.route() == DETOUR


def test_a_playbook_can_set_a_wait_to_restore(ring, playbook):
    rule = {"name": "cut", "when": {"kind": "loss-of-signal"}, "do": "move", "revert_after_s": 300}
    net = ring(playbook=playbook({"service_moves": {"count": 3, "within_s": 3600}}, rules=[rule]), poll_period_s=5)
    net.lab.inject(FibreCut(for_s=60))
    net.run_for(280)
    assert net.route() == DETOUR
    assert net.finish().request.goal == "revert"
    assert net.route() == HOME


def test_a_revert_that_was_held_is_dropped_once_an_operator_has_moved_the_service(ring, playbook):
    rule = {"name": "cut", "when": {"kind": "loss-of-signal"}, "do": "move", "revert_after_s": 30}
    net = ring(playbook=playbook(rules=[rule]), poll_period_s=5)
    net.lab.inject(FibreCut(for_s=20))
    net.run_for(100)
    assert net.last().status.hold.by == "damping"
    net.reroute(avoid=["A-C"])
    net.reroute()
    assert net.phases() == ["completed", "cancelled", "completed", "completed"]


def test_a_path_that_is_not_adopted_stays_and_can_be_returned_to(ring):
    net = ring(service(adopt=False), warm_up_s=3)
    assert "not adopted" in net.reroute().status.reason
    assert net.state().standby.route == HOME
    assert net.revert().status.was_lit
    assert (net.route(), net.changed_devices()) == (HOME, set())


def test_an_adopted_path_with_foreign_names_is_removed_and_its_neighbour_is_not(ring):
    net = ring(service(foreign_names=True), service("other", foreign_names=True), warm_up_s=3)
    old, other = net.state().working, net.state("other").working
    assert len(old.objects) == 16
    net.reroute()
    assert net.loop.drivers.paths.find(old) == ()
    assert net.loop.drivers.paths.find(other) == other.objects
    assert net.lost_ms("other") == 0


def test_a_lit_standby_is_switched_to_and_never_broken(ring):
    net = ring(service(standby="lit"), warm_up_s=3)
    record = net.reroute()
    assert {row.step for row in record.status.ledger}.isdisjoint({"make", "settle"})
    assert (net.route(), net.state().standby.route) == (DETOUR, HOME)
    assert len(net.loop.drivers.paths.find(net.state().standby)) == 16


def test_a_standby_that_should_be_lit_gets_lit(ring):
    net = ring(warm_up_s=0)
    net.restart(services=[net.config.services[0].model_copy(update={"keep_standby_lit": True})])
    assert net.finish().request.goal == "protect"
    assert (net.route(), net.lost_ms()) == (HOME, 0)
    net.lab.inject(FibreCut())
    net.finish()
    assert net.state().working.route == net.route() == DETOUR
    assert net.lost_ms() <= 20


def test_a_standby_goes_dark_again_when_the_danger_has_passed(ring):
    net = ring()
    drift = AmplifierDrift(db=20, over_s=900)
    net.lab.inject(drift)
    net.until_phase("ready")
    net.lab.repair(drift)
    record = net.finish()
    assert (record.status.phase, record.status.failed) == ("rolled-back", False)
    assert (net.changed_devices(), net.lost_ms()) == (set(), 0)


def test_one_line_port_is_staged_and_waits_for_the_real_failure(ring):
    net = ring(service(ports=1))
    net.lab.inject(AmplifierDrift(db=20, over_s=300))
    net.run_for(900, until=lambda: net.seen("restoration.held", held_by="outage"))
    assert (net.route(), net.lost_ms()) == (HOME, 0)
    assert "ROADM-C" in net.changed_devices()
    record = net.finish()
    assert (record.status.phase, record.status.method) == ("completed", "break-before-make")
    assert net.route() == DETOUR
    assert net.lost_ms() > 4000


def test_an_operator_must_accept_the_outage_of_a_swing(ring):
    net = ring(service(ports=1), warm_up_s=3)
    assert "outage" in net.reroute().status.reason
    assert net.writes == 0
    assert net.reroute(accept_outage=True).status.phase == "completed"
    assert net.revert(accept_outage=True).status.phase == "completed"
    assert net.route() == HOME


def test_the_ledger_adds_up_to_the_wall_time(ring):
    net = ring(profile="field", warm_up_s=3)
    status = net.reroute().status
    waits_s = {row.step: round(row.wait_ms / 1000, 3) for row in status.ledger if row.wait_ms}
    assert waits_s == {"settle": 160, "soak": 60, "break": 20}
    assert sum(row.duration_ms for row in status.ledger) == pytest.approx(status.wall_ms)
    assert status.wall_ms == pytest.approx((status.finished_s - status.created_s) * 1000)
    assert [event["step"] for event in net.seen("restoration.step")] == [row.step for row in status.ledger]


def test_a_slow_device_is_reported_as_an_overrun(ring):
    net = ring(profile="instant", warm_up_s=3)
    net.devices["ROADM-C"].before_write = lambda _: net.clock.advance_to(net.clock.now_s() + 2)
    (make,) = [row for row in net.reroute().status.ledger if row.step == "make"]
    assert (make.device_ms, make.software_ms) == (pytest.approx(4000), pytest.approx(0, abs=1e-6))
    assert net.seen("restoration.overrun", step="make")
