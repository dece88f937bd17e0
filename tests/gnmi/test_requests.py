"""`Get` and `Set`, and the settings that choose gNMI."""

import json
import re
import subprocess

import pytest

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab, Routing
from forelight.errors import BusyError, RefusedError, UnreachableError, WritesStoppedError
from forelight.gnmi.channel import StatusError
from forelight.gnmi.paths import path_text, pb, read_path
from forelight.netconf import openconfig_config as xml
from forelight.netconf.fleet import Fleet
from forelight.netconf.openconfig_lines import Note, Switch, read_lines
from forelight.netconf.openroadm_edits import leaf
from forelight.network.inventory import Device
from gnmi.scripted_gnmi import LINE, Scripted, notification, path

CONFIG = "/components/component[name=OCH-1-1]/optical-channel/config"
TUNING = xml.components(
    xml.optical_channel("OCH-1-1", leaf("frequency", 193_200_000) + leaf("target-output-power", -9.5))
)


def router(gnmi=True, gate=lambda: None, **habits):
    lab = Lab.ring(3, clock=VirtualClock(), routers=True, gnmi=gnmi, transcript=True)
    vars(lab.gnmi["XPDR-A"].habits).update(habits) if habits else None
    return lab, Fleet(lab.config().devices, lab.connect, lab.clock, 5, gate)["XPDR-A"]


def edit(session, text):
    with session.transaction() as write:
        write.edit(text)


@pytest.mark.parametrize(
    ("encoding", "values"),
    [
        ("PROTO", [("uint_val", 193_200_000), ("double_val", -9.5), ("bool_val", False), ("string_val", '7 "<&> ü')]),
        (
            "JSON_IETF",
            [("json_ietf_val", text) for text in (b'"193200000"', b'"-9.5"', b"false", b'"7 \\"<&> \\u00fc"')],
        ),
    ],
)
def test_an_edit_is_one_set_with_typed_values_and_leaves_what_netconf_leaves(encoding, values):
    changes = TUNING + Switch("transceiver", ("LINE-1-2",), True).turned(False)
    changes += Note("assignment", ("1", "1"), "").rewritten('7 "<&> ü') + Note("logical channel", ("2",), "").rewritten(
        ""
    )
    (lab, session), (other, over_netconf) = router(encodings=(encoding,)), router(gnmi=False)
    for one in (session, over_netconf):
        edit(one, xml.merged(changes))
    (request,) = (request for method, request in lab.gnmi["XPDR-A"].calls if method == "Set")
    assert [(kind := one.val.WhichOneof("value"), getattr(one.val, kind)) for one in request.update] == values
    assert (request.update[0].path, len(request.delete)) == (path(f"{CONFIG}/frequency", "openconfig"), 1)
    assert lab.devices["XPDR-A"].running_xml() == other.devices["XPDR-A"].running_xml()
    assert read_lines(session) == read_lines(over_netconf)


def test_a_set_that_is_refused_changes_nothing():
    lab, session = router()
    before = lab.devices["XPDR-A"].running_xml()
    with pytest.raises(RefusedError, match=r"XPDR-A refused .* Set gave INVALID_ARGUMENT: .*target-output-power"):
        edit(session, TUNING.replace("-9.5", "3"))
    lab.devices["XPDR-A"].hold_lock()
    with pytest.raises(BusyError):
        edit(session, TUNING)
    with pytest.raises(RefusedError, match="takes it for all"):
        edit(session, TUNING.replace("OCH-1-1", "*"))
    assert lab.devices["XPDR-A"].running_xml() == before


def test_a_lost_answer_is_no_refusal_and_a_closed_gate_sends_nothing():
    lab, session = router()
    lab.devices["XPDR-A"].lose_replies()
    with pytest.raises(UnreachableError):
        edit(session, TUNING)
    assert read_lines(session)["OCH-1-1"].frequency_mhz == 193_200_000

    def closed():
        raise WritesStoppedError

    lab, session = router(gate=closed)
    with pytest.raises(WritesStoppedError):
        edit(session, TUNING)
    assert lab.devices["XPDR-A"].writes == 0


