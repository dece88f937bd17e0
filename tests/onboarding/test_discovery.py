import pytest
from lxml import etree

from forelight.clock import VirtualClock
from forelight.discovery.network import discover
from forelight.discovery.scan import Laser, scan
from forelight.errors import InputError
from forelight.netconf.ports import PortMap
from forelight.netconf.session import Session
from forelight.network.gnpy_network import import_network
from forelight.network.inventory import Device
from forelight.network.ring import ring_network
from forelight.network.spectrum import Slots
from rings import service


def by_name(listed):
    return {one.name: one.model_dump(exclude={"adopt"}) for one in listed}


@pytest.mark.parametrize("release", ["2.2.1", "7.1", "18.0"])
def test_the_devices_alone_give_the_config_that_an_operator_would_write(estate, release):
    plans = [
        service(foreign_names=True),
        service("lit", standby="lit"),
        service("long", z="C", route=("A-B", "B-C"), mode="100G-SC" if release == "2.2.1" else "200G-oFEC"),
    ]
    net = estate(*plans, release=release)
    found, truth = net.discover(), net.lab.config()
    assert by_name(found.devices) == by_name(truth.devices)
    assert by_name(found.services) == by_name(truth.services)
    assert found.topology.osnr_db(["A-B"]) == pytest.approx(net.lab.topology.osnr_db(["A-B"]), abs=0.1)
    assert any("0.2 dB/km is assumed" in note for note in found.notes)
    assert net.writes() == 0


def test_a_mixed_ring_is_placed_in_its_gnpy_file(estate):
    net = estate(release="mixed")
    found = net.discover(net.lab.topology)
    assert by_name(found.services) == by_name(net.lab.config().services)
    assert found.topology is net.lab.topology
    assert not any("dB/km" in note for note in found.notes)
    assert {one.name: one.spans for one in found.devices} == {one.name: one.spans for one in net.lab.config().devices}
    assert any("what is cabled to it" in note for note in found.notes)


def test_nothing_is_guessed_about_a_switch_that_serves_several(estate):
    found = estate(service(), service("other"), release="openconfig").discover()
    assert [(one.a.selector, one.mode) for one in found.services] == [(None, None)] * 2


@pytest.mark.parametrize("release", ["openconfig", "mixed"])
def test_modules_of_one_switch_are_told_apart_by_their_names(estate, release):
    net = estate(service(), service("other", z="C"), service("lit", a="B", z="C", standby="lit"), release=release)
    found, truth = net.discover(net.lab.topology).services, net.lab.config().services
    assert {one.name: (one.a, one.z, one.standby) for one in found} == {o.name: (o.a, o.z, o.standby) for o in truth}


def test_a_module_is_known_by_a_channel_that_names_it(estate):
    def describe(scans):
        for lasers in (scans["XPDR-A"].lasers, scans["XPDR-B"].lasers):
            lasers["OCH-1-3"] = lasers["OCH-1-3"]._replace(description="to other, rack 4")

    net = estate(service(), service("other"), release="openconfig")
    first, second = net.discover(change=describe).services
    assert (first.a.selector, second.ends) == (None, net.lab.config().services[1].ends)


def test_a_service_on_a_switchs_secondary_port_is_at_home_there_and_moves(estate):
    net = estate(release="openconfig")
    assert net.move("reroute").phase == "completed"
    (found,) = net.discover().services
    assert [(end.ports, end.home_on) for end in found.ends] == [(("OCH-1-2", "OCH-1-1"), "secondary")] * 2

    net.lose_database()
    net.settings = {"services": [found.model_copy(update={"mode": "100G-SC", "adopt": True})]}
    assert net.move("reroute").phase == "completed"
    assert net.witness.route("svc-1").a_to_z == ("A-B",)
    assert net.witness.lost_ms("svc-1") <= 40


def test_without_external_links_a_lit_port_is_placed_by_its_frequency(estate):
    def forget_patches(scans):
        for found in scans.values():
            found.plugs = {port: plug for port, plug in found.plugs.items() if port.startswith("DEG")}

    found = estate(service(ports=1), service("other")).discover(change=forget_patches)
    assert [(one.name, one.a.ports) for one in found.services] == [
        ("A-B-196.1", ("XPDR1-NETWORK1",)),
        ("A-B-196.05", ("XPDR1-NETWORK2",)),
    ]
    assert any("XPDR-A/XPDR1-NETWORK3" in note and "line_ports" in note for note in found.notes)


