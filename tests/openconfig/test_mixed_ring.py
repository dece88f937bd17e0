"""OpenConfig transponders and protection switches, and OTSi, in rings with OpenROADM devices."""

import re
import subprocess

import pytest
from lxml import etree

from forelight.clock import VirtualClock
from forelight.emulator.faults import AmplifierDrift, FibreCut, HiddenLoss
from forelight.emulator.ip_traffic import Bundle
from forelight.emulator.lab import Lab, Routing
from forelight.netconf import openconfig_config as xml
from forelight.netconf.dialects import dialect_name
from forelight.netconf.fleet import Fleet
from forelight.netconf.openconfig_lines import read_lines
from forelight.netconf.openroadm_edits import leaf
from forelight.netconf.xml import NETCONF
from forelight.network.modes import BUILT_IN_MODES, Mode
from forelight.studies.rehearsal import Rehearsal
from rings import DETOUR, HOME, Ring, service


class Killed(BaseException):
    pass


def fleet_of(net):
    return Fleet(net.config.devices, net.lab.connect, net.clock, 5)


def forced(net, switch="OPS-A"):
    return xml.read_aps_modules(fleet_of(net)[switch])["svc-1"].forced_path


def kill_after_the_force(net):
    def kill(_request):
        if "<force-to-port>SECONDARY" in net.devices["OPS-A"].running_xml():
            net.devices["OPS-A"].after_write = None
            raise Killed

    net.devices["OPS-A"].after_write = kill
    record = net.control.reroute("svc-1", "tester")
    with pytest.raises(Killed):
        net.finish(record)
    assert forced(net) == "SECONDARY"
    return record


def test_a_mixed_ring_restores_before_the_failure():
    with Ring(release="mixed") as net:
        dialects = {dialect_name(session) for session in fleet_of(net).values()}
        assert dialects == {"OpenConfig", "OpenROADM 2.2.1", "OpenROADM 7.1", "OpenROADM 18.0"}
        net.lab.inject(AmplifierDrift(db=20, over_s=400))
        assert net.finish().status.phase == "completed"
        assert (net.route(), net.lost_ms() <= 20) == (DETOUR, True)
        assert "OPS-A" not in net.changed_devices()
        lines = read_lines(fleet_of(net)["XPDR-A"])
        assert [line.is_enabled for line in lines.values()] == [False, True]


@pytest.mark.parametrize("running_only", [False, True])
def test_a_move_and_a_revert_leave_no_force_and_no_mark(running_only):
    with Ring(release="openconfig", running_only=running_only, warm_up_s=2) as net:
        assert (net.reroute().status.phase, net.route()) == ("completed", DETOUR)
        assert (net.revert().status.phase, net.route()) == ("completed", HOME)
        assert net.lost_ms() <= 40
        assert net.changed_devices().isdisjoint({"OPS-A", "OPS-B", "ROADM-C"})
        spare = read_lines(fleet_of(net)["XPDR-B"])["OCH-1-2"]
        assert (spare.is_enabled, [note.text for note in spare.notes]) == (False, ["line 2", ""])


def test_a_port_with_one_line_is_swung():
    with Ring(service(ports=1), release="openconfig", warm_up_s=2) as net:
        assert (net.reroute(accept_outage=True).status.phase, net.route()) == ("completed", DETOUR)


def test_our_own_force_is_lifted_after_a_crash():
    with Ring(release="openconfig", warm_up_s=2) as net:
        record = kill_after_the_force(net)
        net.restart(after_s=5)
        assert (net.finish(record).status.phase, net.route()) == ("completed", DETOUR)
        assert net.changed_devices().isdisjoint({"OPS-A", "OPS-B"})


def test_our_own_force_does_not_hold_traffic_on_a_path_that_is_cut_meanwhile():
    with Ring(release="openconfig", warm_up_s=2) as net:
        record = kill_after_the_force(net)
        net.lab.inject(FibreCut(place="A-C"))
        net.restart(after_s=5)
        assert (net.finish(record).status.phase, net.route()) == ("rolled-back", HOME)
        assert net.changed_devices().isdisjoint({"OPS-A", "OPS-B"})


