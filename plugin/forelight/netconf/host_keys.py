"""Asking a device for its SSH host key, without logging in, and recording it."""

import socket
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import paramiko

from forelight.errors import UnreachableError
from forelight.netconf.known_hosts import entry_name
from forelight.network.inventory import Device


class HostKey(NamedTuple):
    device: str
    fingerprint: str
    line: str
    """For a known_hosts file."""


def fetch_host_key(device: Device, timeout_s: float) -> HostKey:
    try:
        with (
            socket.create_connection((device.host, device.port), timeout_s) as connection,
            closing(paramiko.Transport(connection)) as transport,
        ):
            transport.start_client(timeout=timeout_s)
            key = transport.get_remote_server_key()
            # Let both sides end this connection before the login opens the next.
            connection.shutdown(socket.SHUT_WR)
            transport.join(timeout_s)
    except (OSError, EOFError, UnicodeError, paramiko.SSHException) as error:
        raise UnreachableError(f"{device.name}: no host key from {device.host} port {device.port}: {error}") from None
    line = f"{entry_name(device.host, device.port)} {key.get_name()} {key.get_base64()}"
    return HostKey(device.name, key.fingerprint, line)


def record_host_keys(known_hosts: Path, keys: Iterable[HostKey]) -> None:
    """Only ever appends."""
    is_cut_short = known_hosts.exists() and known_hosts.read_bytes()[-1:] not in (b"", b"\n")
    with known_hosts.open("a", encoding="utf-8") as file:
        file.write("\n" * is_cut_short + "".join(f"{key.line}\n" for key in keys))
