"""Sends one order to a running `forelight emulate`. It loads nothing of the emulator, and so starts at once."""

import json
import socket
from pathlib import Path
from typing import Any

from forelight.errors import ForelightError, InputError

ADDRESS_FILE = ".emulator-port"
LOOPBACK = "127.0.0.1"
TIMEOUT_S = 30


def send_order(folder: Path, kind: str, settings: dict[str, str]) -> list[dict[str, Any]]:
    try:
        port, token = (folder / ADDRESS_FILE).read_text().split()
        with socket.create_connection((LOOPBACK, int(port)), TIMEOUT_S) as connection:
            connection.sendall(f"{token}\n{json.dumps({'kind': kind, 'settings': settings})}\n".encode())
            answer: dict[str, list[dict[str, Any]]] = json.load(connection.makefile())
    except (OSError, ValueError):
        raise ForelightError(
            f"no `forelight emulate` is running in {folder.absolute()}; name its folder with --dir"
        ) from None
    if "error" in answer:
        raise InputError(answer["error"][0]["reason"])
    return answer["rows"]
