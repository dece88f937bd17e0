"""The devices and services that an operator tells Forelight about."""

from sys import intern
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from forelight.network.logins import Login as Login
from forelight.network.spectrum import GridSlots
from forelight.schema import Name, Strict

Autonomy = Literal["observe", "approve", "prepare", "act"]
Labels = Annotated[dict[Name, Name], Field(max_length=64, description="your own tags, such as {customer: Acme}")]


DeviceProtocol = Literal["netconf", "gnmi"]
PORTS = {"netconf": 830, "gnmi": 9339}


class GnmiSettings(Strict):
    subscribe: bool = Field(True, description="whether to stream measurements, or else poll with Get")
    sample_s: float | None = Field(
        None, ge=0.1, le=3600, description="the sample interval: by default 1, or 10 if that is refused"
    )
    encoding: Literal["proto", "json_ietf"] | None = Field(
        None, description="proto or json_ietf, by default as the device offers"
    )
    origin: Name | Literal[""] = Field("openconfig", description="the origin of paths, which may be empty")
    target: Name | None = Field(None, description="the device's name at a gateway or collector")
    server_name: Name | None = Field(None, description="the name in its certificate, if not `host`")

    def require(self, protocol: DeviceProtocol) -> None:
        if protocol != "gnmi" and self.model_fields_set and self.model_dump(exclude_defaults=True):
            raise ValueError("settings for gNMI need `protocol: gnmi`")


class Device(Strict):
    name: Name = Field(description="a unique name")
    role: Literal["roadm", "transponder", "amplifier", "switch"] = Field(
        description="roadm, transponder, amplifier or switch"
    )
    host: Name = Field(description="its address")
    port: int = Field(830, ge=1, le=65535, description="its port, which for gNMI defaults to 9339")
    login: Login | None = Field(None, description="replaces the top-level `login`")
    protocol: DeviceProtocol = Field("netconf", description="netconf or gnmi")
    gnmi: GnmiSettings = Field(GnmiSettings(), description="a device's gNMI settings")
    site: Name | None = Field(None, description="its site; ROADMs and devices with `line_ports` need one")
    degrees: dict[Name, int] = Field(
        {}, description="the ROADM degree that faces each link; new routes need one at both ends"
    )
    contentionless: bool = Field(False, description="whether one add/drop group can use a slot twice")
    line_ports: dict[Name, Name] = Field({}, description="the add/drop port that each line port is patched to")
    spans: dict[Name, Name] = Field({}, description="the span that each amplifier port faces")
    extensions: dict[Name, Name] = Field({}, description="the reading that each vendor-specific measurement stands for")
    command_names_port_to_leave: bool = Field(
        False, description="whether its SNCP switch command names the interface to leave"
    )
    lock: bool = Field(True, description="whether writes lock the datastore")
    notifications: bool = Field(True, description="whether to open a second session for alarms")
    call_home: bool = Field(False, description="whether the device opens the connection")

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
    ports: tuple[Name, ...] = Field(
        min_length=1, max_length=2, description="one or two line ports; `route` uses the first"
    )
    selector: Name | None = Field(None, description="the ODU SNCP group or OpenConfig APS module")
    selector_device: Name | None = Field(None, description="the selector's device, if not the transponder")
    home_on: Literal["primary", "secondary"] = Field(
        "primary", description="the first port's side of a protection switch: primary or secondary"
    )
    interface: Name | None = Field(None, description="the router interface, for an IP link")
    router: Name | None = Field(None, description="the router, if not `device` itself")

    def on_one_port(self) -> "End":
        return End(device=self.device, ports=self.ports[:1], interface=self.interface, router=self.router)


class Channel(Strict):
    route: tuple[Name, ...] = Field(min_length=1, description="the links from `a` to `z`")
    slots: GridSlots = Field(description="the first and last 6.25 GHz slot, counting from 1 at 191.325 THz")


class Service(Channel):
    name: Name = Field(description="a unique name")
    a: End = Field(description="one end")
    z: End = Field(description="the other end, with the same keys")
    mode: Name | None = Field(None, description="the transceiver mode; without one, the service is only observed")
    priority: int = Field(0, description="services with higher numbers move first")
    autonomy: Autonomy | None = Field(None, description="a stricter autonomy for this service")
    adopt: bool = Field(False, description="whether Forelight may remove the existing path once traffic has left")
    keep_standby_lit: bool = Field(False, description="whether to keep a standby lit permanently")
    standby: Channel | None = Field(
        None, description="the `route` and `slots` of an existing standby, which is never removed"
    )
    service_class: Name | None = Field(None, description="the class that its signal should look like")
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

    name: Name = Field(description="a unique name")
    device: Name = Field(description="the transponder")
    port: Name = Field(description="the line port")
    mode: Name | None = Field(None, description="the transceiver mode; without one, the OSNR limit is 15 dB")
    labels: Labels = Field({})

    @property
    def subject(self) -> str:
        return receiver(self.device, self.port)


class Sensor(Strict):
    """A polarimeter that streams to Forelight, or an OpenConfig receiver's `sop-roc`."""

    name: Name = Field(description="a unique name")
    spans: tuple[Name, ...] = Field((), description="the spans or links that its light passes")
    port: Name | None = Field(None, description="a receiver (device/port) whose sop-roc replaces a polarimeter")
    aerial: bool = Field(False, description="whether the cable is aerial, so that sway is ignored")
    anti_aliased: bool = Field(False, description="whether the polarimeter filters before it samples")

    @model_validator(mode="after")
    def _hears_something(self) -> Self:
        if not (self.spans or self.port):
            raise ValueError("a sensor needs spans, or a port")
        return self


def receiver(device: str, port: str) -> str:
    """The subject of a port's readings and alarms. Interned, since every reading is looked up by it many times."""
    return intern(f"{device}/{port}")
