"""The drain role: how Forelight meets a router. The rules of `restoration.roles` hold here too."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

DRAINED_ISIS, DRAINED_OSPF = 16_777_000, 65_000
"""Just under the highest metrics, which take a link out of use altogether. Nobody else is likely to choose these."""
MEMBER_OF, BUNDLED, TAKEN_OUT = "member of ", 1, 0
"""A member is drained by a setting too. Its name is these words and the bundle's name, and it has these two values."""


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
    """A bundle's is that of the members that carry its traffic."""
    octets: tuple[int, int] | None
    """Sent and received."""
    errors: int
    counted_s: float
    """On a clock that runs as the router's does."""
    bundle: str | None = None
    """That it is configured as a member of."""
    is_up: bool = True
    min_links: int = 1
    keeps_members: str | None = None
    """Why no member can be taken out of this bundle without harm."""

    @property
    def is_joined(self) -> bool:
        """A bundle's member has no adjacency of its own."""
        return self.is_adjacent if self.metrics else self.is_up

    @property
    def is_drained(self) -> bool:
        return any(metric.in_effect >= metric.drained for metric in self.metrics.values())

    def has(self, setting: str, value: int | None) -> bool:
        if bundle := bundle_in(setting):
            return not self.metrics and self.bundle == (bundle if value == BUNDLED else None)
        return setting in self.metrics and self.metrics[setting].configured == value


class MetricChange(NamedTuple):
    interface: str
    setting: str
    expected: int | None
    wanted: int | None

    def is_due(self, interfaces: Mapping[str, InterfaceState]) -> bool:
        return self.interface in interfaces and interfaces[self.interface].has(self.setting, self.expected)


class Routers(Protocol):
    def read(self, router: str, interfaces: Collection[str]) -> Mapping[str, InterfaceState]:
        """An interface that the router does not have is left out."""

    def replace_metrics(self, router: str, changes: Sequence[MetricChange]) -> None:
        """Read first, and make only the changes that are due: any other value is someone else's, or is set already."""


def bundle_in(setting: str) -> str | None:
    return setting.removeprefix(MEMBER_OF) if setting.startswith(MEMBER_OF) else None


def read_with_bundles(routers: Routers, router: str, interfaces: Collection[str]) -> Mapping[str, InterfaceState]:
    states = routers.read(router, interfaces)
    bundles = {state.bundle for state in states.values() if state.bundle}.difference(interfaces)
    return routers.read(router, [*interfaces, *sorted(bundles)]) if bundles else states
