import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from forelight.clock import VirtualClock
from forelight.emulator import faults
from forelight.emulator.lab import Lab, ServicePlan
from forelight.emulator.schemas import MONITORING
from forelight.emulator.xmltree import BASE
from forelight.errors import InputError, UnreachableError

ADD = "SRG1-PP1-TXRX-nmc-761:768"
LINE = "DEG1-TTP-TXRX-nmc-761:768"


def deletion(name):
    return f'<interface nc:operation="delete"><name>{name}</name></interface>'


@pytest.mark.parametrize("running_only", [False, True])
@pytest.mark.parametrize(
    ("edit", "error"),
    [
        (lambda roadm: roadm.connection("P2", "D2"), "data-missing"),
        (lambda roadm: deletion(ADD), "data-missing"),
        (lambda roadm: deletion("absent"), "data-missing"),
        (lambda roadm: roadm.channel("D1", 196.075), "clashes with DEG1-TTP-TXRX-mc-761:768"),
        (lambda roadm: roadm.channel("D2") + roadm.channel("D2b"), "clashes with D2-mc"),
        (lambda roadm: roadm.channel("P2") + roadm.connection("P2", LINE), "over destination"),
        (lambda roadm: roadm.channel("P2", 195) + roadm.channel("D2") + roadm.connection("P2", "D2"), "cannot retune"),
        (lambda roadm: roadm.channel("P9"), "port that does not exist"),
        (lambda roadm: roadm.channel("D2", 197), "must lie within"),
        (lambda roadm: roadm.channel("P2", "nan"), "invalid-value"),
        (lambda roadm: roadm.channel("D2").replace("interface-list", "interface"), "unknown-element"),
    ],
)
def test_a_refused_edit_changes_nothing(bench, running_only, edit, error):
    ring = bench(running_only=running_only)
    roadm, before = ring.client("ROADM-A"), ring.lab.devices["ROADM-A"].running_xml()
    with pytest.raises(ring.Refused, match=error):
        roadm.edit(roadm.channel("P1b", 193) + edit(roadm))
    assert ring.lab.devices["ROADM-A"].running_xml() == before


def test_2_2_1_deletes_only_what_is_out_of_service(bench):
    ring = bench(release="2.2.1")
    roadm, before = ring.client("ROADM-A"), ring.lab.devices["ROADM-A"].running_xml()
    roadm.edit(roadm.channel("P2"))
    with pytest.raises(ring.Refused, match="outOfService"):
        roadm.edit(deletion("P2"))
    roadm.edit("<interface><name>P2</name><administrative-state>outOfService</administrative-state></interface>")
    roadm.edit(deletion("P2"))
    assert ring.lab.devices["ROADM-A"].running_xml() == before


def test_filters_match_content_and_select_leaves(bench):
    roadm = bench().client("ROADM-A")
    place = "<supporting-circuit-pack-name>2/0</supporting-circuit-pack-name><supporting-port>L1</supporting-port>"
    data = roadm.read(
        f"<interface><name>{ADD}</name><type/></interface><interface>{place}</interface>"
        "<interface><type>i:mediaChannelTrailTerminationPoint</type></interface>"
    )
    found = {entry.findtext("{*}name"): len(entry) for entry in data[0]}
    assert found == {ADD: 2, "OTS-DEG2-TTP-TXRX": 7, "OMS-DEG2-TTP-TXRX": 7, "DEG1-TTP-TXRX-mc-761:768": 8}
    assert len(roadm.read("<roadm-connections/>")[0]) == 2
    assert len(roadm.read("<interface><name>absent</name></interface>")) == len(roadm.get("")) == 0


def test_a_lock_ends_with_its_session_and_takes_its_edits_along(bench):
    ring = bench()
    first, second = ring.client("ROADM-A"), ring.client("ROADM-A")
    first.lock()
    first.stage(first.channel("P2"))
    with pytest.raises(ring.Refused, match="lock-denied"):
        second.lock()
    with pytest.raises(ring.Refused, match="in-use"):
        second.rpc("<commit/>")
    first.wire.close()
    second.lock()
    second.rpc("<commit/>")
    assert "<name>P2<" not in ring.lab.devices["ROADM-A"].running_xml()


