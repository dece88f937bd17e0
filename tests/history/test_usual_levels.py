import pytest

from forelight.alarms.signal import SignalMonitor
from forelight.network.modes import plain_limit
from forelight.telemetry.reading import Reading


def watched(levels_db, period_s):
    monitor = SignalMonitor()
    monitor.watch("rx", plain_limit(15))
    readings = [Reading(subject="rx", time_s=at * period_s, osnr_db=db) for at, db in enumerate(levels_db)]
    return monitor.observe(readings).alarms, monitor.outlook("rx").usual_margin_db


@pytest.mark.parametrize("period_s", [1, 10, 100])
def test_the_usual_margin_goes_by_time_and_stays_above_a_fault(period_s):
    _, usual_db = watched([25] * 20 + [22] * (43_200 // period_s), period_s)
    assert usual_db == pytest.approx(9.99, abs=0.002)


@pytest.mark.parametrize("bad_db", [17, 35])
@pytest.mark.parametrize("bad_polls", [1, 3, 5])
def test_bad_polls_at_a_start_are_not_usual(bad_db, bad_polls):
    assert watched([bad_db] * bad_polls + [25] * 200, 1) == ([], pytest.approx(10, abs=0.01))
