"""A service that is one member of a bundle is taken out of the bundle, and no metric changes."""

import pytest

from forelight.emulator.faults import AmplifierDrift, Drilling, FibreCut
from forelight.emulator.ip_traffic import Bundle, Routing
from forelight.onboarding.attachment import AttachedNetwork
from forelight.onboarding.check import check
from rings import DETOUR, HOME, service

IN, OUT = [False, False], [True, True]


@pytest.fixture
def bundle(ring):
    """Of 100 Gbit/s members: some wavelengths, and some grey fibres that the config does not name."""

    def build(wavelengths=1, grey=1, gbps=60, min_links=1, lag_type="LACP", **options):
        names = [f"svc-{number + 1}" for number in range(wavelengths)]
        routing = Routing(
            demands_gbps={("A", "B"): gbps, ("B", "A"): gbps},
            other_links=(("A", "B", 100),) * grey,
            bundles=(Bundle((*names, *(f"other-{number + 1}" for number in range(grey))), min_links, lag_type),),
        )
        plans = [service(name).between_routers() for name in names]
        return ring(*plans, routers=routing, **{"warm_up_s": 8, "ip": {}} | options)

    return build


def checked(net):
    return check(AttachedNetwork(net.loop, net.run_for, is_running=True), watch_s=4)


def places(net, name="svc-1"):
    return [port.is_taken_out for port in net.lab.ip.links[name]]


@pytest.mark.parametrize("gnmi", [False, ["XPDR-A"]], ids=["netconf", "gnmi"])
def test_a_drift_under_a_member_loses_no_packet(bundle, gnmi):
    net = bundle(warm_up_s=40, gnmi=gnmi)
    net.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=240))
    net.until_phase("ready")
    assert (places(net), net.route(), net.lab.routers["A"].metrics("PortChannel1")) == (OUT, HOME, [10, 10])
    record = net.finish()
    assert (record.status.method, record.status.outage_s, record.summary()["drained_gbps"]) == ("drain", None, 100)
    assert (net.route(), net.lab.lost_ms("svc-1"), net.lab.ip.carries_traffic("svc-1")) == (DETOUR, 0, True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"min_links": 2}, "PortChannel1 on XPDR-A would not keep its minimum of 2 links"),
        ({"grey": 0}, "would not keep its minimum of 1 link"),
        ({"gbps": 95}, "PortChannel1 on XPDR-A could be 95% full"),
        ({"lag_type": "STATIC", "ip": {"drain_timeout_s": 5}}, "runs no LACP"),
    ],
)
def test_a_member_that_the_bundle_cannot_spare_stays_and_check_says_so(bundle, options, reason):
    net = bundle(**options)
    assert reason in checked(net).services[0].missing[0]
    assert reason in net.reroute().status.reason
    assert net.writes == 0


def test_nobody_can_have_a_bundle_taken_under_its_minimum(bundle):
    net = bundle(min_links=2, polarimeters=True, warm_up_s=30)
    net.lab.inject(Drilling(place="A-B", lasts_s=40))
    net.run_for(15)
    net.control.approve("svc-1", "tester")
    net.run_for(10)
    assert (net.writes, net.last().status.hold.by) == (0, "no-room")
    status = net.finish().status
    assert (status.phase, net.route(), net.lab.ip.carries_traffic("svc-1")) == ("completed", DETOUR, True)


def test_with_an_accepted_outage_the_last_member_is_swung_in_place(bundle):
    status = bundle(grey=0).reroute(accept_outage=True).status
    assert (status.phase, status.method, status.drain) == ("completed", "break-before-make", None)


def test_members_that_can_be_spared_alone_go_in_turn(bundle):
    net = bundle(wavelengths=2, min_links=2)
    asked = [net.control.reroute(name, "tester") for name in ("svc-1", "svc-2")]
    assert [net.finish().status.phase for _ in asked] == ["completed", "completed"]
    assert net.seen("restoration.held", held_by="busy")
    assert net.lab.lost_ms("svc-1") == 0


@pytest.mark.parametrize("phase", ["drain", "ready", "settle", "undrain", "soak"])
def test_after_a_restart_the_record_tells_the_bundle(bundle, phase):
    net = bundle(habits={"round_trip_s": 0.05})
    record = net.control.reroute("svc-1", "tester")
    net.until_phase(phase)
    net.run_for(0.3)
    net.restart(after_s=2)
    assert (net.finish(record, 200).status.phase, places(net), net.lab.lost_ms("svc-1")) == ("completed", IN, 0)


def test_an_end_that_someone_else_took_out_stays_out(bundle):
    net = bundle()
    net.lab.routers["B"].set_member("Ethernet1", False)
    assert checked(net).findings[0].problem.startswith("Ethernet1 on XPDR-B is out of its bundle")
    record = net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    net.restart(after_s=2)
    assert (net.finish(record).status.phase, places(net)) == ("completed", [False, True])


@pytest.mark.parametrize("grey", [1, 2])
def test_a_waiting_member_is_given_back_when_another_fails(bundle, grey):
    net = bundle(grey=grey, gbps=60 * grey, warm_up_s=40)
    net.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=600))
    net.until_phase("ready")
    net.lab.ip.cut("other-1")
    assert "needed again" in net.finish(within_s=30).status.reason
    assert (places(net), net.lost_ms()) == (IN, 0)


def test_a_member_that_is_cut_returns_on_its_new_route(bundle):
    net = bundle()
    net.lab.inject(FibreCut(place="A-B"))
    assert (net.finish().status.phase, net.route(), net.lab.ip.carries_traffic("svc-1")) == ("completed", DETOUR, True)


def test_counters_that_are_renewed_seldom_still_confirm_it(bundle):
    net = bundle(habits={"counter_refresh_s": 30}, warm_up_s=65)
    assert (net.reroute().status.phase, net.lab.lost_ms("svc-1")) == ("completed", 0)
