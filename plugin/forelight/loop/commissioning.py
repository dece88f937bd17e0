"""Each lightpath's margin at commissioning: what its receivers showed in their first minute without an alarm."""

import json
import math
from collections.abc import Mapping
from statistics import median

from forelight.alarms.signal import Levels
from forelight.history.entries import Commissioned, commissioning_key
from forelight.network.lightpath import Lightpath
from forelight.restoration.health import Health
from forelight.restoration.record import ServiceState

LEARNT_OVER_S = 60.0
LEAST_READINGS = 5


class Commissioning:
    def __init__(self, health: Health) -> None:
        self.margins: dict[str, Commissioned] = {}
        """By `commissioning_key`. It is replaced, never changed, so any thread may read it."""
        self._health = health
        self._learning: dict[str, tuple[str, list[tuple[float, float]]]] = {}
        """By receiver: its key, and its times and margins so far."""
        self._unsaved: dict[str, str | None] = {}

    def follow(self, state: ServiceState) -> None:
        for path in state.lit:
            for port in path.ports:
                if (key := commissioning_key(port.subject, path)) in self.margins:
                    self._learning.pop(port.subject, None)
                elif self._learning.get(port.subject, [None])[0] != key:
                    self._learning[port.subject] = key, []

    def reset(self, path: Lightpath) -> None:
        keys = {port.subject: commissioning_key(port.subject, path) for port in path.ports}
        self.margins = {key: one for key, one in self.margins.items() if key not in keys.values()}
        self._learning |= {subject: (key, []) for subject, key in keys.items()}
        self._unsaved |= dict.fromkeys(keys.values())

    def take(self, levels: Levels) -> None:
        if not self._learning or self._learning.keys().isdisjoint(levels.subjects):
            return
        learnt = {}
        for subject, time_s, margin_db in zip(
            levels.subjects, levels.time_s.tolist(), levels.margin_db.tolist(), strict=True
        ):
            key, seen = self._learning.get(subject, (None, []))
            if key is None or subject in self._health.alarms or math.isnan(margin_db):
                seen.clear()
            elif not seen or abs(time_s - seen[-1][0]) >= LEARNT_OVER_S / 15:
                seen.append((time_s, margin_db))
                if len(seen) >= LEAST_READINGS and abs(time_s - seen[0][0]) >= LEARNT_OVER_S:
                    learnt[key] = Commissioned(round(median(db for _, db in seen), 2), seen[0][0])
                    del self._learning[subject]
        if learnt:
            self.margins = self.margins | learnt
            self._unsaved |= {key: json.dumps(one) for key, one in learnt.items()}

    def take_unsaved(self) -> dict[str, str | None]:
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def recall(self, saved: Mapping[str, str]) -> None:
        self.margins = self.margins | {key: Commissioned(*json.loads(text)) for key, text in saved.items()}
        self._learning = {subject: one for subject, one in self._learning.items() if one[0] not in saved}
        self._unsaved = {key: text for key, text in self._unsaved.items() if key not in saved}
