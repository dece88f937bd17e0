"""ZR optics in routers: what they report, and how they are turned on."""

import pytest

from forelight.clock import VirtualClock
from forelight.emulator.faults import AmplifierDrift, FibreCut
from forelight.emulator.lab import Lab, Routing
from forelight.errors import RefusedError
from forelight.netconf import openconfig_config as xml
from forelight.netconf.fleet import Fleet
from forelight.netconf.openconfig_lines import Switch, read_lines
from forelight.netconf.openroadm_edits import leaf
from forelight.netconf.xml import PLATFORM, SYSTEM, TERMINAL_DEVICE, TRANSCEIVER
from forelight.network.modes import BUILT_IN_MODES
from forelight.telemetry.netconf_source import NetconfSource, poll_once
from netconf.scripted import BASE_1_1, MemoryDevice, device
from rings import DETOUR, HOME, Ring, service

SLOW = Routing(sample_s=10)


@pytest.fixture(params=[False, True], ids=["netconf", "gnmi"])
def gnmi(request):
    return request.param


def session_of(net, name="XPDR-A"):
    return Fleet(net.config.devices, net.lab.connect, net.clock, 5)[name]


def edit(net, text, name="XPDR-A"):
    with session_of(net, name).transaction() as write:
        write.edit(text)


def power(channel, dbm):
    return xml.components(xml.optical_channel(channel, leaf("target-output-power", dbm)))


def test_an_optic_has_a_margin_without_osnr_or_a_line_port(gnmi):
    with Ring(service(ports=1, ip_link=True, mode="200ZR+"), routers=SLOW, gnmi=gnmi, warm_up_s=12) as net:
        values = poll_once(session_of(net))["OCH-1-1"]
        assert {"pre_fec_ber", "q_db", "esnr_db", "laser_current_ma"} <= values.keys()
        assert ("osnr_db" in values, values["tx_power_dbm"]) == (False, -10)
        assert "line-port" not in net.devices["XPDR-A"].running_xml()
        true_db = net.lab.line_ports["XPDR-A/OCH-1-1"].signal(net.clock.now_s()).effective_osnr_db - 16
        assert net.row()["margin_db"] == pytest.approx(true_db, abs=0.5)


def test_a_drift_loses_no_packet_at_samples_of_ten_seconds_and_only_the_frequency_is_written():
    with Ring(routers=SLOW, warm_up_s=130, poll_period_s=5, transcript=True) as net:
        net.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=500))
        assert (net.finish().status.phase, net.route()) == ("completed", DETOUR)
        assert net.lab.ip.spells("lost") == []
        edits = b"".join(
            one.request for one in net.devices["XPDR-A"].transcript if b"edit-config" in (one.request or b"")
        )
    assert b"<frequency>" in edits
    assert not any(word in edits for word in (b"target-output-power", b"description", b"enabled"))


def test_an_alarm_tells_of_a_cut_before_the_next_sample(gnmi):
    lab = Lab.ring(3, clock=(clock := VirtualClock()), routers=SLOW, gnmi=gnmi)
    source = NetconfSource(Fleet(lab.config().devices, lab.connect, clock, 5), clock, {})

    def is_dark(at_s):
        clock.advance_to(at_s)
        lab.advance()
        return source.read("XPDR-A")[0].loss_of_signal

    assert not is_dark(11)
    lab.inject(FibreCut(place="A-B", for_s=3))
    # The sample from before the cut is no proof that the light is back.
    assert [is_dark(at_s) for at_s in (12, 18, 21)] == [True, True, False]


@pytest.mark.parametrize(
    "switch",
    [Switch("transceiver", ("LINE-1-2",), False), Switch("logical channel", ("2",), False)],
    ids=lambda switch: switch.kind,
)
def test_a_spare_optic_is_lit_and_darkened_at_its_operators_power(switch, gnmi):
    with Ring(service(ip_link=True), gnmi=gnmi, warm_up_s=2) as net:
        turned = Switch("transceiver", ("LINE-1-2",), False).turned(True) + switch.turned(False)
        edit(
            net,
            xml.merged(turned + power("OCH-1-2", "-12.5"))
            if switch.kind != "transceiver"
            else power("OCH-1-2", "-12.5"),
        )
        assert (net.reroute().status.phase, net.route()) == ("completed", DETOUR)
        home, spare = read_lines(session_of(net)).values()
        assert home.switches[0] == Switch("interfaces", ("Ethernet1",), False)
        assert (spare.notes[0].text, spare.notes[1].text[:10]) == ("line 2", "forelight:")
        assert net.lab.line_ports["XPDR-A/OCH-1-2"].transmit_dbm == -12.5
        assert (net.revert().status.phase, net.route()) == ("completed", HOME)
        home, spare = read_lines(session_of(net)).values()
        assert (home.is_enabled, spare.is_enabled, spare.notes[1].text) == (True, False, "")


