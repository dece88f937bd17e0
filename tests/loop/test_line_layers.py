"""What the NETCONF driver puts on a line port, beside what TransportPCE's renderer does.

The renderer's side was read from its source (13.0.0-SNAPSHOT), not recorded. It leaves out the trace identifiers and
the placeholder descriptions, which that adds to every interface.
"""

import pytest
from lxml import etree

from forelight.clock import VirtualClock
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab
from forelight.emulator.openroadm import objects
from forelight.emulator.openroadm.rules import GROUP, INTERFACE
from rings import DETOUR, HOME, Ring, hardy, service

DEFECT_SETTINGS = {"tim-act-enabled": "false", "tim-detect-mode": "Disabled"} | {
    "degm-intervals": "2",
    "degthr-percentage": "100",
}
"""The one difference. They say when a device raises alarms, which is its operator's choice."""


def odu(rate, function, payload, **more):
    kind = {"rate": rate, "odu-function": function, "monitoring-mode": "terminated"}
    return kind | {"payload-type": payload, "exp-payload-type": payload} | more


def och_stack(otu, function):
    return {
        "laser": {"rate": "R100G", "modulation-format": "dp-qpsk"},
        otu: {"rate": "OTU4", "fec": "scfec"},
        "ODU4": odu("ODU4", function, "07"),
    }


def otsi_stack(count, modulation, flexo, inner=None):
    rate, numbers = f"R{count}00G-otsi", range(1, count + 1)
    laser = {"provision-mode": "explicit", "otsi-rate": rate, "fec": "ofec", "modulation-format": modulation}
    slots = " ".join(f"{number}.{slot}" for number in numbers for slot in range(1, 21))
    share = {"trib-port-number": "1", "opucn-trib-slots": slots}
    return {
        "laser": laser | {"foic-type": flexo, "iid": " ".join(map(str, numbers))},
        f"OTSIGROUP-{count}00G": {"group-rate": rate, "group-id": "1"},
        f"OTUC{count}": {"rate": "OTUCn", "otucn-n-rate": str(count)} | DEFECT_SETTINGS,
        f"ODUC{count}": odu("ODUCn", "ODU-TTP", "22", **{"oducn-n-rate": str(count)}) | DEFECT_SETTINGS,
    } | {name: settings | share | DEFECT_SETTINGS for name, settings in (inner or {}).items()}


FLEX = odu("ODUflex-cbr", "ODU-TTP-CTP", "32", **{"oduflex-cbr-service": "ODUflex-cbr-400G"})
RENDERED = {
    ("2.2.1", "100G-SC"): och_stack("OTU", "ODU-TTP-CTP"),
    ("7.1", "100G-SC"): och_stack("OTU4", "ODU-TTP"),
    ("7.1", "100G-oFEC"): otsi_stack(1, "dp-qpsk", "foic1.4", {"ODU4": odu("ODU4", "ODU-TTP-CTP", "07")}),
    ("7.1", "200G-oFEC"): otsi_stack(2, "dp-qpsk", "foic2.4"),
    ("7.1", "400G-oFEC"): otsi_stack(4, "dp-qam16", "foic4.8", {"ODUFLEX": FLEX}),
}


def hardy_lab(release, mode):
    return Lab.ring(3, [service(mode="hardy")], clock=VirtualClock(), release=release, modes=[hardy(mode)])


def layers(device, port):
    found = {}
    for interface in etree.fromstring(device.running_xml()).iterfind("{*}interface"):
        if (name := interface.findtext("{*}name")).startswith(port):
            [body] = (child for child in interface if len(child))
            settings = found["laser" if ":" in name else name.removeprefix(f"{port}-")] = {}
            for leaf in body.iter():
                if not len(leaf) and (key := etree.QName(leaf).localname) not in ("frequency", "transmit-power"):
                    settings[key] = f"{settings.get(key, '')} {leaf.text.rpartition(':')[2]}".strip()
    return found


@pytest.mark.parametrize(("release", "mode"), RENDERED)
def test_a_line_port_gets_what_transportpce_gives_it(release, mode):
    with Ring(lab=hardy_lab(release, mode), warm_up_s=3) as net:
        assert (net.reroute().status.phase, net.route(), net.lost_ms() <= 20) == ("completed", DETOUR, True)
        assert layers(net.devices["XPDR-A"], "XPDR1-NETWORK1") == {}
        assert layers(net.devices["XPDR-A"], "XPDR1-NETWORK2") == {
            name: {key: value for key, value in settings.items() if key not in DEFECT_SETTINGS}
            for name, settings in RENDERED[release, mode].items()
        }


def test_a_group_of_outer_odus_is_joined_by_the_standbys_outer_odu():
    lab = hardy_lab("7.1", "400G-oFEC")
    with lab.timeline:
        for name in ("XPDR-A", "XPDR-B"):
            group = objects.protection_group("svc-1", ["XPDR1-NETWORK1-ODUC4"])
            lab.devices[name].server.apply({(GROUP, "svc-1"): group, (INTERFACE, "XPDR1-NETWORK1-ODUFLEX"): None})
    with Ring(lab=lab, warm_up_s=3) as net:
        assert (net.reroute().status.phase, net.route()) == ("completed", DETOUR)
        assert "<working-if>XPDR1-NETWORK2-ODUC4<" in net.devices["XPDR-A"].running_xml()


@pytest.mark.parametrize(("levelling_s", "hop_s"), [(5, 20), (60, 60)])
def test_a_hop_is_levelled_for_its_timer_and_until_it_shows_its_target(levelling_s, hop_s):
    with Ring(profile="field", habits={"levelling_s": levelling_s}, warm_up_s=3, poll_period_s=5) as net:
        status = net.reroute().status
        assert (status.phase, net.route()) == ("completed", DETOUR)
        assert status.set_up_s == pytest.approx(120 + 2 * hop_s, abs=11)


def test_a_hop_that_stays_dark_is_not_waited_for_for_ever():
    with Ring(habits={"levelling_s": 2}, warm_up_s=3) as net:
        net.lab.inject(FibreCut(place="A-C"))
        record = net.control.reroute("svc-1", "tester")
        net.run_for(120, lambda: net.control.restoration(record.name).finished)
        assert "failed verification" in net.last().status.reason
        assert (net.route(), net.lost_ms()) == (HOME, 0)
