"""How much warning each service needs, going by how long standbys have really taken."""

import math
from collections import Counter
from collections.abc import Iterable

from forelight.config import Config
from forelight.network.routes import Router
from forelight.playbooks.schema import Guards
from forelight.restoration.record import Restoration, ServiceState

SAFETY_FACTOR = 1.5
SET_UPS_CONSIDERED = 20


class Horizons:
    def __init__(
        self,
        config: Config,
        router: Router,
        guards: Guards,
        states: Iterable[ServiceState],
        history: Iterable[Restoration],
        lights_in_turn: bool,
    ) -> None:
        self._config = config
        self._router = router
        self._lit_at_once = 1 if lights_in_turn else min(guards.turn_ups_per_span(), guards.moves_at_once())
        self._unprotected = Counter(link for state in states if not state.standby for link in state.working.route)
        self._overhead_s = _set_up_overhead_s(config, history, lights_in_turn)

    def warning_s(self, state: ServiceState) -> float:
        """Early enough for the standby to be ready when the alarm is confirmed, even if it is the last to be lit."""
        alarms, working = self._config.alarms, state.working
        set_up_s = self._config.waits.set_up_s(self._router.detour_hops(working)) + max(self._overhead_s or 0, 0)
        turns = math.ceil(max([1, *(self._unprotected[link] for link in working.route)]) / self._lit_at_once)
        needed_s = alarms.confirm_horizon_s + SAFETY_FACTOR * set_up_s * turns
        return max(needed_s, alarms.warning_horizon_s) if self._overhead_s is None else needed_s


def _set_up_overhead_s(config: Config, history: Iterable[Restoration], lights_in_turn: bool) -> float | None:
    """The most that recent set-ups took beyond their planned waits and their wait for a turn. None before the first."""
    set_ups = sorted(
        ((status.started_s or 0) + status.set_up_s, status.set_up_s, len(status.new.route))
        for status in (record.status for record in history)
        if status.set_up_s is not None and status.new and status.method == "make-before-break"
    )
    overheads_s, free_s = [], -math.inf
    for done_s, took_s, hops in set_ups:
        overheads_s.append(min(took_s, done_s - free_s) - config.waits.set_up_s(hops))
        free_s = done_s if lights_in_turn else free_s
    return max(overheads_s[-SET_UPS_CONSIDERED:], default=None)
