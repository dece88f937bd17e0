"""Devices, links and services come, change and go while the loop runs."""

import pytest

from forelight.emulator.changes import Cease
from forelight.emulator.faults import AmplifierDrift, FibreCut
from forelight.errors import InputError
from forelight.loop import incidents
from forelight.loop.config_files import ConfigFiles
from rings import DETOUR, HOME, service


def renamed(one, name="gold"):
    return one.model_copy(update={"name": name})


def edit(net, how, **overrides):
    net.restart(1, **overrides) if how == "restart" else net.reconfigure(**overrides)
    net.run_for(2)


def notices(net):
    return " ".join(net.control.overview()["notices"])


either_way = pytest.mark.parametrize("how", ["live", "restart"])


@either_way
def test_a_service_renamed_after_a_move_is_still_watched(ring, how):
    net = ring(warm_up_s=5)
    net.reroute()
    edit(net, how, services=(renamed(net.config.services[0]),))
    net.run_for(5)
    assert (tuple(net.row("gold")["route"]), net.row("gold")["state"]) == (DETOUR, "healthy")
    assert list(net.control.store.services()) == ["gold"]
    assert net.seen("service.renamed", subject="gold", former_name="svc-1")
    assert net.revert("gold").status.phase == "completed"
    assert net.route() == HOME
    assert "ROADM-C" not in net.changed_devices()


def test_a_rename_keeps_the_trend_and_its_alarm(ring):
    net = ring(autonomy="observe", warm_up_s=75)
    net.lab.inject(AmplifierDrift(place="A-B/2", db=20, over_s=250))
    net.run_for(200, lambda: net.seen("alarm.warning"))
    edit(net, "live", services=(renamed(net.config.services[0]),))
    assert net.row("gold")["alarms"]
    assert not net.seen("alarm.cleared")


@either_way
def test_two_services_may_swap_names_and_ends(ring, how):
    net = ring(service(), service("svc-2"), warm_up_s=5)
    net.reroute()
    one, two = net.config.services
    turned = one.model_copy(update={"name": "svc-2", "a": one.z, "z": one.a})
    edit(net, how, services=(turned, renamed(two, "svc-1")))
    assert (net.state("svc-1").working.route, net.state("svc-2").working.route) == (HOME, DETOUR[::-1])
    assert net.revert("svc-2").status.phase == "completed"
    assert net.route() == HOME


@either_way
def test_a_rename_in_mid_move_waits_for_the_move(ring, how):
    net = ring(warm_up_s=5)
    record = net.control.reroute("svc-1", "tester")
    net.until_phase("settle")
    edit(net, how, services=(renamed(net.config.services[0]),))
    assert "svc-1 waits for the end of its move" in notices(net)
    assert net.finish(record).status.phase == "completed"
    net.run_for(3)
    assert (tuple(net.row("gold")["route"]), notices(net)) == (DETOUR, "")


@either_way
def test_a_service_removed_in_mid_move_does_not_stop_the_others(ring, how):
    net = ring(service("old"), service(), warm_up_s=5)
    record = net.control.reroute("old", "tester")
    net.run_for(2)
    edit(net, how, services=net.config.services[1:])
    assert net.finish(record).status.phase == "rolled-back"
    assert (net.lost_ms("old"), net.changed_devices()) == (0, set())
    net.lab.inject(FibreCut(place="A-B"))
    net.finish()
    assert (net.route(), net.loop.problem, list(net.control.store.services())) == (DETOUR, None, ["svc-1"])


def test_a_service_may_leave_while_it_waits_for_its_usual_levels_to_be_noted(ring, monkeypatch):
    monkeypatch.setattr(incidents, "REMEMBERED_AT_ONCE", 1)
    net = ring(*(service(f"svc-{number}") for number in range(3)), warm_up_s=3)
    edit(net, "live", services=net.config.services[:1])
    net.run_for(10)
    assert (net.seen("loop.error"), list(net.control.store.services())) == ([], ["svc-0"])


def test_a_move_whose_devices_left_the_config_while_no_loop_ran_ends_alone(ring):
    net = ring(service("old", z="C"), service(), size=4, warm_up_s=5)
    record = net.control.reroute("old", "tester")
    net.until_phase("settle")
    devices = tuple(one for one in net.config.devices if one.name != "XPDR-C")
    edit(net, "restart", services=net.config.services[1:], devices=devices)
    assert "no longer has line port XPDR-C" in net.control.restoration(record.name).status.reason
    assert "old has left the config" in notices(net)
    assert net.reroute().status.phase == "completed"


