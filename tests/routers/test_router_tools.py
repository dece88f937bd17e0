"""IP links in the config, in `check` and in the demo."""

import json

import pytest
from pydantic import ValidationError

from forelight.clock import VirtualClock
from forelight.config import load_config
from forelight.emulator.faults import AmplifierDrift, SpanLoss
from forelight.emulator.ip_traffic import AS_REAL_OPTICS
from forelight.emulator.lab import Lab, load_scenario
from forelight.onboarding.attachment import AttachedNetwork
from forelight.onboarding.check import check
from forelight.restoration.drains.role import DRAINED_ISIS
from forelight.studies.demo import WARNING_HORIZON_S, in_use_on, reactive_loss_ms
from rings import DETOUR, Ring


def checked(net):
    return check(AttachedNetwork(net.loop, net.run_for, is_running=True), watch_s=4)


def test_check_tells_which_links_have_room_and_finds_a_drain_without_a_record():
    with Ring(routers=True, warm_up_s=2) as net:
        assert checked(net).is_well
        net.lab.ip.set_demands({("XPDR-A", "XPDR-B"): 80})
        net.lab.routers["C"].set_metric("Ethernet2", 11)
        assert "no room for a drain: svc-" in checked(net).services[0].missing[0]
        net.lab.routers["A"].set_metric("Ethernet1", DRAINED_ISIS)
        (finding,) = checked(net).findings
        assert finding[:2] == ("orphan", "svc-1")
        assert finding.problem.startswith("Ethernet1 on XPDR-A has the metric of a drain")


def behind_a_core_router():
    lab = Lab.ring(clock=VirtualClock(), routers=True)
    lab.devices["core"] = lab.devices["XPDR-C"]
    services = [one.model_dump() for one in lab.config().services]
    for end in (end for one in services for end in (one["a"], one["z"]) if end["device"] == "XPDR-C"):
        end["router"] = "core"
    return Ring(lab=lab, services=services, ip={"routers": [{"name": "core", "host": "core"}]}, warm_up_s=4)


def test_a_router_that_is_no_device_gets_a_session_of_its_own():
    with behind_a_core_router() as net:
        assert (net.reroute("svc-2").status.phase, net.lab.lost_ms("svc-2")) == ("completed", 0)


def test_a_router_follows_an_edit_but_cannot_leave_while_its_link_is_drained():
    with behind_a_core_router() as net:
        first = net.loop.context.fleet.beside["core"]
        net.reconfigure(ip={"routers": [{"name": "core", "host": "elsewhere"}]})
        net.run_for(4)
        assert net.loop.context.fleet.beside["core"].device.host == "elsewhere" != first.device.host
        record = net.control.reroute("svc-2", "tester")
        net.until_phase("settle")
        net.reconfigure(ip={}, services=net.lab.config().services)
        net.run_for(1)
        assert net.seen("config.refused")[0]["reason"] == "svc-2 is drained or being moved, and needs router core"
        assert (net.finish(record).status.phase, net.lab.lost_ms("svc-2")) == ("completed", 0)
        net.run_for(15)
        assert (net.loop.context.fleet.beside, net.control.overview()["notices"]) == ({}, [])


@pytest.mark.parametrize(
    ("end", "problem"),
    [
        ({"interface": None}, "an IP link needs an interface at each end"),
        ({"router": "nobody"}, "router nobody is no device"),
        ({"router": "XPDR-B"}, "ends on the same router"),
        ({"interface": "Ethernet2"}, "Ethernet2 on XPDR-A is an end of two IP links"),
    ],
)
def test_a_wrong_end_is_refused(end, problem):
    lab = Lab.ring(clock=VirtualClock(), routers=True)
    services = [one.model_dump() for one in lab.config().services]
    services[0]["a"] |= end
    with pytest.raises(ValidationError, match=problem):
        lab.config(services=services)


@pytest.mark.parametrize("name", ["amplifier-drift", "drilling"])
def test_the_demo_loses_packets_only_when_it_reacts(name):
    scenario, alarms = load_scenario(name), {"warning_horizon_s": WARNING_HORIZON_S}
    with Ring(routers=AS_REAL_OPTICS, polarimeters=scenario.needs_polarimeters, alarms=alarms, warm_up_s=0) as net:
        net.lab.play(scenario)
        net.run_for(scenario.duration_s)
        assert (net.lab.lost_ms("svc-1"), in_use_on(net.lab)) == (0, DETOUR)
    assert reactive_loss_ms(scenario, routers=True) == 900


@pytest.mark.parametrize("fault", [AmplifierDrift(db=28, over_s=330), SpanLoss(db=28, over_s=330)])
def test_at_samples_10_s_apart_a_failure_of_two_minutes_is_drained_in_time(fault):
    with Ring(routers=AS_REAL_OPTICS, profile="field", poll_period_s=10, warm_up_s=305) as net:
        net.lab.inject(fault)
        net.run_for(300, lambda: net.witness.outages("svc-1"))
        net.run_for(2)
        assert (net.lost_ms() > 0, net.lab.lost_ms("svc-1")) == (True, 0)


def test_emulate_reports_the_packets_of_each_link(forelight, tmp_path):
    lines = forelight("emulate", "--routers", "--duration", "0", "--json", cwd=tmp_path).stdout.splitlines()
    rows = [row for row in map(json.loads, lines) if "in_use" in row]
    assert [(row["traffic_lost_ms"], row["congested_ms"], row["in_use"]) for row in rows] == [(0, 0, True)] * 3
    assert all(service.moves_by_drain for service in load_config(tmp_path / "forelight.yaml").services)
