"""Devices that open the connection themselves (RFC 8071)."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import asyncssh
import pytest
from typer.testing import CliRunner

from forelight.cli import app
from forelight.clock import VirtualClock
from forelight.errors import UnreachableError
from forelight.netconf.call_home import device_connector
from forelight.netconf.fleet import Fleet
from forelight.netconf.xml import PM
from forelight.network.logins import CallHomeSettings, Login
from forelight.network.ring import ring_network
from netconf.openssh import free_port
from netconf.scripted import device, entry, pm
from processes import Process
from waiting import eventually


def calling(port, action, *servers):
    """The servers call once the port is open, while `action` waits for them."""

    def is_open():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with ThreadPoolExecutor() as pool:
        result = pool.submit(action)
        eventually(is_open)
        for server in servers:
            server.call(port)
        return result.result()


@pytest.fixture
def listening(tmp_path):
    with ExitStack() as stack:

        def listen(servers, timeout_s=20):
            """Returns the port and the sessions, for servers by the names that known_hosts has for them."""
            known_hosts, settings = tmp_path / "callers", CallHomeSettings(port=free_port())
            known_hosts.write_text("".join(f"{name} {server.public_key}\n" for name, server in servers.items()))
            devices = [device(name=name, host=name, call_home=True) for name in servers]
            connect = stack.enter_context(device_connector(lambda: devices, Login(), known_hosts, settings, timeout_s))
            fleet = Fleet(devices, connect, VirtualClock(), 20)
            stack.callback(fleet.close)
            return settings.port, fleet

        yield listen


def test_callers_are_told_apart_by_their_keys_and_may_call_again(ssh_device, listening):
    east, west = (ssh_device(lambda _, name=name: f"<data>{name}</data>") for name in ("east", "west"))
    port, fleet = listening({"east": east, "west": west})
    assert calling(port, lambda: fleet["east"].get("<a/>").text, west, east) == "east"
    assert fleet["west"].get("<a/>").text == "west"
    east.drop_sessions()
    assert calling(port, lambda: fleet["east"].get("<a/>").text, east) == "east"


def test_a_stranger_is_offered_no_login_and_is_named(ssh_device, listening):
    class Recording:
        def begin_auth(self, user):
            users.append(user)
            return True

    users, stranger = [], ssh_device(login=Recording)
    port, fleet = listening({"east": ssh_device()}, timeout_s=2)
    with pytest.raises(UnreachableError, match=r"has not called .* call from 127\.0\.0\.1") as raised:
        calling(port, lambda: fleet["east"].get("<a/>"), stranger)
    assert (str(raised.value).splitlines()[-1], users) == (f"HOST {stranger.public_key}", [])


def test_devices_with_one_key_are_not_taken_for_each_other(ssh_device, listening):
    server = ssh_device()
    port, fleet = listening({"east": server, "west": server}, timeout_s=2)
    with pytest.raises(UnreachableError, match="east and west have the same host key"):
        calling(port, lambda: fleet["east"].get("<a/>"), server)
    assert not server.processes


def test_a_wrong_password_and_a_taken_port_are_named(ssh_device, listening, monkeypatch):
    server = ssh_device()
    monkeypatch.setenv("FORELIGHT_PASSWORD", "wrong")
    port, fleet = listening({"east": server})
    with pytest.raises(UnreachableError, match="check FORELIGHT_PASSWORD"):
        calling(port, lambda: fleet["east"].get("<a/>"), server)
    port, fleet = listening({"east": server})
    with socket.create_server(("127.0.0.1", port)), pytest.raises(UnreachableError, match="cannot listen for calls"):
        fleet["east"].get("<a/>")


def run_for_a_caller(folder, known_hosts, port, **settings):
    (folder / "network.json").write_bytes(ring_network())
    config = {
        "network": "network.json",
        "known_hosts": str(known_hosts),
        "web": {"enabled": False},
        "call_home": {"port": port},
        "devices": [{"name": "amp-7", "role": "amplifier", "host": "amp-7", "call_home": True}],
    }
    (folder / "forelight.yaml").write_text(json.dumps(config | settings))
    return Process("run", cwd=folder)


def test_the_loop_polls_a_device_that_calls(ssh_device, tmp_path):
    polls = []
    server, port = ssh_device(lambda request: polls.append(request) or "<data/>"), free_port()
    server.known_hosts.write_text(f"amp-7 {server.public_key}")
    with run_for_a_caller(tmp_path, server.known_hosts, port):
        calling(port, lambda: eventually(lambda: polls), server)
    assert "current-pm-list" in polls[0]


def test_the_loop_names_a_cause_that_comes_after_it_has_reported_silence(ssh_device, tmp_path):
    server, port = ssh_device(), free_port()
    with run_for_a_caller(tmp_path, server.known_hosts, port, request_timeout_s=14) as loop:
        assert "has not answered" in calling(port, lambda: loop.wait_for("device.lost"), server)["reason"]
        assert loop.wait_for("device.lost")["reason"].endswith(f"HOST {server.public_key}")


def test_poll_waits_for_a_call(ssh_device):
    served = entry("och", pm("opticalSignalNoiseRatio", 21.5))
    keys = [asyncssh.generate_private_key(kind) for kind in ("ssh-ed25519", "ecdsa-sha2-nistp256")]
    server = ssh_device(lambda _: f'<data><current-pm-list xmlns="{PM}">{served}</current-pm-list></data>', keys=keys)
    server.known_hosts.write_text(f"east {server.public_key}")
    port = free_port()
    arguments = ["poll", "east", "--call-home", f"127.0.0.1:{port}", "--known-hosts", str(server.known_hosts), "--json"]
    result = calling(port, lambda: CliRunner().invoke(app, arguments, catch_exceptions=False), server)
    assert json.loads(result.stdout) == {"resource": "och", "osnr_db": 21.5}