@either_way
def test_a_service_that_leaves_the_config_stays_lit_until_it_is_retired(ring, how):
    net = ring(service(), service("svc-2"), warm_up_s=5)
    net.reroute()
    edit(net, how, services=net.config.services[1:])
    writes = net.writes
    net.run_for(30)
    assert (net.writes, net.route(), [row["service"] for row in net.control.services()]) == (writes, DETOUR, ["svc-2"])
    assert "svc-1 has left the config" in notices(net)
    assert net.reroute("svc-2").status.new.slots != net.state().working.slots

    net.finish(net.control.retire("svc-1", "tester", remove=False))
    net.run_for(30)
    assert (net.route(), notices(net), list(net.control.store.services())) == (DETOUR, "", ["svc-2"])


def test_retiring_removes_what_forelight_made_and_says_what_is_in_the_way(ring):
    net = ring(warm_up_s=5)
    net.reroute()
    with pytest.raises(InputError, match="still in the config"):
        net.control.retire("svc-1", "tester", remove=True)
    edit(net, "live", services=())
    net.finish(net.control.retire("svc-1", "tester", remove=True))
    net.run_for(30)
    assert "ROADM-C" not in net.changed_devices()
    assert "other configuration still refers to" in notices(net)
    net.lab.change(Cease())
    net.run_for(40)
    assert net.seen("service.retired")
    assert (notices(net), net.control.store.services()) == ("", {})


def test_a_service_that_comes_back_takes_up_its_state(ring):
    net = ring(warm_up_s=5)
    net.reroute()
    services = net.config.services
    edit(net, "live", services=())
    edit(net, "live", services=services)
    assert (tuple(net.row()["route"]), net.row()["state"], notices(net)) == (DETOUR, "healthy", "")


def test_the_present_route_can_be_made_the_home(ring):
    net = ring(service(ports=1), warm_up_s=15)
    moved = net.reroute(accept_outage=True).status.new
    edit(net, "live", services=(net.config.services[0].model_copy(update={"route": DETOUR, "slots": moved.slots}),))
    assert (net.row()["at_home"], net.row()["ownership"]) == (True, "made")


def test_new_devices_and_their_service_are_watched_and_protected(ring):
    net = ring(service(), service("new", a="C", z="D"), size=4, warm_up_s=0)
    whole = net.config
    few = tuple(one for one in whole.devices if one.name in ("ROADM-A", "ROADM-B", "XPDR-A", "XPDR-B"))
    net.restart(devices=few, services=whole.services[:1])
    net.run_for(5)
    assert "no safe route" in net.reroute().status.reason
    edit(net, "live", devices=whole.devices, services=whole.services)
    net.run_for(20)
    assert net.row("new")["state"] == "healthy"
    net.lab.inject(FibreCut(place="C-D/2"))
    net.finish()
    assert net.witness.is_up("new")
    assert net.seen("incident.opened", place="C-D/2")


def test_a_device_that_leaves_is_let_go_and_one_with_a_new_address_is_dialled_again(ring):
    net = ring(warm_up_s=5)
    net.devices["ROADM-C"].dead = True
    net.run_for(5)
    first = set(net.devices["XPDR-A"].server.sessions)
    devices = [one for one in net.config.devices if one.name not in ("ROADM-C", "ILA-A-C-1")]
    edit(
        net, "live", devices=[one.model_copy(update={"port": 831}) if one.name == "XPDR-A" else one for one in devices]
    )
    net.run_for(5)
    assert (net.control.overview()["blind_devices"], net.devices["ILA-A-C-1"].server.sessions) == ({}, {})
    assert first.isdisjoint(net.devices["XPDR-A"].server.sessions)
    assert (net.row()["state"], net.seen("loop.error")) == ("healthy", [])


def test_an_edit_that_would_strand_a_path_waits_until_the_service_has_left_it(ring):
    net = ring(warm_up_s=5)
    net.reroute()
    edit(net, "live", devices=[one for one in net.config.devices if one.name != "ROADM-C"])
    assert "service svc-1 has a path over link A-C; move it first" in notices(net)
    net.revert()
    net.run_for(12)
    assert (notices(net), "ROADM-C" in net.loop.plant.devices) == ("", False)


