"""Passwords, prompts and passphrases, against an SSH server that records what it is offered."""

from contextlib import closing

import asyncssh
import pytest

from forelight.config import load_config
from forelight.errors import UnreachableError
from forelight.netconf.call_home import device_connector
from forelight.network.logins import CallHomeSettings, JumpHost, Login
from netconf.scripted import PASSWORD, device

PASSPHRASE = "öpen sesame"


@pytest.fixture
def recording(ssh_device):
    """`rounds` are the prompts of keyboard-interactive, as `(text, is_echoed)`. `password` is how that method ends."""

    def start(rounds=((("Password: ", False),),), password=True, key=None):
        class Recording:
            def password_auth_supported(self):
                return password is not None

            def validate_password(self, _user, secret):
                offered.append(secret)
                if isinstance(password, Exception):
                    raise password
                return password and secret == PASSWORD

            def public_key_auth_supported(self):
                return True

            def validate_public_key(self, _user, public):
                return key is not None and public == key.convert_to_public()

            def kbdint_auth_supported(self):
                return bool(rounds)

            def get_kbdint_challenge(self, *_):
                self.left = list(rounds)
                return "", "", "", self.left.pop(0)

            def validate_kbdint_response(self, _user, answers):
                offered.extend(answers)
                return ("", "", "", self.left.pop(0)) if self.left else PASSWORD in offered

        offered = []
        server = ssh_device(login=Recording)
        server.offered = offered
        return server

    return start


@pytest.fixture
def locked_key(tmp_path):
    key = asyncssh.generate_private_key("ssh-ed25519")
    key.write_private_key(tmp_path / "locked", passphrase=PASSPHRASE, rounds=1, ignore_few_rounds=True)
    key.path = tmp_path / "locked"
    return key


def outcome(server, login=None, others=(), **fields):
    one = device(port=server.port, **fields)
    with device_connector(
        lambda: [one, *others], login or Login(), server.known_hosts, CallHomeSettings(), 20
    ) as connect:
        try:
            with closing(connect(one)):
                return "in"
        except UnreachableError as error:
            return str(error)


@pytest.mark.parametrize("secret", [PASSPHRASE, PASSPHRASE + "x"], ids=["right", "mistyped"])
def test_a_passphrase_is_not_sent_when_the_key_is_refused(recording, locked_key, monkeypatch, secret):
    server = recording()
    monkeypatch.setenv("FORELIGHT_PASSWORD", secret)
    said = outcome(server, Login(key_file=locked_key.path))
    assert ("was refused" if secret == PASSPHRASE else "cannot be unlocked") in said
    assert secret not in said
    assert "No such file" in outcome(server, Login(key_file=locked_key.path.with_name("moved")))
    assert server.offered == []


def test_a_passphrase_is_not_sent_by_another_login_that_reads_the_same_variable(recording, locked_key, monkeypatch):
    server, with_key = recording(), Login(key_file=locked_key.path)
    monkeypatch.setenv("FORELIGHT_PASSWORD", PASSPHRASE)
    assert "so it was not sent" in outcome(server, others=[device(name="other", login=with_key)])
    assert server.offered == []


def test_the_password_still_unlocks_a_key_that_has_no_passphrase_setting(recording, locked_key, monkeypatch):
    server = recording(key=locked_key)
    monkeypatch.setenv("FORELIGHT_PASSWORD", PASSPHRASE)
    assert (outcome(server, Login(key_file=locked_key.path)), server.offered) == ("in", [])


def test_one_login_serves_devices_that_take_the_key_and_devices_that_take_the_password(recording, locked_key, tmp_path):
    by_key, by_password = recording(key=locked_key), recording()
    (tmp_path / "passphrase").write_text(f"{PASSPHRASE}\n", encoding="utf-8")
    locked_key.write_private_key(tmp_path / "plain")
    for login in (
        Login(key_file=locked_key.path, passphrase_file=tmp_path / "passphrase"),
        Login(key_file=tmp_path / "plain"),
    ):
        assert (outcome(by_key, login), outcome(by_password, login)) == ("in", "in")
    assert (by_key.offered, by_password.offered) == ([], [PASSWORD] * 2)


def test_a_jump_host_is_not_offered_the_devices_password(recording, monkeypatch):
    jump = recording()
    login = Login(jump_host=JumpHost(host="127.0.0.1", port=jump.port))
    assert "FORELIGHT_JUMP_PASSWORD is not set" in outcome(jump, login)
    monkeypatch.setenv("FORELIGHT_JUMP_PASSWORD", "its own")
    assert "check FORELIGHT_JUMP_PASSWORD" in outcome(jump, login)
    assert set(jump.offered) == {"its own"}


@pytest.mark.parametrize(
    ("rounds", "password", "offered"),
    [
        ([[("Password: ", False)]], None, [PASSWORD]),
        ([[("Passwort für admin@new-york: ", False)]], False, [PASSWORD] * 2),
        ([[], [("Password: ", True)], []], None, [PASSWORD]),
        ([[("Username: ", True), ("Password: ", False)]], None, ["admin", PASSWORD]),
    ],
    ids=["only prompts", "password listed but refused", "empty rounds", "user name too"],
)
def test_keyboard_interactive_logs_in(recording, rounds, password, offered):
    server = recording(rounds, password)
    assert (outcome(server), server.offered) == ("in", offered)


@pytest.mark.parametrize("prompt", ["New password:", "Verification code:", "PIN:"])
def test_a_second_prompt_is_named_and_not_answered(recording, prompt):
    server = recording([[("Password: ", False)], [(prompt, False)]], password=None)
    assert outcome(server).endswith(f"the server asks for {prompt!r}")
    assert server.offered == [PASSWORD]


@pytest.mark.parametrize("prompt", [("Accept the terms? ", True), ("One-time code: ", False)])
def test_a_first_prompt_for_something_else_is_not_given_the_password(recording, prompt):
    server = recording([[prompt]], password=None)
    assert (prompt[0].strip() in outcome(server), server.offered) == (True, [])


def test_a_jump_host_in_a_config_file_takes_what_it_does_not_name_from_its_login(tmp_path):
    file = tmp_path / "forelight.yaml"
    file.write_text(
        "network: n.json\nlogin: {user: ops, key_file: id, jump_host: {host: b, user: admin, jump_host: {host: a}}}"
    )
    file.write_text(load_config(file).to_yaml())
    last = load_config(file).login.jump_login()
    hops = [(hop.host, hop.port, hop.user, hop.key_file) for hop in (last.jump_login(), last)]
    assert hops == [("a", 22, "admin", tmp_path / "id"), ("b", 22, "admin", tmp_path / "id")]


def test_an_expired_password_is_named(recording):
    assert "password has expired" in outcome(recording((), asyncssh.PasswordChangeRequired("change it")))
