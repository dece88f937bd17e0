"""The real loop against an emulated network, on a virtual clock: one thread, and the same result each time."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from forelight.clock import VirtualClock
from forelight.control import Control
from forelight.emulator.lab import Lab
from forelight.emulator.polarimeters import BLOCK_S, Polarimeters
from forelight.events import Event, EventStream
from forelight.history import History
from forelight.loop.assembly import assemble
from forelight.scheduling.virtual import VirtualScheduler
from forelight.stores.database import Database


class Rehearsal:
    def __init__(self, lab: Lab, *, polarimeters: bool = False, **config_overrides: Any) -> None:
        """`lab` must run on a `VirtualClock`. The database and the history live in memory, and outlast restarts."""
        if not isinstance(lab.clock, VirtualClock):
            raise TypeError("a rehearsal needs a lab on a VirtualClock")
        self.lab = lab
        self.clock = lab.clock
        self.events: list[Event] = []
        self.stream = EventStream(self.events.append)
        self.database, self.history = Database(None), History()
        self._running = ExitStack()
        self._polarimeters = Polarimeters(lab) if polarimeters else None
        self._overrides: dict[str, Any] = {}
        if self._polarimeters:
            self._overrides = {"sensors": self._polarimeters.sensors, "stokes": None}
        self.restart(**config_overrides)

    def restart(self, after_s: float = 0.0, **config_overrides: Any) -> None:
        """Drop the loop wherever it is, as a kill would, and start a new one `after_s` later."""
        self._running.close()
        self.scheduler = VirtualScheduler(self.clock, self.lab)
        self._running.callback(self.scheduler.close)
        self.scheduler.run_for(after_s)
        self._overrides |= config_overrides
        self.config = self.lab.config(**self._overrides)
        parts: dict[str, Any] = {"topology": self.lab.topology, "connect": self.lab.connect, "database": self.database}
        parts["history"] = self.history
        self.loop = self._running.enter_context(assemble(self.config, self.scheduler, self.stream, **parts))
        self._renew_control()
        self.loop.start()
        if self._polarimeters:
            self.scheduler.run("polarimeters", self._send_samples)

    def reconfigure(self, **config_overrides: Any) -> None:
        """As an edit of the config file would. It takes effect once the loop runs on."""
        self._overrides |= config_overrides
        self.config = self.lab.config(**self._overrides)
        self.loop.inventory.offer(self.config, self.lab.topology)
        self._renew_control()

    def run_for(self, duration_s: float, until: Callable[[], object] = lambda: False) -> None:
        self.scheduler.run_for(duration_s, until)

    def _renew_control(self) -> None:
        store, journal = self.loop.records.store, self.loop.journal
        self.control = Control(self.config, store, journal, self.clock, topology=self.lab.topology)

    def _send_samples(self) -> float:
        assert self._polarimeters
        assert self.loop.listening
        for block in self._polarimeters.blocks():
            self.loop.listening.hear(block)
        return BLOCK_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
        self.database.close()
        self.history.close()
