"""Who holds which slots, so that none is given out twice."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Literal, NamedTuple

from forelight.network.lightpath import Lightpath
from forelight.network.plant import Fibre, Plant


class Holder(NamedTuple):
    kind: Literal["service", "home", "restoration", "departed", "foreign"]
    name: str


class Reservations:
    def __init__(self, plant: Plant) -> None:
        self._plant = plant
        self._by_fibre: defaultdict[Fibre, dict[Holder, int]] = defaultdict(dict)
        self._by_holder: dict[Holder, Mapping[Fibre, int]] = {}

    def copy(self) -> "Reservations":
        other = Reservations(self._plant)
        other._by_fibre.update({fibre: holders.copy() for fibre, holders in self._by_fibre.items()})
        other._by_holder = self._by_holder.copy()
        return other

    def hold(self, holder: Holder, lightpaths: Iterable[Lightpath | None]) -> None:
        """Replaces whatever `holder` held before."""
        masks: defaultdict[Fibre, int] = defaultdict(int)
        for lightpath in (path for path in lightpaths if path and not self._plant.lack_of(path)):
            for fibre in self._plant.fibres(lightpath.route, lightpath.ports):
                masks[fibre] |= lightpath.slots.mask
        self.hold_masks(holder, masks)

    def hold_masks(self, holder: Holder, masks: Mapping[Fibre, int]) -> None:
        before = self._by_holder.pop(holder, {})
        for fibre, mask in masks.items():
            self._by_fibre[fibre][holder] = mask
        for fibre in before.keys() - masks.keys():
            del self._by_fibre[fibre][holder]
        if masks:
            self._by_holder[holder] = masks

    def on(self, fibre: Fibre) -> Mapping[Holder, int]:
        return self._by_fibre[fibre]

    def taken(self, fibre: Fibre, ignoring: Collection[Holder] = ()) -> int:
        return reduce(or_, (mask for holder, mask in self.on(fibre).items() if holder not in ignoring), 0)

    def services_on(self, links: Iterable[str]) -> list[str]:
        return sorted({holder.name for link in links for holder in self.on(link) if holder.kind == "service"})