def test_a_switch_that_takes_only_whole_seconds_is_moved_without_a_signature():
    with Ring(release="openconfig", warm_up_s=2) as net:
        model = net.devices["OPS-A"].server.model
        model.settable = model.settable | {"wait-to-restore-time": r"\d+000"}
        assert (net.reroute().status.phase, net.route(), net.lost_ms() <= 20) == ("completed", DETOUR, True)
        assert "OPS-A" not in net.changed_devices()


def test_a_refused_lift_is_made_good_on_a_switch_that_rounds_the_signature_away():
    with Ring(release="openconfig", running_only=True, warm_up_s=2) as net:
        switch, handle = net.devices["OPS-A"], net.devices["OPS-A"].handle
        switch.handle = lambda session, request: handle(session, request.replace(b">300072<", b">301000<"))
        switch.refuse_edits(1, lambda request: b">NONE<" in request)
        net.reroute()
        assert ("OPS-A" in net.changed_devices(), net.witness.is_up("svc-1")) == (False, True)


@pytest.mark.parametrize("habit", ["refuses", "rounds"])
@pytest.mark.parametrize(("cut", "outcome"), [(None, ("completed", DETOUR)), ("A-C", ("rolled-back", HOME))])
def test_the_record_tells_our_own_force_where_the_switch_keeps_no_signature(habit, cut, outcome):
    with Ring(release="openconfig", running_only=True, warm_up_s=2) as net:
        switch, handle = net.devices["OPS-A"], net.devices["OPS-A"].handle
        if habit == "refuses":
            switch.server.model.settable = switch.server.model.settable | {"wait-to-restore-time": r"\d+000"}
        else:
            switch.handle = lambda session, request: handle(session, re.sub(rb">3000\d\d<", b">300000<", request))
        record = kill_after_the_force(net)
        net.lab.inject(*[FibreCut(place=cut)] if cut else [])
        net.restart(after_s=5)
        assert (net.finish(record).status.phase, net.route()) == outcome
        assert net.changed_devices().isdisjoint({"OPS-A", "OPS-B"})


def test_an_operators_force_after_a_crash_in_mid_switch_stays_where_a_signature_would_show():
    with Ring(release="openconfig", running_only=True, warm_up_s=2) as net:
        record = kill_after_the_force(net)
        net.devices["OPS-B"].operator_command("svc-1", "force", "OCH-1-2")
        before = net.devices["OPS-B"].running_xml()
        net.restart(after_s=5)
        net.finish(record)
        assert (forced(net), forced(net, "OPS-B"), net.devices["OPS-B"].running_xml()) == (None, "SECONDARY", before)


def test_an_operators_force_stops_a_move_before_anything_is_written():
    with Ring(release="openconfig", warm_up_s=2) as net:
        net.devices["OPS-B"].operator_command("svc-1", "force")
        assert "operator's Force" in net.reroute().status.reason
        assert (forced(net, "OPS-B"), net.writes) == ("PRIMARY", 0)


@pytest.mark.parametrize(("port", "path"), [("OCH-1-1", "PRIMARY"), ("OCH-1-2", "SECONDARY")])
def test_a_force_that_an_operator_sets_during_a_move_stays(port, path):
    with Ring(release="openconfig", warm_up_s=2) as net:
        record = net.control.reroute("svc-1", "tester")
        net.until_phase("settle")
        net.devices["OPS-A"].operator_command("svc-1", "force", port)
        net.finish(record)
        assert (forced(net), net.devices["OPS-A"].writes, net.witness.is_up("svc-1")) == (path, 0, True)


def test_a_bad_standby_goes_dark_again():
    with Ring(release="openconfig", warm_up_s=2) as net:
        net.lab.inject(HiddenLoss(place="A-C", db=25))
        assert net.reroute().status.phase == "rolled-back"
        assert not read_lines(fleet_of(net)["XPDR-A"])["OCH-1-2"].is_enabled
        assert net.lost_ms() == 0


def test_a_port_that_someone_else_has_lit_is_left_alone_even_at_our_frequency():
    with Ring(release="openconfig", warm_up_s=2) as net:
        theirs = xml.optical_channel("OCH-1-2", leaf("frequency", 196_100_000)), xml.port_state("LINE-1-2", "ENABLED")
        with fleet_of(net)["XPDR-A"].transaction() as write:
            write.edit(xml.components(*theirs))
        before = net.devices["XPDR-A"].running_xml()
        assert "is in use" in net.reroute().status.reason
        assert net.devices["XPDR-A"].running_xml() == before


