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
    certificate: Path = Field(description="the certificate file")
    key: Path = Field(description="its private key file")


class WebSettings(Strict):
    enabled: bool = Field(True, description="whether the server runs")
    host: IPvAnyAddress = Field(
        IPv4Address("127.0.0.1"), description="the listening address; beyond loopback it needs `tls`"
    )
    port: int | None = Field(None, ge=0, le=65535, description="the port, by default 8080 if free; 0 picks any")
    tls: Tls | Literal["self-signed"] | None = Field(None, description="either self-signed, or these keys")
    names: tuple[Name, ...] = Field((), description="host names that a local proxy passes on")
    tokens: Path | None = Field(None, description="the file of named tokens, by default beside the database")

    @model_validator(mode="after")
    def _wider_needs_tls(self) -> Self:
        if not (self.host.is_loopback or self.tls):
            raise ValueError("beyond loopback, tokens need tls: give a certificate and a key, or self-signed")
        return self


class Webhook(Strict):
    name: Name = Field(description="its name in events and metrics")
    url: str | None = Field(None, pattern=r"^https?://\S+$", repr=False, description="the URL")
    url_file: Path | None = Field(None, description="a file with the URL, if that is secret")
    events: tuple[Name, ...] = Field(NOTABLE_EVENTS, description="event names, or patterns such as alarm.*")

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if (self.url is None) == (self.url_file is None):
            raise ValueError("give either url or url_file")
        return self
