"""One shell on a host, kept open so that a command costs a single round trip."""

import secrets
import threading
import time
from typing import NamedTuple

import paramiko

from forelight.errors import UnreachableError
from forelight.network.logins import Login
from forelight.ssh.dialer import Dialer
from forelight.ssh.transports import SSH_ERRORS, cause_of, end, hanging_up_after

MAX_OUTPUT_BYTES = 16 * 2**20


class Outcome(NamedTuple):
    status: int
    output: str
    """With its standard error."""


class Shell:
    """Safe to share between threads. After a failure it is closed for good."""

    def __init__(self, dialer: Dialer, host: str, port: int, login: Login) -> None:
        self._timeout_s, self._lock = dialer.timeout_s, threading.Lock()
        self._transport, self._stream = dialer.log_in(host, port, login)
        try:
            with hanging_up_after(self._stream, self._timeout_s):
                self._channel: paramiko.Channel = self._transport.open_session(timeout=self._timeout_s)
                self._channel.set_combine_stderr(True)
                self._channel.exec_command("sh")
        except SSH_ERRORS as error:
            self.close()
            raise UnreachableError(f"the login worked, but no shell: {cause_of(error, self._transport)}") from None

    def run(self, script: str) -> Outcome:
        mark = secrets.token_hex(8)
        with self._lock:
            try:
                self._channel.settimeout(self._timeout_s)
                self._channel.sendall(f'( {script}\n) </dev/null 2>&1; echo " $? {mark}"\n'.encode())
                output, _, status = self._read_until(f" {mark}\n".encode()).decode(errors="replace").rpartition(" ")
            except (UnreachableError, *SSH_ERRORS) as error:
                self.close()
                is_late = isinstance(error, TimeoutError)
                cause = f"no answer within {self._timeout_s:g} s" if is_late else cause_of(error, self._transport)
                raise UnreachableError(cause) from None
        return Outcome(int(status), output)

    def close(self) -> None:
        end(self._transport, self._stream)

    def _read_until(self, ending: bytes) -> bytes:
        received, deadline_s = bytearray(), time.monotonic() + self._timeout_s
        while not received.endswith(ending):
            self._channel.settimeout(max(deadline_s - time.monotonic(), 0))
            if not (data := self._channel.recv(2**20)):
                raise UnreachableError("the shell ended: the user's login shell must be able to run sh")
            received += data
            if len(received) > MAX_OUTPUT_BYTES:
                raise UnreachableError(f"a command printed more than {MAX_OUTPUT_BYTES // 2**20} MB")
        return bytes(received[: -len(ending)])
