"""gNMI over real gRPC and TLS, on loopback."""

import json
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import pytest
from cryptography.hazmat.primitives import serialization

from forelight.clock import SteadyClock
from forelight.config import load_config
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.errors import UnreachableError
from forelight.gnmi.grpc_server import ServerTls, serving
from forelight.gnmi.reaching import connector
from forelight.host.certificates import sign
from forelight.netconf.openconfig_lines import read_lines
from forelight.netconf.session import Session
from forelight.network.inventory import Device
from forelight.network.logins import CallHomeSettings, Login
from forelight.telemetry.netconf_source import poll_once
from processes import Process
from waiting import eventually


class Door:
    """An emulated router that notes who calls."""

    def __init__(self):
        self.lab = Lab.ring(3, clock=SteadyClock(), routers=True, gnmi=True)
        target, self.callers = self.lab.gnmi["XPDR-A"], []
        self.call, self.subscribe, self.admit = target.call, target.subscribe, self.callers.append


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    for name, host in [
        ("device", "127.0.0.1"),
        ("named", "edge-a.example"),
        ("client", "forelight"),
        ("other", "127.0.0.1"),
    ]:
        sign(folder / f"{name}.pem", folder / f"{name}.key", {host})
    key = serialization.load_pem_private_key((folder / "client.key").read_bytes(), None)
    lock = serialization.BestAvailableEncryption(b"open sesame")
    (folder / "locked.key").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
    )
    return folder


@pytest.fixture
def reach(pem, monkeypatch):
    monkeypatch.setenv("FORELIGHT_PASSWORD", "secret")
    with ExitStack() as stack:

        def build(tls, shows="device", wants=None, timeout_s=30, login=(), **gnmi):
            files = (f"{shows}.key", f"{shows}.pem", *([f"{wants}.pem"] if wants else []))
            door, own = Door(), ServerTls(*((pem / name).read_bytes() for name in files))
            port = stack.enter_context(serving(door, "127.0.0.1", own))
            device = Device(name="r", role="switch", host="127.0.0.1", port=port, protocol="gnmi", gnmi=gnmi)
            login = Login(tls={f"{key}_file": pem / name for key, name in tls.items()}, **dict(login))
            clock = SteadyClock()
            connect = stack.enter_context(connector(list, login, pem / "none", CallHomeSettings(), timeout_s, clock))
            return door, stack.enter_context(closing(Session(device, connect, clock, timeout_s)))

        yield build


CLIENT = {"ca": "device.pem", "certificate": "client.pem", "key": "client.key"}


@pytest.mark.parametrize(
    ("tls", "options", "problem"),
    [
        ({}, {}, "its certificate is not trusted"),
        ({"ca": "other.pem"}, {}, "its certificate is not trusted"),
        ({"ca": "named.pem"}, {"shows": "named"}, "its certificate is for another name"),
        ({"ca": "device.pem"}, {"wants": "client"}, "cannot connect|UNAVAILABLE"),
        (CLIENT, {"wants": "other"}, "cannot connect|UNAVAILABLE"),
        ({"ca": "device.key"}, {}, "device.key holds no certificate"),
        ({"ca": "absent.pem"}, {}, "absent.pem"),
        (CLIENT | {"key": "other.key"}, {}, "other.key is not the key of"),
        (CLIENT | {"key": "locked.key"}, {}, "cannot be unlocked with FORELIGHT_KEY_PASSPHRASE"),
        (CLIENT, {"login": {"jump_host": {"host": "bastion"}}}, "does not go through a jump host"),
        (CLIENT, {"login": {"user": "jürgen"}}, "only in printable ASCII"),
    ],
)
def test_no_password_is_sent_without_trust_both_ways(reach, tls, options, problem):
    door, session = reach(tls, **options)
    with pytest.raises(UnreachableError, match=problem):
        poll_once(session)
    assert door.callers == []


def test_a_client_certificate_with_a_locked_key_and_a_name_that_is_not_the_address(reach, monkeypatch):
    monkeypatch.setenv("FORELIGHT_KEY_PASSPHRASE", "open sesame")
    tls = CLIENT | {"ca": "named.pem", "key": "locked.key"}
    door, session = reach(tls, shows="named", wants="client", server_name="edge-a.example")
    assert poll_once(session)["OCH-1-1"]["tx_power_dbm"] == -10
    assert {(one["username"], one["password"]) for one in door.callers} == {("admin", "secret")}