@pytest.mark.parametrize("ending", ["timeout", "lost session", "confirmed"])
def test_confirmed_commit(bench, ending):
    ring = bench()
    roadm = ring.client("ROADM-A")
    roadm.edit(roadm.channel("P2"), "<confirmed/><confirm-timeout>5</confirm-timeout>")
    assert ring.lab.next_change_s() == 5
    if ending == "lost session":
        roadm.wire.close()
    elif ending == "confirmed":
        roadm.rpc("<commit/>")
    ring.wait(0 if ending == "lost session" else 6)
    assert ("<name>P2<" in ring.lab.devices["ROADM-A"].running_xml()) == (ending == "confirmed")


def test_loss_of_signal_is_notified_at_its_own_time(bench):
    ring = bench()
    heard = ring.z.subscribe()
    ring.lab.inject(faults.FibreCut(at_s=5, for_s=2))
    ring.wait(60)
    told = [
        [note.findtext(f".//{{*}}{leaf}") for leaf in ("eventTime", "interface-name", "severity")] for note in heard
    ]
    assert told == [
        ["1970-01-01T00:00:05.000000Z", "XPDR1-NETWORK1-761:768", "critical"],
        ["1970-01-01T00:00:07.000000Z", "XPDR1-NETWORK1-761:768", "clear"],
    ]


def test_misbehaviour_on_request(bench):
    ring = bench(running_only=True)
    device, roadm = ring.lab.devices["ROADM-A"], ring.client("ROADM-A")
    before, hooked = device.running_xml(), []
    device.before_write = device.after_write = lambda _: hooked.append("<name>P2<" in device.running_xml())
    device.refuse_edits(matching=lambda request: b"D2" in request)
    roadm.edit(roadm.channel("P2"))
    assert hooked == [False, True]
    with pytest.raises(ring.Refused, match="refuses"):
        roadm.edit(roadm.channel("D2"))
    device.hold_lock()
    with pytest.raises(ring.Refused, match="lock-denied"):
        roadm.lock()
    device.release_lock()
    device.lose_replies()
    with pytest.raises(UnreachableError):
        roadm.edit(roadm.channel("D2"))
    assert ("<name>D2<" in device.running_xml(), device.writes) == (True, 3)
    device.reboot("startup")
    assert (device.running_xml(), ring.witness.lost_ms("svc-1")) == (before, 0)
    heard = ring.client("ROADM-A").subscribe()
    device.dead = True
    assert heard == ["lost"]
    with pytest.raises(UnreachableError):
        ring.client("ROADM-A")


@pytest.mark.parametrize("device", ["ROADM-A", "XPDR-A"])
def test_a_reboot_that_loses_everything_drops_the_traffic(bench, device):
    ring = bench()
    ring.lab.devices[device].reboot("factory")
    ring.wait(100)
    assert not ring.witness.is_up("svc-1")
    assert "761:768" not in ring.lab.devices[device].running_xml()


def test_slow_readings_repeat(bench):
    ring = bench()
    ring.lab.devices["XPDR-A"].habits.refresh_s = 10
    first = ring.a.pm()
    ring.wait(9)
    assert ring.a.pm() == first
    ring.wait(1)
    assert ring.a.pm() != first


@given(st.data())
def test_a_damaged_request_gets_a_reply(data):
    lab = Lab.ring(clock=VirtualClock(), running_only=True)
    device = lab.devices[data.draw(st.sampled_from(["ROADM-A", "XPDR-A"]))]
    rpc = etree.fromstring(
        '<rpc xmlns="urn:ietf:params:xml:ns:netconf:base:1.0" message-id="1"><edit-config><target><running/></target>'
        f"<config>{device.running_xml()}</config></edit-config></rpc>"
    )
    elements = list(rpc.iter())
    for index in data.draw(st.lists(st.integers(0, len(elements) - 1), max_size=3)):
        elements[index].text = data.draw(st.sampled_from(["", "0", "x", "OMS-DEG1-TTP-TXRX", "196.1", ADD]))
        operation = data.draw(st.sampled_from(["merge", "delete", "replace", "x"]))
        elements[index].set("{urn:ietf:params:xml:ns:netconf:base:1.0}operation", operation)
    reply = etree.fromstring(device.handle(device.open(), etree.tostring(rpc)))
    assert etree.QName(reply[0]).localname in ("ok", "rpc-error")


