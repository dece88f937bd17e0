import pytest

from forelight.emulator.controllers import TransportPceFront
from forelight.emulator.faults import AmplifierDrift
from forelight.errors import WritesStoppedError
from forelight.onboarding.check import check, repair
from forelight.restoration.record import Pause
from rings import DETOUR, HOME, service


def kinds(report):
    return {(finding.kind, finding.repairable) for finding in report.findings}


def abandon_a_standby(net, for_s=4):
    """The loop dies while it lights a standby, and its database is lost."""
    assert net.move("reroute", for_s=for_s).phase == "settle"
    net.lose_database()


def test_a_healthy_mixed_ring_is_ready_and_nothing_is_written(estate):
    net = estate(release="mixed", profile="field")
    report = check(net.attach())
    (row,) = report.services
    assert (report.is_well, row.hitless, row.route, row.standby_route) == (True, True, HOME, DETOUR)
    assert 1 < row.standby_margin_db < 10
    assert row.margin_db > 1
    assert row.warning_s >= 60 + 1.5 * 160
    assert {one.device: one.dialect for one in report.devices}["XPDR-A"] == "OpenConfig"
    assert net.writes() == 0


@pytest.mark.parametrize("release", ["2.2.1", "7.1"])
def test_a_client_that_is_wired_to_its_line_port_is_neither_called_hitless_nor_moved(estate, release):
    net = estate(service(client="wired"), service("free"), release=release)
    report = check(net.attach())
    assert report.unready == ["svc-1"]
    assert "connection-map wires to XPDR1-NETWORK1" in report.services[0].missing[0]
    assert (net.move("reroute").phase, net.writes(), net.witness.lost_ms("svc-1")) == ("rolled-back", 0, 0)


def test_an_odu_connection_that_would_keep_the_old_path_is_noted(estate):
    report = check(estate(service(client="switched"), service("free")).attach())
    assert (report.unready, report.notes[-1].endswith("odu-connection to the new one: svc-1")) == ([], True)


def test_a_service_whose_spare_transportpce_might_not_take_is_not_called_hitless(estate):
    net = estate(service(), service("svc-2"))
    front = TransportPceFront(net.lab)
    net.settings = front.overrides()
    assert check(net.attach()).unready == []
    front.quirks.ignores_ports = True
    assert "may take XPDR1-NETWORK4 instead of XPDR1-NETWORK2" in check(net.attach()).services[0].missing[0]


def test_offline_contacts_no_device(estate):
    net = estate()
    assert check(net.attach(), offline=True).services[0].standby_route == DETOUR
    assert not any(device.requests for device in net.devices.values())


@pytest.mark.parametrize(("release", "refresh_s"), [("18.0", 5), ("openconfig", 3), ("18.0", 15), ("7.1", 30)])
def test_the_true_refresh_is_measured_and_a_slow_one_needs_no_setting(estate, release, refresh_s):
    net = estate(release=release)
    net.lab.inject(AmplifierDrift(db=8, over_s=200))
    net.devices["XPDR-B"].habits.refresh_s = refresh_s
    report = check(net.attach(), watch_s=150)
    assert {one.device: one.refresh_s for one in report.devices}["XPDR-B"] == pytest.approx(refresh_s, abs=0.5)
    assert report.is_well


def test_each_amplifier_without_spans_and_each_unlisted_line_port_is_named(estate):
    net = estate(service(ports=1), service("other", ports=1))
    config = net.lab.config()
    changes = {"spans": {}, "line_ports": {"XPDR1-NETWORK1": "SRG1-PP1-TXRX"}}
    devices = [one.model_copy(update={k: v for k, v in changes.items() if getattr(one, k)}) for one in config.devices]
    report = check(net.attach(devices=devices, services=config.services[:1]), watch_s=0)
    assert sorted(name for name, _ in report.missing) == ["ILA-A-B-1", "ILA-A-C-1", "ILA-B-C-1", "XPDR-A", "XPDR-B"]
    assert report.is_well