def test_a_rename_that_would_let_a_guard_lapse_is_refused(ring, playbook):
    net = ring(playbook=playbook({"autonomy": {"svc-1": "observe"}}), warm_up_s=2)
    edit(net, "live", services=(renamed(net.config.services[0]),))
    assert "there is no service 'svc-1'" in notices(net)
    assert list(net.loop.plant.services) == ["svc-1"]


def test_autonomy_takes_effect_at_once_both_ways(ring):
    net = ring(autonomy="observe", warm_up_s=5)
    net.lab.inject(FibreCut(place="A-B"))
    net.run_for(10)
    edit(net, "live", autonomy="act")
    edit(net, "live", autonomy="observe")
    writes = net.writes
    net.run_for(30)
    assert (net.writes, net.last().status.hold.by) == (writes, "observe")
    edit(net, "live", autonomy="act")
    assert net.finish().status.phase == "completed"


def test_a_new_mode_gives_new_margins(ring):
    net = ring(warm_up_s=5)
    margin_db, mode = net.row()["margin_db"], net.loop.plant.modes["100G-SC"]
    edit(net, "live", services=(net.config.services[0].model_copy(update={"mode": None}),))
    net.run_for(3)
    assert net.row()["margin_db"] is None
    edit(net, "live", services=(net.config.services[0].model_copy(update={"mode": mode.name}),))
    net.run_for(3)
    assert net.row()["margin_db"] == pytest.approx(margin_db, abs=0.5)


class TestTheFile:
    @pytest.fixture
    def net(self, ring, tmp_path):
        net = ring(service(), service("svc-2"), warm_up_s=0)
        (tmp_path / "network.json").write_bytes(net.lab.network)
        net.file = tmp_path / "forelight.yaml"
        net.file.write_text(net.config.to_yaml())
        files = ConfigFiles(net.file)
        net.restart(**{key: getattr(files.config, key) for key in ("database", "known_hosts", "network")})
        net.scheduler.run("files", lambda: files.look(net.loop.inventory))
        net.run_for(2)
        return net

    def save(self, net, old, new):
        """As editors do: a new file takes the place of the old."""
        text = net.file.read_text()
        net.file.with_suffix(".new").write_text(text.replace(old, new))
        net.file.with_suffix(".new").replace(net.file)
        net.run_for(3)
        return text[: text.index(old)].count("\n") + 1

    def test_an_edit_is_taken_up(self, net):
        assert not net.seen("config.loaded")
        self.save(net, "autonomy: act", "autonomy: approve\nrequest_timeout_s: 7")
        assert net.control.overview()["autonomy"] == "approve"
        assert notices(net) == "a restart is needed for request_timeout_s"

    @pytest.mark.parametrize(
        ("old", "new", "said"),
        [
            ("name: svc-2", "name: svc-1", "service svc-1 is listed 2 times"),
            ("route: [A-B]", "route: [A-X]", "service svc-1: the network has no link or span 'A-X'"),
            ("device: XPDR-B", "device: XPDR-X", "service svc-1: there is no device XPDR-X"),
            ("mode: 100G-SC", "mode: 100G", "service svc-1: mode 100G is not one of"),
            ("site: C", "site: X", "device ROADM-C: the network has no site 'X'"),
            ("autonomy: act", "autonomy: [", ""),
        ],
    )
    def test_a_bad_edit_is_refused_with_its_line_and_the_old_config_stays(self, net, old, new, said):
        line = self.save(net, old, new)
        assert (f"forelight.yaml, line {line}: {said}" if said else "forelight.yaml, line") in notices(net)
        assert (len(net.seen("config.refused")), net.loop.plant.version) == (1, 1)
        self.save(net, net.file.read_text(), net.config.to_yaml())
        assert notices(net) == ""

    def test_a_link_that_is_added_to_the_network_file_is_known(self, net, tmp_path):
        from forelight.network.ring import ring_network

        (tmp_path / "network.json").write_bytes(ring_network(3, spans_per_link=4))
        net.run_for(3)
        assert "A-B/4" in net.loop.plant.topology.link_of_span, notices(net)
