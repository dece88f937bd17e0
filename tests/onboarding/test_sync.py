import json

import pytest

from forelight.config import load_config
from forelight.config.plant import load_plant
from forelight.emulator.controllers import FRONTS
from forelight.emulator.faults import FibreCut
from forelight.errors import ForelightError
from forelight.network.spectrum import Slots
from forelight.onboarding.init import InitOptions, write_config
from forelight.onboarding.sync import apply_differences, find_differences
from rings import DETOUR, service


def changed(entries, name, **changes):
    return [one.model_copy(update=changes) if one.name == name else one for one in entries]


def kinds(attached):
    return sorted((one.kind, one.subject) for one in find_differences(attached).differences)


@pytest.fixture
def synced(tmp_path):
    """Applies all differences to a file. Gives what they were, and the config, which must then agree."""

    def sync(net, **settings):
        attached, path, writes = net.attach(**settings), tmp_path / "forelight.yaml", net.writes()
        path.write_text(attached.config.model_copy(update={"driver": net.lab.config().driver}).to_yaml())
        apply_differences(path, path.read_bytes(), compared := find_differences(attached))
        config = load_config(path)
        assert kinds(net.attach(devices=config.devices, services=config.services, receivers=config.receivers)) == []
        assert net.writes() == writes
        return sorted((one.kind, one.subject) for one in compared.differences), config

    return sync


@pytest.mark.parametrize("release", ["2.2.1", "mixed", "openconfig"])
def test_a_true_config_has_no_difference_through_moves_and_faults(estate, release):
    plans = service(), service("lit", standby="lit"), service("kept", adopt=False), service("one", ports=1)
    net = estate(*plans, release=release)
    assert kinds(net.attach()) == []
    assert [net.move("reroute", name).phase for name in ("svc-1", "kept")] == ["completed"] * 2
    net.lab.inject(FibreCut(place="A-B", at_s=0))
    assert kinds(net.attach()) == []


def test_a_new_service_comes_with_its_ports_selectors_and_standby(estate, synced):
    net = estate(service(), service("new", z="C", standby="lit", adopt=False))
    truth = net.lab.config()
    ports = dict(list(truth.devices_by_name["XPDR-A"].line_ports.items())[:2])
    found, config = synced(net, services=truth.services[:1], devices=changed(truth.devices, "XPDR-A", line_ports=ports))
    assert found == [("new-service", "new")]
    assert (config.services, config.devices) == (truth.services, truth.devices)


def test_other_slots_and_route_are_followed_and_all_else_is_kept(estate, synced):
    net = estate()
    (own,) = changed(net.lab.config().services, "svc-1", priority=7, mode="100G-oFEC", autonomy="approve")
    backwards = own.model_copy(update={"name": "gold", "a": own.z, "z": own.a})
    found, config = synced(net, services=changed([backwards], "gold", route=DETOUR[::-1], slots=Slots(1, 8)))
    assert (found, config.services) == ([("changed-service", "gold")], (backwards,))


@pytest.mark.parametrize("release", ["18.0", "openconfig"])
def test_a_service_that_someone_else_moved_is_at_home_where_it_runs(estate, synced, release):
    net = estate(release=release)
    net.move("reroute")
    net.lose_database()
    (moved,) = synced(net)[1].services
    assert (moved.route, moved.a.ports) == (DETOUR, net.lab.config().services[0].a.ports[::-1])
    assert moved.a.home_on == ("secondary" if release == "openconfig" else "primary")


def test_a_spare_port_that_a_new_service_took_is_given_up(estate, synced):
    net = estate(service(ports=1), service("new", ports=1))
    first = net.lab.config().services[0]
    two = {"ports": ("XPDR1-NETWORK1", "XPDR1-NETWORK2"), "selector": "s"}
    ends = {label: end.model_copy(update=two) for label, end in zip("az", first.ends, strict=True)}
    _, config = synced(net, services=[first.model_copy(update={"a": ends["a"]})])
    assert config.services[0] == first
    assert config.services[1].ends == net.lab.config().services[1].ends


def test_a_ceased_service_is_gone_but_not_one_whose_roadm_is_silent_or_wiped(estate, synced):
    net = estate(service(), service("ceased", z="C", ports=1))
    net.cease("ceased")
    found, config = synced(net)
    assert (found, [one.name for one in config.services]) == ([("gone-service", "ceased")], ["svc-1"])

    net.settings = {"services": config.services}
    net.cease("svc-1", only_at="ROADM-A")
    (broken,) = find_differences(net.attach()).differences
    assert (broken.kind, broken.edits) == ("broken-service", ())
    net.devices["ROADM-B"].dead = True
    assert find_differences(net.attach())[:1] == ([],)


