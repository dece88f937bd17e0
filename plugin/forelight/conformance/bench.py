"""A driver on an emulated ring, called as the reconciler calls it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from forelight.clock import VirtualClock
from forelight.config.plant import load_plant
from forelight.drivers.context import Context
from forelight.emulator.lab import Lab, ServicePlan
from forelight.errors import WritesStoppedError
from forelight.events import EventStream
from forelight.netconf.fleet import Fleet
from forelight.network.lightpath import Lightpath
from forelight.network.modes import find_mode
from forelight.network.spectrum import Slots
from forelight.restoration.roles import Drivers, Work
from forelight.scheduling.virtual import VirtualScheduler

Action = Literal["stage", "make", "settle", "remove"]
MOVER, NEIGHBOUR, SWINGER = "mover", "neighbour", "swinger"
NEIGHBOUR_SLOTS = Slots(401, 408)
MAX_STAGES = 5000
_HIGHEST_LIMIT_DB = 17
_DETOUR, _FREE_SLOTS = ("A-C", "B-C"), Slots(601, 608)
_SERVICES = (
    ServicePlan(name=MOVER, a="A", z="B", route=("A-B",), foreign_names=True),
    ServicePlan(name=NEIGHBOUR, a="A", z="C", route=("A-C",), slots=NEIGHBOUR_SLOTS),
    ServicePlan(name=SWINGER, a="A", z="B", route=("A-B",), ports=1),
)


class ContractError(AssertionError):
    """The driver has broken a contract. The message says which."""


class Attachment(NamedTuple):
    """How a driver reaches one lab."""

    overrides: Mapping[str, Any]
    """For the lab's config, such as `{"driver": {"name": "mine", "url": ...}}`."""
    build: Callable[[Context], Drivers] | None = None
    """Replaces the entry point, for a driver that is not installed."""
    writes: Callable[[], int] = lambda: 0
    """How many writes a controller in front of the devices has been sent."""
    holdings: Callable[[], object] = lambda: None
    """What that controller holds, such as the names of its services."""


Attach = Callable[[Lab], AbstractContextManager[Attachment]]


class Bench:
    """A ring of three, with lab timing on a virtual clock. Its services are `MOVER`, `NEIGHBOUR` and `SWINGER`."""

    def __init__(self, lab: Lab, clock: VirtualClock, attachment: Attachment, folder: Path) -> None:
        self.lab, self.witness = lab, lab.witness
        self.is_gate_open = True
        self.running = ExitStack()
        self._clock, self._attachment = clock, attachment
        self._config = lab.config(**{"database": folder / "forelight.db", "folder": folder, **attachment.overrides})
        self.plant = load_plant(self._config, lab.topology)
        self.at_start = self.snapshot()
        self.restart()

    def restart(self) -> None:
        """A new driver, which knows nothing of what the last one did."""
        self.running.close()
        config, self._scheduler = self._config, VirtualScheduler(self._clock, self.lab)
        fleet = Fleet(config.devices, self.lab.connect, self._clock, config.request_timeout_s, self._gate)
        self.running.callback(fleet.close)
        events = EventStream(lambda _: None)
        context = Context(config, self.plant, fleet, self._scheduler, events, self._gate, self.running)
        drivers: Drivers = (self._attachment.build or config.driver.load("drivers"))(context)
        self.paths, self.selector = drivers.paths, drivers.selector

    def found(self, service: str) -> Lightpath:
        return self.plant.found_lightpath(self.plant.services[service], self.plant.services[service], 0)

    def detour(self, service: str, slots: Slots = _FREE_SLOTS) -> Work:
        """The work of giving `service` a path around its link."""
        old = self.found(service)
        slots = Slots(slots.low, slots.low + old.slots.width - 1)
        changes = {"name": f"{service}-detour", "route": _DETOUR, "slots": slots, "ownership": "made"}
        new = old.model_copy(update=changes | {"ports": self.plant.other_ports(old)})
        return Work(new, avoid_spans=self.plant.spans(old), other=old)

    def step(self, action: Action, work: Work) -> tuple[Work, bool]:
        """One stage and its wait. Returns the work for the next call, and whether the action is done."""
        progress = getattr(self.paths, action)(work)
        is_done = progress.wait_s is None
        if not is_done:
            self.wait(progress.wait_s)
        if work.stage > MAX_STAGES:
            raise ContractError(f"{action} must end, and has not after {MAX_STAGES} stages")
        return work._replace(
            lightpath=progress.built or work.lightpath, stage=0 if is_done else work.stage + (not progress.repeats)
        ), is_done

    def run(self, work: Work, *actions: Action) -> Work:
        for action in actions:
            is_done = False
            while not is_done:
                work, is_done = self.step(action, work)
        return work

    def wait(self, duration_s: float) -> None:
        self._scheduler.run_for(duration_s)

    def writes(self, except_device: str = "") -> int:
        devices = (device for name, device in self.lab.devices.items() if name != except_device)
        return self._attachment.writes() + sum(device.writes for device in devices)

    def snapshot(self) -> dict[str, object]:
        configured: dict[str, object] = {name: device.running_xml() for name, device in self.lab.devices.items()}
        return configured | {"the controller": self._attachment.holdings()}

    def _gate(self) -> None:
        if not self.is_gate_open:
            raise WritesStoppedError("the gate is closed")


@contextmanager
def new_bench(attach: Attach, release: str, mode: str) -> Iterator[Bench]:
    # The suite judges what is written, so the mode's limit is lowered to where the detour has margin at any rate.
    clock, hardy = VirtualClock(), find_mode(mode)
    hardy = hardy.model_copy(update={"name": "hardy", "osnr_limit_db": min(hardy.osnr_limit_db, _HIGHEST_LIMIT_DB)})
    services = [plan.model_copy(update={"mode": hardy.name}) if plan.name != NEIGHBOUR else plan for plan in _SERVICES]
    lab = Lab.ring(3, services, clock=clock, release=release, modes=[hardy])
    with TemporaryDirectory(prefix="forelight-conformance-") as folder, attach(lab) as attachment:
        bench = Bench(lab, clock, attachment, Path(folder))
        with bench.running:
            yield bench
