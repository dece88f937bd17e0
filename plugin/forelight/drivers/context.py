"""What a driver or a reading source is built from."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from forelight.config import Config
from forelight.events import EventStream
from forelight.netconf.fleet import Fleet
from forelight.network.plant import Plant
from forelight.scheduling import Scheduler


@dataclass
class Context:
    config: Config
    """The one in force, which an edit replaces."""
    plant: Plant
    fleet: Fleet
    """NETCONF sessions, opened when first used. They check the gate themselves."""
    scheduler: Scheduler
    events: EventStream
    gate: Callable[[], None]
    """Call it before every write. It raises `WritesStoppedError` if there must be none."""
    resources: ExitStack
    """Closed when the loop stops."""
    orphans_among: Callable[[set[str]], set[str]] = lambda lightpaths: set()
    """Of the names of lightpaths that Forelight made, those that the store has lost."""
    declared: frozenset[str] = frozenset()
    """Those services of the config that come from the store, and not from the file."""


def keep_in_step(fleet: Fleet, plant: Plant, scheduler: Scheduler) -> Fleet:
    def follow() -> None:
        for session in fleet.follow(plant.devices.values()):
            scheduler.start(session.close, None)

    plant.on_change(follow)
    return fleet
