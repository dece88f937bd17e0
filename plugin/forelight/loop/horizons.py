"""How much warning each service needs, going by how long standbys have really taken."""

from collections.abc import Iterable

from forelight.config import Config
from forelight.network.lightpath import Lightpath
from forelight.network.routes import Router
from forelight.restoration.record import Restoration, ServiceState

SAFETY_FACTOR = 1.5
SET_UPS_CONSIDERED = 20


def set_up_overhead_s(config: Config, history: Iterable[Restoration]) -> float | None:
    """The most that recent set-ups took beyond their planned waits. None before the first."""
    overheads_s = [
        status.set_up_s - config.waits.set_up_s(len(status.new.route))
        for status in (record.status for record in history)
        if status.set_up_s is not None and status.new and status.method == "make-before-break"
    ]
    return max(overheads_s[-SET_UPS_CONSIDERED:], default=None)


def warning_horizon_s(config: Config, router: Router, working: Lightpath, overhead_s: float | None) -> float:
    """Early enough for the standby to be ready when the alarm is confirmed."""
    set_up_s = config.waits.set_up_s(router.detour_hops(working)) + max(overhead_s or 0, 0)
    needed_s = config.alarms.confirm_horizon_s + SAFETY_FACTOR * set_up_s
    return max(needed_s, config.alarms.warning_horizon_s) if overhead_s is None else needed_s


def warning_horizons_s(
    config: Config, router: Router, states: Iterable[ServiceState], history: Iterable[Restoration]
) -> dict[str, float]:
    overhead_s = set_up_overhead_s(config, history)
    return {state.name: warning_horizon_s(config, router, state.working, overhead_s) for state in states}
