import json
import runpy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forelight.alarms.ageing import replay_ageing
from forelight.alarms.replay import replay
from forelight.alarms.settings import AlarmSettings
from forelight.models.ageing.days import coarser
from forelight.models.ageing.outlook import Outlook
from forelight.models.ageing.series import Series
from forelight.models.ageing.trend import trends
from forelight.network.modes import plain_limit
from forelight.telemetry.files import RecordedFiles, read_recording
from forelight.telemetry.recording import MEASURES, Recording
from manual import ROOT

DAY_S = 86_400
GENERATORS = runpy.run_path(str(ROOT / "benchmarks/outlook_generators.py"))


def through(knots, period_s=900, noise=0.05, swing=0.3):
    """Times, and readings in tenths through the (day, value) knots, with a daily swing."""
    day = np.arange(0, knots[-1][0], period_s / DAY_S)
    unrest = swing * np.sin(2 * np.pi * day) + np.random.default_rng(0).normal(0, noise, len(day))
    return (day * DAY_S).round(), (np.interp(day, *zip(*knots, strict=True)) + unrest).round(1)


def recorded(time_s, **columns):
    values = np.column_stack([columns.get(name, np.full(len(time_s), np.nan)) for name in MEASURES])
    return Recording(("rx",), plain_limit(0), np.zeros(len(time_s), np.intp), time_s, values)


def series_of(time_s, **columns):
    series = Series()
    series.take(recorded(time_s, **columns))
    return series


def outlook(time_s, **columns):
    return Outlook.of(series_of(time_s, **columns).latest(["rx"])).row(0)


def alarms(time_s, **columns):
    return list(replay_ageing(series_of(time_s, **columns), ["rx"], AlarmSettings()))


@pytest.mark.parametrize("variant", ["plain", "no wander", "small steps", "long gaps"])
def test_the_days_left_and_their_range_hold_through_swings_gaps_and_steps(variant):
    margins_db, truth = GENERATORS["plain"](np.random.default_rng(11), 500, **GENERATORS["VARIANTS"][variant])
    found, ages = trends(coarser(margins_db, 8)), np.isfinite(truth)
    assert np.abs(found["days_left"].clip(max=730)[ages] / truth[ages] - 1).mean() < 0.15
    assert 0.85 <= ((found["days_low"] <= truth) & (truth <= found["days_high"]))[ages].mean() <= 0.95
    assert np.isfinite(found["days_left"][~ages]).mean() < 0.02


@pytest.mark.parametrize(
    ("knots", "days_left", "steps"),
    [
        ([(0, 4), (56, 2)], 56, 0),
        ([(0, 5), (28, 4), (28.01, 3), (56, 2)], 56, 1),
        ([(0, 3), (42, 1.5), (42.01, 2.5), (56, 2)], 56, 1),
        ([(0, 4), (35, 4), (56, 2)], 21, 0),
        ([(0, 3), (130, 3), (200, 1)], 35, 0),
        ([(day, 5 - 4 * (day / 70) ** 2) for day in range(57)], 22, 0),
    ],
    ids=["line", "step down", "step up", "late onset", "long past", "curve"],
)
def test_courses(knots, days_left, steps):
    time_s, margin_db = through(knots)
    row = outlook(time_s, osnr_db=margin_db)
    assert (row["state"], row["steps"], row["days_left"]) == ("ageing", steps, pytest.approx(days_left, rel=0.1))
    assert row["swing_db"] == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("period_s", [60, 3600, 6 * 3600, DAY_S])
def test_any_period_gives_the_same_outlook(period_s):
    time_s, margin_db = through([(0, 4), (56, 2)], period_s)
    row = outlook(time_s, osnr_db=margin_db)
    assert (row["db_per_month"], row["days_left"]) == pytest.approx((1.087, 56), rel=0.06)


def test_clean_tenths_and_a_long_flight_of_steps_are_ageing():
    time_s, margin_db = through([(0, 4), (56, 2)], noise=0, swing=0)
    for readings_db in (margin_db, (margin_db * 5).round() / 5):
        assert outlook(time_s, osnr_db=readings_db)["days_left"] == pytest.approx(56, rel=0.1)


