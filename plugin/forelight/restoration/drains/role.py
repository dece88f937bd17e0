"""The drain role: how Forelight meets a router. The rules of `restoration.roles` hold here too."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

DRAINED_ISIS, DRAINED_OSPF = 16_777_000, 65_000
"""Just under the highest metrics, which take a link out of use altogether. Nobody else is likely to choose these."""


class Metric(NamedTuple):
    configured: int | None
    """None while the router uses its default."""
    in_effect: int
    drained: int
    """What a drain sets it to."""


class InterfaceState(NamedTuple):
    metrics: Mapping[str, Metric]
    """Of every protocol, level and address family, by a name that lasts. The room check routes by the first."""
    is_adjacent: bool
    speed_bps: float | None
    octets: tuple[int, int] | None
    """Sent and received."""
    errors: int
    counted_s: float
    """On a clock that runs as the router's does."""
    bundle: str | None = None

    @property
    def is_drained(self) -> bool:
        return any(metric.in_effect >= metric.drained for metric in self.metrics.values())


class MetricChange(NamedTuple):
    interface: str
    setting: str
    expected: int | None
    wanted: int | None

    def is_due(self, interfaces: Mapping[str, InterfaceState]) -> bool:
        metrics = interfaces[self.interface].metrics if self.interface in interfaces else {}
        return self.setting in metrics and metrics[self.setting].configured == self.expected


class Routers(Protocol):
    def read(self, router: str, interfaces: Collection[str]) -> Mapping[str, InterfaceState]:
        """An interface that the router does not have is left out."""

    def replace_metrics(self, router: str, changes: Sequence[MetricChange]) -> None:
        """Read first, and make only the changes that are due: any other value is someone else's, or is set already."""
