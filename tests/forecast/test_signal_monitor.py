from dataclasses import replace

import numpy as np
import pytest

from forelight.alarms.replay import replay
from forelight.alarms.signal import AlarmSettings, Evidence, SignalMonitor, draw_text, explain, margin_db, save_figure
from forelight.models.forecast.model import open_model
from forelight.models.forecast.offline import forecast
from forelight.models.forecast.shapley import expected_log_s
from forelight.models.forecast.simulation import Population, simulate
from forelight.network.modes import BUILT_IN_MODES, plain_limit
from forelight.telemetry.reading import Reading
from forelight.telemetry.recording import MEASURES

MODE = BUILT_IN_MODES["100G-oFEC"]


def readings(knots, period_s=1.0, shows="osnr", noise_db=0.06):
    """A margin through the (seconds, dB) knots."""
    time_s = np.arange(0, knots[-1][0], period_s)
    noise = np.random.default_rng(0).normal(0, noise_db, len(time_s))
    osnr_db = MODE.osnr_limit_db + np.interp(time_s, *zip(*knots, strict=True)) + noise
    ber = MODE.ber_from_osnr_db(osnr_db)
    columns = {
        "osnr": lambda row: {"osnr_db": osnr_db[row]},
        "ber": lambda row: {"pre_fec_ber": ber[row]},
        "nonlinear": lambda row: {"pre_fec_ber": ber[row], "osnr_db": osnr_db[0] + 1},
    }
    return [Reading(subject="rx", time_s=at_s, **columns[shows](row)) for row, at_s in enumerate(time_s)]


def watching(horizon_s=None):
    monitor = SignalMonitor()
    monitor.watch("rx", MODE, horizon_s)
    return monitor


def times(alarms):
    return {(alarm.stage, alarm.kind): alarm.time_s for alarm in reversed(alarms)}


@pytest.mark.parametrize("shows", ["osnr", "ber", "nonlinear"])
def test_a_drift_is_warned_of_then_confirmed_and_nothing_clears(shows):
    seen = times(watching(110).observe(readings([(0, 8), (40, 8), (265, -1)], shows=shows)).alarms)
    assert len(seen) == 3
    assert 40 < seen["warning", "failure-forecast"] < 240 - 100
    assert 240 - 100 < seen["confirmed", "failure-forecast"] < 240 - 30
    assert 240 < seen["confirmed", "below-limit"] < 255


@pytest.mark.parametrize("period_s", [0.1, 1, 10])
def test_a_twenty_minute_drift_leaves_time_to_light_a_field_standby(period_s):
    seen = times(watching(400).observe(readings([(0, 8), (300, 8), (1500, 0)], period_s)).alarms)
    assert 400 <= 1500 - seen["warning", "failure-forecast"] < 1000
    assert 30 <= 1500 - seen["confirmed", "failure-forecast"] < 200


def with_power(lit, db_a_db):
    """The power falls with the OSNR, as when a span loses light."""
    for reading in lit:
        reading.rx_power_dbm = -10 + db_a_db * (reading.osnr_db - lit[0].osnr_db)
    return lit


@pytest.mark.parametrize("db_a_db", [0, 0.5, 1])
@pytest.mark.parametrize(("fall_s", "lead_s"), [(80, 10), (160, 28), (600, 30)])
def test_a_fall_is_confirmed_whatever_the_power_does(db_a_db, fall_s, lead_s):
    lit = with_power(readings([(0, 10.5), (30, 10.5), (30 + fall_s, 0)]), db_a_db)
    assert 30 + fall_s - times(watching().observe(lit).alarms)["confirmed", "failure-forecast"] >= lead_s


def doubting():
    """Its model sees no failure in anything."""
    model = open_model(None)
    biases = (*model.biases[:-1], model.biases[-1] - np.array([1000, 0, 0, 0], np.float32))
    monitor = SignalMonitor(model=replace(model, biases=biases))
    monitor.watch("rx", MODE)
    return monitor


