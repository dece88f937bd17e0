import logging
import queue
import socket
import threading
from contextlib import closing
from pathlib import Path

import asyncssh
import paramiko
import pytest

from forelight.clock import VirtualClock
from forelight.errors import UnreachableError
from forelight.netconf.session import Session
from forelight.netconf.ssh import ssh_connector
from forelight.network.inventory import Login
from netconf.scripted import BASE_1_0, BASE_1_1, PASSWORD, device

BOTH_FRAMINGS = pytest.mark.parametrize("capabilities", [(BASE_1_0,), (BASE_1_0, BASE_1_1)], ids=["1.0", "1.1"])


def session_with(server, timeout_s=20, **fields):
    connect = ssh_connector(Login(), server.known_hosts, timeout_s)
    return closing(Session(device(port=server.port, **fields), connect, VirtualClock(), timeout_s))


def failure(server, **options):
    with session_with(server, **options) as session, pytest.raises(UnreachableError) as raised:
        session.get("<a/>")
    assert str(raised.value).startswith("xpdr: ")
    return str(raised.value)


@pytest.fixture(autouse=True)
def no_leaks(ssh_device):
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        if isinstance(thread, paramiko.Transport | threading.Timer) or "notifications" in thread.name:
            thread.join(10)
            assert not thread.is_alive()
            assert not isinstance(thread, paramiko.Transport) or thread.sock.fileno() == -1


def test_no_thread_stands_between_a_request_and_the_wire_and_none_wakes_when_idle(ssh_device):
    server = ssh_device()
    before = set(threading.enumerate())
    with session_with(server) as session:
        session.get("<a/>")
        started = [t for t in set(threading.enumerate()) - before if t.name == "session" or hasattr(t, "sock")]
        assert [(type(thread), thread.sock.gettimeout()) for thread in started] == [(paramiko.Transport, None)]


@BOTH_FRAMINGS
def test_a_character_split_between_reads_is_decoded_whole(ssh_device, capabilities):
    server = ssh_device(lambda _: "<data>Zürich €</data>", capabilities)
    server.cut = lambda framed: [framed[: framed.index(b"\x82")], framed[framed.index(b"\x82") :]]
    with session_with(server) as session:
        assert session.get("<a/>").text == "Zürich €"


@BOTH_FRAMINGS
def test_a_large_reply_arrives_and_a_text_past_the_limit_is_named(ssh_device, capabilities):
    server = ssh_device(lambda request: f"<data>{'x' * (11_000_000 if 'huge' in request else 4_000_000)}</data>")
    server.capabilities = capabilities
    with session_with(server) as session:
        with pytest.raises(UnreachableError, match="10 MB in one text"):
            session.get("<huge/>")
        assert len(session.get("<a/>").text) == 4_000_000


def test_a_silent_device_meets_the_deadline_and_holds_up_no_other(ssh_device):
    asked = threading.Event()
    silent, well = ssh_device(lambda _: asked.set()), ssh_device()
    with session_with(silent) as stuck, session_with(well) as session:
        waiting = threading.Thread(target=pytest.raises, args=(UnreachableError, stuck.get, "<a/>"))
        waiting.start()
        assert asked.wait(20)
        assert len(session.get("<a/>")) == 0
        assert waiting.is_alive()
    waiting.join(10)
    assert not waiting.is_alive(), "closing must not wait for the device"
    assert "no answer within 0.5 s" in failure(silent, timeout_s=0.5)


def test_a_missing_hello_and_a_missing_banner_meet_the_deadline(ssh_device):
    server = ssh_device()
    server.says_hello = False
    assert "no answer within 0.3 s" in failure(server, timeout_s=0.3)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        server.port = mute.getsockname()[1]
        assert "no answer within 0.3 s" in failure(server, timeout_s=0.3)


def test_a_dropped_session_is_replaced_without_a_failed_read(ssh_device):
    server = ssh_device()
    with session_with(server) as session:
        session.get("<a/>")
        server.drop_sessions()
        assert len(session.get("<a/>")) == 0
    assert len(server.processes) == 2


def test_a_failed_login_names_the_source_of_the_secret_and_never_the_secret(ssh_device, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "ncclient")
    monkeypatch.setenv("FORELIGHT_PASSWORD", "wrong-secret")
    message = failure(ssh_device())
    assert "login of user admin failed: check FORELIGHT_PASSWORD" in message
    assert "wrong-secret" not in message + caplog.text


def test_a_device_s_own_login_wins_and_may_use_a_key(ssh_device, tmp_path, monkeypatch):
    key = asyncssh.generate_private_key("ssh-ed25519")
    key.write_private_key(tmp_path / "key")
    (tmp_path / "password").write_text(PASSWORD + "\n", encoding="utf-8")
    server = ssh_device(authorized_client_keys=asyncssh.import_authorized_keys(key.export_public_key().decode()))
    monkeypatch.delenv("FORELIGHT_PASSWORD")
    assert "FORELIGHT_PASSWORD is not set" in failure(server)
    for login in (Login(key_file=tmp_path / "key"), Login(password_file=tmp_path / "password")):
        with session_with(server, login=login) as session:
            assert BASE_1_1 in session.capabilities


def test_known_hosts_may_spell_the_host_in_any_usual_way(ssh_device):
    keys = [asyncssh.generate_private_key("ssh-ed25519"), asyncssh.generate_private_key("ssh-rsa", key_size=2048)]
    server = ssh_device(keys=keys)
    with_port = f"[127.0.0.1]:{server.port}"
    for names in ("127.0.0.1", with_port, f"other,{with_port}", paramiko.HostKeys.hash_host(with_port)):
        server.known_hosts.write_text(f"# note\n@cert-authority * x y\n|1|bad x y\n\n{names}\t{server.public_key}\r\n")
        with session_with(server) as session:
            assert BASE_1_1 in session.capabilities


def test_an_unknown_key_is_refused_with_the_line_that_adds_it(ssh_device):
    server = ssh_device()
    server.known_hosts.unlink()
    message = failure(server)
    assert "host key is unknown" in message
    assert not server.processes
    server.known_hosts.write_text(message.splitlines()[-1])
    with session_with(server) as session:
        assert BASE_1_1 in session.capabilities


def test_a_changed_or_revoked_key_is_refused(ssh_device, tmp_path, monkeypatch):
    server, other = ssh_device(), ssh_device()
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    right_line = server.known_hosts.read_text()
    Path(tmp_path, ".ssh/known_hosts").write_text(right_line)
    server.known_hosts.write_text(f"[127.0.0.1]:{server.port} {other.public_key}\n127.0.0.1 {server.public_key}\n")
    assert "host key has changed" in failure(server)
    server.known_hosts.write_text(f"{right_line}@revoked * {server.public_key}\n")
    assert "host key" in failure(server)
    assert not server.processes


@pytest.mark.skipif("ssh-rsa" in paramiko.Transport._preferred_keys, reason="this paramiko still has SHA-1")
def test_a_device_with_only_sha_1_gets_the_cause_and_the_cure(ssh_device):
    message = failure(ssh_device(kex_algs=["diffie-hellman-group14-sha1"]))
    assert "SHA-1" in message
    assert "enable SHA-2" in message


def test_notifications_and_their_loss_are_passed_on(ssh_device):
    server, heard = ssh_device(lambda _: "<ok/>"), queue.Queue()
    with session_with(server) as session:
        session.subscribe("<create-subscription/>", heard.put, lambda: heard.put("lost"))
        server.push(b"<notification/>")
        assert heard.get(timeout=10) == b"<notification/>"
        server.drop_sessions()
        assert heard.get(timeout=10) == "lost"
