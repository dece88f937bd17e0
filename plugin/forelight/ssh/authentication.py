"""Logging in over SSH (RFC 4252): the key file, then the password, then the agent, as far as the server takes each.

The agent comes last because its keys may use up the attempts that a server allows.
"""

import re
import threading
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

import paramiko
from paramiko.auth_handler import AuthHandler

from forelight.errors import UnreachableError
from forelight.network.logins import Login
from forelight.schema import printable
from forelight.ssh.client_keys import agent_keys, read_key_file

_METHODS = ("publickey", "password", "keyboard-interactive")
_OTHER_SECRET = re.compile(r"\b(new |(retype|again|verification|token|one-time|otp|passphrase)\b)")
_USER_NAME = re.compile(r"\b(user ?name|user|login)\s*:?\s*$", re.IGNORECASE)


class Authenticator:
    def __init__(self, logins: Iterable[Login], timeout_s: float) -> None:
        """`logins` may share a variable, so the passphrase of any of their keys is kept from every server."""
        self._logins_with_keys = {login for login in logins if login.key_file}
        self._timeout_s = timeout_s
        self._is_passphrase = lru_cache(maxsize=256)(self._unlocks_a_key)

    def note(self, login: Login) -> None:
        """One that may have been added since."""
        if login.key_file and login not in self._logins_with_keys:
            self._logins_with_keys = self._logins_with_keys | {login}
            self._is_passphrase.cache_clear()

    def log_in(self, transport: paramiko.Transport, login: Login) -> None:
        """Raises `UnreachableError`, with what became of each credential."""
        attempt = _Attempt(transport, login, self.password_to_send(login), self._timeout_s)
        if not attempt.run():
            raise UnreachableError(f"the login of user {login.user} failed: {'; '.join(attempt.causes())}")

    def password_to_send(self, login: Login) -> str | None:
        """None if it is, or may be, a key's passphrase."""
        password = login.password()
        is_withheld = password is None or password == read_key_file(login).passphrase or self._is_passphrase(password)
        return None if is_withheld else password

    def _unlocks_a_key(self, secret: str) -> bool:
        return any(file.keys and file.passphrase == secret for file in map(read_key_file, self._logins_with_keys))


class _Requests(AuthHandler):
    """paramiko asks for the login service again before each method, and strict servers hang up on that."""

    _has_service = False

    def _request_auth(self) -> None:
        handler: Any = super()
        if self._has_service:
            handler._parse_service_accept(paramiko.Message(paramiko.Message().add_string("ssh-userauth").asbytes()))
        else:
            self._has_service = True
            handler._request_auth()


class _PromptError(paramiko.SSHException):
    """Only a person could answer it."""