@pytest.mark.parametrize(("period_s", "fall_s", "lead_s"), [(0.1, 160, 20), (1, 160, 20), (1, 900, 20), (5, 400, 20)])
def test_a_steady_fall_that_runs_out_is_confirmed_against_the_model(period_s, fall_s, lead_s):
    alarms = doubting().observe(readings([(0, 10), (100, 10), (100 + fall_s, 0)], period_s)).alarms
    assert lead_s <= 100 + fall_s - times(alarms)["confirmed", "failure-forecast"] <= 45


@pytest.mark.parametrize("period_s", [0.1, 1, 5, 60])
@pytest.mark.parametrize(("over_s", "left_db"), [(0.01, 0.5), (0.01, 1.5), (10, 1), (60, 2.5), (150, 2.5), (900, 1.5)])
def test_a_step_or_a_fall_that_stops_is_not_confirmed_against_the_model(period_s, over_s, left_db):
    start_s = 40 * max(period_s, 1)
    knots = [(0, 10), (start_s, 10), (start_s + over_s, left_db), (3 * start_s + over_s, left_db)]
    assert ("confirmed", "failure-forecast") not in times(doubting().observe(readings(knots, period_s)).alarms)


def test_a_steady_fall_is_warned_of_by_its_trend_while_the_model_still_doubts():
    monitor = SignalMonitor(AlarmSettings(warning_chance=0.9999))
    monitor.watch("rx", MODE, 360)
    alarms = monitor.observe(readings([(0, 8), (100, 8), (300, 4.8)])).alarms
    assert [alarm.stage for alarm in alarms] == ["warning"]
    assert 600 - alarms[0].time_s > 320
    doubted = monitor.evidence("rx").model_copy(update={"ttf_s": None})
    assert explain(doubted).sentence.endswith("unless it levels off, it runs out in 5 min.")


def test_the_warning_of_a_fall_clears_once_it_has_levelled_off():
    monitor = watching()
    alarms = monitor.observe(readings([(0, 8), (100, 8), (300, 4), (900, 4)])).alarms
    assert [alarm.stage for alarm in alarms if alarm.kind == "failure-forecast"] == ["warning", "cleared"]
    assert explain(monitor.evidence("rx")).sentence.endswith("no failure is in sight.")


@pytest.mark.parametrize("period_s", [0.1, 1, 5])
@pytest.mark.parametrize("over_s", [1, 5, 15])
def test_a_quick_shift_lights_no_standby(period_s, over_s):
    alarms = watching(400).observe(readings([(0, 6), (200, 6), (200 + over_s, 4), (600, 4)], period_s)).alarms
    assert {alarm.kind for alarm in alarms} <= {"degradation"}


def test_hourly_readings_are_forecast_in_seconds():
    monitor = watching()
    monitor.observe(readings([(0, 8), (200 * 3600, 8), (350 * 3600, 2)], 3600))
    assert monitor.outlook("rx").ttf_s == pytest.approx(50 * 3600, rel=0.25)


@pytest.mark.parametrize("period_s", [0.1, 1, 3.3])
@pytest.mark.parametrize(("depth_db", "length_s"), [(3, 5), (7, 3), (12, 1), (12, 5)])
def test_spikes_raise_nothing(period_s, depth_db, length_s):
    spike = [(0, 8), (0.01, 8 - depth_db), (length_s, 8 - depth_db), (length_s + 0.01, 8)]
    knots = [(0, 8), *((start + at_s, level) for start in range(40, 200, 20) for at_s, level in spike), (220, 8)]
    assert watching().observe(readings(knots, period_s)).alarms == []


def test_no_failure_is_in_sight_on_quiet_lightpaths():
    quiet = Population({"healthy": 1}, ("osnr",), wander_db=(0.001, 0.01), spikes_an_hour=(0.01, 0.1))
    assert np.isinf(forecast(simulate(quiet, 20))[:, 0]).mean() > 0.95


def test_a_low_but_steady_margin_raises_nothing():
    assert watching().observe(readings([(0, 0.8), (3000, 0.8)])).alarms == []


