"""The NETCONF driver against a server and equipment lists that others wrote."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from lxml import etree

from forelight.clock import SteadyClock, VirtualClock
from forelight.drivers.netconf import NetconfPaths
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.dialects import dialect_name
from forelight.netconf.fleet import Fleet
from forelight.netconf.ssh import ssh_connector
from forelight.network.gnpy_network import import_network
from forelight.network.inventory import Device, Login
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.modes import BUILT_IN_MODES
from forelight.network.plant import Plant
from forelight.network.ring import ring_network
from forelight.network.timing import PROFILES
from forelight.restoration.roles import Work
from forelight.scheduling.virtual import VirtualScheduler

pytestmark = pytest.mark.peer

MODES = {"2.2.1": ["100G-SC"], "7.1": ["100G-oFEC", "400G-oFEC"]}
PACK_LEAVES = ("circuit-pack-type", "circuit-pack-name", "administrative-state", "equipment-state", "shelf", "slot")


def seed(reference, release, role):
    """The transponder is the published sample, cut down to configuration. Its ports have no connection points."""
    if role == "roadm":
        root = etree.parse(reference / "netconfd" / f"seed-ROADMA-{release}.xml").getroot()
        return etree.tostring(next(root.iter("{*}org-openroadm-device"))).decode()
    sample = etree.parse(reference / "samples" / "device-xml" / release / "oper-XPDRA.xml")

    def copied(element, *names):
        return (xml.leaf(name, text) for name in names if (text := element.findtext(f"{{*}}{name}")))

    packs = [
        xml.node(
            "circuit-packs",
            *copied(pack, *PACK_LEAVES),
            *(xml.node("ports", *copied(port, "port-name", "port-qual")) for port in pack.iterfind("{*}ports")),
        )
        for pack in sample.iterfind("{*}org-openroadm-device/{*}circuit-packs")
    ]
    names = {pack.findtext("{*}shelf") for pack in sample.iterfind("{*}org-openroadm-device/{*}circuit-packs")}
    settings = xml.leaf("shelf-type", "any"), xml.leaf("administrative-state", "inService")
    shelves = (xml.node("shelves", xml.leaf("shelf-name", name), *settings) for name in names)
    return xml.device(xml.node("info", xml.leaf("node-id", "XPDR-A1"), xml.leaf("node-type", "xpdr")), *shelves, *packs)


def configuration(session):
    return etree.tostring(session.get_config(xml.device())[0], method="c14n")


def run(step, lightpath):
    stage, progress = 0, step(Work(lightpath))
    while progress.wait_s is not None:
        progress = step(Work(lightpath, stage := stage + 1))
    return progress


@pytest.mark.parametrize("target", ["candidate", "running"])
@pytest.mark.parametrize("release", ["2.2.1", "7.1"])
def test_a_lightpath_comes_and_goes_without_a_trace(peers, reference, release, target):
    roles = {"roadm": {"degrees": {"A-B": 2}}, "transponder": {"line_ports": {"XPDR1-NETWORK2": "SRG1-PP2-TXRX"}}}
    devices = [
        Device(name=f"{role}-{site}", role=role, site=site, host="127.0.0.1", port=peers.start(release, target), **more)
        for site in "AB"
        for role, more in roles.items()
    ]
    peers.wait()
    connect = ssh_connector(Login(user="root", key_file=peers.key_file), peers.known_hosts, 60)
    with closing(Fleet(devices, connect, SteadyClock(), 60)) as fleet:
        for device in devices:
            assert dialect_name(fleet[device.name]) == f"OpenROADM {release}"
            assert fleet[device.name].offers("candidate") == (target == "candidate")
            with fleet[device.name].transaction() as write:
                write.edit(seed(reference, release, device.role))
        assert [count > 0 for count in peers.counters()] == [True] * len(devices)
        before = {name: configuration(session) for name, session in fleet.items()}
        context = SimpleNamespace(
            plant=Plant(import_network(ring_network()), devices, (), BUILT_IN_MODES, {}),
            fleet=fleet,
            config=SimpleNamespace(waits=PROFILES["instant"]),
            scheduler=VirtualScheduler(VirtualClock()),
            orphans_among=lambda lightpaths: set(),
        )
        paths = NetconfPaths(context)
        for mode in MODES[release]:
            ends = [LinePort(device=f"transponder-{site}", name="XPDR1-NETWORK2") for site in "AB"]
            slots = (769 - BUILT_IN_MODES[mode].slots, 768)
            wanted = Lightpath(name="peer", service="peer", route=("A-B",), slots=slots, ports=ends, mode=mode)

            built = run(paths.make, wanted).built
            run(paths.settle, built)
            lit = {name: configuration(session) for name, session in fleet.items()}
            assert set(paths.find(built)) == set(built.objects)
            assert len(built.objects) == (20 if mode == "400G-oFEC" else 16)
            assert all(b">gainLoss<" in lit[f"roadm-{site}"] for site in "AB")
            assert run(paths.make, wanted).built == built
            assert {name: configuration(session) for name, session in fleet.items()} == lit

            run(paths.remove, built)
            assert {name: configuration(session) for name, session in fleet.items()} == before
