"""The files through which a loop finds an emulated network. The emulator overwrites only what it wrote itself."""

import csv
import fcntl
import hashlib
import io
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from forelight.emulator.lab import Lab
from forelight.errors import InputError
from forelight.host.atomic import PRIVATE, write_atomically
from forelight.network.inventory import Device, Login
from forelight.network.logins import ClientTls

CONFIG = "forelight.yaml"
_HEADER = "# Written by `forelight emulate`, which replaces it each time that it starts.\n"
_CERTIFICATE = "gnmi.pem"
_RECEIPT = ".emulator"
"""Lists the digest of each file that the emulator wrote, and is locked while it runs."""


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / _RECEIPT).open("a") as receipt:
        try:
            fcntl.flock(receipt, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another emulator is running in {folder.absolute()}; choose another --dir") from None
        try:
            yield
        finally:
            if os.fstat(receipt.fileno()).st_size == 0:
                (folder / _RECEIPT).unlink()


def write_files(
    lab: Lab,
    folder: Path,
    addresses: Mapping[str, tuple[str, int]],
    public_key: str,
    password: str,
    overrides: Mapping[str, Any],
    certificate: bytes | None = None,
) -> Path:
    """Returns the path of the config. `certificate` is that of the gNMI devices."""
    if lab.network is None and "network" not in overrides:
        raise InputError("to be served, a lab needs its GNPy file: make it with Lab.ring or Lab.from_network")
    settings: dict[str, Any] = {
        # What a loop has stored about an earlier emulated network is untrue of this one.
        "database": Path(f"emulated-{secrets.token_hex(4)}.db"),
        "known_hosts": Path("known_hosts"),
        "web": {"port": 0},
        "login": Login(
            password_file=Path("password"), tls=ClientTls(ca_file=Path(_CERTIFICATE) if certificate else None)
        ),
        "equipment": lab.equipment and lab.equipment.absolute(),
        "devices": [
            device.model_copy(update=dict(zip(("host", "port"), addresses[device.name], strict=True)))
            for device in lab.config().devices
        ],
    }
    over_ssh = [address for name, address in addresses.items() if name not in lab.gnmi]
    files = {
        CONFIG: (_HEADER + lab.config(**settings | dict(overrides)).to_yaml()).encode(),
        "known_hosts": "".join(f"[{host}]:{port} {public_key}\n" for host, port in over_ssh).encode(),
        "password": password.encode(),
        "devices.csv": _device_list(settings["devices"]),
    } | ({"network.json": lab.network} if lab.network else {})
    files |= {_CERTIFICATE: certificate} if certificate else {}
    ours = (folder / _RECEIPT).read_bytes().split()
    for name, content in files.items():
        if (folder / name).exists() and _digest((folder / name).read_bytes()) not in (*ours, _digest(content)):
            raise InputError(
                f"{folder / name} was not written by the emulator, or has been edited; move it, or choose another --dir"
            )
    # The config comes last, so that whoever waits for it finds the rest.
    for name, content in reversed(files.items()):
        path = folder / name
        if not (path.exists() and path.read_bytes() == content):
            with (folder / _RECEIPT).open("ab") as receipt:
                receipt.write(_digest(content) + b"\n")
            write_atomically(path, content, PRIVATE if name == "password" else 0o644)
    return folder / CONFIG


def _device_list(devices: Iterable[Device]) -> bytes:
    """To try `forelight init --from` on."""
    text = io.StringIO()
    # A spreadsheet would run a site such as =A1. OpenROADM devices tell their own site anyway.
    rows = [
        (one.name, one.host, one.port, one.site if str(one.site)[0].isalnum() else None, one.protocol)
        for one in devices
    ]
    width = 5 if any(row[-1] == "gnmi" for row in rows) else 4
    csv.writer(text).writerows(row[:width] for row in [("name", "host", "port", "site", "protocol"), *rows])
    return text.getvalue().encode()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