def test_what_is_missing_is_named(estate):
    net = estate(service("single", ports=1), service("forced"), service("modeless"), service("ducted", z="C"))
    net.devices["XPDR-B"].operator_command("forced", "force")
    services = [
        one.model_copy(update={"mode": None}) if one.name == "modeless" else one for one in net.lab.config().services
    ]
    report = check(net.attach(services=services))
    missing = {row.service: "; ".join(row.missing) for row in report.services}
    assert "second line port on XPDR-A" in missing["single"]
    assert "Force stands at XPDR-B" in missing["forced"]
    assert "`mode`" in missing["modeless"]
    assert (missing["ducted"], report.unready) == ("", ["forced"])
    report = check(net.attach(risk_groups={"duct": ["A-C/1", "A-B"]}), offline=True)
    assert "no safe second route" in report.services[-1].missing[0]


def test_a_dead_device_and_a_wrong_port_are_problems(estate):
    net = estate()
    net.devices["ROADM-C"].dead = True
    devices = [
        one.model_copy(update={"degrees": one.degrees | {"A-C": 7}}) if one.name == "ROADM-A" else one
        for one in net.lab.config().devices
    ]
    report = check(net.attach(devices=devices))
    assert {finding[:2] for finding in report.findings} == {("unreachable", "ROADM-C"), ("config", "ROADM-A")}
    assert report.unready == ["svc-1"]


@pytest.mark.parametrize("release", ["2.2.1", "18.0"])
def test_an_unused_orphan_is_found_and_removed_without_a_trace(estate, release):
    net = estate(service(), service("neighbour", z="C"), release=release)
    before = net.configurations()
    abandon_a_standby(net)
    writes = net.writes()
    assert kinds(check(net.attach())) == {("orphan", True)}
    assert net.writes() == writes
    assert [outcome.split()[0] for outcome in repair(net.attach())] == ["removed"]
    assert net.configurations() == before
    assert net.witness.lost_ms("svc-1") == net.witness.lost_ms("neighbour") == 0


def test_an_orphan_on_openconfig_ends_is_switched_off(estate):
    net = estate(release="openconfig")
    abandon_a_standby(net)
    assert len(list(repair(net.attach()))) == 1
    assert check(net.attach()).is_well


@pytest.mark.parametrize(
    ("plan", "release"), [(service(), "18.0"), (service(), "openconfig"), (service(ports=1), "18.0")]
)
@pytest.mark.parametrize("is_listed", [True, False])
def test_after_a_lost_database_the_orphan_that_carries_traffic_stays(estate, plan, release, is_listed):
    net = estate(plan, release=release)
    running = net.run()
    running.run_for(1)
    running.control.reroute("svc-1", "tester", accept_outage=True)
    running.run_for(40)
    net.lose_database()
    net.settings = {} if is_listed else {"services": []}
    writes = net.writes()
    report = check(net.attach(), watch_s=0)
    assert report.findings
    assert not any(finding.repairable for finding in report.findings)
    assert list(repair(net.attach())) == []
    assert (net.writes(), net.witness.route("svc-1").a_to_z) == (writes, DETOUR)


def test_an_orphan_stays_while_a_device_that_it_may_reach_is_silent(estate):
    net = estate()
    abandon_a_standby(net)
    net.devices["ROADM-C"].dead = True
    assert list(repair(net.attach())) == []


def test_a_move_in_flight_is_neither_orphan_nor_drift(estate):
    net = estate()
    running = net.run()
    running.control.reroute("svc-1", "tester")
    for _ in range(12):
        running.run_for(2)
        attached = net.attach()
        attached.wait = running.run_for
        assert check(attached, watch_s=0).findings == []
    assert net.witness.route("svc-1").a_to_z == DETOUR


def test_repair_honours_observe_and_a_pause(estate):
    net = estate()
    abandon_a_standby(net)
    writes = net.writes()
    with pytest.raises(WritesStoppedError, match="only observes"):
        list(repair(net.attach(autonomy="observe")))
    attached = net.attach()
    attached.store.set_pause(Pause(by="someone", time_s=0))
    with pytest.raises(WritesStoppedError, match="paused by someone"):
        list(repair(attached))
    assert net.writes() == writes


def test_our_own_path_is_rebuilt_after_a_reboot_but_a_foreign_one_only_reported(estate):
    net = estate(service(), service("theirs", z="C", adopt=False))
    assert net.move("reroute").phase == "completed"
    net.devices["ROADM-C"].reboot("factory")
    assert kinds(check(net.attach())) == {("drift", True), ("drift", False)}
    assert list(repair(net.attach())) == ["rebuilt the path of svc-1 over A-C > B-C"]
    assert (net.witness.is_up("svc-1"), net.witness.is_up("theirs")) == (True, False)
