"""What was normal: the middle of a few values from before the fault."""

import json
import math
from collections.abc import Hashable, Iterable, Mapping
from statistics import median
from typing import Any

FIRST_VALUES = 3
FIRST_GAP_S = 1.0
SETTLING_S = 15.0
"""The first normal is the middle of all values over this long, so that a few bad polls do not count."""
LATER_GAP_S = 1800.0
VALUES_KEPT = 8
"""So normal is what held some three hours ago."""
AGEING_DB_PER_DAY = 0.05
AGEING_WITHIN_DB = 1.0

Values = tuple[float, ...]
Past = tuple[tuple[float, Values], ...]


class Baselines:
    """A key is a text, or a tuple of keys."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._past: dict[Hashable, Past] = {}
        self._settling: set[Hashable] = set()
        self._unsaved: set[Hashable] = set()

    def keys(self) -> Iterable[Any]:
        return self._past.keys()

    def is_due(self, key: Hashable, time_s: float) -> bool:
        past = self._past.get(key)
        return not past or abs(time_s - past[-1][0]) >= (FIRST_GAP_S if key in self._settling else LATER_GAP_S)

    def add(self, key: Hashable, time_s: float, values: Values, *, is_suspect: bool = False) -> None:
        """Once there is a normal, values that are suspect leave it as it is."""
        past = self._past.get(key, ())
        if past and key not in self._settling:
            self._past[key] = _postponed(past, time_s) if is_suspect else self._followed(past, time_s, values)
        elif len(past := (*past, (time_s, values))) >= FIRST_VALUES and abs(time_s - past[0][0]) >= SETTLING_S:
            self._past[key] = ((time_s, _middle(past)),) * FIRST_VALUES
            self._settling.remove(key)
        else:
            self._past[key] = past
            self._settling.add(key)
        self._unsaved.add(key)

    def forget(self, key: Hashable) -> None:
        if self._past.pop(key, None):
            self._settling.discard(key)
            self._unsaved.add(key)

    def change(self, key: Hashable, values: Values) -> Values:
        """Each value less its normal. NaN where either is not known."""
        if not (past := self._past.get(key)):
            return (math.nan,) * len(values)
        normal = _middle(past if key in self._settling else past[:FIRST_VALUES])
        return tuple(value - usual for value, usual in zip(values, normal, strict=True))

    def take_unsaved(self) -> dict[str, str | None]:
        """For `recall`, what has changed since the last call. None for what was forgotten."""
        keys, self._unsaved = self._unsaved, set()
        return {
            f"{self._name} {json.dumps(key)}": json.dumps([key in self._settling, past]) if past else None
            for key, past in zip(keys, map(self._past.get, keys), strict=True)
        }

    def recall(self, saved: Mapping[str, str]) -> None:
        for label, text in saved.items():
            name, _, key_text = label.partition(" ")
            if name == self._name:
                key, (is_settling, past) = _tuples(json.loads(key_text)), _tuples(json.loads(text))
                self._past[key] = past
                (self._settling.add if is_settling else self._settling.discard)(key)

    def _followed(self, past: Past, time_s: float, values: Values) -> Past:
        return (*past, (time_s, values))[-VALUES_KEPT:]


class LastingBaselines(Baselines):
    """The first values stay, however slow a drift or long a fault. They follow only the ageing of a sound part."""

    def _followed(self, past: Past, time_s: float, values: Values) -> Past:
        change_db, most_db = values[0] - past[0][1][0], AGEING_DB_PER_DAY * LATER_GAP_S / 86_400
        step_db = max(-most_db, min(change_db, most_db)) if abs(change_db) < AGEING_WITHIN_DB else 0
        return ((time_s, tuple(value + step_db for value in past[0][1])),)


def _postponed(past: Past, time_s: float) -> Past:
    return (*past[:-1], (time_s, past[-1][1]))


def _middle(past: Past) -> Values:
    known = ([one for one in column if not math.isnan(one)] for column in zip(*(old for _, old in past), strict=True))
    return tuple(median(column) if column else math.nan for column in known)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
