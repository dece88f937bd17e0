"""Receivers that are only watched. Alarms and the picture take each for a service on a path with no links.

The records never hear of them, so they have no incident, and nothing can be written for them.
"""

from collections.abc import Mapping

from forelight.loop.watch import Watch
from forelight.network.inventory import Receiver
from forelight.network.lightpath import Lightpath, LinePort, derived_name
from forelight.network.plant import Plant
from forelight.network.spectrum import Slots
from forelight.restoration.record import ServiceState

_ANY_SLOTS = Slots(1, 1)


class Receivers:
    def __init__(self, plant: Plant, watch: Watch) -> None:
        self.states: Mapping[str, ServiceState] = {}
        """It is replaced, never changed, so any thread may read it."""
        self._plant, self._watch = plant, watch
        self._followed: object = None

    def start(self) -> None:
        self._follow()
        self._plant.on_change(self._follow)

    def _follow(self) -> None:
        plant = self._plant
        # A service that has left the config keeps its name and its ports until its move has ended.
        taken = {part for service in plant.held_back for part in (service.name, *service.receivers)}
        wanted = [one for one in plant.receivers.values() if taken.isdisjoint((one.name, one.subject))]
        if self._followed == (wanted, plant.modes):
            return
        before, self.states, self._followed = (
            self.states,
            {one.name: _state(one) for one in wanted},
            (wanted, plant.modes),
        )
        for state in self.states.values():
            self._watch.follow(state)
        for name in sorted(before.keys() - self.states.keys()):
            self._watch.unfollow(name)


def _state(receiver: Receiver) -> ServiceState:
    port = LinePort(device=receiver.device, name=receiver.port)
    path = Lightpath(
        name=derived_name(receiver.subject, "watched"),
        service=receiver.name,
        route=(),
        slots=_ANY_SLOTS,
        ports=(port, port),
        mode=receiver.mode,
        ownership="foreign",
    )
    return ServiceState(name=receiver.name, working=path, home=path)
