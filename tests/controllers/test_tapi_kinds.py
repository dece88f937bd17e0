"""T-API's later releases, its RPC style, and controllers of the line system alone."""

import json

import pytest

from forelight.drivers import tapi
from forelight.emulator.controllers.front import HttpRequest
from forelight.emulator.faults import HiddenLoss
from rings import DETOUR, HOME, service

LINE_SYSTEM = {"line_system_only": True}


@pytest.mark.parametrize("release", ["7.1", "openconfig"])
def test_behind_a_line_system_forelight_tunes_the_ends_to_the_slots_that_it_was_given(controlled, release):
    ring = controlled("tapi", front=LINE_SYSTEM, lab={"release": release})
    ring.quirks.prefers_low_slots = True
    status = ring.reroute().status
    assert (status.phase, status.reason, status.new.slots, ring.route()) == ("completed", None, (1, 8), DETOUR)
    assert [bool(port.frequency_mhz) for port in ring.lab.line_ports.values()] == [False, True] * 2
    assert (ring.revert().status.phase, ring.route(), len(ring.front.services)) == ("completed", HOME, 1)
    assert ring.lost_ms() <= 50
    assert not any(device.writes for name, device in ring.devices.items() if name.startswith("ROADM"))


def test_behind_a_line_system_a_bad_standby_leaves_nothing(controlled):
    ring = controlled("tapi", front=LINE_SYSTEM)
    ring.lab.inject(HiddenLoss(place="A-C", db=25))
    assert ring.reroute().status.phase == "rolled-back"
    assert (ring.front.services, ring.changed_devices(), ring.lost_ms()) == (["svc-1"], set(), 0)


def test_behind_a_line_system_a_swing_retunes(controlled):
    ring = controlled("tapi", service(ports=1), front=LINE_SYSTEM)
    ring.quirks.prefers_low_slots = True
    assert (ring.reroute(accept_outage=True).status.phase, ring.route()) == ("completed", DETOUR)


def test_behind_a_line_system_the_lasers_of_a_namesake_of_an_adopted_service_stay_on(controlled):
    ring = controlled("tapi", front=LINE_SYSTEM)
    ring.quirks.refuses_deletes = True
    ring.reroute()
    ring.quirks.refuses_deletes = False
    next(iter(ring.front.core.connections.values())).name = "theirs"
    ring.run_for(60, lambda: not ring.state().leftovers)
    assert ("theirs" in ring.front.services, ring.state().leftovers) == (True, ())
    assert all(port.frequency_mhz for port in ring.lab.line_ports.values())


def test_a_line_system_that_is_taken_for_a_whole_controller_names_the_option(controlled):
    ring = controlled("tapi", front=LINE_SYSTEM, options={"line_system_only": False})
    assert "line_system_only" in ring.reroute().status.reason


@pytest.mark.parametrize("release", ["2.1", "2.4"])
def test_a_service_whose_uuid_the_controller_chose_is_found_again_after_a_restart(controlled, release):
    ring = controlled("tapi", front={"release": release}, options={"style": "rpc"})
    ring.quirks.loses_replies = True
    record = ring.control.reroute("svc-1", "tester")
    ring.until_phase("settle")
    ring.restart()
    assert (ring.finish(record).status.phase, ring.route(), ring.front.writes) == ("completed", DETOUR, 2)
    assert (ring.revert().status.phase, ring.route(), len(ring.front.services)) == ("completed", HOME, 1)


def test_a_later_release_tells_a_photonic_transponder_by_its_qualifiers(controlled):
    front = controlled("tapi", front={"release": "2.4"}).front
    document = json.loads(front.handle(HttpRequest("GET", "/restconf/data/tapi-common:context")).body)
    for node in document["tapi-common:context"]["tapi-topology:topology-context"]["topology"][0]["node"]:
        kind = "OTSi" if "DSR" in node["layer-protocol-name"] else "OTSiMC"
        node["layer-protocol-name"] = ["PHOTONIC_MEDIA"]
        for edge in node["owned-node-edge-point"]:
            qualifier = {"layer-protocol-qualifier": f"tapi-photonic-media:PHOTONIC_LAYER_QUALIFIER_{kind}"}
            edge["supported-cep-layer-protocol-qualifier-instances"] = [qualifier]
    [found] = tapi.from_documents(json.dumps(document).encode()).services
    assert (found.route, found.slots, found.a.device) == (HOME, (761, 768), "XPDR-A")
