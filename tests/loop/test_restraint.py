"""Nothing moves without cause, and an old path stays for as long as it may be needed."""

import pytest

from forelight.drivers.netconf import NetconfPaths
from forelight.emulator.faults import AmplifierDrift, FibreCut, HiddenLoss, LockLoss
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.session import Session
from rings import DETOUR, HOME, service

SWITCH_MS = 21


def is_lit(run, port):
    return bool(run.lab.line_ports[port.subject].frequency_mhz)


def test_the_good_old_path_stays_while_the_new_one_is_failing(ring):
    run = ring(profile="field")
    run.control.reroute("svc-1", "tester")
    run.run_for(150)
    run.lab.inject(AmplifierDrift(place="A-C", db=25, over_s=200))
    run.run_for(240)
    assert run.lost_ms() < 100
    assert run.route() == HOME


def test_the_old_path_stays_while_its_span_is_frozen(ring, playbook):
    run = ring(playbook=playbook(), profile="field", poll_period_s=5)
    run.control.reroute("svc-1", "tester")
    run.until_phase("soak")
    playbook({"frozen": ["A-B"]})
    run.run_for(15)
    writes = run.writes
    run.run_for(200)
    assert run.writes == writes
    assert "is frozen" in run.row()["waiting"]
    playbook()
    assert not is_lit(run, run.finish().status.old.ports[0])


def test_the_old_path_stays_while_an_odu_connection_leads_the_client_to_it(ring):
    run = ring(service(client="switched"))
    old = run.state().working.ports[0]
    run.control.reroute("svc-1", "tester")
    run.run_for(100)
    assert (run.route(), is_lit(run, old)) == (DETOUR, True)
    assert "an odu-connection still leads the client" in run.row()["waiting"]
    name, to = xml.leaf("connection-name", "XPDR1-CLIENT1-x-line"), xml.leaf("dst-if", "XPDR1-NETWORK2-ODU4")
    for device in ("XPDR-A", "XPDR-B"):
        with Session(run.config.devices_by_name[device], run.lab.connect, run.clock, 5).transaction() as write:
            write.edit(xml.device(xml.node("odu-connection", name, xml.node("destination", to))))
    assert run.finish().status.phase == "completed"
    assert (is_lit(run, old), run.route(), run.lost_ms() <= 20) == (False, DETOUR, True)


@pytest.mark.parametrize("ber", [0, 0.5])
@pytest.mark.parametrize("release", ["18.0", "7.1", "openconfig"])
def test_traffic_is_not_switched_onto_a_standby_that_has_light_but_no_lock(ring, release, ber):
    run = ring(release=release)
    standby = run.loop.plant.other_ports(run.state().working)[1]
    run.lab.inject(LockLoss(port=standby.subject, ber=ber))
    assert run.reroute().status.phase == "rolled-back"
    assert (run.route(), run.lost_ms()) == (HOME, 0)


@pytest.mark.parametrize("habit", ["refresh_s", "counter_refresh_s"])
def test_traffic_is_not_switched_on_frozen_measurements(ring, habit):
    run = ring(release="7.1")
    run.control.reroute("svc-1", "tester")
    run.until_phase("settle")
    setattr(run.devices["XPDR-B"].habits, habit, float("inf"))
    assert run.finish().status.phase == "rolled-back"
    assert (run.route(), run.lost_ms()) == (HOME, 0)


def test_a_one_port_service_with_no_margin_left_is_not_swung_while_it_works(ring):
    run, low_db, high_db = ring(service(ports=1), poll_period_s=2), 1, 20
    ports = [run.lab.line_ports[port.subject] for port in run.state().working.ports]
    probe = ring(service(ports=1), warm_up_s=0).lab
    for _ in range(16):
        probe.inject(fault := HiddenLoss(place="A-B", db=(low_db + high_db) / 2))
        signals = (probe.line_ports[f"{port.device}/{port.name}"].signal(probe.clock.now_s()) for port in ports)
        has_margin = min(signal.effective_osnr_db for signal in signals) > 17.03
        low_db, high_db = (fault.db, high_db) if has_margin else (low_db, fault.db)
        probe.repair(fault)
    run.lab.inject(HiddenLoss(place="A-B", db=low_db))
    run.run_for(700)
    assert run.seen("alarm.confirmed")
    assert run.lost_ms() == 0


def test_a_reroute_that_would_change_nothing_does_nothing(ring):
    run = ring(size=4)
    status = run.reroute(avoid=("C-D",)).status
    assert (status.phase, status.reason) == ("completed", "it is off those spans already, so nothing was moved")
    assert run.writes == 0


def test_damping_still_holds_working_traffic(ring, playbook):
    run = ring(playbook=playbook({"service_moves": {"count": 1, "within_s": 3600}}), poll_period_s=2)
    run.lab.inject(FibreCut(place="A-B", for_s=30))
    run.finish()
    run.run_for(200)
    run.lab.inject(AmplifierDrift(place="A-C", db=20, over_s=600))
    run.run_for(900, lambda: not run.witness.is_up("svc-1"))
    assert run.last().status.hold.by == "damping"
    assert run.finish().status.phase == "completed"


def test_a_step_that_keeps_raising_ends_in_a_rollback_with_its_reason(ring, monkeypatch):
    def settle(*_):
        raise OSError("AF_UNIX path too long")

    run = ring()
    monkeypatch.setattr(NetconfPaths, "settle", settle)
    status = run.reroute().status
    assert status.phase == "rolled-back"
    assert "AF_UNIX path too long" in status.reason
    assert len(run.seen("loop.error")) == 1
    assert not run.changed_devices()
