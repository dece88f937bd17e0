"""The emulator's side of `forelight inject`: a port on loopback, which only those who can read its folder may use."""

import json
import secrets
import socketserver
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from forelight.emulator import changes
from forelight.emulator.board import Board
from forelight.emulator.faults import BaseFault, Fault
from forelight.emulator.hatch_client import ADDRESS_FILE, LOOPBACK, TIMEOUT_S
from forelight.emulator.lab import Lab
from forelight.errors import ForelightError, InputError
from forelight.host.atomic import PRIVATE, write_atomically
from forelight.schema import understood, validating

MAX_REQUEST_BYTES = 100_000
KINDS = {
    kind.model_fields["kind"].default: kind
    for union in (Fault, changes.Change)
    for kind in get_args(get_args(union)[0])
}


@contextmanager
def taking_orders(lab: Lab, folder: Path, played: Iterable[BaseFault]) -> Iterator[None]:
    board, token = Board(lab, played), secrets.token_urlsafe(18)

    class Handler(socketserver.StreamRequestHandler):
        timeout = TIMEOUT_S

        def handle(self) -> None:
            if secrets.compare_digest(self.rfile.readline(100).strip(), token.encode()):
                try:
                    with understood("the order"):
                        answer = {"rows": _carry_out(lab, board, **json.loads(self.rfile.readline(MAX_REQUEST_BYTES)))}
                except ForelightError as error:
                    answer = {"error": [{"reason": str(error)}]}
                self.wfile.write(json.dumps(answer).encode())

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.1,), name="inject", daemon=True).start()
        write_atomically(folder / ADDRESS_FILE, f"{server.server_address[1]} {token}".encode(), PRIVATE)
        try:
            yield
        finally:
            (folder / ADDRESS_FILE).unlink(missing_ok=True)
            server.shutdown()


def _carry_out(lab: Lab, board: Board, kind: str, settings: dict[str, Any]) -> list[dict[str, Any]]:
    if kind == "list":
        return board.listed()
    if kind == "repair":
        if settings.keys() - {"number"} or not str(settings.get("number", 0)).isdecimal():
            raise InputError("repair takes only a fault's number, as in number=1")
        numbers = [int(settings["number"])] if settings else [one["number"] for one in board.listed()]
        for number in numbers:
            board.repair(number)
        return [{"repaired": number} for number in numbers]
    if kind not in KINDS:
        raise InputError(f"there is no kind {kind!r}; there are {', '.join(KINDS)}, list and repair")
    if "route" in settings:
        settings["route"] = settings["route"].split(",")
    with validating(kind):
        order = KINDS[kind].model_validate(settings)
    if isinstance(order, BaseFault):
        return [{"number": board.inject(order), "kind": kind}]
    built = lab.change(order)
    return [{"kind": kind} | (built.model_dump(mode="json") if built else {})]
