"""A config's network, with the loop's own drivers, store and write gate. The loop need not run."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

from forelight.clock import SteadyClock
from forelight.config import Config
from forelight.discovery.comparison import DRIVERS_OF_DEVICES
from forelight.discovery.scan import Scan, on_each, scan
from forelight.errors import ForelightError
from forelight.events import EventStream
from forelight.loop.assembly import assemble
from forelight.loop.loop import Loop
from forelight.restoration.record import ServiceState
from forelight.scheduling.live import LiveScheduler

_LEAD_WITHIN_S = 30
_LOOK_AGAIN_S = 0.1


class AttachedNetwork:
    def __init__(self, loop: Loop, wait: Callable[[float], None], is_running: bool = False) -> None:
        """Unless it `is_running`, `loop` is assembled and never started. `wait` lets seconds pass on its clock."""
        self.loop, self.wait, self.is_running = loop, wait, is_running
        self.config, self.plant, self.store = loop.config, loop.plant, loop.records.store
        self.fleet, self.paths, self.selector = loop.context.fleet, loop.drivers.paths, loop.drivers.selector

    @property
    def writes_devices(self) -> bool:
        """Whether paths are built on the devices themselves, and not asked of a controller."""
        return self.config.driver.name in DRIVERS_OF_DEVICES

    def states(self) -> dict[str, ServiceState]:
        """As stored or, for a service that no loop has met yet, as configured."""
        if not self.is_running:
            self.loop.records.follow_services(self.store.services())
        return dict(self.loop.records.view.services)

    def moving(self, states: Mapping[str, ServiceState], since_s: float) -> set[str]:
        """The services that a loop has been moving or changing since `states` were read."""
        records = self.store.restorations(since_s=since_s)
        started = {record.request.service for record in records if record.status.started_s is not None}
        return started | {name for name, state in self.states().items() if state != states.get(name)}

    def scan(self, devices: Iterable[str]) -> tuple[dict[str, Scan], dict[str, str]]:
        return on_each(lambda name: scan(self.fleet[name]), devices if self.writes_devices else ())

    def lead(self) -> None:
        """Become the one process that may write, so that no loop starts meanwhile."""
        if self.loop.records.leading:
            return
        if self.store.has_leader():
            raise ForelightError("a loop is running, and only it may write; stop it first")
        self.store.serve(self.loop.scheduler, lambda: None)
        for _ in range(round(_LEAD_WITHIN_S / _LOOK_AGAIN_S)):
            if term := self.store.term():
                self.loop.records.saver.term = term
                return
            self.wait(_LOOK_AGAIN_S)
        raise ForelightError(self.store.problem() or "another process holds the store's lead")


@contextmanager
def attach(config: Config) -> Iterator[AttachedNetwork]:
    """Loads all that the config names. No device is contacted until it is needed."""
    scheduler = LiveScheduler(SteadyClock(), lambda job, error: None)
    with ExitStack() as stack:
        stop = partial(scheduler.stop, 1)
        stack.callback(stop)
        loop = stack.enter_context(assemble(config, scheduler, EventStream()))
        stack.callback(stop)
        yield AttachedNetwork(loop, time.sleep)