def test_planned_steps_weekends_spikes_and_darkness_are_no_ageing():
    time_s, margin_db = through([(0, 5), (14, 5), (14.01, 4), (30, 4), (33, 3), (45, 3), (45.01, 2.5), (56, 2.5)])
    margin_db += 0.4 * (time_s // DAY_S % 7 >= 5)
    margin_db[::211] -= 2
    margin_db[(time_s >= 30 * DAY_S) & (time_s <= 33 * DAY_S)] = 0
    row = outlook(time_s, osnr_db=margin_db)
    assert (row["state"], row["days_left"], row["days_low"], row["days_high"]) == ("level", None, None, None)
    assert alarms(time_s, osnr_db=margin_db) == []


@pytest.mark.parametrize(("days", "level_db", "state"), [(2, 3, "too-short"), (6, 3, "unsure"), (6, -1, "spent")])
def test_a_short_past_is_no_all_clear(days, level_db, state):
    time_s, margin_db = through([(0, level_db), (days, level_db)])
    assert outlook(time_s, osnr_db=margin_db)["state"] == state


def test_a_laser_ends_at_half_as_much_current_again():
    time_s, current_ma = through([(0, 40), (100, 52)])
    row = outlook(time_s, laser_current_ma=current_ma)
    assert (row["state"], row["laser_state"]) == ("too-short", "ageing")
    assert (row["laser_percent_per_month"], row["laser_days_left"]) == pytest.approx((9.1, 67), rel=0.03)
    time_s, current_ma = through([(0, 40), (20, 50)])
    (alarm,) = alarms(time_s, laser_current_ma=current_ma)
    assert 20 < alarm.details["laser_days_left"] < 45


@given(st.lists(st.tuples(st.integers(0, 119), st.floats(-100, 100, width=32)), max_size=40), st.booleans())
def test_any_bins_give_an_ordered_range(points, is_filled):
    bins = np.full((1, 120), 3 if is_filled else np.nan, np.float32)
    for place, value in points:
        bins[0, place] = value
    with np.errstate(all="raise", under="ignore"):
        (found,) = trends(bins)
    assert 0 <= found["days_low"] <= found["days_left"] <= found["days_high"]
    assert np.isfinite(found["level"]) == (found["days_read"] > 0)


def test_the_alarm_comes_once_weeks_ahead_and_clears_a_week_after_the_repair():
    time_s, margin_db = through([(0, 2.5), (50, 0.5), (50.01, 4), (80, 4)], period_s=3600)
    raised, cleared = alarms(time_s, osnr_db=margin_db)
    assert (raised.stage, raised.kind, cleared.stage) == ("confirmed", "ageing", "cleared")
    assert raised.time_s / DAY_S + raised.details["days_left"] == pytest.approx(62.5, rel=0.15)
    assert raised.details["days_left"] > 35
    assert cleared.time_s / DAY_S >= 57


def test_replay_raises_it_for_a_slide_of_four_days():
    time_s, margin_db = through([(0, 5), (20, 5), (24, 0.5)])
    (alarm,) = [one for one in replay(recorded(time_s, osnr_db=margin_db)) if one.kind == "ageing"]
    assert (alarm.subject, alarm.time_s) == ("rx", pytest.approx(22 * DAY_S, abs=DAY_S / 2))


@pytest.mark.parametrize("file", ["alibaba/performance_elec.csv.xz", "santanna/HardFailure_dataset.csv.xz"])
def test_measured_series_do_not_age(reference, file):
    series = Series()
    series.take(recording := read_recording(reference / "data" / file, plain_limit(10)))
    assert list(replay_ageing(series, recording.names, AlarmSettings())) == []
    assert {row["days_left"] for row in Outlook.of(series.latest(recording.names)).rows()} == {None}


@pytest.fixture
def table():
    courses = {"level": [(0, 20), (56, 20)], "slow": [(0, 20), (56, 18)], "fast": [(0, 20), (56, 16)]}
    columns = {name: dict(zip(("time", "osnr_db"), through(knots), strict=True)) for name, knots in courses.items()}
    return pd.concat(pd.DataFrame(each).assign(lightpath=name) for name, each in columns.items())


def test_the_command_prints_the_worst_first(forelight, table, tmp_path):
    table.to_csv(tmp_path / "file.csv", index=False)
    rows = list(map(json.loads, forelight("outlook", tmp_path / "file.csv", "--json").stdout.splitlines()))
    assert [(row["lightpath"], row["days_left"]) for row in rows] == [
        ("fast", pytest.approx(14, rel=0.03)),
        ("slow", pytest.approx(84, rel=0.03)),
        ("level", None),
    ]
    table[table.time < DAY_S].to_csv(tmp_path / "file.csv", index=False)
    assert "at least 3 days" in forelight("outlook", tmp_path / "file.csv", code=2).stderr


def test_days_count_from_the_end_of_the_file_unless_a_lightpath_stopped_long_before(table, tmp_path):
    last_day = table.lightpath.map({"level": 56, "slow": 30, "fast": 50})
    table[table.time < last_day * DAY_S].sample(frac=1, random_state=0).to_csv(tmp_path / "file.csv", index=False)
    series, names = Series.read(RecordedFiles(tmp_path / "file.csv"))
    rows = {
        row["lightpath"]: (row["time"] / DAY_S, row["days_left"]) for row in Outlook.of(series.latest(names)).rows()
    }
    assert rows["fast"] == pytest.approx((56, 14), rel=0.03)
    assert rows["slow"] == pytest.approx((30, 110), rel=0.05)
