"""All of a controller's services, indexed. The loop asks about every ROADM and every service in turn."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from forelight.drivers.controller.name_map import NameMap
from forelight.network.imported import Circuit, Survey
from forelight.network.lightpath import LinePort
from forelight.network.plant import Fibre, Plant

MADE_BY_US = "forelight-"


class Account(NamedTuple):
    """All that a controller tells of its network, under its own names."""

    survey: Survey
    circuits: list[Circuit]
    node_names: Mapping[str, str]


class Listing:
    def __init__(self, circuits: Iterable[Circuit], name_map: NameMap, plant: Plant, time_s: float) -> None:
        self.time_s = time_s
        self.on_ports: dict[frozenset[LinePort], list[Circuit]] = {}
        self.foreign_masks: defaultdict[Fibre, int] = defaultdict(int)
        for circuit in circuits:
            # Without a wavelength of its own, it is a client's service that rides on one.
            if not (circuit.lines and circuit.slots):
                continue
            ports = frozenset(filter(None, map(name_map.ours, circuit.ports)))
            self.on_ports.setdefault(ports, []).append(circuit)
            if not circuit.name.startswith(MADE_BY_US):
                for fibre in plant.fibres(filter(None, map(name_map.link_of, circuit.lines)), ports):
                    self.foreign_masks[fibre] |= circuit.slots.mask
