"""How Forelight reaches a device and logs in. These settings say where a secret is, and never hold it."""

import os
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from forelight.errors import InputError
from forelight.schema import Name, Strict


class Account(Strict):
    user: Name = Field("admin", description="the user name")
    password_env: str = Field("FORELIGHT_PASSWORD", description="the environment variable with the password")
    password_file: Path | None = Field(None, description="a file with the password, used instead")
    key_file: Path | None = Field(None, description="a private SSH key")

    @property
    def password_source(self) -> str:
        return str(self.password_file or self.password_env)

    def password(self) -> str | None:
        """Read at each login, so that a rotated secret needs no restart."""
        return read_secret("password", self.password_file, self.password_env)


class ClientTls(Strict):
    ca_file: Path | None = Field(None, description="the certificates to trust, by default the public authorities")
    certificate_file: Path | None = Field(None, description="a client certificate")
    key_file: Path | None = Field(None, description="its private key")

    @model_validator(mode="after")
    def _is_a_pair(self) -> Self:
        if bool(self.certificate_file) != bool(self.key_file):
            raise ValueError("a client certificate needs both its own file and that of its key")
        return self


class Login(Account):
    passphrase_env: str = Field(
        "FORELIGHT_KEY_PASSPHRASE", description="the environment variable with the key's passphrase"
    )
    passphrase_file: Path | None = Field(None, description="a file with the passphrase, used instead")
    agent: bool = Field(True, description="whether to try the SSH agent's keys")
    jump_host: "JumpHost | None" = Field(None, description="an SSH jump host, which takes a login's keys and these")
    tls: ClientTls = Field(ClientTls(), description="certificates for gNMI")

    @property
    def agent_socket(self) -> str | None:
        return os.environ.get("SSH_AUTH_SOCK") if self.agent else None

    @property
    def has_credentials(self) -> bool:
        return self.password() is not None or bool(self.key_file or self.agent_socket)

    def passphrase(self) -> str | None:
        return read_secret("passphrase", self.passphrase_file, self.passphrase_env)

    def jump_login(self) -> "JumpHost | None":
        """The jump host, with this login's user and key unless it names its own. It never gets this password."""
        if self.jump_host is None:
            return None
        own = self.jump_host.model_dump(exclude_defaults=True)
        shared = {"user", "key_file", "passphrase_env", "passphrase_file", "agent"} - own.keys()
        return self.jump_host.model_copy(update={name: getattr(self, name) for name in shared})


class JumpHost(Login):
    user: Name = Field("", description="by default the same user as for devices")
    host: Name = Field(description="its address")
    port: int = Field(22, ge=1, le=65535, description="its port")
    password_env: str = Field("FORELIGHT_JUMP_PASSWORD", description="the variable with its password")


class CallHomeSettings(Strict):
    """Where devices that open the connection themselves (RFC 8071) find Forelight."""

    host: Name = Field("127.0.0.1", description="the listening address")
    port: int = Field(4334, ge=1, le=65535, description="the port")


def read_jump_hosts(text: str | None) -> JumpHost | None:
    """From what `ssh -J` takes: `[user@]host[:port]`, or several of those with commas, the nearest first."""
    jump_host = None
    for hop in text.split(",") if text else ():
        jump_host = JumpHost.model_validate(read_address(hop) | {"jump_host": jump_host})
    return jump_host


def read_address(text: str) -> dict[str, object]:
    """The parts of `[user@]host[:port]` that are there."""
    try:
        parts = urlsplit(f"//{text.strip().removeprefix('ssh://')}")
        if parts.hostname and not parts.path and parts.password is None:
            given = {"user": parts.username, "host": parts.hostname, "port": parts.port}
            return {name: value for name, value in given.items() if value is not None}
    except ValueError:
        pass
    raise InputError("an address is written as [user@]host[:port], such as ops@bastion:2222 or [2001:db8::1]:22")


def read_secret(what: str, file: Path | None, variable: str) -> str | None:
    if file is None:
        return os.environ.get(variable)
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"cannot read the {what} file {file}: {cause}") from None
