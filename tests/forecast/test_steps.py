"""A sudden loss that stays above the limit is reported, and never extrapolated."""

import numpy as np
import pytest

from forecast.stepping import MODE, brink_record, recording_of, step_record
from forelight.alarms.replay import replay
from forelight.alarms.settings import AlarmSettings
from forelight.models.forecast.faults import FAULTS
from forelight.models.forecast.offline import forecast


def margin(knots, period_s=1.0, **columns):
    time_s = np.arange(0, knots[-1][0], period_s)
    noise_db = np.random.default_rng(0).normal(0, 0.06, len(time_s))
    osnr_db = MODE.osnr_limit_db + np.interp(time_s, *zip(*knots, strict=True)) + noise_db
    return recording_of([(time_s, {"osnr_db": osnr_db} | {name: of(time_s) for name, of in columns.items()})])


def dips(starts_s, length_s, low_db=3):
    edges = [(-0.01, 10), (0, low_db), (length_s - 0.01, low_db), (length_s, 10)]
    return [
        (0, 10),
        *((start + at, db) for start in starts_s for at, db in edges),
        (starts_s[-1] + 3 * length_s + 60, 10),
    ]


def raised(recording, settings=None):
    return [alarm for alarm in replay(recording, settings=settings, reasons=False) if alarm.stage != "cleared"]


def kinds(alarms):
    return [alarm.kind for alarm in alarms]


def test_steps_of_any_size_length_and_period_give_one_degradation():
    record = step_record(200, seed=11)
    assert record["one_degradation"] >= 194
    assert (record["warned"] <= 2, record["confirmed"]) == (True, 0)


def test_a_step_to_the_brink_is_never_forecast_to_fail():
    assert brink_record(100, seed=12)["warned"] == 0


@pytest.mark.parametrize(
    ("period_s", "length_s", "every_s"), [(3.2, 58, 300), (1, 32, 70), (0.2, 32, 40), (10, 30, 300), (60, 240, 420)]
)
def test_repeats_are_each_reported_and_counted(period_s, length_s, every_s):
    alarms = raised(margin(dips(40 * max(period_s, 1) + every_s * np.arange(8), length_s), period_s))
    assert kinds(alarms) == ["degradation"] * 8
    assert [alarm.details.get("repeats", 0) for alarm in alarms] == list(range(8))
    assert [alarm.details["step_db"] for alarm in alarms] == pytest.approx([7] * 8, abs=0.4)
    assert alarms[-1].details["every_s"] == pytest.approx(every_s, abs=period_s)


@pytest.mark.parametrize("period_s", [0.2, 1, 5])
def test_a_step_must_last_as_long_as_any_degradation(period_s):
    recording = margin(dips([200], 20), period_s)
    assert raised(recording) == []
    assert kinds(raised(recording, AlarmSettings(degradation_s=15))) == ["degradation"]


def test_a_step_on_a_step_is_reported_too_and_another_size_is_no_repeat():
    alarms = raised(margin([(0, 12), (100, 12), (101, 9), (300, 9), (301, 2), (500, 2)]))
    assert kinds(alarms) == ["degradation"] * 2
    assert [alarm.details["step_db"] for alarm in alarms] == pytest.approx([3, 7], abs=0.3)
    assert "repeats" not in alarms[1].details


def test_a_step_after_a_fall_that_levelled_off_is_not_extrapolated():
    alarms = raised(margin([(0, 12), (100, 12), (400, 8), (1000, 8), (1001, 0.4), (1300, 0.4)]))
    assert kinds(alarm for alarm in alarms if alarm.time_s > 1000) == ["degradation"]


def test_small_steps_after_a_large_one_are_no_fall():
    knots = [(0, 10), (100, 10), (101, 4), (120, 4), (121, 2.4), (140, 2.4), (141, 0.8), (400, 0.8)]
    assert kinds(raised(margin(knots))) == ["degradation"]


@pytest.mark.parametrize("period_s", [0.2, 1, 5])
def test_a_fall_after_a_step_is_still_confirmed_ahead(period_s):
    alarms = raised(margin([(0, 10), (200, 10), (201, 5), (400, 5), (900, 0)], period_s))
    assert kinds(alarms) == ["degradation", "failure-forecast", "failure-forecast"]
    assert 400 < alarms[1].time_s < alarms[2].time_s < 900 - 30


@pytest.mark.parametrize("spike_db", [-4, 4])
def test_a_spike_on_a_fall_is_no_step(spike_db):
    spike = [(480, 2), (480.1, 2 + spike_db), (483, 2 + spike_db), (483.1, 1.95)]
    alarms = raised(margin([(0, 8), (120, 8), *spike, (600, 0)]))
    assert kinds(alarms) == ["failure-forecast"] * 2
    assert alarms[1].time_s < 600 - 30


@pytest.mark.parametrize("period_s", [1, 5])
def test_a_lurch_late_in_a_fall_does_not_hold_back_its_confirmation(period_s):
    alarms = raised(margin([(0, 8), (400, 8), (880, 3.2), (880.1, 1.1), (990, 0)], period_s))
    assert kinds(alarms) == ["failure-forecast"] * 2
    assert alarms[1].time_s < 990 - 30


@pytest.mark.parametrize("lasts_s", [120, 150, 200])
def test_at_slow_polls_a_fast_fall_warns_though_it_looks_like_steps(lasts_s):
    alarms = raised(margin([(0, 10), (300, 10), (300 + lasts_s, 0)], 10))
    assert next(alarm.time_s for alarm in alarms if alarm.stage == "warning") <= 300 + lasts_s - 40


def test_a_step_does_not_hide_an_ageing_laser():
    knots = [(0, 10), (100, 10), (101, 6), (900, 6)]
    alarms = raised(margin(knots, laser_current_ma=lambda time_s: 80 + 40 * np.maximum(time_s - 300, 0) / 600))
    assert kinds(alarms)[:2] == ["degradation", "failure-forecast"]


def test_the_model_itself_sees_no_failure_near_after_a_step():
    recording = margin(dips(200 + 300 * np.arange(6), 60), 3)
    assert forecast(recording)[:, 0].min() > 300


def test_harmless_falls_swing_and_wander_too():
    random, progress = np.random.default_rng(1), np.linspace(0, 0.9, 500)
    turns = [np.count_nonzero(np.diff(FAULTS["plateau"](random, progress, 10).loss_db) < 0) for _ in range(300)]
    assert 0.25 < np.mean(np.array(turns) > 20) < 0.5
