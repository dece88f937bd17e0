import numpy as np
import pytest

from forelight.alarms.vibration import VibrationMonitor
from forelight.alarms.vibration_settings import VibrationSettings
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.telemetry.reading import Reading
from forelight.telemetry.stokes import StokesBlock


@pytest.fixture
def monitor():
    return VibrationMonitor(VibrationSettings(clear_after_s=30))


@pytest.fixture
def fibre():
    return SimulatedFibre("duct", seed=4)


def listen(monitor, fibres, first_s, last_s, clock_offset_s=0):
    alarms = []
    for time_s in np.arange(first_s, last_s, 0.5) + 0.5:
        alarms += monitor.observe([fibre.block_until(time_s) for fibre in fibres], time_s + clock_offset_s)
    return alarms


def stages(alarms):
    return [alarm.stage for alarm in alarms]


def test_drilling_warns_then_confirms_on_the_callers_clock(monitor, fibre):
    fibre.disturb("drilling", 3, 20)
    warning, confirmed = listen(monitor, [SimulatedFibre("calm"), fibre], 0, 12, clock_offset_s=1000)
    assert (warning.stage, confirmed.stage) == ("warning", "confirmed")
    assert (confirmed.kind, confirmed.subject) == ("vibration", "duct")
    assert (warning.time_s, confirmed.time_s) == (1005.5, 1009.5)
    assert confirmed.since_s == pytest.approx(1003, abs=0.5)
    assert monitor.levels(1012) == {"calm": "green", "duct": "red"}


def test_a_lorry_and_one_strike_raise_nothing_and_a_second_strike_warns(monitor, fibre):
    fibre.disturb("lorry", 1)
    fibre.disturb("strike", 5)
    fibre.disturb("strike", 70)
    fibre.disturb("strike", 80)
    assert listen(monitor, [fibre], 0, 79) == []
    (warning,) = listen(monitor, [fibre], 79, 90)
    assert (warning.stage, warning.details["reason"]) == ("warning", "repeated")


def test_only_a_lasting_quiet_clears(monitor, fibre):
    fibre.disturb("drilling", 1, 8)
    fibre.disturb("strike", 30)
    alarms = listen(monitor, [fibre], 0, 65)
    assert stages(alarms) == ["warning", "confirmed", "cleared"]
    assert alarms[-1].time_s == pytest.approx(60.5, abs=1)


def test_neither_darkness_nor_silence_clears(monitor, fibre):
    fibre.disturb("drilling", 1, 8)
    fibre.cut(9)
    assert stages(listen(monitor, [fibre], 0, 50)) == ["warning", "confirmed"]
    assert (monitor.level("duct", 50), monitor.level("duct", 54)) == ("dark", "silent")
    fibre.repair(60)
    fibre.skip_to(5000)
    assert listen(monitor, [fibre], 5000, 5025) == []
    assert (monitor.level("duct", 5025), monitor.stage("duct")) == ("green", "confirmed")
    assert stages(listen(monitor, [fibre], 5025, 5035)) == ["cleared"]


def test_a_sensor_is_silent_until_heard_and_while_it_repeats_itself(monitor, fibre):
    monitor.watch("duct", 0)
    assert monitor.levels(0) == {"duct": "silent"}
    fibre.disturb("drilling", 0, 2)
    block = fibre.block_until(1.5)
    assert not any(monitor.observe([block], now_s) for now_s in range(20))
    assert monitor.level("duct", 19) == "silent"


def test_an_instrument_whose_clock_restarts_is_heard_again(monitor, fibre):
    listen(monitor, [fibre], 0, 10)
    restarted = SimulatedFibre("duct", seed=9)
    restarted.disturb("drilling", 1)
    assert stages(listen(monitor, [restarted], 0, 9, clock_offset_s=20)) == ["warning", "confirmed"]
    assert monitor.observe([StokesBlock.even("duct", 0, 1, np.empty((0, 3)))], 30) == []


def poll(monitor, rates_krad_s, period_s=1.0, first_s=0.0):
    alarms = []
    for number, rate in enumerate(rates_krad_s):
        time_s = first_s + number * period_s
        reading = Reading(subject="xpdr/1", time_s=time_s, sop_rate_krad_s=rate, loss_of_signal=rate is None)
        alarms += monitor.observe_readings([reading, reading], time_s)
    return alarms


@pytest.mark.parametrize("period_s", [0.1, 1, 10])
def test_a_lasting_rise_of_sop_roc_confirms_and_a_spike_does_not(monitor, period_s):
    def lasting(rate, seconds):
        return [rate] * int(seconds / period_s)

    assert poll(monitor, [0.1] * 9 + [40] + lasting(0.1, 100), period_s) == []
    assert monitor.level("xpdr/1", 100 + 9 * period_s) == "green"
    alarms = poll(monitor, lasting(0.9, 60) + lasting(0.1, 50), period_s, first_s=100 + 10 * period_s)
    assert stages(alarms) == ["warning", "confirmed", "cleared"]


def test_sop_roc_that_flickers_by_a_digit_is_background(monitor):
    assert poll(monitor, np.random.default_rng(1).choice([0, 0.1], 600, p=[0.95, 0.05]).tolist() + [0.1] * 60) == []


def test_sop_roc_without_light_is_dark_and_clears_nothing(monitor):
    assert stages(poll(monitor, [0] * 9 + [0.3] * 9 + [None] * 60)) == ["warning", "confirmed"]
    assert monitor.level("xpdr/1", 78) == "dark"
