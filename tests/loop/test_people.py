"""Forelight leaves alone what a person or another controller has changed."""

import pytest

from forelight.emulator.changes import Cease, Move, PutInService, Reboot, ShutDown
from forelight.emulator.faults import AmplifierDrift, FibreCut, HiddenLoss
from forelight.netconf import openroadm_edits as edits
from forelight.netconf.session import Session
from rings import DETOUR, HOME, service

RELEASES = ["18.0", "2.2.1", "openconfig"]


def edit(net, device, *changes):
    with Session(net.config.devices_by_name[device], net.lab.connect, net.clock, 1).transaction() as write:
        write.edit(edits.device(*changes))
    return net.writes


@pytest.mark.parametrize("release", RELEASES)
def test_a_deliberate_shutdown_is_not_undone(ring, release):
    net = ring(release=release, warm_up_s=5)
    net.lab.change(ShutDown())
    net.run_for(60)
    assert (net.writes, net.records(), net.seen("incident.opened")) == (0, [], [])
    assert [found["kind"] for found in net.seen("intervention.found")] == ["shut-down"]
    assert net.row()["state"] == "down"
    assert "out of service" in net.row()["intervention"]

    net.lab.change(PutInService())
    net.run_for(30)
    assert (net.writes, net.row()["state"], net.row()["intervention"]) == (0, "healthy", None)
    net.lab.inject(FibreCut(place="A-B"))
    assert net.finish().status.phase == "completed"


@pytest.mark.parametrize("ports", [1, 2])
def test_a_ceased_service_is_not_rebuilt_even_after_a_restart(ring, ports):
    net = ring(service(ports=ports), warm_up_s=15)
    net.lab.change(Cease())
    net.run_for(30)
    net.restart(5)
    net.run_for(60)
    assert (net.writes, net.records(), net.seen("incident.opened")) == (0, [], [])
    assert len(net.seen("intervention.found", kind="removed")) == 1


@pytest.mark.parametrize(
    ("device", "change", "said"),
    [
        ("ROADM-A", edits.control("SRG1-PP1-TXRX-DEG1-TTP-TXRX-761:768", "off", None), "is switched off"),
        (
            "ROADM-B",
            edits.deletion("roadm-connections", edits.leaf("connection-name", "DEG1-TTP-TXRX-SRG1-PP1-TXRX-761:768")),
            "ROADM-B lacks its cross-connect",
        ),
    ],
)
def test_one_changed_cross_connect_is_enough(ring, device, change, said):
    net = ring(warm_up_s=15)
    writes = edit(net, device, change)
    net.run_for(40)
    assert net.writes == writes
    assert said in net.row()["intervention"]


def test_a_degree_that_is_shut_is_no_reason_to_leave_its_services_down(ring):
    net = ring(warm_up_s=5)
    edit(
        net, "ROADM-A", edits.change_interface("OMS-DEG1-TTP-TXRX", edits.leaf("administrative-state", "outOfService"))
    )
    net.lab.inject(FibreCut(place="A-B"))
    net.finish()
    assert net.route() == DETOUR


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("second_ports", [False, True])
def test_a_service_that_another_controller_moved_is_followed_and_still_protected(ring, release, second_ports):
    net = ring(release=release, warm_up_s=5)
    net.lab.change(Cease())
    net.run_for(8)
    net.lab.change(Move(second_ports=second_ports))
    net.run_for(60)
    assert (net.writes, net.seen("incident.opened"), net.route()) == (0, [], DETOUR)
    row = net.row()
    assert (tuple(row["route"]), row["state"], row["at_home"], row["intervention"]) == (DETOUR, "healthy", False, None)

    net.lab.inject(FibreCut(place="A-C"))
    assert net.finish().status.phase == "completed"
    assert net.route() == HOME


def test_a_move_that_lost_no_signal_is_found_out_at_the_next_loss(ring):
    net = ring(poll_period_s=10, warm_up_s=25)
    net.lab.change(Move())
    net.run_for(20)
    net.lab.inject(FibreCut(place="A-C"))
    net.finish(within_s=300)
    assert net.seen("intervention.found", kind="moved")
    assert net.route() == HOME


def test_a_move_that_lost_no_signal_is_followed_once_the_devices_have_been_compared(ring):
    net = ring(poll_period_s=20, warm_up_s=5)
    net.lab.change(Move(second_ports=True))
    net.run_for(260)
    assert (tuple(net.row()["route"]), net.row()["state"], net.writes) == (DETOUR, "healthy", 0)


@pytest.mark.parametrize("change", [ShutDown(), Cease()])
def test_a_change_while_the_standby_is_being_lit_stops_the_move(ring, change):
    net = ring(profile="field", poll_period_s=5, warm_up_s=10)
    net.lab.inject(FibreCut(place="A-B"))
    net.until_phase("settle")
    net.run_for(60)
    net.lab.change(change)
    net.run_for(400)
    assert not net.witness.is_up("svc-1")
    assert net.last().status.hold.by == "intervention"


