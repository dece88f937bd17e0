"""The provider as an operator runs it. No reconciler stands behind it, so it waits, verifies and refuses by itself."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Self

from forelight.clock import SteadyClock
from forelight.config import load_config
from forelight.drivers.terraform.operations import Operations
from forelight.errors import DeviceError, InputError, RefusedError, WritesStoppedError
from forelight.events import EventStream
from forelight.loop.assembly import Groundwork, groundwork
from forelight.netconf.wire import Connect
from forelight.network.inventory import Service
from forelight.network.lightpath import Lightpath
from forelight.network.topology import Topology
from forelight.restoration.roles import Progress, Work
from forelight.restoration.verification import Verifier
from forelight.scheduling.live import LiveScheduler
from forelight.telemetry.reads import Reads

_LOOK_AGAIN_S = 0.5


class ByHand(Operations):
    def __init__(self, parts: Groundwork) -> None:
        super().__init__(context := parts.context)
        self._config, self._store, self._owner = context.config, parts.records.store, parts.owner
        reads = Reads(self._config.source.load("sources")(context), parts.owner, lambda device: True)
        self._verifier = Verifier(reads, self._config.restoration.max_reading_age_s)
        parts.owner.release()

    @classmethod
    def from_file(
        cls, path: Path, resources: ExitStack, *, topology: Topology | None = None, connect: Connect | None = None
    ) -> Self:
        """Unless given, the topology and the connections are the config's."""
        config, clock = load_config(path), SteadyClock()
        if config.driver.name not in ("netconf", "terraform"):
            raise InputError(f"{config.driver.name} manages this network's paths, so the provider may not write them")
        scheduler = LiveScheduler(clock, on_error=lambda job, error: None)
        resources.callback(scheduler.stop, 0)
        parts = groundwork(config, scheduler, EventStream(), topology=topology, connect=connect, needs_lead=False)
        return cls(resources.enter_context(parts))

    def make(self, lightpath: Lightpath, *, staged: bool, settle: bool, is_new: bool) -> Lightpath:
        self._refuse_in_use(lightpath)
        self._refuse_spectrum(lightpath)
        try:
            built = (self.paths.stage if staged else self.paths.make)(Work(lightpath)).built or lightpath
            if settle and not staged:
                _in_stages(self.paths.settle, built)
        except DeviceError:
            # No state will know of it, so no later destroy would.
            if is_new:
                with suppress(DeviceError):
                    _in_stages(self.paths.remove, lightpath)
            raise
        return built

    def remove(self, lightpath: Lightpath, objects: Mapping[str, str]) -> None:
        self._refuse_in_use(lightpath)
        if not lightpath.owned:
            raise RefusedError(f"Forelight did not make {lightpath.name}, and {lightpath.service} is not adopted")
        known = tuple(part for part in self.find(lightpath) if objects.get(str(part)) == part.description)
        self.selector.leave(self.service(lightpath.service), lightpath)
        _in_stages(self.paths.remove, lightpath.model_copy(update={"objects": known}))

    def look_up(self, import_id: str) -> Lightpath:
        name, _, role = import_id.rpartition("/")
        if role not in ("working", "standby"):
            raise InputError("a lightpath is imported as SERVICE/working or SERVICE/standby")
        service = self.service(name)
        if state := self._store.services().get(name):
            lightpath = state.working if role == "working" else state.standby
        else:
            channel = service if role == "working" else service.standby
            lightpath = self.plant.found_lightpath(service, channel, int(role == "standby")) if channel else None
        if lightpath is None or not (objects := self.find(lightpath)):
            raise InputError(f"{name} has no {role} path")
        if lightpath.owned:
            return lightpath
        return lightpath.adopted(objects) if service.adopt else lightpath.model_copy(update={"objects": objects})

    def set_selector(self, service: Service, members: Collection[str] | None, selected: Sequence[str] | None) -> None:
        self._refuse_busy(service)
        super().set_selector(service, members, selected)

    def admit(self, service: Service, path: Lightpath) -> None:
        mode = self.plant.mode_of(service)
        if mode is None:
            raise RefusedError(f"the transceiver mode of {service.name} is not known")
        settings, began_s = self._config.restoration, time.monotonic()
        # The first reply of a device may be of any age, so this takes two at least.
        check = partial(self._verifier.check, path, mode, settings.min_margin_db)
        while not (verdict := self._owner.ask(check).result()).measured:
            if time.monotonic() > began_s + settings.verify_timeout_s + self._verifier.measuring_time_s(path):
                break
            time.sleep(_LOOK_AGAIN_S)
        if verdict.problem:
            raise RefusedError(f"the path failed verification: {verdict.problem}")

    def _refuse_busy(self, service: Service) -> None:
        if "observe" in (self._config.autonomy, service.autonomy):
            raise WritesStoppedError(f"Forelight only observes {service.name}")
        for name, request in self._store.requests().items():
            if request.service == service.name:
                raise RefusedError(f"restoration {name} of {service.name} is under way")

    def _refuse_in_use(self, lightpath: Lightpath) -> None:
        service = self.service(lightpath.service)
        self._refuse_busy(service)
        if not service.can_make_before_break:
            raise RefusedError(f"{service.name} has no spare line ports; use `forelight reroute --accept-outage`")
        self.refuse_selected(service, lightpath)

    def _refuse_spectrum(self, lightpath: Lightpath) -> None:
        """Devices refuse what is in use, but know nothing of what is reserved."""
        mode = self.plant.modes.get(lightpath.mode or "")
        if mode and lightpath.slots.width != mode.slots:
            raise InputError(f"{mode.name} needs {mode.slots} slots, not {lightpath.slots.width}")
        for state in self._store.services().values():
            for other in state.reserved if state.name != lightpath.service else ():
                if other.slots.mask & lightpath.slots.mask and (shared := set(other.route) & set(lightpath.route)):
                    raise RefusedError(f"slots {other.slots} on {min(shared)} are reserved for {state.name}")


def _in_stages(action: Callable[[Work], Progress], lightpath: Lightpath) -> None:
    stage = 0
    while (progress := action(Work(lightpath, stage))).wait_s is not None:
        time.sleep(progress.wait_s)
        stage += not progress.repeats
