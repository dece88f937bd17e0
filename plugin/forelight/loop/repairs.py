"""How far an incident has come: whether its traffic is back, and whether there is evidence of its repair."""

from collections.abc import Callable, Iterator

from forelight.history.entries import Incident
from forelight.network.lightpath import Lightpath
from forelight.network.plant import Plant
from forelight.restoration.health import Health
from forelight.restoration.records import Records


class Evidence:
    def __init__(self, plant: Plant, records: Records, health: Health, is_sound: Callable[[str], bool | None]) -> None:
        self._plant, self._records, self._health, self._is_sound = plant, records, health, is_sound

    def is_clear_of(self, service: str) -> bool:
        """Whether its traffic runs on a path that has been read, and has no alarm."""
        state = self._records.services.get(service)
        return state is None or all(map(self._is_good, self._health.carrying(state)))

    def shows_repair(self, incident: Incident) -> bool:
        """Powers can only clear a fault that showed in them. Otherwise it takes a good signal where it was bad."""
        if incident.cause == "laser":
            ports = {port.subject for path in self._good_paths(incident) for port in path.ports}
            return incident.place in ports or self._records.services.keys().isdisjoint(incident.services)
        unproven = set()
        for span in self._plant.topology.link_of_span.keys() & incident.spans:
            if (is_sound := self._is_sound(span)) is False:
                return False
            if not (is_sound and incident.sure):
                unproven.add(span)
        return not unproven or not unproven.difference(*map(self._plant.spans, self._good_paths(incident)))

    def _good_paths(self, incident: Incident) -> Iterator[Lightpath]:
        states = filter(None, map(self._records.services.get, incident.services))
        return (path for state in states for path in state.lit if self._is_good(path))

    def _is_good(self, path: Lightpath) -> bool:
        readings = self._health.readings(path)
        is_lit = len(readings) == 2 and not any(one.loss_of_signal for one in readings)
        return is_lit and not (self._health.alarms_on(path) or self._health.is_unheard(path))
