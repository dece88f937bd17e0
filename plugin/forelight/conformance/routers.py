"""Says whether a way to drain keeps the contract in `restoration.drains.role`. The console is the judge."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from forelight.conformance.bench import ContractError
from forelight.errors import ForelightError, WritesStoppedError
from forelight.restoration.drains.role import InterfaceState, MetricChange, Routers

THEIR_METRIC = 77


class RouterRig(NamedTuple):
    """One end of a link that has an adjacency and carries traffic."""

    build: Callable[[Callable[[], None]], Routers]
    """A new driver, with this write gate."""
    router: str
    interface: str
    metrics: Callable[[], list[int]]
    """All of the interface's, as the console shows them."""
    set_metric: Callable[[int], None]
    """All of them, at the console."""
    config: Callable[[], object]
    """The router's whole running configuration."""
    wait: Callable[[], None]
    """Until the counters have been renewed."""


class _Trial:
    def __init__(self, rig: RouterRig) -> None:
        self.rig, self.is_gate_open = rig, True
        metrics = self.read().metrics.items()
        self._values = [(name, metric.configured, metric.drained) for name, metric in metrics]
        self.drained = {metric.drained for _, metric in metrics}

    def read(self) -> InterfaceState:
        states = self.rig.build(self._gate).read(self.rig.router, [self.rig.interface, "Absent9"])
        _require(states.keys() == {self.rig.interface}, "read must give the interfaces that exist, and no others")
        return states[self.rig.interface]

    def drain(self) -> None:
        self._replace([MetricChange(self.rig.interface, name, old, high) for name, old, high in self._values])

    def undrain(self) -> None:
        self._replace([MetricChange(self.rig.interface, name, high, old) for name, old, high in self._values])

    def _replace(self, changes: list[MetricChange]) -> None:
        """Each call has a new driver, as after a crash."""
        self.rig.build(self._gate).replace_metrics(self.rig.router, changes)

    def _gate(self) -> None:
        if not self.is_gate_open:
            raise WritesStoppedError("the gate is closed")


def run_router_check(name: str, rig: RouterRig) -> None:
    """Raises `ContractError` if the driver fails the check of this name."""
    try:
        ROUTER_CHECKS[name](_Trial(rig))
    except ForelightError as error:
        raise ContractError(f"a call that must succeed raised {type(error).__name__}: {error}") from error


def reads_the_link(trial: _Trial) -> None:
    before = trial.read()
    trial.rig.wait()
    after = trial.read()
    _require(after.is_adjacent and bool(after.speed_bps), "read must tell the adjacency and the speed")
    _require({one.in_effect for one in after.metrics.values()} == {*trial.rig.metrics()}, "read must tell the metrics")
    pairs = list(zip(before.octets or (), after.octets or (), strict=False))
    has_risen = len(pairs) == 2 and all(now > then for then, now in pairs) and after.counted_s > before.counted_s
    _require(has_risen, "the counters must rise both ways, and their time too")


def drains_and_leaves_nothing(trial: _Trial) -> None:
    before = trial.rig.config()
    for _ in range(2):
        trial.drain()
        _require({*trial.rig.metrics()} == trial.drained, "a drain must raise every metric, and may come twice")
    _require(trial.read().is_drained and trial.read().is_adjacent, "a drained link must show so, and stay up")
    for _ in range(2):
        trial.undrain()
        _require(trial.rig.config() == before, "an undrain must leave the router as it was, and may come twice")


def keeps_anothers_metric(trial: _Trial) -> None:
    trial.drain()
    trial.rig.set_metric(THEIR_METRIC)
    for write in (trial.undrain, trial.drain):
        write()
        _require({*trial.rig.metrics()} == {THEIR_METRIC}, "a metric that someone else has set must stay")


def writes_nothing_past_the_gate(trial: _Trial) -> None:
    before, trial.is_gate_open = trial.rig.config(), False
    with suppress(WritesStoppedError):
        trial.drain()
        raise ContractError("a write must raise WritesStoppedError while the gate is closed")
    _require(trial.rig.config() == before, "nothing may be written while the gate is closed")


def _require(is_kept: bool, contract: str) -> None:
    if not is_kept:
        raise ContractError(contract)


ROUTER_CHECKS = {
    check.__name__: check
    for check in (reads_the_link, drains_and_leaves_nothing, writes_nothing_past_the_gate, keeps_anothers_metric)
}
