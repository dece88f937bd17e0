"""The routers that an operator tells Forelight about, and the IP links between them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from forelight.errors import InputError
from forelight.network.inventory import PORTS, Device, DeviceProtocol, GnmiSettings, Service
from forelight.network.logins import Login, read_secret
from forelight.schema import Name, Strict


class Interface(Strict):
    router: Name = Field(description="the router")
    interface: Name = Field(description="its interface")

    def __str__(self) -> str:
        return f"{self.interface} on {self.router}"


class OtherLink(Strict):
    """An IP link that is no service: a grey fibre, or a leased line."""

    a: Interface = Field(description="one end")
    z: Interface = Field(description="the other end")


class Automation(Strict):
    url: str = Field(pattern=r"^https?://\S+$", repr=False, description="where requests are posted")
    secret_file: Path = Field(description="the file with the signing key")

    def key(self) -> bytes:
        """Read for each call, so that a rotated secret needs no restart."""
        if not (secret := read_secret("secret", self.secret_file, "")):
            raise InputError(f"the secret file {self.secret_file} is empty")
        return secret.encode()


class IpRouter(Strict):
    name: Name = Field(description="a unique name")
    speaks: Literal["openconfig", "frr"] = Field("openconfig", description="openconfig or frr")
    host: Name | None = Field(None, description="its address, unless it is among `devices`")
    port: int | None = Field(None, ge=1, le=65535, description="by default the protocol's port, or 22 for FRR")
    login: Login | None = Field(None, description="replaces the top-level `login`")
    protocol: DeviceProtocol = Field("netconf", description="netconf or gnmi")
    gnmi: GnmiSettings = Field(GnmiSettings(), description="its gNMI settings")
    automation: Automation | None = Field(None, description="your own tool, which then sets the metrics")

    def as_device(self) -> Device:
        """For one with a host that speaks OpenConfig. The role plays no part."""
        access = {"port": self.port or PORTS[self.protocol], "protocol": self.protocol, "gnmi": self.gnmi}
        return Device(name=self.name, role="switch", host=self.host, login=self.login, **access)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.host is None and (self.speaks == "frr" or self.port or self.login or self.protocol == "gnmi"):
            raise ValueError(f"router {self.name} needs a host")
        if self.speaks == "frr" and self.protocol == "gnmi":
            raise ValueError(f"router {self.name} speaks FRR, which is reached over SSH")
        self.gnmi.require(self.protocol)
        return self


class IpLayer(Strict):
    routers: tuple[IpRouter, ...] = Field((), description="the list of routers; OpenConfig `devices` need no entry")
    other_links: tuple[OtherLink, ...] = Field((), description="the list of IP links that are not services")
    max_utilisation: float = Field(0.9, gt=0, le=1, description="how full a drain may make another link")
    idle_kbps: PositiveFloat = Field(250, description="a link with less traffic counts as empty")
    converge_s: NonNegativeFloat = Field(3, description="the shortest wait after a metric changes")
    drain_timeout_s: PositiveFloat = Field(90, description="the longest wait for traffic to leave")

    def router(self, name: str) -> IpRouter:
        return next((router for router in self.routers if router.name == name), None) or IpRouter(name=name)

    def links(self, services: Iterable[Service]) -> list["IpLink"]:
        others = (IpLink(link.a, link.z) for link in self.other_links)
        return [*(ip_link(service) for service in services if service.is_ip_link), *others]

    def reachable(self, devices: Iterable[str]) -> set[str]:
        return {*devices, *(router.name for router in self.routers if router.host)}

    def check(self, services: Iterable[Service], devices: Iterable[str]) -> None:
        listed = [router.name for router in self.routers]
        known, seen = self.reachable(devices), set()
        for name in listed:
            if listed.count(name) > 1:
                raise ValueError(f"router {name} is listed {listed.count(name)} times")
        for link in self.links(services):
            if link.a.router == link.z.router:
                raise ValueError(f"the IP link from {link.a} ends on the same router")
            for end in link.ends:
                if end.router not in known:
                    raise ValueError(f"router {end.router} is no device, and is not under ip.routers with a host")
                if end in seen:
                    raise ValueError(f"{end} is an end of two IP links")
                seen.add(end)


class IpLink(NamedTuple):
    a: Interface
    z: Interface
    service: str | None = None

    @property
    def ends(self) -> tuple[Interface, Interface]:
        return self.a, self.z

    def __str__(self) -> str:
        return self.service or f"the link from {self.a}"


def ip_link(service: Service) -> IpLink:
    a, z = (Interface(router=end.router or end.device, interface=str(end.interface)) for end in service.ends)
    return IpLink(a, z, service.name)