@pytest.mark.parametrize("left_out", [("ROADM-B", "ROADM-C"), ("ILA-A-B-1",)])
def test_light_that_cannot_be_followed_is_watched(estate, left_out):
    found = estate().discover(change=lambda scans: [scans.pop(name) for name in left_out])
    assert [(one.name, one.mode) for one in found.receivers] == [(f"XPDR-{x}/XPDR1-NETWORK1", "100G-SC") for x in "AB"]


def test_a_wavelength_in_the_l_band_is_watched(estate):
    def retune(scans):
        for found in scans.values():
            found.lasers = {port: Laser(188_000) for port in found.lasers}
            off_grid = Slots.covering(187.975, 188.025)
            found.cross_connects = {(k[0], 188_000): (v[0], off_grid) for k, v in found.cross_connects.items()}

    found = estate().discover(change=retune)
    assert (found.services, len(found.receivers)) == ((), 2)


def test_a_gnpy_file_of_another_network_is_refused(estate):
    with pytest.raises(InputError, match="link A-C, which the network file has not"):
        estate().discover(import_network(ring_network(4)))


class Recorded:
    """Answers every request with all that a published sample holds."""

    session_id = None

    def __init__(self, file, capabilities):
        self._data, self.capabilities = etree.tostring(etree.parse(file).getroot()), capabilities

    def send(self, request, timeout_s):
        return lambda: self.exchange(request, timeout_s)

    def exchange(self, request, timeout_s):
        number = etree.fromstring(request).get("message-id").encode()
        return b'<rpc-reply message-id="%s">%s</rpc-reply>' % (number, self._data)


def scanned(file, *capabilities):
    device = Device(name=file.stem.removeprefix("oper-"), role="switch", host="sample.invalid")
    return device, scan(Session(device, lambda _: Recorded(file, capabilities), VirtualClock(), 5))


def test_the_published_roadms_find_each_other_by_lldp(reference):
    folder = reference / "samples" / "device-xml" / "2.2.1"
    pairs = [scanned(folder / f"oper-{name}.xml") for name in ("ROADMA", "ROADMB", "ROADMC", "XPDRA")]
    found = discover([device for device, _ in pairs], {device.name: one for device, one in pairs}, None)
    assert list(found.topology.links) == ["NodeA-NodeB", "NodeA-NodeC", "NodeB-NodeC"]
    devices = {device.name: device for device in found.devices}
    assert devices["ROADMA"].degrees == {"NodeA-NodeB": 1, "NodeA-NodeC": 2}
    assert (devices["XPDRA"].role, devices["XPDRA"].site) == ("transponder", "NodeA")


@pytest.mark.parametrize(
    ("sample", "point", "place"),
    [
        ("2.2.1/oper-XPDRA", "XPDR1-NETWORK2", ("1/0/2-PLUG-NET", "1")),
        ("2.2.1/oper-SPDRA", "XPDR1-NETWORK1", ("CP1-CFP0", "CP1-CFP0-P1")),
        ("7.1/oper-XPDRA2", "XPDR2-NETWORK1", ("1/2/2-PLUG-NET", "L1")),
    ],
)
def test_line_ports_without_a_connection_point_get_the_name_that_transportpce_gives(reference, sample, point, place):
    data = etree.parse(reference / "samples" / "device-xml" / f"{sample}.xml").getroot()
    assert PortMap("sample", data).place(point) == place


@pytest.mark.parametrize(
    ("sample", "wired"),
    [("2.2.1/oper-XPDRA", {"XPDR1-NETWORK1", "XPDR1-NETWORK2"}), ("7.1/oper-SPDRA", set())],
)
def test_the_published_transponders_wire_their_clients_and_the_switchponder_does_not(reference, sample, wired):
    data = etree.parse(reference / "samples" / "device-xml" / f"{sample}.xml").getroot()
    assert PortMap("sample", data).wired == wired


def test_the_published_openconfig_device_shows_its_line_port(reference):
    file = reference / "samples" / "device-xml" / "openconfig" / "sample-openconfig-mpdr.xml"
    _, found = scanned(file, "http://openconfig.net/yang/terminal-device?module=openconfig-terminal-device")
    assert (found.role, found.line_ports, found.lasers) == ("transponder", ["cfp2-opt-1-1"], {})
