"""From an interface's counters to its load.

Routers renew their counters as seldom as every 30 s, so two equal readings do not mean that nothing flows. Only a
counter that moved is believed. On a link with an adjacency, the hellos alone keep it moving.
"""

from collections import deque
from typing import NamedTuple

from forelight.restoration.drains.role import InterfaceState

SHORTEST_WINDOW_S = 0.5
USUAL_WINDOW_S = 5.0
LONGEST_STANDSTILL_S = 65.0
SAMPLES_KEPT = 32


class Load(NamedTuple):
    sent_bps: float
    received_bps: float


class _Sample(NamedTuple):
    seen_s: float
    counted_s: float
    octets: tuple[int, int]


class Counters:
    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque(maxlen=SAMPLES_KEPT)
        self._is_adjacent = True
        self._read_s = 0.0

    def note(self, state: InterfaceState, now_s: float, *, is_renewed: bool = False) -> None:
        self._is_adjacent, self._read_s = state.is_adjacent or (state.is_joined and bool(state.bundle)), now_s
        last = self._samples[-1].octets if self._samples else None
        if state.octets is None or (last and any(now < before for now, before in zip(state.octets, last, strict=True))):
            self._samples.clear()
        if state.octets is not None and (is_renewed or state.octets != last):
            self._samples.append(_Sample(now_s, state.counted_s, state.octets))

    def load(self, since_s: float, window_s: float = USUAL_WINDOW_S) -> Load | None:
        """Over the last `window_s`, or as much of that as lies after `since_s`. None while it is not known."""
        if not self._samples:
            return None
        *earlier, last = self._samples
        if self._read_s - last.seen_s > LONGEST_STANDSTILL_S:
            return None if self._is_adjacent else Load(0, 0)
        usable = [one for one in earlier if since_s <= one.seen_s <= last.seen_s - SHORTEST_WINDOW_S]
        if not usable:
            return None
        first = next((one for one in reversed(usable) if one.seen_s <= last.seen_s - window_s), usable[0])
        elapsed_s = last.counted_s - first.counted_s
        return Load(*(8 * (now - before) / elapsed_s for now, before in zip(last.octets, first.octets, strict=True)))
