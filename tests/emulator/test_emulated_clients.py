"""The witness follows a client through its Ethernet interface, the connection-map or an odu-connection."""

import pytest

from forelight.emulator.changes import Cease, Move
from rings import DETOUR, service

CONNECTION = "<connection-name>XPDR1-CLIENT1-x-line</connection-name>"


def ethernet(state):
    state = f"<administrative-state>{state}</administrative-state>"
    return f"<interface><name>XPDR1-CLIENT1-ETHERNET</name>{state}</interface>"


def lead_to(odu):
    return f"<odu-connection>{CONNECTION}<destination><dst-if>{odu}</dst-if></destination></odu-connection>"


@pytest.mark.parametrize("plan", [{"ports": 1}, {"ports": 1, "client": "switched"}, {"client": "switched"}])
def test_traffic_needs_the_clients_interface(bench, plan):
    ring = bench([service(**plan)])
    ring.a.edit(ethernet("outOfService"))
    ring.wait(2)
    assert ring.witness.route("svc-1") == ((), ())
    ring.a.edit(ethernet("inService"))
    ring.wait(2)
    assert ring.witness.lost_ms("svc-1") == 2000


def test_a_wired_client_does_not_follow_the_selector(bench):
    ring = bench([service(client="wired")])
    ring.light_standby()
    ring.move()
    assert (ring.a.selector(), ring.witness.moves("svc-1")) == ("new-odu", [])
    assert len(ring.a.read("<connection-map/>")[0]) == 2


def test_a_switched_client_follows_the_group_of_the_odu_that_it_is_led_to(bench):
    ring = bench([service(client="switched")])
    ring.light_standby()
    ring.move()
    assert (ring.witness.route("svc-1").a_to_z, ring.witness.lost_ms("svc-1")) == (DETOUR, 10)
    ring.a.group('<pg-interfaces nc:operation="delete">XPDR1-NETWORK1-ODU4</pg-interfaces>')
    ring.wait(1)
    assert not ring.witness.is_up("svc-1")
    ring.a.edit(lead_to("new-odu"))
    assert ring.witness.is_up("svc-1")


@pytest.mark.parametrize(
    "edit",
    [
        f'<odu-connection nc:operation="delete">{CONNECTION}</odu-connection>',
        f"<odu-connection>{CONNECTION}<direction>unidirectional</direction></odu-connection>",
    ],
)
def test_a_switched_client_needs_its_connection_both_ways(bench, edit):
    ring = bench([service(client="switched")])
    ring.z.edit(edit)
    assert not ring.witness.is_up("svc-1")


def test_a_client_port_takes_no_laser_and_a_connection_only_odus(bench):
    ring = bench([service(client="switched")])
    with pytest.raises(ring.Refused, match="cannot be on XPDR1-CLIENT1"):
        ring.a.edit(ring.a.interface("och", "opticalChannel", ("1/0/1-PLUG-CLIENT", "C1"), None, ring.a.och(196.1)))
    with pytest.raises(ring.Refused, match="must join two ODUs"):
        ring.a.edit(lead_to("XPDR1-NETWORK1-OTU4"))


def test_a_crew_leads_the_client_to_the_path_that_it_builds(bench):
    ring = bench([service(client="switched")])
    ring.lab.change(Cease())
    assert not ring.witness.is_up("svc-1")
    ring.lab.change(Move(second_ports=True))
    assert ring.witness.route("svc-1").a_to_z == DETOUR