class _Attempt:
    def __init__(self, transport: paramiko.Transport, login: Login, password: str | None, timeout_s: float) -> None:
        self._transport = transport
        self._login = login
        self._timeout_s = timeout_s
        self._requests = transport.auth_handler = _Requests(transport)
        self._key_file = read_key_file(login)
        self._password, self._is_password_withheld = password, password is None and login.password() is not None
        self._methods: list[str] = list(_METHODS)
        """Those that the server takes next."""
        self._is_partly_done = self._has_answered = False
        self._causes: list[str] = []

    def run(self) -> bool:
        untried = {
            self._offer_key_file: {"publickey"},
            self._offer_password: {"password", "keyboard-interactive"},
            self._offer_agent: {"publickey"},
        }
        try:
            self._ask(partial(self._requests.auth_none, self._login.user))
            # A server that wants two credentials names the second method only once it has accepted the first.
            while not self._transport.is_authenticated():
                offer = next((offer for offer, methods in untried.items() if methods.intersection(self._methods)), None)
                if offer is None:
                    return False
                del untried[offer]
                offer()
        except _PromptError as error:
            self._causes.append(str(error))
            return False
        except (paramiko.SSHException, EOFError, OSError) as error:
            if "Illegal info request" in str(error):  # The number of this message is also that of a change request.
                self._causes.append("the password has expired")
            elif self._causes:
                self._causes.append(f"then {getattr(self._transport, 'farewell', 'the server hung up')}")
            else:
                raise
            return False
        return True

    def causes(self) -> list[str]:
        causes = [*filter(None, [self._key_file.problem]), *self._causes]
        takes = f"the server {'also wants' if self._is_partly_done else 'takes only'} {' or '.join(self._methods)}"
        if self._password is None and {"password", "keyboard-interactive"}.intersection(self._methods):
            if not self._is_password_withheld:
                causes.append(f"{self._login.password_source} is not set")
            elif not self._key_file.problem:
                causes.append(f"{self._login.password_source} is a key's passphrase, so it was not sent")
        return causes if self._causes and not self._is_partly_done else [*causes, printable(takes)]

    def _offer_key_file(self) -> None:
        if self._key_file.keys:
            self._offer_keys(self._key_file.keys, f"the key {self._login.key_file} was refused")

    def _offer_agent(self) -> None:
        if not (agent_socket := self._login.agent_socket):
            return
        try:
            with agent_keys(agent_socket, self._timeout_s / 2) as keys:
                self._offer_keys(keys, "the SSH agent's keys were refused" if keys else "the SSH agent holds no key")
        except (OSError, paramiko.SSHException) as error:
            if not self._transport.is_active():
                raise
            self._causes.append(f"the SSH agent at {agent_socket} failed ({error})")

    def _offer_keys(self, keys: Iterable[paramiko.PKey], refusal: str) -> None:
        self._causes.append(refusal)
        for key in keys:
            try:
                if self._ask(partial(self._requests.auth_publickey, self._login.user, key)):
                    self._causes.pop()
                    return
            except paramiko.AuthenticationException as error:
                if "Unable to agree on a pubkey algorithm" not in str(error):
                    raise
                self._causes.append("the server takes no RSA signature with SHA-2, so use another type of key")

    def _offer_password(self) -> None:
        if (password := self._password) is None:
            return
        user = self._login.user
        self._causes.append(refusal := f"check {self._login.password_source}")
        # Many servers list `password` and then take it only at a prompt.
        for method, send in (
            ("password", partial(self._requests.auth_password, user, password)),
            ("keyboard-interactive", partial(self._requests.auth_interactive, user, self._answer)),
        ):
            if method in self._methods and self._ask(send):
                self._causes.remove(refusal)
                return

    def _answer(self, _title: str, _instructions: str, prompts: list[tuple[str, bool]]) -> list[str]:
        """The password goes to one prompt only, so that it never becomes a new password or a one-time code."""
        answers = []
        for prompt, is_echoed in prompts:
            if is_echoed and _USER_NAME.search(prompt):
                answers.append(self._login.user)
            elif self._has_answered or not _may_ask_for_password(prompt, is_echoed):
                raise _PromptError(f"the server asks for {printable(prompt)[:80]!r}")
            else:
                self._has_answered = True
                answers.append(self._password or "")
        return answers

    def _ask(self, send: Callable[[threading.Event], None]) -> bool:
        """Whether the server accepted it, be it only as the first of two."""
        send(done := threading.Event())
        try:
            further = self._requests.wait_for_response(done)
        except paramiko.BadAuthenticationType as error:
            self._methods = list(error.allowed_types)
            return False
        except paramiko.AuthenticationException:
            if not self._transport.is_active():
                raise
            return False
        if further:
            self._methods, self._is_partly_done = list(further), True
        return True


def _may_ask_for_password(prompt: str, is_echoed: bool) -> bool:
    """A hidden prompt may be in any language, and may hold `user@host` with any words in it."""
    words = " ".join(word for word in prompt.lower().split() if "@" not in word)
    return not _OTHER_SECRET.search(words) and (not is_echoed or "password" in words)
