"""What the loop saw, whichever store holds the restorations: its latest picture, and the history."""

from typing import Literal

from pydantic import BaseModel

from forelight.clock import Clock
from forelight.history import History
from forelight.network.inventory import Autonomy
from forelight.stores.database import Database

State = Literal["healthy", "unprotected", "alarmed", "down", "stale", "unknown"]


class Signal(BaseModel, defer_build=True):
    """Of the path that carries a service, at its worse end."""

    state: State = "unknown"
    margin_db: float | None = None
    age_s: float | None = None
    route: tuple[str, ...] | None = None
    """Where the selectors have taken it, if that is not its working path."""
    ttf_s: float | None = None
    alarms: list[str] = []
    looks_like: str | None = None
    class_differs: bool | None = None


class Snapshot(BaseModel, defer_build=True):
    time_s: float
    wall_s: float = 0.0
    valid_for_s: float = 0.0
    """Of wall time. After that, the loop has hung or cannot write."""
    autonomy: Autonomy | None = None
    problem: str | None = None
    """Why the loop cannot decide, if it cannot."""
    notices: list[str] = []
    """What a person should know of the inventory, such as an edit that was refused."""
    differences: list[dict[str, str]] = []
    """How the network differs from the config."""
    signals: dict[str, Signal] = {}
    blind: dict[str, str] = {}

    def age_s(self, clock: Clock) -> float:
        return abs(clock.wall_s() - self.wall_s)

    def is_old(self, clock: Clock) -> bool:
        return self.age_s(clock) >= self.valid_for_s

    def signals_now(self, clock: Clock) -> dict[str, Signal]:
        """An old picture keeps its alarms, but shows no margin and nothing as healthy."""
        if not self.is_old(clock):
            return self.signals
        return {
            name: Signal(state="stale", age_s=round(self.age_s(clock) + (one.age_s or 0), 1), alarms=one.alarms)
            for name, one in self.signals.items()
        }


class Journal:
    def __init__(self, database: Database, history: History) -> None:
        self._database, self.history = database, history

    def snapshot(self) -> Snapshot | None:
        note = self._database.note("snapshot")
        return self._database.decoded(Snapshot, note, "the snapshot") if note else None

    def save_snapshot(self, snapshot: Snapshot) -> None:
        self._database.set_note("snapshot", snapshot.model_dump_json(exclude_defaults=True))
