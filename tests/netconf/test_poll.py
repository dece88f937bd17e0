import json

import pytest
from lxml import etree
from typer.testing import CliRunner

from forelight.cli import app
from forelight.clock import VirtualClock
from forelight.netconf.fleet import Fleet
from forelight.netconf.xml import AMPLIFIER, PLATFORM, PM, TERMINAL_DEVICE
from forelight.telemetry.netconf_source import NetconfSource
from netconf.scripted import BASE_1_1, OPENROADM, MemoryDevice, device, entry, pm

DEGREES = ("OTS-DEG1-TTP-TXRX", "OTS-DEG2-TTP-TXRX")
DARK_LINE = {"XPDR1-NETWORK1-OTU": -45.1}
RECEIVED_DBM = {
    "2.2.1/oper-ROADMA": dict.fromkeys(DEGREES, -21.1),
    "2.2.1/oper-ROADMB": dict.fromkeys(DEGREES, -21.1),
    "2.2.1/oper-ROADMC": dict.fromkeys(DEGREES, -15.1),
    "2.2.1/oper-ROADMD": {DEGREES[0]: -15.1},
    "2.2.1/oper-SPDRA": DARK_LINE,
    "2.2.1/oper-XPDRA": DARK_LINE,
    "2.2.1/oper-XPDRC": DARK_LINE,
    "7.1/oper-ROADMA": {DEGREES[1]: -21.1},
    "7.1/oper-ROADMB": dict.fromkeys(DEGREES, -21.1),
    "7.1/oper-ROADMC": {DEGREES[0]: -15.1},
    "7.1/oper-SPDRA": DARK_LINE,
    "7.1/oper-XPDRA": DARK_LINE,
    "7.1/oper-XPDRA2": {},
    "7.1/oper-XPDRC": {},
    "7.1/oper-XPDRC2": {},
}


def serving(reference, name):
    """Answers with the sample's top-level trees whose namespace the request names."""
    trees = etree.parse(reference / f"samples/device-xml/{name}.xml").getroot().iterchildren(etree.Element)
    texts = [(etree.QName(tree).namespace, etree.tostring(tree, encoding="unicode")) for tree in trees]
    return lambda request: f"<data>{''.join(text for space, text in texts if f'={chr(34)}{space}' in request)}</data>"


def arguments(server):
    return [
        "poll",
        "127.0.0.1",
        "--port",
        str(server.port),
        "--user",
        "admin",
        "--known-hosts",
        str(server.known_hosts),
    ]


def poll(server, *options):
    result = CliRunner().invoke(app, [*arguments(server), "--json", *options], catch_exceptions=False)
    assert result.exit_code == 0
    return {row.pop("resource"): row for row in map(json.loads, result.stdout.splitlines())}


@pytest.mark.parametrize("name", RECEIVED_DBM)
def test_poll_reads_each_openroadm_sample(reference, ssh_device, name):
    rows = poll(ssh_device(serving(reference, name), (BASE_1_1, OPENROADM)))
    assert rows == {resource: {"rx_power_dbm": dbm} for resource, dbm in RECEIVED_DBM[name].items()}


def test_poll_reads_the_openconfig_sample_though_the_hello_lists_no_module(reference, ssh_device):
    rows = poll(ssh_device(serving(reference, "openconfig/sample-openconfig-mpdr")))
    assert rows["qsfp-opt-1-1"] == {"rx_power_dbm": 1.39}
    assert rows["cfp2-opt-1-1"] == {"osnr_db": 33.4, "pre_fec_ber": 0, "q_db": 18, "rx_power_dbm": -40}


def test_a_sample_roadm_s_readings_are_named_for_its_degrees(reference):
    remote, answer = MemoryDevice(), serving(reference, "2.2.1/oper-ROADMC")
    remote.answers["<get>"] = lambda: answer(remote.requests[-1])
    source = NetconfSource(Fleet([device()], remote.connect, VirtualClock(), 5), VirtualClock(), {})
    # The sample has measurements for an interface on degree 2 that it does not list.
    assert [reading.subject for reading in source.read("xpdr")] == ["xpdr/DEG1-TTP-TXRX", "xpdr/OTS-DEG2-TTP-TXRX"]


def test_poll_reads_openconfig_amplifiers_and_polarisation(ssh_device):
    data = (
        f'<data><components xmlns="{PLATFORM}"><component><name>1</name><optical-channel xmlns="{TERMINAL_DEVICE}">'
        "<state><sop-roc><instant>3.5</instant><max>9</max></sop-roc></state></optical-channel></component>"
        f'</components><terminal-device xmlns="{TERMINAL_DEVICE}"><logical-channels><channel><index>7</index><otn>'
        "<state><fec-uncorrectable-blocks>4</fec-uncorrectable-blocks></state></otn><logical-channel-assignments>"
        "<assignment><state><optical-channel>1</optical-channel></state></assignment></logical-channel-assignments>"
        f'</channel></logical-channels></terminal-device><optical-amplifier xmlns="{AMPLIFIER}"><amplifiers>'
        "<amplifier><name>booster</name><state><input-power-total><instant>-18.2</instant></input-power-total>"
        "<output-power-total><instant>2</instant></output-power-total></state></amplifier></amplifiers>"
        "</optical-amplifier></data>"
    )
    assert poll(ssh_device(lambda _: data, (BASE_1_1, TERMINAL_DEVICE, AMPLIFIER)), "--all") == {
        "1": {"sop_rate_krad_s": 3.5, "uncorrectable_blocks": 4},
        "booster": {"rx_power_dbm": -18.2, "tx_power_dbm": 2},
    }


def test_the_command_prints_a_table_or_one_clear_error(ssh_device, forelight, monkeypatch):
    served = entry("och", pm("vendorExtension", 19.5, extension="rxOsnr"))
    server = ssh_device(lambda _: f'<data><current-pm-list xmlns="{PM}">{served}</current-pm-list></data>')
    table = forelight(*arguments(server), "--extension", "rxOsnr=osnr_db").stdout
    assert table.split() == ["resource", "osnr_db", "och", "19.5"]
    refused = forelight(*arguments(server), code=1, env={"FORELIGHT_PASSWORD": "wrong"}).stderr
    assert refused == "forelight: 127.0.0.1: the login of user admin failed: check FORELIGHT_PASSWORD\n"
    monkeypatch.delenv("FORELIGHT_PASSWORD")
    assert "set FORELIGHT_PASSWORD" in forelight(*arguments(server), code=2).stderr
