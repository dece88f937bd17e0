"""The state of each service, kept in step with the plant, and the spectrum that it holds."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from forelight.network.plant import Plant
from forelight.restoration.record import Restoration, ServiceState
from forelight.restoration.reservations import Holder, Reservations
from forelight.restoration.roster import held_back, match
from forelight.restoration.store import Store


class Saving(NamedTuple):
    """A renamed service is saved before its old name is dropped."""

    states: Collection[ServiceState]
    dropped: Collection[str]

    def into(self, store: Store) -> None:
        store.save_services(*self.states)
        for name in self.dropped:
            store.drop_service(name)


class States:
    def __init__(self, plant: Plant, reservations: Reservations, on_change: Callable[[str], None]) -> None:
        self.services: dict[str, ServiceState] = {}
        """Always those of the plant."""
        self.departed: dict[str, ServiceState] = {}
        """They have left the config, and paths that Forelight made for them are still there."""
        self._plant, self._reservations, self._on_change = plant, reservations, on_change

    def all(self) -> dict[str, ServiceState]:
        return self.departed | self.services

    def follow(
        self, plant: Plant, stored: Mapping[str, ServiceState], moves: Collection[Restoration]
    ) -> dict[str, str]:
        """Puts `plant` in force. Returns the new name of each stored state that has one."""
        devices, modes, before = self._plant.devices, self._plant.modes, self.all()
        self._plant.become(plant, held_back(plant, stored, moves))
        roster = match(self._plant, stored)
        # A reservation goes by the add/drop ports of the ends' devices, and a detector by its mode.
        parts = {name for name, one in self._plant.devices.items() if one is not devices.get(name)}
        parts |= {name for name, one in self._plant.modes.items() if one is not modes.get(name)}
        came_or_went = self.services.keys() ^ roster.services.keys()
        self.services, self.departed = roster.services, roster.departed
        for name, state in self.all().items():
            is_touched = parts and not parts.isdisjoint((state.home.mode, *(port.device for port in state.home.ports)))
            if is_touched or name in came_or_went or (state is not before.get(name) and state != before.get(name)):
                self.put(state)
        for name in sorted(before.keys() - self.services.keys() - self.departed.keys()):
            self.drop(name)
        return roster.renamed

    def put(self, state: ServiceState) -> None:
        is_configured, hold = state.name in self._plant.services, self._reservations.hold
        (self.services if is_configured else self.departed)[state.name] = state
        hold(Holder("departed", state.name), () if is_configured else state.made)
        hold(Holder("home", state.name), (state.home,) if is_configured else ())
        hold(Holder("service", state.name), (*state.lit, *state.leftovers) if is_configured else ())
        self._on_change(state.name)

    def drop(self, name: str) -> None:
        self.departed.pop(name, None)
        for holder in (Holder("departed", name), Holder("home", name), Holder("service", name)):
            self._reservations.hold(holder, ())
        self._on_change(name)

    def unsaved(self, stored: Mapping[str, ServiceState]) -> Iterator[tuple[str, Saving]]:
        """By service, after `follow`."""
        now = self.all()
        gone = stored.keys() - now.keys()
        for name, state in now.items():
            if state is not stored.get(name):
                yield name, Saving([state], gone.intersection(state.former_names))
                gone.difference_update(state.former_names)
        for name in sorted(gone):
            yield name, Saving([], [name])

    def news(self, known: Collection[str], renamed: Mapping[str, str]) -> Iterator[tuple[str, str, dict[str, object]]]:
        """The events that tell how the services differ from those that were `known`."""
        for old, new in renamed.items():
            yield "service.renamed", new, {"former_name": old}
        for name in sorted(self.services.keys() - {*known, *renamed.values()}):
            yield "service.added", name, {}
        for name in sorted({*known} - self.services.keys() - renamed.keys()):
            made = self.departed[name].made if name in self.departed else ()
            yield "service.removed", name, {"paths_left": [path.route_text for path in made]}
