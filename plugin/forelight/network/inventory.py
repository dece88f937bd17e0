"""The devices and services that an operator tells Forelight about."""

from sys import intern
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from forelight.network.logins import Login as Login
from forelight.network.spectrum import GridSlots
from forelight.schema import Name, Strict

Autonomy = Literal["observe", "approve", "prepare", "act"]
Labels = Annotated[dict[Name, Name], Field(max_length=64, description="your own, such as a customer or a circuit id")]


DeviceProtocol = Literal["netconf", "gnmi"]
PORTS = {"netconf": 830, "gnmi": 9339}


class GnmiSettings(Strict):
    subscribe: bool = Field(True, description="whether measurements are streamed, or else each poll is a Get")
    sample_s: float | None = Field(None, ge=0.1, le=3600, description="unless given, 1, or 10 if that is refused")
    encoding: Literal["proto", "json_ietf"] | None = Field(None, description="unless given, as the device offers")
    origin: Name | Literal[""] = "openconfig"
    target: Name | None = Field(None, description="the device's name at a gateway or collector")
    server_name: Name | None = Field(None, description="the name in its certificate, if that is not `host`")

    def require(self, protocol: DeviceProtocol) -> None:
        if protocol != "gnmi" and self.model_fields_set and self.model_dump(exclude_defaults=True):
            raise ValueError("settings for gNMI need `protocol: gnmi`")


class Device(Strict):
    name: Name
    role: Literal["roadm", "transponder", "amplifier", "switch"]
    host: Name
    port: int = Field(830, ge=1, le=65535)
    login: Login | None = None
    protocol: DeviceProtocol = "netconf"
    gnmi: GnmiSettings = GnmiSettings()
    site: Name | None = None
    degrees: dict[Name, int] = Field({}, description="ROADM: the degree number that faces each link")
    contentionless: bool = Field(False, description="ROADM: whether one add/drop group can use a slot twice")
    line_ports: dict[Name, Name] = Field({}, description="transponder: the add/drop port of each line port")
    spans: dict[Name, Name] = Field({}, description="amplifier: the span that each of its ports faces")
    extensions: dict[Name, Name] = Field({}, description="the reading that each vendorExtension name stands for")
    command_names_port_to_leave: bool = Field(False, description="transponder: how it reads an SNCP switch command")
    lock: bool = Field(True, description="whether to lock the datastore for a write")
    notifications: bool = Field(True, description="whether to open a second session, for alarms")
    call_home: bool = Field(False, description="it opens the connection, and `host` is only its name in known_hosts")

    @property
    def access(self) -> dict[str, Any]:
        """The settings that say how it is reached."""
        return {key: getattr(self, key) for key in ("host", "port", "login", "protocol", "gnmi")}

    @model_validator(mode="before")
    @classmethod
    def _has_its_protocols_port(cls, given: Any) -> Any:
        return {"port": PORTS["gnmi"]} | given if isinstance(given, dict) and given.get("protocol") == "gnmi" else given

    @model_validator(mode="after")
    def _suits_its_protocol(self) -> Self:
        if self.protocol == "gnmi" and (self.role == "roadm" or self.call_home):
            raise ValueError(f"{'call home' if self.call_home else 'a ROADM'} needs NETCONF")
        self.gnmi.require(self.protocol)
        return self

    @model_validator(mode="after")
    def _has_site(self) -> Self:
        if self.site is None and (self.role == "roadm" or self.line_ports):
            raise ValueError(f"a {self.role} needs a site")
        return self


class End(Strict):
    device: Name = Field(description="the transponder")
    ports: tuple[Name, ...] = Field(min_length=1, max_length=2, description="line ports; `route` uses the first")
    selector: Name | None = Field(None, description="the ODU SNCP group or OpenConfig APS module")
    selector_device: Name | None = Field(None, description="where the selector is, if not in the transponder")
    home_on: Literal["primary", "secondary"] = Field("primary", description="the first port's side of a switch")
    interface: Name | None = Field(None, description="of the router, if the service is an IP link")
    router: Name | None = Field(None, description="unless given, the device itself")

    def on_one_port(self) -> "End":
        return End(device=self.device, ports=self.ports[:1], interface=self.interface, router=self.router)


class Channel(Strict):
    route: tuple[Name, ...] = Field(min_length=1, description="links, from `a` to `z`")
    slots: GridSlots


class Service(Channel):
    name: Name
    a: End
    z: End
    mode: Name | None = Field(None, description="without a mode, the service is only observed")
    priority: int = Field(0, description="higher goes first")
    autonomy: Autonomy | None = None
    adopt: bool = Field(False, description="lets Forelight remove the path that it finds, once traffic has left it")
    keep_standby_lit: bool = False
    standby: Channel | None = Field(None, description="a path that is already lit on the second ports")
    service_class: Name | None = None
    labels: Labels = Field({})

    @property
    def ends(self) -> tuple[End, End]:
        return self.a, self.z

    @property
    def receivers(self) -> set[str]:
        """Of all its line ports, lit or not."""
        return {receiver(end.device, port) for end in self.ends for port in end.ports}

    @property
    def can_make_before_break(self) -> bool:
        return all(len(end.ports) == 2 and end.selector for end in self.ends)

    @property
    def is_ip_link(self) -> bool:
        return self.a.interface is not None

    @property
    def moves_by_drain(self) -> bool:
        return self.is_ip_link and not self.can_make_before_break

    @model_validator(mode="after")
    def _has_interfaces(self) -> Self:
        if any(end.interface or end.router for end in self.ends) and not all(end.interface for end in self.ends):
            raise ValueError("an IP link needs an interface at each end")
        return self

    @model_validator(mode="after")
    def _standby_has_ports(self) -> Self:
        if (self.standby or self.keep_standby_lit) and not self.can_make_before_break:
            raise ValueError("a lit standby needs two line ports and a selector at each end")
        return self


class Receiver(Strict):
    """A line port that is only watched. Its light may come from anywhere."""

    name: Name
    device: Name
    port: Name
    mode: Name | None = Field(None, description="without a mode, it has alarms but no margin")
    labels: Labels = Field({})

    @property
    def subject(self) -> str:
        return receiver(self.device, self.port)


class Sensor(Strict):
    """A polarimeter that streams to Forelight, or an OpenConfig receiver's `sop-roc`."""

    name: Name
    spans: tuple[Name, ...] = Field((), description="the spans or links that its light passes")
    port: Name | None = Field(None, description="device/port of a receiver; without `spans`, it hears its own path")
    aerial: bool = Field(False, description="the cable hangs in the wind, so slow sway is never digging")
    anti_aliased: bool = Field(False, description="the polarimeter filters out what is too fast for its sample rate")

    @model_validator(mode="after")
    def _hears_something(self) -> Self:
        if not (self.spans or self.port):
            raise ValueError("a sensor needs spans, or a port")
        return self


def receiver(device: str, port: str) -> str:
    """The subject of a port's readings and alarms. Interned, since every reading is looked up by it many times."""
    return intern(f"{device}/{port}")
