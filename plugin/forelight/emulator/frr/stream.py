"""The witness of real routers: numbered packets both ways, sent and counted by a process of its own.

That one process does both, so on a busy machine the sender stalls with the receiver, and no socket overflows.
"""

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
_ON_THEIR_WAY_S = 0.1


class Count(NamedTuple):
    """Of both ways together."""

    sent: int
    lost: int


@contextmanager
def packet_stream(a: socket.socket, z: socket.socket) -> Iterator[Callable[[], Count]]:
    """Yields the call that tells the count since it was last called."""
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
            return Count(*map(int, own.stdout.readline().split()))

        yield count


def _stream(a: socket.socket, z: socket.socket) -> None:
    ways = [(a, z.getsockname()), (z, a.getsockname())]
    missing: set[int] = set()
    began_s, number, counted = time.monotonic(), 0, 0

    def receive() -> None:
        for end in (a, z):
            with suppress(BlockingIOError):
                while True:
                    missing.discard(int(end.recv(PACKET_BYTES, socket.MSG_DONTWAIT)))

    while True:
        while number < 2 * PACKETS_A_SECOND * (time.monotonic() - began_s):
            for end, address in ways:
                missing.add(number)
                with suppress(OSError):  # It has no route.
                    end.sendto(b"%*d" % (PACKET_BYTES, number), socket.MSG_DONTWAIT, address)
                number += 1
            receive()
        if select.select([sys.stdin], [], [], 1 / PACKETS_A_SECOND)[0]:
            if not sys.stdin.readline():
                return
            time.sleep(_ON_THEIR_WAY_S)
            receive()
            print(number - counted, len(missing), flush=True)
            missing.clear()
            counted = number


if __name__ == "__main__":
    _stream(*(socket.socket(fileno=int(word)) for word in sys.argv[1:]))
