"""Whether a service's traffic arrives, going by its receivers and by what its selectors may choose."""

import math
from typing import NamedTuple

from forelight.models.forecast.levels import margin_db
from forelight.network.lightpath import Lightpath, LinePort
from forelight.network.modes import plain_limit
from forelight.network.plant import Plant
from forelight.restoration.health import DARK, Health
from forelight.restoration.record import Phase, ServiceState
from forelight.restoration.records import Records
from forelight.restoration.run import Run

SELECTOR_SEEN_WITHIN_S = 30.0
"""A selector takes a good standby by itself. That is believed for this long, until an audit has had time to see it."""
UP = math.inf
"""In place of the time since when something has been down. None stands for not known."""


class Verdict(NamedTuple):
    down_since_s: float | None
    shown_s: float = -math.inf
    """For a service that is down: when the devices last showed that."""
    selected: tuple[LinePort, ...] = ()
    """The receivers that its selectors were last seen on."""
    is_presumed: bool = False
    """It is up only if a selector has taken another path, which has not been seen."""


class Reception:
    def __init__(self, plant: Plant, records: Records, health: Health) -> None:
        self._plant, self._records, self._health = plant, records, health
        self._on_standby_since_s: dict[str, float] = {}
        self._spared_s: dict[str, float] = {}
        """By service: when it was last up beside a receiver that was down. An outage cannot be dated before that."""
        self._recovered_s: dict[str, float | None] = {}
        """By receiver that has been under its limit or unread: the time of its first good reading since."""

    def verdict(self, state: ServiceState, move: Run | None, now_s: float) -> Verdict:
        """Each end selects alone, and the service is down if either receives nothing."""
        carrying = self._health.carrying(state)
        if any(path.name == DARK and not self._health.has_light(path) for path in carrying):
            return Verdict(now_s, now_s)
        selected, best, ports, is_any_down, shown_s = [], [], [], False, -math.inf
        for end in (0, 1):
            taken = self._taken(state, carrying, end)
            others = (path for path in (*carrying, *self._selectable(state, move, end)) if path not in taken)
            seen = [self._receiver_down_since_s(path, end) for path in (*taken, *others)]
            selected.append(_latest(seen[: len(taken)]))
            best.append(_latest(seen))
            is_any_down |= any(since_s not in (None, UP) for since_s in seen)
            ports += [path.ports[end] for path in taken]
            if selected[end] not in (None, UP):
                shown_s = max(shown_s, self._health.latest[taken[0].ports[end].subject].measured_s)
        if self._is_left_switching(move) and best != [UP, UP]:
            return Verdict(None)
        if best.count(UP) == selected.count(UP):
            self._on_standby_since_s.pop(state.name, None)
        elif now_s > self._on_standby_since_s.setdefault(state.name, now_s) + SELECTOR_SEEN_WITHIN_S:
            # Only the selectors can tell.
            read_s = self._health.selectors_read_s.get(state.name, -math.inf)
            if self._records.leading and None not in selected:
                shown_s = min(shown_s, read_s) if best == [UP, UP] else shown_s
                best = selected if now_s <= read_s + SELECTOR_SEEN_WITHIN_S else [None]
        if down_s := [since_s for since_s in best if since_s is not None and since_s != UP]:
            if move is None and self._may_be_on_spare_ports(state, now_s):
                return Verdict(None)
            since_s = max(min(down_s), self._spared_s.get(state.name, -math.inf))
            # While the selectors are being switched, the old path's receivers say nothing about the traffic.
            is_switching = move and move.status.phase is Phase.SWITCH and not move.status.hold
            return Verdict(since_s, -math.inf if is_switching else shown_s)
        if is_any_down and None not in best:
            self._spared_s[state.name] = now_s
        if None in best:
            return Verdict(None)
        return Verdict(UP, selected=tuple(ports), is_presumed=selected != best)

    def unseen_since_s(self, state: ServiceState, move: Run | None, now_s: float) -> float | None:
        """For a service of which nothing is known. None while its first readings may still be on their way."""
        health, ports = self._health, state.working.ports
        since_s = [health.stale[port.subject] for port in ports if port.subject in health.stale]
        since_s += [health.polled_s.get(port.device, now_s) for port in ports if port.device in health.unreachable]
        is_up_to_selectors = self.counts_on_standby(state.name) or self._is_left_switching(move)
        is_read = all(port.subject in health.latest for port in ports)
        return min(since_s, default=now_s if is_read or is_up_to_selectors else None)

    def counts_on_standby(self, service: str) -> bool:
        return service in self._on_standby_since_s

    def _is_left_switching(self, move: Run | None) -> bool:
        """The store was lost in the middle of a switch, and only a leader reads the selectors."""
        return move is not None and move.status.switched_s is not None and not self._records.leading

    def _may_be_on_spare_ports(self, state: ServiceState, now_s: float) -> bool:
        """They have light from a path that this loop does not know of, and no audit has ruled that out."""
        service, health = self._plant.services[state.name], self._health
        if state.standby or not service.can_make_before_break or health.carrying(state) != (state.working,):
            return False
        spare = state.working.model_copy(update={"ports": self._plant.other_ports(state.working)})
        is_read = now_s <= health.selectors_read_s.get(state.name, -math.inf) + SELECTOR_SEEN_WITHIN_S
        is_ruled_out = is_read and set(spare.ports).isdisjoint(health.active_ports[state.name])
        # A protection switch takes any light. A group must be told of a path, and a leader knows which it has told.
        may_select = not self._records.leading or any(end.selector_device for end in service.ends)
        return may_select and not is_ruled_out and health.has_light(spare)

    def _taken(self, state: ServiceState, carrying: tuple[Lightpath, ...], end: int) -> tuple[Lightpath, ...]:
        if len(carrying) == 1:
            return carrying
        active = self._health.active_ports.get(state.name, ())
        return tuple(path for path in carrying if path.ports[end] in active) or carrying

    def _selectable(self, state: ServiceState, move: Run | None, end: int) -> tuple[Lightpath, ...]:
        """A protection switch is cabled to the new path of a move, and a protection group has to be told of it."""
        if state.standby or not (move and move.status.joined):
            return state.lit
        is_known = move.has_joined or self._plant.services[state.name].ends[end].selector_device
        return (state.working, move.new) if is_known else state.lit

    def _receiver_down_since_s(self, path: Lightpath, end: int) -> float | None:
        subject = path.ports[end].subject
        if (reading := self._health.latest.get(subject)) is None:
            self._recovered_s[subject] = None
            return None
        alarms = self._health.alarms.get(subject, {})
        lost = alarms.get("loss-of-signal")
        if reading.loss_of_signal or (lost and reading.measured_s <= lost.time_s):
            return min(reading.time_s, lost.since_s) if lost else reading.time_s
        # A spike in the readings loses no blocks, and the first reading after a repair or a gap still counts some.
        below = alarms.get("below-limit")
        if reading.uncorrectable_blocks or (below and reading.uncorrectable_blocks is None):
            margin = margin_db(reading, self._plant.mode_of(path) or plain_limit())
            if margin is None and (below or "errored" not in alarms):
                return None
            if margin is not None and margin < 0:
                self._recovered_s[subject] = None
                return below.since_s if below else reading.time_s
        if self._recovered_s.get(subject, 0.0) is None:
            self._recovered_s[subject] = reading.time_s
        is_mended = below or self._recovered_s.get(subject) == reading.time_s
        return reading.time_s if reading.uncorrectable_blocks and "errored" in alarms and not is_mended else UP


def _latest(down_since_s: list[float | None]) -> float | None:
    """Since when all of some receivers have been down: UP if one is, and None if that is not known."""
    known = [since_s for since_s in down_since_s if since_s is not None]
    return max(known) if known and (UP in known or down_since_s[0] is not None) else None
