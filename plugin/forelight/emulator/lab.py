"""A whole emulated network: devices to connect to, faults to inject, and a witness to ask."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from forelight.clock import Clock
from forelight.config import Config
from forelight.emulator.changes import Reboot, ServiceChange
from forelight.emulator.crew import Crew
from forelight.emulator.device import EmulatedDevice, MemoryWire
from forelight.emulator.faults import BaseFault
from forelight.emulator.fitting import DEFAULT_RELEASE, Fitting
from forelight.emulator.injector import Injector
from forelight.emulator.ip_traffic import IpTraffic, Routing
from forelight.emulator.openconfig.model import OpenConfigModel
from forelight.emulator.optics import Optics
from forelight.emulator.plans import ServicePlan, ServicePlanner, default_services, generate_services, ip_links
from forelight.emulator.scenario import Scenario, load_scenario
from forelight.emulator.schemas import Schemas
from forelight.emulator.server import NetconfServer
from forelight.emulator.timeline import Event, Timeline
from forelight.emulator.witness import Witness
from forelight.errors import InputError, UnreachableError
from forelight.netconf.wire import Wire
from forelight.network.gnpy_network import EXAMPLES, import_network, load_network, read_network
from forelight.network.inventory import Channel, Device, Service
from forelight.network.ip_layer import IpLayer
from forelight.network.modes import BUILT_IN_MODES, Mode
from forelight.network.ring import ring_network
from forelight.network.timing import PROFILES, Profile, Timing
from forelight.network.topology import Topology
from forelight.schema import read_document

if TYPE_CHECKING:
    from forelight.emulator.gnmi.target import GnmiTarget

__all__ = ["Lab", "Routing", "Scenario", "ServicePlan", "generate_services", "load_scenario"]

MAX_ROUND_TRIP_S = 600
_GNMI_TIMEOUT_S = 30


class Lab:
    """Safe to use from any thread.

    `release` is an OpenROADM release, `openconfig` or `mixed`: one for all devices, or one for each that it names.
    `services` may be a number, to generate that many. `running_only` and `base_1_0_only` are True for all devices,
    or the names of some. `network` is the GNPy file behind `topology`, which serving over SSH hands on to the loop.
    `round_trip_s` is the delay of the management network, between a client and each device.
    With `routers`, the services that it makes up itself are IP links. A plan says so with `ip_link`.
    `gnmi` is True for all OpenConfig devices to speak it in place of NETCONF, or the names of some.
    """

    def __init__(
        self,
        topology: Topology,
        services: Sequence[ServicePlan] | int | None = None,
        *,
        clock: Clock,
        profile: Profile | Timing = "lab",
        release: str | Mapping[str, str] = DEFAULT_RELEASE,
        seed: int = 0,
        running_only: bool | Collection[str] = False,
        base_1_0_only: bool | Collection[str] = False,
        modes: Sequence[Mode] = (),
        round_trip_s: float = 0.0,
        transcript: bool = False,
        network: bytes | None = None,
        equipment: Path | None = None,
        routers: bool | Routing = False,
        gnmi: bool | Collection[str] = False,
    ) -> None:
        if isinstance(profile, str) and profile not in PROFILES:
            raise InputError(f"there is no timing profile {profile!r}; there are {', '.join(PROFILES)}")
        if not 0 <= round_trip_s <= MAX_ROUND_TRIP_S:
            raise InputError(f"the round trip to a device takes from 0 to {MAX_ROUND_TRIP_S} s, not {round_trip_s:g}")
        if isinstance(services, int):
            generated = generate_services(topology, services, seed)
            services = [plan.between_routers() if routers else plan for plan in generated]
        elif services is None and routers:
            services = ip_links(topology)
        self.topology, self.clock, self.network, self.equipment = topology, clock, network, equipment
        self.plans = tuple(default_services(topology) if services is None else services)
        if len({plan.name for plan in self.plans}) < len(self.plans):
            raise InputError("two services have the same name")
        self.timeline = timeline = Timeline(clock)
        self.witness = Witness(timeline)
        self.ip = IpTraffic(timeline, routers if isinstance(routers, Routing) else Routing())

        known_modes = BUILT_IN_MODES | {mode.name: mode for mode in modes}
        channels = ServicePlanner(topology).place(self.plans, known_modes)
        optics = Optics(timeline, PROFILES[profile] if isinstance(profile, str) else profile)
        fitting = Fitting(topology, self.plans, known_modes, optics, release, seed, self.ip)
        for chosen in (release, running_only, base_1_0_only, gnmi):
            if not isinstance(chosen, str | bool) and (unknown := set(chosen) - fitting.models.keys()):
                raise InputError(f"the emulator has no device {min(unknown)!r}")
        self.devices: dict[str, EmulatedDevice] = {}
        for name, model in fitting.models.items():
            has_candidate, has_base_1_1 = not _among(name, running_only), not _among(name, base_1_0_only)
            if _among(name, gnmi) and isinstance(model, OpenConfigModel):
                has_candidate, has_base_1_1 = False, True
                fitting.inventory[name] = fitting.inventory[name].model_copy(update={"protocol": "gnmi"})
            server = NetconfServer(model, timeline, has_candidate=has_candidate, has_base_1_1=has_base_1_1)
            self.devices[name] = EmulatedDevice(name, server, timeline, model.habits, model.selectors)
        self.gnmi = _gnmi_targets(self.devices, fitting, timeline, gnmi) if gnmi else {}

        listed = []
        for plan, (working, *standby) in zip(self.plans, channels, strict=True):
            fitting.provision(plan, [working, *standby], known_modes[plan.mode])
            a, z = fitting.ends[plan.name]
            listed.append(
                Service(
                    **plan.model_dump(include={"name", "mode", "priority", "adopt"}),
                    route=working.route,
                    slots=working.slots,
                    a=a,
                    z=z,
                    standby=standby[0] if standby else None,
                    keep_standby_lit=bool(standby),
                )
            )
            self.witness.watch(plan.name, [fitting.entrance(a), fitting.entrance(z)])
        timeline.settle()
        optics.is_provisioning = False
        self.routers = fitting.routers
        if self.routers:
            given, at = self.ip.routing.demands_gbps, fitting.router_at
            self.ip.start(given and {(at(a), at(z)): gbps for (a, z), gbps in given.items()})
        for device in self.devices.values():
            device.save_startup()
            device.habits.round_trip_s = round_trip_s
            device.transcript = [] if transcript else None
        self.fibres, self.line_ports = fitting.fibres, fitting.line_ports
        self._injector = Injector(topology, fitting.fibres, fitting.line_ports, listed, timeline)
        self._crew = Crew(topology, self.plans, known_modes, fitting, optics)
        self._settings = {
            "autonomy": "act",
            "network": Path("network.json"),
            "equipment": equipment,
            "timing": profile,
            "modes": tuple(modes),
            "devices": tuple(fitting.inventory.values()),
            "services": tuple(listed),
            "ip": IpLayer(other_links=tuple(fitting.other_links)),
        }

    @classmethod
    def ring(cls, size: int = 3, services: Sequence[ServicePlan] | int | None = None, **options: Any) -> Self:
        network = ring_network(size)
        return cls(import_network(network), services, network=network, **options)

    @classmethod
    def from_network(
        cls, network: str | Path | int, services: Sequence[ServicePlan] | int | None = None, **options: Any
    ) -> Self:
        """`network` is a GNPy file, the name of one of GNPy's examples, or the size of a ring."""
        path = Path(str(network))
        if not path.is_file():
            if str(network).isdecimal():
                return cls.ring(int(str(network)), services, **options)
            path = _example(str(network))
        return cls(load_network(path, options.get("equipment")), services, network=read_network(path), **options)

    def config(self, **overrides: Any) -> Config:
        """What an operator would write for this network."""
        return Config.model_validate(self._settings | overrides)

    def hand_out_schemas(self, folder: Path) -> None:
        """Lets every device answer `get-schema`, which a controller needs in order to mount it."""
        for device in self.devices.values():
            device.server.hand_out(Schemas(folder, device.server.model.modules))

    def connect(self, device: Device) -> Wire:
        if device.name not in self.devices:
            raise UnreachableError(f"the emulator has no device {device.name}")
        if device.protocol == "gnmi":
            from forelight.emulator.gnmi.memory import MemoryChannel
            from forelight.gnmi.wire import GnmiWire

            if device.name not in self.gnmi:
                raise UnreachableError(f"the emulator's {device.name} does not speak gNMI")
            return GnmiWire(MemoryChannel(self.gnmi[device.name], self.clock), device, self.clock, _GNMI_TIMEOUT_S)
        return MemoryWire(self.devices[device.name], self.clock)

    def lost_ms(self, service: str) -> float:
        """For an IP link, the time in which any packets were lost, to a dead link or a full one."""
        if service in self.ip.links:
            return self.ip.total_ms("lost") + self.ip.total_ms("congested")
        return self.witness.lost_ms(service)

    def next_change_s(self) -> float | None:
        """When the network next does something by itself."""
        with self.timeline:
            return self.timeline.next_s()

    def advance(self) -> None:
        """Bring the network up to the clock."""
        with self.timeline:
            pass

    def listen(self, listener: Callable[[Event], None]) -> None:
        """Hear of faults, selector switches, and traffic that is lost, restored or moved."""
        self.timeline.listeners.append(listener)

    def inject(self, *faults: BaseFault) -> None:
        """Each fault begins its `at_s` from now."""
        with self.timeline:
            self._injector.inject(faults, 0)

    def repair(self, fault: BaseFault) -> None:
        with self.timeline:
            self._injector.repair(fault)

    def change(self, change: ServiceChange | Reboot) -> Channel | None:
        """As a person or another controller would, at once. Returns the channel that a move has built."""
        with self.timeline:
            if isinstance(change, ServiceChange):
                return self._crew.make(change, self.witness)
            if change.device not in self.devices:
                raise InputError(f"the emulator has no device {change.device!r}")
            self.devices[change.device].reboot(change.config)
            return None

    def play(self, scenario: Scenario, after_s: float = 0) -> None:
        with self.timeline:
            self._injector.inject(scenario.faults, after_s)


