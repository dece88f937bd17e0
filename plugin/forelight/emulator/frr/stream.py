"""The witness of real routers: numbered packets both ways, sent and counted by a process of its own.

A busy machine cannot fake a loss. The one process sends and receives, so no socket overflows while it waits for the
CPU, and a packet is given up only after many later ones. But it sees nothing while it waits. So it tells its longest
pause, and from the packets' TTL, in which spells it saw them go round the link.
"""

import json
import math
import select
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

PACKETS_A_SECOND = 1000
PACKET_BYTES = 200
_PATIENCE_TURNS = 300
_TTL = 64
_IP_RECVTTL = 12


class Count(NamedTuple):
    """Of both ways together."""

    sent: int
    lost: int
    longest_pause_s: float
    detours_s: list[list[float]]
    """From when and until when both ways passed a third router, on the monotonic clock."""


class Stream(NamedTuple):
    tally: Callable[[], Count]
    """Since it was last called."""
    pid: int


@contextmanager
def packet_stream(a: socket.socket, z: socket.socket) -> Iterator[Stream]:
    sockets, pipe = [a.fileno(), z.fileno()], subprocess.PIPE
    command = [sys.executable, "-P", __file__, *map(str, sockets)]
    with (
        a,
        z,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, pass_fds=sockets, start_new_session=True) as own,
    ):

        def count() -> Count:
            assert own.stdin
            assert own.stdout
            print(file=own.stdin, flush=True)
            return Count(*json.loads(own.stdout.readline()))

        yield Stream(count, own.pid)


class _Witness:
    def __init__(self, a: socket.socket, z: socket.socket) -> None:
        self._ways = {a: z.getsockname(), z: a.getsockname()}
        self._is_round = dict.fromkeys(self._ways, False)
        self._missing: set[int] = set()
        self._detours_s: list[list[float]] = []
        self._began_s = self._sent_s = time.monotonic()
        self._number, self._counted, self._pause_s = 0, 0, 0.0
        for end in self._ways:
            end.setblocking(False)
            end.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, _TTL)
            end.setsockopt(socket.IPPROTO_IP, _IP_RECVTTL, 1)

    def turn(self) -> None:
        """Sends all that are due."""
        while self._number < 2 * PACKETS_A_SECOND * ((now_s := time.monotonic()) - self._began_s):
            self._pause_s, self._sent_s = max(self._pause_s, now_s - self._sent_s), now_s
            for end, address in self._ways.items():
                self._missing.add(self._number)
                with suppress(OSError):  # It has no route.
                    end.sendto(b"%*d" % (PACKET_BYTES, self._number), address)
                self._number += 1
            self._receive()

    def count(self) -> Count:
        """The stream goes on while it waits for packets that may be on their way."""
        self.turn()
        until = self._number
        for _ in range(_PATIENCE_TURNS):
            if not (lost := {number for number in self._missing if number < until}):
                break
            time.sleep(1 / PACKETS_A_SECOND)
            self.turn()
        count = Count(until - self._counted, len(lost), self._pause_s, self._detours_s)
        self._missing -= lost
        self._counted, self._pause_s = until, 0.0
        self._detours_s = [spell for spell in self._detours_s if spell[1] == math.inf]
        return count

    def _receive(self) -> None:
        was_round = all(self._is_round.values())
        for end in self._ways:
            with suppress(BlockingIOError):
                while True:
                    packet, ((_, _, ttl),), *_ = end.recvmsg(PACKET_BYTES, socket.CMSG_SPACE(4))
                    self._missing.discard(int(packet))
                    self._is_round[end] = int.from_bytes(ttl, sys.byteorder) < _TTL
        if all(self._is_round.values()) and not was_round:
            self._detours_s.append([time.monotonic(), math.inf])
        elif was_round and not all(self._is_round.values()):
            self._detours_s[-1][1] = time.monotonic()


def _serve(witness: _Witness) -> None:
    while True:
        witness.turn()
        if select.select([sys.stdin], [], [], 1 / PACKETS_A_SECOND)[0]:
            if not sys.stdin.readline():
                return
            print(json.dumps(witness.count()), flush=True)


if __name__ == "__main__":
    _serve(_Witness(*(socket.socket(fileno=int(word)) for word in sys.argv[1:])))
