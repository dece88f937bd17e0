"""`init`, `check` and `adopt` over real SSH and HTTPS."""

import json

import pytest

from forelight.config import load_config
from forelight.control.embedding import embed
from forelight.emulator.controllers import serve_controller
from forelight.emulator.faults import FibreCut
from forelight.errors import ForelightError, InputError
from forelight.network.inventory import Login
from forelight.network.ring import ring_network
from forelight.network.risk_groups import load_risk_groups
from forelight.onboarding.attachment import attach
from forelight.onboarding.check import check
from forelight.onboarding.device_list import load_device_list, record_new_keys
from forelight.onboarding.init import InitOptions, write_config
from forelight.ssh.host_keys import fetch_host_key
from rings import service
from waiting import eventually


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_from_a_list_of_devices_to_an_adopted_service(emulate, forelight, tmp_path):
    lab, served = emulate(3, [service(foreign_names=True)], release="mixed")
    env = {"FORELIGHT_PASSWORD": served.login.password()}
    sources = "--from", served.folder / "devices.csv", "--from", served.network

    written = forelight("init", *sources, "--accept-new-keys", "--json", env=env, cwd=tmp_path)
    assert {"link": "A-B", "slots_in_use": 8} in rows(written)
    assert env["FORELIGHT_PASSWORD"] not in (tmp_path / "forelight.yaml").read_text()
    assert load_config(tmp_path / "forelight.yaml").autonomy == "observe"

    adopted = forelight("adopt", "svc-1", "--yes", "--json", env=env, cwd=tmp_path)
    assert {row["kind"] for row in rows(adopted)} == {"mc", "nmc", "connection", "optical-channel", "och", "otu", "odu"}
    (row,) = (row for row in rows(forelight("check", "--json", env=env, cwd=tmp_path)) if "hitless" in row)
    assert (row["hitless"], row["adopted"], row["standby_route"]) == (True, True, ["A-C", "B-C"])

    lab.devices["ROADM-C"].dead = True
    assert "unreachable" in forelight("check", "--watch", 0, env=env, cwd=tmp_path, code=1).stdout
    assert not any(device.writes for device in lab.devices.values())


def test_a_table_of_transponders_alone_gives_a_loop_with_margins_and_alarms(emulated_ring, forelight, tmp_path):
    lab, served = emulated_ring
    env, table = {"FORELIGHT_PASSWORD": served.login.password()}, tmp_path / "devices.csv"
    table.write_text("name,host\n" + "".join(f"{d.name},{d.host}:{d.port}\n" for d in served.devices if d.line_ports))
    forelight("init", "--from", table, "--accept-new-keys", env=env, cwd=tmp_path)
    config = load_config(tmp_path / "forelight.yaml")
    assert (config.network, config.autonomy) == (None, "observe")
    with embed(config.model_copy(update={"login": served.login, "stokes": None})) as control:
        eventually(lambda: [row["margin_db"] is not None for row in control.services()] == [True] * 2)
        lab.inject(FibreCut())
        eventually(lambda: all("confirmed loss-of-signal" in row["alarms"] for row in control.services()))


def test_a_host_key_is_recorded_only_by_consent_or_by_its_fingerprint(emulated_ring, tmp_path):
    served = emulated_ring.config
    device, table, known_hosts = served.devices[0], tmp_path / "devices.csv", tmp_path / "known_hosts"

    def record(fingerprint, is_accepted):
        table.write_text(f"Address;Fingerprint\n{device.host}:{device.port};{fingerprint}\n")
        record_new_keys(load_device_list(table, Login()), known_hosts, 20, lambda keys: is_accepted)

    with pytest.raises(ForelightError, match="no login was tried"):
        record("", is_accepted=False)
    with pytest.raises(ForelightError, match="not the one in the list"):
        record("SHA256:another", is_accepted=True)
    assert not known_hosts.exists()
    key = fetch_host_key(device, 20)
    record(key.fingerprint, is_accepted=False)
    assert known_hosts.read_text() == f"{key.line}\n"

    known_hosts.write_text(changed := key.line[:-4] + "AAAA\n")
    options = InitOptions(served.login, known_hosts, accepts_keys=lambda keys: True)
    with pytest.raises(ForelightError, match="host key has changed"):
        write_config(tmp_path / "forelight.yaml", [table], options)
    assert known_hosts.read_text() == changed
    assert not (tmp_path / "forelight.yaml").exists()


@pytest.mark.parametrize("driver", ["transportpce", "tapi"])
def test_a_controller_and_its_devices_make_a_config_that_checks(emulated_ring, tmp_path, driver):
    lab, served = emulated_ring
    table = served.folder / "devices.csv"
    with serve_controller(lab, driver) as settings:
        controller = dict(settings["driver"])
        url = controller.pop("url")
        write_config(
            tmp_path / "f.yaml", [url, table], InitOptions(served.login, served.known_hosts, controller=controller)
        )
        config = load_config(tmp_path / "f.yaml")
        assert (config.driver.name, config.services[0].can_make_before_break) == (driver, True)
        with attach(config) as attached:
            report = check(attached, watch_s=0)
    assert (report.findings, report.services[0].missing) == ([], [])


def test_a_starter_config_checks_and_replaces_nothing(tmp_path):
    path = tmp_path / "new" / "forelight.yaml"
    write_config(path)
    text = path.read_text()
    assert len(text.splitlines()) < 45
    assert "\nautonomy: observe\n" in text
    with attach(load_config(path)) as attached:
        assert check(attached).is_well
    with pytest.raises(InputError, match="exists already"):
        write_config(path)
    assert path.read_text() == text


def test_a_gnpy_file_and_risk_groups_are_used_where_they_are(tmp_path):
    network, risks = tmp_path / "net.json", tmp_path / "ducts.csv"
    network.write_bytes(ring_network(4))
    risks.write_text('Ducts\n\nSRLG;Spans\nDuct 12;"A-B/1; C-D"\n;\nduct\xa012;B-C\n')
    assert load_risk_groups(risks) == {"Duct 12": ("A-B/1", "C-D", "B-C")}
    write_config(tmp_path / "f.yaml", [network], InitOptions(risk_groups=risks))
    config = load_config(tmp_path / "f.yaml")
    assert (config.network, config.risk_group_file) == (network, risks)
    risks.write_text("group,link\nduct,X-Y\n")
    with pytest.raises(InputError, match="risk group duct: the network has no link or span 'X-Y'"):
        write_config(tmp_path / "g.yaml", [network], InitOptions(risk_groups=risks))
    assert not (tmp_path / "g.yaml").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\na\n", "no column 'host'"),
        ("name,host\na,\n", "line 2: a device needs a host"),
        ("host,port\na.invalid,70000\n", "line 2: port"),
        ("host,port\na.invalid:830,831\n", "different ports"),
        ("name,host\na,x.invalid\nb,x.invalid\n", "x.invalid port 830 is listed 2 times"),
    ],
)
def test_a_bad_list_names_its_fault(tmp_path, text, cause):
    (tmp_path / "devices.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_device_list(tmp_path / "devices.csv", Login())
