"""Where a service's traffic enters and leaves a transponder."""

from collections.abc import Callable

from forelight.emulator.selector import EmulatedSelector
from forelight.emulator.timeline import Stage, Timeline
from forelight.emulator.transceiver import Transceiver

Way = EmulatedSelector | Transceiver


class ClientPort:
    def __init__(self, service: str, timeline: Timeline) -> None:
        self.way: Way | None = None
        """What the device's configuration joins it to."""
        self.watchers: dict[Callable[[], None], Stage] = {}
        self._service, self._timeline = service, timeline

    def lead_to(self, way: Way | None) -> None:
        if isinstance(way, Transceiver) and way.client != self._service:
            way.client = self._service
            way.changed()
        if way is not self.way:
            self.way = way
            for watcher, stage in self.watchers.items():
                self._timeline.soon(stage, watcher)
