"""The `web` and `webhooks` sections of the config."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, IPvAnyAddress, model_validator

from forelight.schema import Name, Strict

DEFAULT_PORT = 8080
API_PREFIX = "/api/v1"
NOTABLE_EVENTS = (
    "incident.opened",
    "incident.updated",
    "incident.closed",
    "restoration.held",
    "restoration.completed",
    "restoration.rolled-back",
    "restoration.refused",
    "maintenance.clear",
    "maintenance.not-clear",
    "maintenance.waiting",
    "maintenance.worse",
    "device.lost",
    "store.away",
    "history.away",
    "loop.paused",
    "loop.resumed",
)


class Tls(Strict):
    certificate: Path
    key: Path


class WebSettings(Strict):
    enabled: bool = True
    host: IPvAnyAddress = IPv4Address("127.0.0.1")
    port: int | None = Field(None, ge=0, le=65535, description="0 is any free one; unless given, 8080 if it is free")
    tls: Tls | Literal["self-signed"] | None = None
    names: tuple[Name, ...] = Field((), description="host names under which a proxy on this machine passes requests on")
    tokens: Path | None = Field(None, description="the file of named tokens; unless given, beside the database")

    @model_validator(mode="after")
    def _wider_needs_tls(self) -> Self:
        if not (self.host.is_loopback or self.tls):
            raise ValueError("beyond loopback, tokens need tls: give a certificate and a key, or self-signed")
        return self


class Webhook(Strict):
    name: Name
    url: str | None = Field(None, pattern=r"^https?://\S+$", repr=False)
    url_file: Path | None = Field(None, description="holds the URL, where that is a secret")
    events: tuple[Name, ...] = Field(NOTABLE_EVENTS, description="names, or patterns such as alarm.*")

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if (self.url is None) == (self.url_file is None):
            raise ValueError("give either url or url_file")
        return self