def test_a_password_that_unlocks_an_ssh_key_stays_here(reach, pem, monkeypatch):
    monkeypatch.setenv("FORELIGHT_PASSWORD", "open sesame")
    door, session = reach(CLIENT, login={"key_file": pem / "locked.key"})
    assert read_lines(session)
    assert not any("password" in one for one in door.callers)


def test_a_hung_device_times_out_and_closing_ends_a_wait(reach):
    door, session = reach(CLIENT)
    assert read_lines(session)
    door.lab.devices["XPDR-A"].hung = True
    callers = len(door.callers)
    closer = threading.Thread(target=lambda: (eventually(lambda: len(door.callers) > callers), session.close()))
    closer.start()
    with pytest.raises(UnreachableError, match="the stream has ended"):
        poll_once(session)
    closer.join()
    eventually(lambda: not door.lab.devices["XPDR-A"].server.sessions)
    door, session = reach(CLIENT, timeout_s=0.3)
    door.lab.devices["XPDR-A"].hung = True
    with pytest.raises(UnreachableError, match="DEADLINE_EXCEEDED"):
        poll_once(session)


def test_init_check_poll_and_run_on_a_network_of_both_protocols(forelight, tmp_path):
    lab = Lab.ring(3, clock=SteadyClock(), profile="instant", routers=True, gnmi=["XPDR-A", "XPDR-C"])
    with serve(lab, tmp_path, ip={"converge_s": 1}) as config:
        secret, trust = {"FORELIGHT_PASSWORD": config.login.password()}, ("--tls-ca", tmp_path / "gnmi.pem")
        poll = "poll", "127.0.0.1", "--port", config.devices_by_name["XPDR-A"].port, "--gnmi", *trust, "--json"
        rows = [json.loads(line) for line in forelight(*poll, env=secret).stdout.splitlines()]
        assert [(row["resource"], *list(row)[1:]) for row in rows] == [
            (name, "pre_fec_ber", "q_db", "rx_power_dbm") for name in ("OCH-1-1", "OCH-1-2")
        ]
        assert "holds no certificate" in forelight(*poll, "--tls-ca", tmp_path / "password", code=2).stderr
        refused = forelight(*poll, env={"FORELIGHT_PASSWORD": "wrong"}, code=1).stderr
        assert refused == "forelight: 127.0.0.1: UNAUTHENTICATED: wrong user or password\n"

        sources, new = (
            ("--from", tmp_path / "devices.csv", "--from", tmp_path / "network.json"),
            tmp_path / "new/f.yaml",
        )
        forelight("init", *sources, *trust, "--accept-new-keys", "--config", new, env=secret)
        found = load_config(new)
        assert [one.name for one in found.devices if one.protocol == "gnmi"] == ["XPDR-A", "XPDR-C"]
        assert len(found.services) == 3
        assert forelight("check", "--config", new, "--watch", 0, env=secret).stdout.count("OpenConfig over gNMI") == 2

        with Process("run", "--config", tmp_path / "forelight.yaml") as loop:
            eventually(
                lambda: any(port.watchers for port in lab.gnmi["XPDR-A"].ports) and lab.devices["XPDR-B"].requests > 20
            )
            lab.inject(FibreCut(place="A-B"))
            loop.told("restoration.completed")
            assert lab.witness.route("svc-1").a_to_z == ("A-C", "B-C")
            lab.devices["XPDR-C"].hung = True
            assert loop.told("device.lost", subject="XPDR-C")
            assert loop.stop() == 0


def test_what_has_no_gnmi_device_loads_none_of_it():
    script = """if True:
        import sys, forelight.cli.poll, forelight.gnmi.reaching, forelight.loop.assembly, forelight.emulator.ssh
        heavy = "grpc", "google.protobuf", "pygnmi", "forelight.gnmi.tls"
        print([name for name in sys.modules if name.startswith(heavy)])"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ).stdout == "[]\n"
    )