def test_a_move_that_waits_for_a_person_takes_no_room_from_the_others(ring, playbook):
    net = ring(service(), service("svc-2"), playbook=playbook({"max_moves_at_once": 1}), warm_up_s=5)
    net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    net.lab.change(ShutDown())
    net.run_for(30)
    assert net.last().status.hold.by == "intervention"
    assert net.reroute("svc-2").status.phase == "completed"


def test_a_shutdown_after_a_warning_is_not_met_by_the_ready_standby(ring):
    net = ring(warm_up_s=75)
    net.lab.inject(AmplifierDrift(place="A-B/2", db=20, over_s=250))
    net.until_phase("ready")
    net.lab.change(ShutDown())
    writes = net.writes
    net.run_for(120)
    assert net.writes == writes


def test_a_person_may_still_ask_for_the_move(ring):
    net = ring(warm_up_s=15)
    edit(net, "ROADM-A", edits.control("SRG1-PP1-TXRX-DEG1-TTP-TXRX-761:768", "off", None))
    net.run_for(10)
    assert net.reroute().status.phase == "completed"
    net.run_for(10)
    assert (net.route(), net.row()["intervention"]) == (DETOUR, None)


def moved_then_rebooted(net):
    net.reroute()
    net.lab.change(Reboot(device="ROADM-C", config="startup"))
    net.run_for(90)


def test_a_device_that_lost_its_config_in_a_reboot_is_a_fault(ring):
    net = ring(warm_up_s=5)
    moved_then_rebooted(net)
    assert [event["subject"] for event in net.seen("device.lost-config")] == ["ROADM-C"]
    assert (net.route(), net.seen("intervention.found")) == (HOME, [])


def test_a_reboot_that_the_device_does_not_show_is_a_question_for_a_person(ring):
    net = ring(warm_up_s=0)
    server = net.devices["ROADM-C"].server
    server.capabilities = tuple(one for one in server.capabilities if "monitoring" not in one)
    net.restart()
    net.run_for(5)
    moved_then_rebooted(net)
    assert not net.witness.is_up("svc-1")
    assert "ROADM-C lacks its cross-connect" in net.row()["intervention"]


def test_a_device_that_hangs_does_not_keep_traffic_down(ring):
    net = ring(service(route=DETOUR), warm_up_s=5)
    net.devices["ROADM-C"].hung = True
    net.lab.inject(FibreCut(place="A-C"))
    net.run_for(20, lambda: net.route() == HOME if net.witness.is_up("svc-1") else False)
    assert net.route() == HOME


def test_a_swing_whose_old_spectrum_was_taken_meanwhile_goes_on_to_a_new_path(ring):
    net = ring(service(ports=1, slots=(761, 768)), service("theirs", slots=(701, 708)), size=4, warm_up_s=0)
    net.restart(services=net.config.services[:1])
    net.run_for(3)
    net.lab.inject(loss := HiddenLoss(place="C-D", db=20))
    record = net.control.reroute("svc-1", "tester", accept_outage=True)
    net.until_phase("verify")
    net.lab.change(Move(service="theirs", route=HOME, slots=(759, 766)))
    net.until_phase("rollback")
    net.lab.repair(loss)
    assert "the old path cannot be built again" in net.finish(record).status.reason
    assert net.lab.witness.is_up("svc-1")
    assert net.state().working.route == net.route() != HOME


def test_a_service_that_leaves_the_config_in_a_swing_comes_back_on_its_new_path(ring):
    net = ring(service(ports=1), warm_up_s=3)
    services = net.config.services
    net.control.reroute("svc-1", "tester", accept_outage=True)
    net.until_phase("settle")
    net.lab.change(ShutDown())
    net.run_for(30)
    for wanted in ([], services):
        net.reconfigure(services=wanted)
        net.run_for(5)
    assert (net.phases(), net.state().working.route, net.state().leftovers) == (["cancelled"], DETOUR, ())


@pytest.mark.parametrize("delay_s", range(0, 10, 3))
def test_a_path_built_anew_in_the_place_of_an_adopted_leftover_is_not_cleaned_up(ring, delay_s):
    net = ring(service(foreign_names=True), release="openconfig", warm_up_s=15, poll_period_s=15)
    home = net.state().working
    record = net.control.reroute("svc-1", "tester")
    net.until_phase("soak")
    net.devices["ROADM-A"].dead = True
    net.finish(record)
    net.run_for(40 + delay_s)
    assert [one.ownership for one in net.state().leftovers] == ["adopted"]
    net.devices["ROADM-A"].dead = False
    net.lab.change(Cease())
    net.lab.change(Move(route=HOME, slots=home.slots))
    writes = net.writes
    net.run_for(120)
    assert (net.writes, net.route(), net.lab.witness.is_up("svc-1")) == (writes, HOME, True)
    assert (net.state().working.route, net.state().leftovers) == (HOME, ())
