"""The `stokes:` section of the config. It stands outside the `stokes` package, which imports numpy."""

import codecs
import os
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from forelight.errors import InputError
from forelight.host.addresses import is_loopback
from forelight.schema import Strict, read_document

DEFAULT_PORT = 8415
MIN_TOKEN_CHARACTERS = 16


class StreamSettings(Strict):
    host: str = Field(
        "127.0.0.1", description="the listening address; beyond loopback it needs a certificate and token"
    )
    port: int = Field(DEFAULT_PORT, ge=0, le=65_535, description="the port")
    certificate: Path | None = Field(None, description="the TLS certificate chain, as PEM")
    key: Path | None = Field(None, description="its private key, if in another file")
    token_env: str | None = Field(None, description="the environment variable with the senders' token")
    token_file: Path | None = Field(None, description="a file with the token, used instead")

    @model_validator(mode="after")
    def _open_only_with_credentials(self) -> Self:
        if not is_loopback(self.host) and not (self.certificate and (self.token_env or self.token_file)):
            raise ValueError(f"listening on {self.host!r} needs a certificate, and token_env or token_file")
        if self.key and not self.certificate:
            raise ValueError("a key needs its certificate")
        return self

    def token(self) -> bytes | None:
        if self.token_file:
            token = read_document(self.token_file).removeprefix(codecs.BOM_UTF8).strip()
        elif self.token_env:
            token = os.environ.get(self.token_env, "").strip().encode()
        else:
            return None
        if len(token) < MIN_TOKEN_CHARACTERS:
            place = self.token_file or f"${self.token_env}"
            raise InputError(f"{place} must hold a token of at least {MIN_TOKEN_CHARACTERS} characters")
        return token
