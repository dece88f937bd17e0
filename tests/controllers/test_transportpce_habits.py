"""What TransportPCE does by its source, and how Forelight lives with that."""

import json

import pytest

from forelight.emulator.controllers.front import HttpRequest
from forelight.emulator.faults import AmplifierDrift, FibreCut, HiddenLoss
from forelight.emulator.lab import Routing
from forelight.emulator.openroadm.rules import INTERFACE
from rings import DETOUR, HOME, hardy, service

ETHERNET = "<name>XPDR1-CLIENT1-ETHERNET<"


def listed(ring, name):
    path = f"/rests/data/org-openroadm-service:service-list/services={name}"
    [found] = json.loads(ring.front.handle(HttpRequest("GET", path)).body)["org-openroadm-service:services"]
    return found["administrative-state"], found["operational-state"]


def test_a_service_is_operational_while_it_is_rendered_and_in_service_while_it_is_deleted(controlled):
    ring = controlled("transportpce")
    ring.control.reroute("svc-1", "tester")
    ring.until_phase("settle")
    assert listed(ring, ring.front.services[0]) == ("outOfService", "inService")
    ring.run_for(60, lambda: ring.front.core.connections["svc-1"].state == "going")
    assert listed(ring, "svc-1") == ("inService", "inService")


@pytest.mark.parametrize("release", ["2.2.1", "7.1"])
def test_a_wired_clients_interface_goes_and_comes_with_its_service(controlled, release):
    ring = controlled("transportpce", service(ports=1), lab={"release": release})
    record = ring.control.reroute("svc-1", "tester", accept_outage=True)
    ring.run_for(60, lambda: not ring.front.services)
    assert ETHERNET not in ring.devices["XPDR-A"].running_xml()
    assert (ring.finish(record).status.phase, ring.route()) == ("completed", DETOUR)
    assert ETHERNET in ring.devices["XPDR-A"].running_xml()


def test_a_client_that_it_would_not_bring_back_is_not_swung(controlled):
    ring = controlled("transportpce", service(ports=1, client="switched"))
    assert "would not bring back the client" in ring.reroute(accept_outage=True).status.reason
    assert (ring.front.writes, ring.lost_ms()) == (0, 0)


def test_a_service_that_might_come_back_on_another_port_is_not_swung(controlled):
    ring = controlled("transportpce", service("svc-0"), service(ports=1))
    ring.quirks.ignores_ports = True
    assert "may take XPDR1-NETWORK1 instead of XPDR1-NETWORK3" in ring.reroute(accept_outage=True).status.reason
    assert (ring.front.writes, ring.lost_ms()) == (0, 0)


def test_a_switched_client_moves_and_its_first_service_stays(controlled):
    ring = controlled("transportpce", service(client="switched"))
    ring.control.reroute("svc-1", "tester")
    ring.run_for(60)
    assert (ring.route(), ring.lost_ms() <= 20, len(ring.front.services)) == (DETOUR, True, 2)
    assert "an odu-connection still leads the client" in ring.row()["waiting"]


@pytest.mark.parametrize("ports", [1, 2])
def test_a_service_that_another_user_is_deleting_is_not_restored(controlled, ports):
    ring = controlled("transportpce", service(ports=ports), lab={"profile": "field"}, source="transportpce")
    with ring.lab.timeline:
        ring.front.core.delete("svc-1")
    ring.run_for(15)
    assert (listed(ring, "svc-1")[0], ring.witness.is_up("svc-1")) == ("inService", False)
    assert (ring.front.writes, ring.writes, ring.records()) == (0, 0, [])


def test_what_a_deletion_leaves_on_a_line_port_is_reported(controlled):
    lab = {"release": "7.1", "modes": [hardy("200G-oFEC")]}
    ring = controlled("transportpce", service(mode="hardy"), lab=lab)
    assert "has left its interfaces there" in ring.reroute().status.reason
    assert (ring.route(), "svc-1" in ring.front.services, len(ring.state().leftovers)) == (DETOUR, False, 1)
    with ring.lab.timeline:
        for server in (ring.devices[name].server for name in ("XPDR-A", "XPDR-B")):
            left = [key for key in server.model.store.snapshot() if key[0] == INTERFACE and "NETWORK1" in key[1]]
            server.apply(dict.fromkeys(left))
    ring.run_for(120, lambda: not ring.state().leftovers)
    assert (ring.revert().status.reason, ring.route(), ring.lost_ms() <= 50) == (None, HOME, True)


def test_a_restart_that_loses_its_services_before_the_switch_hides_no_path(controlled):
    ring = controlled("transportpce")
    record = ring.control.reroute("svc-1", "tester")
    ring.until_phase("settle")
    ring.front.core.restart()
    assert "has left its interfaces there" in ring.finish(record).status.reason
    assert (ring.route(), ring.lost_ms(), len(ring.state().leftovers)) == (HOME, 0, 1)


def test_a_restart_that_loses_its_services_after_the_switch_leaves_both_paths_up(controlled):
    ring = controlled("transportpce")
    ring.control.reroute("svc-1", "tester")
    ring.until_phase("soak")
    ring.front.core.restart()
    ring.run_for(40)
    assert "the controller no longer has it in service" in ring.row()["intervention"]
    assert (ring.route(), ring.lost_ms() <= 20, ring.front.writes) == (DETOUR, True, 1)
    assert all(port.received_client for port in ring.lab.line_ports.values())


def test_a_standby_that_fails_verification_is_deleted_again(controlled, driver):
    ring = controlled(driver)
    ring.lab.inject(HiddenLoss(place="A-C", db=25))
    assert (ring.reroute().status.phase, ring.front.writes) == ("rolled-back", 2)
    assert (ring.front.services, ring.changed_devices(), ring.lost_ms()) == (["svc-1"], set(), 0)


def test_a_swing_to_a_dark_route_goes_back_with_its_client(controlled, driver):
    ring = controlled(driver, service(ports=1))
    record = ring.control.reroute("svc-1", "tester", accept_outage=True)
    ring.until_phase("settle")
    ring.lab.inject(FibreCut(place="A-C"))
    assert (ring.finish(record).status.phase, ring.route(), len(ring.front.services)) == ("rolled-back", HOME, 1)


@pytest.mark.parametrize(("driver", "front"), [("transportpce", {}), ("tapi", {"line_system_only": True})])
def test_a_drained_swing_loses_no_packet(controlled, driver, front):
    routing = Routing(demands_gbps={("A", "B"): 60, ("B", "A"): 60}, other_links=(("A", "B", 100),))
    ring = controlled(driver, service().between_routers(), lab={"routers": routing}, front=front)
    ring.run_for(40)
    ring.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=240))
    status = ring.finish().status
    assert (status.phase, status.method, ring.route(), ring.front.writes) == ("completed", "drain", DETOUR, 2)
    assert (ring.lab.lost_ms("svc-1"), ring.lab.ip.carries_traffic("svc-1")) == (0, True)


def test_openconfig_transponders_are_lit_and_read_through_it(controlled):
    ring = controlled("transportpce", lab={"release": "openconfig"}, source="transportpce")
    assert (ring.reroute().status.reason, ring.route(), ring.lost_ms() <= 20) == (None, DETOUR, True)
    assert [bool(port.frequency_mhz) for port in ring.lab.line_ports.values()] == [False, True] * 2
