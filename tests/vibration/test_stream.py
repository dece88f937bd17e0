import datetime
import ipaddress
import json
import queue
import socket
import struct
import subprocess
import sys

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from forelight.errors import ForelightError, InputError, RefusedError, UnreachableError
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.telemetry.stokes import wire
from forelight.telemetry.stokes.listener import StokesListener
from forelight.telemetry.stokes.sender import StokesSender
from forelight.telemetry.stokes_settings import StreamSettings

TOKEN = "correct horse battery"
HELLO = b'{"protocol": "forelight-stokes", "version": 1, "sensor": "duct"}\n'


@pytest.fixture
def arrived():
    return queue.Queue()


@pytest.fixture
def listener(arrived):
    with StokesListener(StreamSettings(port=0), ["duct"], arrived.put) as running:
        yield running


@pytest.fixture
def block():
    return SimulatedFibre("duct").block_until(0.2)


@pytest.fixture
def certificate(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=listener")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    path = tmp_path / "listener.pem"
    path.write_bytes(
        builder.add_extension(address, False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return path


def answers(listener, content):
    with socket.create_connection(("127.0.0.1", listener.port), 10) as connection:
        connection.sendall(content)
        connection.shutdown(socket.SHUT_WR)
        return [json.loads(line) for line in connection.makefile("rb")]


def test_a_long_block_arrives_whole(listener, arrived):
    block = SimulatedFibre("duct", start_s=1.7e9).block_until(1.7e9 + 45)
    with StokesSender("duct", port=listener.port) as sender:
        sender.send(block)
        parts = [arrived.get(timeout=10) for _ in range(2)]
    assert {part.sensor for part in parts} == {"duct"}
    np.testing.assert_array_equal(np.concatenate([part.times_s for part in parts]), block.times_s)
    np.testing.assert_array_equal(np.concatenate([part.samples for part in parts]), block.samples)


def test_the_documented_bytes_are_understood(listener, arrived):
    assert answers(listener, HELLO + struct.pack("<IIdd6f", 2, 3, 10, 0.5, 1, 0, 0, 0, 1, 0)) == [{"ok": True}]
    block = arrived.get(timeout=10)
    assert (block.times_s.tolist(), block.samples.tolist()) == ([10, 10.5], [[1, 0, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"GET / HTTP/1.1\r\n", "hello"),
        (b"x" * 5000, "4096 bytes"),
        (HELLO.replace(b"1", b"2"), "version 1"),
        (HELLO.replace(b"duct", b"other"), "no sensor 'other'"),
        (HELLO + struct.pack("<IIdd", 2**31, 3, 0, 0.001), "limit is 65,536"),
        (HELLO + struct.pack("<IIdd", 1, 9, 0, 0.001), "3 or 4"),
        (HELLO + struct.pack("<IIdd3f", 1, 3, float("nan"), 0.001, 1, 0, 0), "times"),
    ],
    ids=range(7),
)
def test_a_bad_stream_is_told_why(listener, arrived, content, cause):
    assert cause in answers(listener, content)[-1]["error"]
    assert arrived.empty()


@given(st.integers(0, 4), st.integers(2, 5), st.floats(), st.floats(), st.binary(min_size=200, max_size=200))
def test_any_bytes_give_a_block_or_a_clear_error(samples, columns, start_s, period_s, body):
    try:
        header = wire.Header.unpack(wire.HEADER.pack(samples, columns, start_s, period_s))
        block = header.block("duct", body[: header.body_bytes])
    except InputError:
        return
    assert block.samples.shape == (samples, columns)
    assert np.isfinite(block.times_s).all()


def test_a_restarted_instrument_takes_over_from_its_old_connection(listener, arrived, block):
    with socket.create_connection(("127.0.0.1", listener.port), 10) as old:
        old.sendall(HELLO)
        replies = old.makefile("rb")
        assert json.loads(replies.readline())["ok"]
        with StokesSender("duct", port=listener.port) as sender:
            sender.send(block)
            assert "taken over" in replies.read().decode()
    assert len(arrived.get(timeout=10)) == len(block)


@pytest.mark.parametrize("given", [{}, {"token_env": "T"}, {"certificate": "c.pem"}])
def test_only_loopback_goes_without_credentials(given):
    with pytest.raises(ValidationError, match="needs a certificate"):
        StreamSettings(host="0.0.0.0", **given)


def test_tls_and_the_token_let_only_the_right_sender_in(certificate, arrived, block, monkeypatch):
    settings = StreamSettings(port=0, certificate=certificate, token_env="STOKES_TOKEN")
    with pytest.raises(InputError, match="STOKES_TOKEN must hold a token"):
        StokesListener(settings, ["duct"], arrived.put)
    monkeypatch.setenv("STOKES_TOKEN", TOKEN)
    with StokesListener(settings, ["duct"], arrived.put) as listener:
        with pytest.raises(RefusedError, match="token is wrong"):
            StokesSender("duct", port=listener.port, token="wrong", ca_file=certificate).send(block)
        with pytest.raises((RefusedError, UnreachableError)):
            StokesSender("duct", port=listener.port, token=TOKEN).send(block)
        assert arrived.empty()
        with StokesSender("duct", port=listener.port, token=TOKEN, ca_file=certificate) as sender:
            sender.send(block)
            assert len(arrived.get(timeout=10)) == len(block)


def test_a_port_in_use_is_a_clear_error(listener):
    with pytest.raises(ForelightError, match="cannot listen"):
        StokesListener(StreamSettings(port=listener.port), [], print).start()


def test_a_live_relay_outlasts_the_listener(listener, arrived, block):
    errors = []

    def blocks():
        yield block
        arrived.get(timeout=10)
        listener.close()
        yield from [block] * 20

    with StokesSender("duct", port=listener.port) as sender:
        sender.relay(blocks(), errors.append)
    assert [type(error) for error in errors] == [UnreachableError]


def test_the_command_sends_lines_from_an_instrument(listener, arrived):
    lines = "time,s1,s2,s3\n" + "".join(f"{number / 1000},1,0,0\n" for number in range(250))
    command = [sys.executable, "-m", "forelight", "send-stokes", "-", "--sensor=duct", f"--port={listener.port}"]
    subprocess.run(command, input=lines, text=True, check=True)
    assert sum(len(arrived.get(timeout=10)) for _ in range(3)) == 250