@pytest.mark.parametrize("over_s", [1, 10, 60])
def test_a_drop_that_levels_off_is_a_degradation(over_s):
    knots = [(0, 8), (40, 8), (40 + over_s, 4), (400, 4), (401, 8), (450, 8)]
    seen = times(watching().observe(readings(knots)).alarms)
    assert ("confirmed", "failure-forecast") not in seen
    assert 70 <= seen["confirmed", "degradation"] < 250
    assert seen["cleared", "degradation"] > 400


def test_a_step_is_below_the_limit_and_never_a_forecast():
    assert list(times(watching().observe(readings([(0, 8), (99, 8), (100, -2), (200, -2)])).alarms)) == [
        ("confirmed", "below-limit")
    ]


def test_an_ageing_laser_is_confirmed_from_its_current_alone():
    flat = readings([(0, 8), (220, 8)])
    for reading in flat:
        reading.laser_current_ma = 80 * (1 + 0.5 * max(reading.time_s - 40, 0) / 180)
    monitor = watching(110)
    assert 100 < times(monitor.observe(flat).alarms)["confirmed", "failure-forecast"] <= 220 - 30
    assert "laser" in explain(monitor.evidence("rx")).sentence


@pytest.mark.parametrize("dark", [{"loss_of_signal": True}, {"osnr_db": 0, "pre_fec_ber": 0}, {"rx_power_dbm": -40}])
def test_loss_of_signal_passes_at_once_and_is_no_point_on_the_trend(dark):
    monitor, lit = watching(), readings([(0, 8), (100, 8)])
    monitor.observe(lit[:60])
    assert times(monitor.observe([Reading(subject="rx", time_s=59, **dark)]).alarms) == {
        ("confirmed", "loss-of-signal"): 59
    }
    assert monitor.outlook("rx").ttf_s == 0
    assert explain(monitor.evidence("rx")).sentence == "The receiver sees no light."
    assert times(monitor.observe(lit[70:]).alarms) == {("cleared", "loss-of-signal"): 70}
    assert monitor.outlook("rx").ttf_s == np.inf


def test_repeated_late_empty_and_unwatched_readings_do_not_count():
    monitor, lit = watching(), readings([(0, 8), (100, 8)])
    monitor.observe(lit)
    before = monitor.evidence("rx")
    for _ in range(20):
        stale = [Reading(subject="rx", time_s=at_s, osnr_db=5) for at_s in (99, 50, float("nan"))]
        others = [Reading(subject="other", time_s=200, loss_of_signal=True), Reading(subject="rx", time_s=300)]
        assert monitor.observe([*stale, *others]).alarms == []
    assert monitor.evidence("rx") == before
    assert monitor.observe([]).alarms == []


def test_watching_goes_on_after_the_clock_is_set_back():
    monitor = watching()
    monitor.observe([replace(each, time_s=each.time_s + 9000) for each in readings([(0, 8), (50, 8)])])
    alarms = [alarm for each in readings([(0, 8), (200, 0)]) for alarm in monitor.observe([each]).alarms]
    assert ("confirmed", "failure-forecast") in times(alarms)


def test_a_forgotten_subject_leaves_nothing_to_the_next():
    monitor = watching()
    monitor.observe(readings([(0, 8), (40, 8), (240, 0)]))
    monitor.forget("rx")
    monitor.watch("rx", MODE)
    assert (monitor.outlook("rx"), monitor.history("rx")) == (None, [])
    assert monitor.observe(readings([(0, 2), (100, 2)])).alarms == []


def test_evidence_that_is_built_later_is_that_of_the_moment():
    monitor, lit = watching(), readings([(0, 8), (40, 8), (240, 0)])
    monitor.observe(lit[:150])
    then, later = monitor.evidence("rx"), monitor.evidence_later("rx")
    monitor.observe(lit[150:])
    monitor.forget("rx")
    assert later() == then
    assert then.time_s == then.history[-1].time_s == 149


def test_outlooks_leave_out_subjects_without_light():
    monitor = watching()
    monitor.watch("unlit", MODE)
    monitor.observe(readings([(0, 8), (40, 8), (190, 2)]))
    assert monitor.outlooks(["unlit", "rx", "unwatched"]) == {"rx": monitor.outlook("rx")}