def failing(code):
    def answer(_request):
        raise StatusError(code, "no")

    return answer


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (lambda _: pb.SetResponse(response=[{"message": {"code": 3, "message": "no"}}]), RefusedError),
        (failing("PERMISSION_DENIED"), RefusedError),
        (failing("INTERNAL"), UnreachableError),
        (failing("DEADLINE_EXCEEDED"), UnreachableError),
    ],
)
def test_only_a_clean_answer_is_success(answer, error):
    device = Scripted()
    device.answers["Set"] = answer
    with pytest.raises(error, match=": no"):
        edit(device.session, TUNING)


def test_paths_that_a_device_lacks_cost_one_get_for_each_kind():
    lab, session = router()
    wanted = "".join(
        f"<interface><name>Ethernet{number}</name><state><oper-status/></state><aggregation><state/></aggregation></interface>"
        for number in range(1, 41)
    )
    for _ in range(2):
        lab.gnmi["XPDR-A"].calls.clear()
        assert [one.text for one in session.get(f"<interfaces>{wanted}</interfaces>").iter("oper-status")] == ["UP"] * 2
    assert [path_text(read_path(*request.path)) for _, request in lab.gnmi["XPDR-A"].calls] == [
        "/interfaces/interface[name=*]/state/oper-status",
        "/interfaces/interface[name=*]/aggregation/state",
    ]


@pytest.mark.parametrize("code", ["INVALID_ARGUMENT", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED"])
def test_a_refused_get_is_not_an_empty_device(code):
    device = Scripted()
    device.answers["Get"] = failing(code)
    with pytest.raises(RefusedError, match=code):
        read_lines(device.session)


def test_a_device_without_get_is_read_by_a_subscription():
    device = Scripted(notification(LINE, {"/frequency": 193_100_000, "/line-port": "P"}))
    assert read_lines(device.session)["OCH"][:3] == ("OCH", "P", 193_100_000)
    assert {wanted.mode for wanted in device.requests} == {pb.SubscriptionList.ONCE}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"protocol": "gnmi", "role": "roadm", "site": "A"}, "a ROADM needs NETCONF"),
        ({"protocol": "gnmi", "call_home": True}, "call home needs NETCONF"),
        ({"gnmi": {"sample_s": 10}}, "need `protocol: gnmi`"),
        ({"login": {"tls": {"key_file": "k"}}}, "needs both"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, problem):
    assert Device(name="r", role="switch", host="r", protocol="gnmi").port == 9339
    with pytest.raises(ValueError, match=problem):
        Device(**{"name": "r", "role": "switch", "host": "r"} | settings)


@pytest.mark.parametrize("igp", ["isis", "ospf"])
def test_the_emulators_json_fits_the_published_schemas(igp, reference, system_tool, tmp_path):
    lab = Lab.ring(3, clock=VirtualClock(), routers=Routing(igp), gnmi=True)
    request = pb.GetRequest(path=[pb.Path()], encoding=pb.JSON_IETF).SerializeToString()
    updates = pb.GetResponse.FromString(lab.gnmi["XPDR-A"].call("Get", request)).notification[0].update
    trees = {update.path.elem[0].name: json.loads(update.val.json_ietf_val) for update in updates}
    whole = {f"{next(iter(tree)).partition(':')[0]}:{name}": tree for name, tree in trees.items()}
    (tmp_path / "data.json").write_text(json.dumps(whole))
    folder = reference / "yang/openconfig-router"
    modules = [file for file in folder.glob("*.yang") if not re.search(r"^\s*submodule", file.read_text(), re.M)]
    command = [system_tool("yanglint"), "-i", "-i", "-Q", "-t", "get", "-p", folder, *modules, tmp_path / "data.json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (len(whole), result.returncode) == (4, 0), result.stderr[-600:]