def test_the_emulated_optic_refuses_a_power_outside_its_range():
    with Ring(routers=True, warm_up_s=0) as net, pytest.raises(RefusedError, match="target-output-power"):
        edit(net, power("OCH-1-1", "-5"))


def test_a_terminal_device_is_given_a_power_only_if_it_has_none(gnmi):
    with Ring(gnmi=gnmi, release="openconfig", warm_up_s=2) as net:
        edit(net, power("OCH-1-2", "1.5"))
        edit(
            net,
            xml.components(xml.optical_channel("OCH-1-2", '<target-output-power nc:operation="delete"/>')),
            "XPDR-B",
        )
        assert net.reroute().status.phase == "completed"
        assert "<target-output-power>1.5<" in net.devices["XPDR-A"].running_xml()
        assert net.devices["XPDR-B"].running_xml().count("<target-output-power>0.00<") == 2


def test_a_mark_of_the_first_release_is_still_ours(gnmi):
    with Ring(gnmi=gnmi, release="openconfig", warm_up_s=2) as net:
        net.reroute()
        own, assignment = read_lines(session_of(net))["OCH-1-2"].notes
        edit(net, xml.merged(own.rewritten(f"line 2 {assignment.text}") + assignment.rewritten("")))
        assert net.revert().status.phase == "completed"
        spare = read_lines(session_of(net))["OCH-1-2"]
        assert (spare.is_enabled, spare.notes[0].text) == (False, "line 2")


def router(alarm=""):
    """Its optical channel is named by a number, and known only as a part of its transceiver."""
    remote = MemoryDevice()
    remote.capabilities = (BASE_1_1, TERMINAL_DEVICE, TRANSCEIVER, f"{SYSTEM}?module=openconfig-system")
    remote.answers["<components"] = f"""<data><components xmlns="{PLATFORM}">
        <component><name>7</name><state><parent>70</parent></state><optical-channel xmlns="{TERMINAL_DEVICE}">
          <state><frequency>193100000</frequency><q-value><instant>9.5</instant></q-value></state>
        </optical-channel></component>
        <component><name>70</name><transceiver xmlns="{TRANSCEIVER}">
          <state><enabled>true</enabled><pre-fec-ber><instant>0.00000001</instant></pre-fec-ber></state>
          <physical-channels><channel><index>1</index><state><input-power><instant>-11.2</instant></input-power></state>
          </channel></physical-channels></transceiver></component>
        </components><system xmlns="{SYSTEM}"><alarms><alarm><state>{alarm}</state></alarm></alarms></system></data>"""
    return Fleet([device()], remote.connect, VirtualClock(), 5)["xpdr"]


def test_an_optic_without_a_logical_channel():
    assert poll_once(router()) == {"7": {"q_db": 9.5, "rx_power_dbm": -11.2}}
    line = read_lines(router())["7"]
    assert (line.port, line.switches) == ("70", (Switch("transceiver", ("70",), True),))
    assert [(note.kind, note.keys) for note in line.notes] == [("physical channel", ("70", "1"))]


@pytest.mark.parametrize(
    ("parent", "port"),
    [("", ""), ("70", "<port><optical-port><state><admin-state>ENABLED</admin-state></state></optical-port></port>")],
    ids=["names no transceiver", "has an optical port"],
)
def test_what_may_be_a_pluggable_is_sent_no_power(parent, port):
    remote = MemoryDevice()
    remote.answers["<components"] = f"""<data><components><component><name>7</name>
        <state><parent>{parent}</parent></state>
        <optical-channel><config><frequency>193100000</frequency><line-port>P</line-port></config></optical-channel>
        </component><component><name>P</name>{port}</component>
        <component><name>70</name><transceiver><state/></transceiver></component></components></data>"""
    assert read_lines(Fleet([device()], remote.connect, VirtualClock(), 5)["xpdr"])["7"].has_own_power


@pytest.mark.parametrize(
    ("resource", "kind", "text", "is_dark"),
    [
        ("70", "t:LOS", "", True),
        ("/components/component[name='7']", "RX_LOF", "", True),
        ("7", "Loss of signal", "", True),
        ("70", "t:LOS", "Host lane 3", False),
        ("70", "TxLOS", "", False),
        ("70", "CLOSED_LOOP", "", False),
        ("71", "t:LOS", "", False),
    ],
)
def test_which_alarms_mean_no_signal(resource, kind, text, is_dark):
    session = router(f"<resource>{resource}</resource><type-id>{kind}</type-id><text>{text}</text>")
    assert poll_once(session)["7"].get("loss_of_signal", False) is is_dark


def test_the_modes_reach_their_limits_at_their_fec_s_threshold():
    for name, limit_db, ber in [("400ZR", 26, 1.25e-2), ("400ZR+", 24, 2e-2), ("100ZR+", 12.5, 2e-2)]:
        assert BUILT_IN_MODES[name].osnr_db_from_ber(ber) == pytest.approx(limit_db)
