"""The playbook in force. An edited file takes over without a restart; a bad one is refused, and the old stays."""

from pathlib import Path

from forelight.clock import Clock
from forelight.errors import InputError
from forelight.events import EventStream
from forelight.network.plant import Plant
from forelight.playbooks.schema import Playbook, load_playbook


def checked_playbook(path: Path | None, plant: Plant) -> Playbook:
    """A misspelt name in a guard would otherwise guard nothing."""
    playbook = load_playbook(path)
    try:
        plant.topology.spans_of(playbook.guards.places)
        if unknown := playbook.service_names - plant.services.keys():
            raise InputError(f"there is no service {min(unknown)!r}")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return playbook


class PlaybookFile:
    def __init__(self, path: Path | None, plant: Plant, events: EventStream, clock: Clock) -> None:
        self.playbook = checked_playbook(path, plant)
        self.problem: str | None = None
        self._path = path
        self._plant = plant
        self._events = events
        self._clock = clock

    def reload(self) -> None:
        if self._path is None:
            return
        try:
            playbook = checked_playbook(self._path, self._plant)
        except InputError as error:
            if str(error) != self.problem:
                self.problem = str(error)
                self._events.emit("playbook.refused", self._clock.now_s(), "playbook", reason=self.problem)
            return
        self.problem = None
        if playbook.digest != self.playbook.digest:
            self.playbook = playbook
            self._events.emit("playbook.loaded", self._clock.now_s(), "playbook", digest=playbook.digest)
