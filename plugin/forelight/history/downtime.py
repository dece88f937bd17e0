"""From spells to each service's outages and availability. Time that nobody watched counts as neither up nor down."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from typing_extensions import TypedDict

from forelight.history.entries import Spell


class Outage(TypedDict):
    service: str
    start_s: float
    duration_s: float
    unknown_s: float
    """Of that, what nobody watched. It was down before and after."""
    ongoing: bool
    incident: str | None


class Availability(TypedDict):
    service: str
    outages: int
    down_s: float
    up_s: float
    unknown_s: float
    availability: float | None
    """Of the time that was watched."""


class Downtime:
    def __init__(self, spells: Iterable[Spell], seen_s: float, names: Mapping[str, str]) -> None:
        """What lasts was last seen at `seen_s`. `names` are those of today's services, by their ends."""
        self._names = names
        self._watched: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        self._down: list[Spell] = []
        for spell in sorted(spells, key=lambda one: one.start_s):
            if spell.kind == "down":
                self._down += [spell] * (spell.end_s != spell.start_s)  # One without length was taken back.
                continue
            # Spells overlap if a clock was set back.
            watched, end_s = self._watched[spell.ends], seen_s if spell.end_s is None else spell.end_s
            if end_s >= (start_s := max(spell.start_s, watched[-1][1] if watched else spell.start_s)):
                watched.append((start_s, end_s))

    def outages(self) -> list[Outage]:
        """Oldest first."""
        return [
            {
                "service": self._names.get(spell.ends, spell.service),
                "start_s": round(spell.start_s, 3),
                "duration_s": round(duration_s := self._end_s(spell) - spell.start_s, 3),
                "unknown_s": abs(round(duration_s - self._watched_s(spell.ends, spell.start_s, self._end_s(spell)), 3)),
                "ongoing": spell.end_s is None,
                "incident": spell.incident,
            }
            for spell in self._down
        ]

    def availability(self, since_s: float, until_s: float) -> list[Availability]:
        downs_s: defaultdict[str, list[float]] = defaultdict(list)
        for spell in (one for one in self._down if one.start_s <= until_s and self._end_s(one) >= since_s):
            period = max(spell.start_s, since_s), min(self._end_s(spell), until_s)
            downs_s[spell.ends].append(self._watched_s(spell.ends, *period))
        rows: list[Availability] = []
        for ends, service in self._names.items():
            watched_s = self._watched_s(ends, since_s, until_s)
            down_s = min(sum(downs_s[ends]), watched_s)
            rows.append(
                {
                    "service": service,
                    "outages": len(downs_s[ends]),
                    "down_s": round(down_s, 3),
                    "up_s": round(watched_s - down_s, 3),
                    "unknown_s": abs(round(until_s - since_s - watched_s, 3)),
                    "availability": 1 - down_s / watched_s if watched_s else None,
                }
            )
        return rows

    def _end_s(self, spell: Spell) -> float:
        if spell.end_s is not None:
            return spell.end_s
        return max([spell.start_s, *(end_s for _, end_s in self._watched[spell.ends][-1:])])

    def _watched_s(self, ends: str, since_s: float, until_s: float) -> float:
        return sum(max(min(end_s, until_s) - max(start_s, since_s), 0.0) for start_s, end_s in self._watched[ends])