def test_fibres_that_were_swapped_are_followed_and_move_no_service(estate, synced):
    net = estate()
    truth = net.lab.config()
    devices = changed(truth.devices, "ROADM-A", degrees={"A-B": 2, "A-C": 1})
    devices = changed(changed(devices, "ROADM-C", degrees={"A-C": 1}), "ILA-A-B-1", spans={})
    devices = changed(devices, "XPDR-B", line_ports={"XPDR1-NETWORK1": "SRG1-PP2", "XPDR1-NETWORK2": "SRG1-PP1"})
    found, config = synced(net, devices=devices)
    assert {*found} == {
        ("changed-link", "A-B"),
        ("changed-link", "A-C"),
        ("new-link", "B-C"),
        ("changed-device", "ILA-A-B-1"),
        ("changed-device", "XPDR-B"),
    }
    assert (config.devices, config.services) == (truth.devices, truth.services)


@pytest.mark.parametrize("driver", FRONTS)
def test_a_controller_tells_of_new_moved_and_ceased_services(estate, synced, driver):
    net = estate(service(), service("new"), service("ceased", z="C", ports=1))
    front, truth = FRONTS[driver](net.lab), net.lab.config()
    net.settings = front.overrides()
    assert net.move("reroute", "svc-1", for_s=60).phase == "completed"
    assert kinds(net.attach()) == []
    with net.lab.timeline:
        front.core.delete(next(key for key, one in front.core.connections.items() if one.name == "ceased"))
    net.attach().wait(60)
    found, config = synced(net, services=[truth.services[0], truth.services[2]])
    assert found == [("gone-service", "ceased"), ("new-service", "new")]
    assert [(one.route, one.ends) for one in config.services] == [(one.route, one.ends) for one in truth.services[:2]]


def test_lit_ports_are_watched_until_their_service_is_found(estate, synced):
    net = estate()
    truth = net.lab.config()
    bare = [one.model_copy(update={"site": None, "line_ports": {}}) for one in truth.devices if one.line_ports]
    found, config = synced(net, devices=bare, services=[])
    assert found == [("new-receiver", f"XPDR-{site}/XPDR1-NETWORK1") for site in "AB"]

    labelled = [one.model_copy(update={"labels": {"customer": "Acme"}}) for one in config.receivers]
    line = [one for one in truth.devices if not one.line_ports]
    found, config = synced(net, devices=[*bare, *line], services=[], receivers=labelled)
    assert (found, config.receivers) == ([("new-service", "svc-1")], ())
    assert list(config.services) == changed(truth.services, "svc-1", adopt=False, labels={"customer": "Acme"})


def test_a_service_that_the_playbook_names_is_not_removed(estate, synced, tmp_path):
    net, playbook = estate(service(ports=1)), tmp_path / "playbook.yaml"
    playbook.write_text("rules: []\nguards: {autonomy: {svc-1: approve}}\n")
    net.cease("svc-1")
    with pytest.raises(ForelightError, match=r"was not changed: .*playbook.yaml: there is no service 'svc-1'"):
        synced(net, playbook=playbook)


def test_a_file_that_was_edited_meanwhile_is_left_alone(estate, tmp_path):
    net, path = estate(), tmp_path / "forelight.yaml"
    attached = net.attach(services=[])
    path.write_text(text := attached.config.to_yaml() + "# New.\n")
    with pytest.raises(ForelightError, match="edited it meanwhile"):
        apply_differences(path, text[:-7].encode(), find_differences(attached))
    assert path.read_text() == text


def test_sync_shows_first_and_then_adds_a_site_with_its_links_and_its_service(emulate, forelight, tmp_path):
    lab, served = emulate(3, [service(adopt=False), service("new", z="C", adopt=False)])
    path, table, fewer = tmp_path / "forelight.yaml", served.folder / "devices.csv", tmp_path / "fewer.csv"
    fewer.write_text("".join(line for line in table.read_text().splitlines(keepends=True) if "-C" not in line))
    write_config(path, [fewer], InitOptions(served.login, served.known_hosts))
    path.chmod(0o600)
    text = path.read_text()

    shown = forelight("sync", "-c", path, "--from", table, "--json")
    assert {"ROADM-C", "A-C", "B-C", "new"} < {json.loads(line).get("subject") for line in shown.stdout.splitlines()}
    assert path.read_text() == text
    forelight("sync", "-c", path, "--from", table, "--yes")
    plant = load_plant(load_config(path))
    assert (tuple(plant.services.values()), plant.receivers) == (served.services, {})
    assert all(map(plant.is_managed, lab.topology.links))
    assert (path.read_text().count("\n#"), path.stat().st_mode & 0o777) == (text.count("\n#"), 0o600)
    assert not any(device.writes for device in lab.devices.values())