def test_history_is_bounded_and_in_order():
    monitor = watching()
    monitor.observe(readings([(0, 8), (9000, 8)]))
    stamps = [point.time_s for point in monitor.history("rx")]
    assert stamps == sorted(set(stamps))
    assert (len(stamps) < 400, stamps[0] < 6000, stamps[-1]) == (True, True, 8999)


def test_margin_is_the_worse_of_osnr_and_ber_where_the_mode_is_known():
    reading = Reading(subject="rx", time_s=0, osnr_db=20, pre_fec_ber=2e-2)
    assert margin_db(reading, MODE) == pytest.approx(0, abs=0.01)
    assert margin_db(reading, plain_limit(12)) == 8
    assert margin_db(Reading(subject="rx", time_s=0, osnr_db=30, pre_fec_ber=0), MODE) == 18
    assert margin_db(Reading(subject="rx", time_s=0, q_db=8.25), MODE) == pytest.approx(2, abs=0.02)
    assert margin_db(Reading(subject="rx", time_s=0, osnr_db=0), MODE) is None


def test_live_and_offline_agree():
    population = Population(
        {"drift": 1, "laser": 1, "plateau": 1}, healthy_readings=(40, 90), fault_s=(150, 250), uneven_share=0.5
    )
    recording, monitor = simulate(population, 6, seed=3), SignalMonitor()
    recording.values[5::17, 1:] = np.nan
    recording.values[100:103, 0] = 0
    for name in recording.names:
        monitor.watch(name, recording.mode)
    expected, alarms = forecast(recording), []
    for rows in np.array_split(np.argsort(recording.time_s), len(recording) // 5):
        batch = [
            Reading(
                subject=recording.names[recording.path[row]],
                time_s=recording.time_s[row],
                **dict(zip(MEASURES, recording.values[row], strict=True)),
            )
            for row in rows
        ]
        alarms += monitor.observe(batch).alarms
        np.testing.assert_allclose(monitor.outlook(batch[-1].subject)[3:6], expected[rows[-1]], rtol=2e-3)
    live, offline = (
        {(each.subject, each.time_s, each.stage, each.kind) for each in found} for found in (alarms, replay(recording))
    )
    assert live == offline
    assert len(live) > 6


def test_evidence_survives_json_and_its_shap_values_add_up(tmp_path):
    monitor = watching()
    monitor.observe(readings([(0, 8), (40, 8), (190, 2)]))
    evidence = Evidence.model_validate_json(monitor.evidence("rx").model_dump_json())
    why = explain(evidence)
    assert why.base + sum(why.contributions.values()) == pytest.approx(
        expected_log_s(open_model(None).believe(evidence.feature_row()[None]), 1)[0], abs=1e-4
    )
    assert next(iter(why.contributions.values())) < -1
    assert why.sentence.startswith("The margin has fallen from 8.0 to 2.")
    assert "long trend" in draw_text(evidence, why)
    save_figure(evidence, why, tmp_path / "why.png")
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("period_s", "days", "slide_db"), [(1, 2, 3), (30, 4, 4.5)])
def test_a_slide_of_days_is_confirmed_before_the_limit(period_s, days, slide_db):
    monitor, limit_s, alarms = watching(), days * 86_400, []
    for time_s in np.array_split(np.arange(0, limit_s, period_s), 90):
        osnr_db = (MODE.osnr_limit_db + slide_db * (1 - time_s / limit_s)).round(1)
        batch = [Reading(subject="rx", time_s=at_s, osnr_db=db) for at_s, db in zip(time_s, osnr_db, strict=True)]
        alarms += monitor.observe(batch).alarms
    assert [alarm.stage for alarm in alarms if alarm.kind == "failure-forecast"] == ["warning", "confirmed"]


def test_a_quiet_path_that_is_read_hourly_has_no_time_to_failure():
    monitor = watching()
    for reading in readings([(0, 3), (200 * 3600, 3)], 3600, noise_db=0.1):
        monitor.observe([reading])
        assert monitor.outlook("rx").ttf_s == np.inf
