"""The config file: what the network is, and how far Forelight may go in it."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NoReturn, Self, TypeVar, cast

from pydantic import BaseModel, Field, model_validator

from forelight.alarms.settings import AlarmSettings
from forelight.alarms.vibration_settings import VibrationSettings
from forelight.config.history import HistorySettings
from forelight.config.sync import SyncSettings
from forelight.config.web import Webhook, WebSettings
from forelight.errors import InputError
from forelight.host.plugins import Plugin
from forelight.network.inventory import Autonomy, Device, Receiver, Sensor, Service
from forelight.network.ip_layer import IpLayer
from forelight.network.logins import CallHomeSettings, Login
from forelight.network.modes import BUILT_IN_MODES, Mode
from forelight.network.timing import PROFILES, Profile, Timing
from forelight.playbooks.schema import OneOrMore
from forelight.restoration.settings import RestorationSettings
from forelight.schema import Name, Place, PlacedError, Strict, canonical, dump_yaml, load_yaml
from forelight.telemetry.stokes_settings import StreamSettings

Part = TypeVar("Part")


class Config(Strict):
    version: Literal[1] = Field(1, description="this format's version")
    autonomy: Autonomy = Field(
        "observe",
        description="`observe` only proposes, `approve` asks first, `prepare` asks to switch, `act` never asks",
    )
    network: Path | None = Field(None, description="the GNPy network file, which receivers do not need")
    equipment: Path | None = Field(None, description="its equipment library, if not one of GNPy's own")
    database: Path = Field(Path("forelight.db"), description="the SQLite file that records the moves")
    history: HistorySettings = Field(
        HistorySettings(), description="where measurements, incidents and outages are kept"
    )
    playbook: Path | None = Field(None, description="a playbook file to replace the shipped one")
    timing: Profile | Timing = Field(
        "field", description="how long light takes to settle: a profile's name, or these keys"
    )
    poll_period_s: float = Field(1.0, ge=0.1, le=3600, description="the time between polls of a device")
    request_timeout_s: float = Field(
        30.0, gt=0, description="the timeout of a NETCONF request; writes get four times as long"
    )
    login: Login = Field(Login(), description="how Forelight logs in to devices")
    known_hosts: Path = Field(Path("~/.ssh/known_hosts"), description="the file of trusted SSH host keys")
    call_home: CallHomeSettings = Field(
        CallHomeSettings(), description="where Forelight listens for devices that call home"
    )
    store: Plugin = Field(Plugin(name="sqlite"), description="where moves are recorded: sqlite or kubernetes")
    driver: Plugin = Field(
        Plugin(name="netconf"), description="what builds lightpaths: netconf, terraform, transportpce, tapi or a plugin"
    )
    source: Plugin = Field(
        Plugin(name="netconf"), description="what supplies readings: netconf, transportpce or a plugin"
    )
    detectors: tuple[Plugin, ...] = Field((Plugin(name="signal"),), description="the plugins that raise alarms")
    alarms: AlarmSettings = Field(AlarmSettings(), description="when signal alarms are raised")
    forecast_model: Path | None = Field(None, description="your own forecast model file")
    diagnosis_model: Path | None = Field(None, description="your own diagnosis model file")
    service_class_model: Path | None = Field(None, description="a model file that recognises service classes")
    vibration: VibrationSettings = Field(VibrationSettings(), description="when vibration alarms are raised")
    vibration_model: Path | None = Field(None, description="your own vibration model file")
    stokes: StreamSettings | None = Field(StreamSettings(), description="where polarimeters send their samples")
    sensors: tuple[Sensor, ...] = Field((), description="the list of vibration sensors")
    restoration: RestorationSettings = Field(RestorationSettings(), description="the thresholds and timeouts of a move")
    web: WebSettings = Field(WebSettings(), description="the server of the console, API and metrics")
    webhooks: tuple[Webhook, ...] = Field((), description="the list of URLs that events are posted to")
    modes: tuple[Mode, ...] = Field((), description="a list of your own transceiver modes")
    risk_groups: dict[Name, tuple[Name, ...]] = Field({}, description="the spans or links in each shared risk group")
    risk_group_file: Path | None = Field(None, description="a table of more risk groups")
    circuits: dict[Name, OneOrMore[Name]] = Field({}, description="the spans or links behind each carrier's circuit id")
    devices: tuple[Device, ...] = Field((), description="the list of optical devices")
    services: tuple[Service, ...] = Field((), description="the list of services to protect")
    receivers: tuple[Receiver, ...] = Field((), description="a list of line ports that are only watched")
    sync: SyncSettings = Field(SyncSettings(), description="how the loop compares the network with the config")
    ip: IpLayer = Field(IpLayer(), description="the routers, for draining IP links")
    folder: Path = Field(Path(), exclude=True, description="where relative paths start; the loader sets it")
    file: Path | None = Field(None, exclude=True, description="where it was read from; the loader sets it")

    @cached_property
    def devices_by_name(self) -> dict[str, Device]:
        return {device.name: device for device in self.devices}

    @cached_property
    def services_by_name(self) -> dict[str, Service]:
        return {service.name: service for service in self.services}

    @cached_property
    def watched_by_name(self) -> dict[str, Service | Receiver]:
        return {**self.services_by_name, **{one.name: one for one in self.receivers}}

    @cached_property
    def modes_by_name(self) -> dict[str, Mode]:
        return BUILT_IN_MODES | {mode.name: mode for mode in self.modes}

    @property
    def waits(self) -> Timing:
        return PROFILES[self.timing] if isinstance(self.timing, str) else self.timing

    def spelling_of(self, name: str) -> str:
        """The config's own spelling of a service's name that someone has typed. Any other name stays as it is."""
        if name in self.watched_by_name:
            return name
        return next((known for known in self.watched_by_name if canonical(known) == canonical(name)), name)

    def watched_named(self, name: str) -> Service | Receiver:
        if found := self.watched_by_name.get(self.spelling_of(name)):
            return found
        raise InputError(f"there is no service {name!r}")

    def service_named(self, name: str) -> Service:
        if isinstance(found := self.watched_named(name), Service):
            return found
        raise InputError(f"{name} is a receiver that is only watched, so it has no path")

    def with_services(self, services: Iterable[Service]) -> "Config":
        """They are not checked. A plain copy would keep the cached names of the old ones."""
        fields: dict[str, Any] = {key: getattr(self, key) for key in Config.model_fields}
        fields["services"] = tuple(services)
        return Config.model_construct(self.model_fields_set | {"services"}, **fields)

    def to_yaml(self) -> str:
        return dump_yaml(self, always=("version", "autonomy", "timing"))

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for key in ("devices", "sensors", "services", "webhooks"):
            _refuse_repeats(key[:-1], ((one.name, (key, at, "name")) for at, one in enumerate(getattr(self, key))))
        devices = [(device, ("devices", at)) for at, device in enumerate(self.devices)]
        _refuse_repeats("ROADM site", ((str(one.site), (*at, "site")) for one, at in devices if one.role == "roadm"))
        ends = [(getattr(one, key), ("services", at, key)) for at, one in enumerate(self.services) for key in "az"]
        _refuse_repeats("line port", ((f"{e.device}/{port}", (*at, "ports")) for e, at in ends for port in e.ports))
        selectors = (
            (f"{e.selector_device or e.device}/{e.selector}", (*at, "selector")) for e, at in ends if e.selector
        )
        _refuse_repeats("selector", selectors)
        patched = ((one, at, *pair) for one, at in devices for pair in one.line_ports.items())
        _refuse_repeats(
            "add/drop port", ((f"{d.site}/{port}", (*at, "line_ports", key)) for d, at, key, port in patched)
        )
        for at, service in enumerate(self.services):
            self.check_service(service, ("services", at))
        self.ip.check(self.services, self.devices_by_name)
        if self.receivers:
            self._check_receivers()
        # Or a file that is caught empty while it is being saved would take every service away.
        if self.network is None and not self.devices:
            raise ValueError("a config needs a `network` file, or `devices` to watch")
        if self.network is None and (sited := next((at for one, at in devices if one.site), None)):
            raise PlacedError("a site needs the `network` file that has it", *sited, "site")
        return self

    def _check_receivers(self) -> None:
        own = [(one, ("receivers", at)) for at, one in enumerate(self.receivers)]
        _refuse_repeats("name", [*((one.name, ()) for one in self.services), *((one.name, at) for one, at in own)])
        used = ((subject, ()) for service in self.services for subject in service.receivers)
        _refuse_repeats("line port", [*used, *((one.subject, (*at, "port")) for one, at in own)])
        for one, at in own:
            if (device := self.devices_by_name.get(one.device)) is None or device.role != "transponder":
                raise PlacedError(f"receiver {one.name}: there is no transponder {one.device}", *at, "device")
            if one.mode and one.mode not in self.modes_by_name:
                known = ", ".join(self.modes_by_name)
                raise PlacedError(f"receiver {one.name}: mode {one.mode} is not one of {known}", *at, "mode")

    def check_service(self, service: Service, at: Place) -> None:
        def refuse(problem: str, *place: str) -> NoReturn:
            raise PlacedError(f"service {service.name}: {problem}", *at, *place)

        if service.mode and service.mode not in self.modes_by_name:
            refuse(f"mode {service.mode} is not one of {', '.join(self.modes_by_name)}", "mode")
        for side, end in zip("az", service.ends, strict=True):
            for key, name in (("device", end.device), ("selector_device", end.selector_device or end.device)):
                if name not in self.devices_by_name:
                    refuse(f"there is no device {name}", side, key)
            for port in end.ports:
                if port not in self.devices_by_name[end.device].line_ports:
                    refuse(f"{port} is not among the line_ports of {end.device}", side, "ports")


def load_config(path: Path) -> Config:
    """Paths in the file count from the file's own folder."""
    return anchored(load_yaml(path, Config), path.absolute().parent).model_copy(update={"file": path})


def anchored(part: Part, folder: Path) -> Part:
    """`part`, with every relative path in it placed under `folder`."""
    result: Any = part
    if isinstance(part, Path):
        try:
            result = folder / part.expanduser()
        except RuntimeError:
            raise InputError(f"cannot find {part}: there is no home folder {part.parts[0]}") from None
    elif isinstance(part, tuple) and part and isinstance(part[0], BaseModel):
        result = tuple(anchored(item, folder) for item in part)
    elif isinstance(part, Strict):
        fields = {name: anchored(getattr(part, name), folder) for name in type(part).model_fields}
        if any(value is not getattr(part, name) for name, value in fields.items()):
            result = type(part).model_construct(part.model_fields_set, **fields)
    return cast(Part, result)


def _refuse_repeats(what: str, named: Iterable[tuple[str, Place]]) -> None:
    places: dict[str, list[Place]] = {}
    for name, place in named:
        places.setdefault(canonical(name), []).append(place)
    for name, own in places.items():
        if len(own) > 1:
            raise PlacedError(f"{what} {name} is listed {len(own)} times", *own[1])
