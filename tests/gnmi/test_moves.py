"""The loop on devices that speak gNMI, on a virtual clock."""

import pytest

from forelight.clock import VirtualClock
from forelight.emulator.faults import AmplifierDrift, FibreCut
from forelight.emulator.lab import Lab, Routing
from rings import DETOUR, HOME, Ring, service


def written(net, name="XPDR-A"):
    sets = [request for method, request in net.lab.gnmi[name].calls if method == "Set"]
    return [update.path.elem[-1].name for request in sets for update in request.update]


@pytest.mark.parametrize(("igp", "encoding"), [("isis", "JSON_IETF"), ("ospf", "PROTO")])
def test_a_drift_loses_no_packet_between_a_gnmi_router_and_a_netconf_one(igp, encoding):
    lab = Lab.ring(3, clock=VirtualClock(), routers=Routing(igp, sample_s=10), gnmi=["XPDR-A"], transcript=True)
    vars(lab.gnmi["XPDR-A"].habits).update(encodings=(encoding,), least_sample_s=10)
    with Ring(lab=lab, warm_up_s=130, poll_period_s=10) as net:
        net.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=400))
        assert (net.finish().status.phase, net.route()) == ("completed", DETOUR)
        assert net.lab.ip.spells("lost") == []
        metrics = ["metric"] * (2 if igp == "isis" else 1)
        assert written(net) == [*metrics, "frequency", *metrics]
        assert not net.seen("device.lost")


@pytest.mark.parametrize("encoding", ["PROTO", "JSON_IETF"])
def test_terminal_devices_and_switches_make_before_break(encoding):
    with Ring(release="openconfig", gnmi=True, warm_up_s=0) as net:
        for target in net.lab.gnmi.values():
            target.habits.encodings = (encoding,)
        net.restart()
        net.run_for(3)
        assert (net.reroute().status.phase, net.route()) == ("completed", DETOUR)
        assert (net.revert().status.phase, net.route()) == ("completed", HOME)
        assert net.lost_ms() <= 40
        assert "forelight:" not in net.devices["XPDR-A"].running_xml().partition("<index>2</index>")[2]


def test_a_cut_is_heard_of_at_once_and_the_link_comes_back_on_a_new_route():
    with Ring(service(ports=1, ip_link=True), routers=Routing(sample_s=10), gnmi=True, poll_period_s=5) as net:
        net.run_for(0.5)
        cut_s = net.clock.now_s()
        net.lab.inject(FibreCut(place="A-B"))
        assert (net.finish().status.phase, net.route()) == ("completed", DETOUR)
        assert net.seen("alarm.confirmed", kind="loss-of-signal")[0]["time"] - cut_s < 0.1