@pytest.fixture
def validate(reference, system_tool, tmp_path):
    def run(folder, kind, documents):
        schemas = [f for f in (reference / "yang" / folder).glob("*.yang") if not f.read_text().startswith("submodule")]
        files = [tmp_path / f"{kind}-{number}.xml" for number in range(len(set(documents)))]
        for file, document in zip(files, set(documents), strict=True):
            file.write_bytes(document)
        command = [system_tool("yanglint"), "-Q", "-ii", "-p", schemas[0].parent, "-t", kind, *schemas, *files]
        result = subprocess.run(command, capture_output=True, text=True)
        assert files
        return result.stderr if result.returncode else ""

    return run


def traffic(devices):
    """The edits sent, the data served, and the configurations that resulted."""
    exchanges = [one for device in devices for one in device.transcript if one.request]
    edits = (etree.fromstring(one.request).find(f"*/{{{NETCONF}}}config") for one in exchanges)
    served = (etree.fromstring(one.reply).find("{*}data") for one in exchanges)
    return {
        kind: [b"".join(map(etree.tostring, tree)) for tree in trees if tree is not None and len(tree)]
        for kind, trees in (("edit", edits), ("get", served))
    } | {"config": [device.running_xml().encode() for device in devices]}


def test_openconfig_is_valid_both_ways(validate):
    with Ring(service("a & <b>"), release="openconfig", transcript=True, warm_up_s=2) as net:
        assert net.reroute("a & <b>").status.phase == "completed"
        sent = traffic([device for name, device in net.devices.items() if not name.startswith("ROADM")])
    assert len(sent["edit"]) >= 8
    for kind, documents in sent.items():
        assert validate("openconfig", kind, documents) == ""
    assert validate("openconfig", "get", [max(sent["get"], key=len).replace(b"instant", b"moment")])


@pytest.mark.parametrize("release", ["7.1", "18.0"])
def test_fast_modes_move_on_a_valid_otsi_stack(validate, release):
    plans = service("fast", mode="200G-oFEC"), service("faster", mode="400G-strong")
    strong = BUILT_IN_MODES["400G-oFEC"].model_dump() | {"name": "400G-strong", "osnr_limit_db": 18}
    lab = Lab.ring(3, plans, clock=VirtualClock(), release=release, transcript=True, modes=[Mode(**strong)])
    with Rehearsal(lab) as net:
        for plan in plans:
            name = net.control.reroute(plan.name, "tester").name
            net.run_for(40)
            record = net.control.restoration(name)
            assert (record.status.phase, lab.witness.route(plan.name).a_to_z) == ("completed", DETOUR), (
                record.status.reason
            )
        names = [found.name for found in record.status.new.objects if found.device == "XPDR-A"]
        assert [name.split("-", 2)[2] for name in names[1:]] == ["OTSIGROUP-400G", "OTUC4", "ODUC4", "ODUFLEX"]
        assert net.loop.drivers.paths.find(record.status.old) == ()
        sent = traffic([lab.devices["XPDR-A"]])
    for kind in ("edit", "config"):
        assert validate(f"openroadm-device-{release}", kind, sent[kind]) == ""


BUNDLED = Routing(other_links=(("A", "B", 100),), bundles=(Bundle(("svc-1", "other-1")),))


@pytest.mark.parametrize(
    ("routing", "leaf"), [(Routing("isis"), b"<metric>"), (Routing("ospf"), b"<metric>"), (BUNDLED, b"<aggregate-id")]
)
def test_a_drain_is_valid_both_ways(validate, routing, leaf):
    with Ring(routers=routing, transcript=True, warm_up_s=2) as net:
        assert net.reroute().status.phase == "completed"
        sent = traffic([net.devices["XPDR-A"]])
    assert sum(leaf in edit for edit in sent["edit"]) == 2
    # yanglint knows no NETCONF attributes.
    sent["edit"] = [edit.replace(b' nc:operation="delete"', b"") for edit in sent["edit"]]
    for kind in ("edit", "get"):
        assert validate("openconfig-router", kind, sent[kind]) == ""