def _gnmi_targets(
    devices: Mapping[str, EmulatedDevice], fitting: Fitting, timeline: Timeline, chosen: bool | Collection[str]
) -> dict[str, "GnmiTarget"]:
    from forelight.emulator.gnmi.target import GnmiTarget

    names = [name for name, device in fitting.inventory.items() if device.protocol == "gnmi"]
    if not names or (not isinstance(chosen, bool) and set(chosen) - set(names)):
        raise InputError("only OpenConfig devices speak gNMI: ask for routers, or the release openconfig or mixed")
    ports = fitting.line_ports.values()
    return {name: GnmiTarget(devices[name], timeline, [one for one in ports if one.device == name]) for name in names}


def _among(name: str, chosen: bool | Collection[str]) -> bool:
    return chosen if isinstance(chosen, bool) else name in chosen


def _example(name: str) -> Path:
    examples = {path.stem: path for path in sorted(EXAMPLES.glob("*.json")) if b'"connections"' in read_document(path)}
    wanted = name.lower().removesuffix(".json")
    matches = [stem for stem in examples if stem.lower() == wanted]
    matches = matches or [stem for stem in examples if stem.lower().startswith(wanted)]
    if not matches:
        raise InputError(f"there is no file {name}, and GNPy's examples are {', '.join(examples)}")
    return examples[matches[0]]