@pytest.mark.parametrize("release", ["18.0", "7.1", "2.2.1"])
def test_every_reply_and_notification_is_valid(bench, release, reference, system_tool, tmp_path):
    plans = [
        ServicePlan(name="svc-1", a="A", z="B"),
        ServicePlan(name="it's <2>", a="C", z="B", mode="200G-oFEC", slots=(1, 14), standby="lit", foreign_names=True),
        ServicePlan(name="switched", a="C", z="B", slots=(21, 28), client="switched"),
        ServicePlan(name="wired", a="C", z="B", slots=(31, 38), ports=1),
    ]
    ring = bench(plans, release=release, transcript=True)
    ring.light_standby()
    ring.move()
    for command in ("Manual-Switch", "Force-Switch", "Lock-Out-Protect", "Manual-Switch"):
        ring.z.command(command, "XPDR1-NETWORK1-ODU4")
        ring.z.rpc("<get/>")
    ring.lab.inject(faults.FibreCut(place="A-B", for_s=2), faults.SpanLoss(place="B-C", db=15))
    for name in ring.lab.devices:
        ring.client(name).rpc("<get/>")
        ring.client(name).rpc("<get-config><source><running/></source></get-config>")
    ring.a.read(
        "<interface><type/></interface><circuit-packs><ports><logical-connection-point/></ports></circuit-packs>"
    )
    ring.a.get(
        '<current-pm-list xmlns="http://org/openroadm/pm"><current-pm-entry><retrieval-time/></current-pm-entry></current-pm-list>'
    )
    ring.wait(5)

    documents = {"get": set(), "config": set(), "notif": set(), "reply": set()}
    for _, request, reply in ring.lab.devices["XPDR-B"].transcript:
        message = etree.fromstring(reply)
        if request is None:
            documents["notif"].add(etree.tostring(message[1]))
        elif b"protection-switch" in request:
            output = etree.Element(etree.fromstring(request)[0].tag)
            output.extend(message)
            documents["reply"].add(etree.tostring(output))
    for device in ring.lab.devices.values():
        for _, request, reply in device.transcript:
            if (data := etree.fromstring(reply).find("{*}data")) is not None:
                documents["config" if b"get-config" in request else "get"].add(b"".join(map(etree.tostring, data)))

    schemas = reference / "yang" / f"openroadm-device-{release}"
    for module, revision in re.findall(r"module=(org-openroadm.*?)&revision=(\S+)", " ".join(ring.a.wire.capabilities)):
        assert (schemas / f"{module}@{revision}.yang").exists()
    for kind, contents in documents.items():
        assert len(contents) >= 2
        paths = [tmp_path / f"{kind}-{number}.xml" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        command = [system_tool("yanglint"), "-p", schemas, "-t", kind, *schemas.glob("*.yang"), *paths]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, [line for line in result.stderr.splitlines() if "err " in line]) == (0, [])
        if kind == "get":
            paths[-1].write_bytes(max(contents, key=len).replace(b"nearEnd", b"nowhere"))
            assert subprocess.run(command, capture_output=True).returncode != 0


def test_schemas_come_from_the_folder_that_has_the_devices_release(tmp_path):
    lab = Lab.ring(clock=VirtualClock(), release="7.1")
    with pytest.raises(InputError, match="org-openroadm-device@2020-05-29"):
        lab.hand_out_schemas(tmp_path)
    device, folder = lab.devices["ROADM-A"], tmp_path / "7.1"
    folder.mkdir()
    for module in device.server.model.modules:
        name = module.partition("module=")[2].replace("&revision=", "@")
        (folder / f"{name}.yang").write_text('module x {\n namespace "urn:x"; description "a < b"; }')
    lab.hand_out_schemas(tmp_path)

    def ask(request):
        return device.handle(device.open(), f'<rpc xmlns="{BASE}" message-id="1">{request}</rpc>'.encode()).decode()

    def schema(name):
        return ask(f'<get-schema xmlns="{MONITORING}"><identifier>{name}</identifier></get-schema>')

    assert "<namespace>urn:x<" in ask(f'<get><filter><netconf-state xmlns="{MONITORING}"/></filter></get>')
    assert "a &lt; b" in schema("org-openroadm-pm")
    assert "invalid-value" in schema("../7.1/org-openroadm-pm")
