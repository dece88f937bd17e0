import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import legfit

from forelight.alarms.replay import replay
from forelight.errors import InputError
from forelight.models.forecast.course import courses
from forelight.models.forecast.examples import AT_LEAST, truth
from forelight.models.forecast.offline import forecast, forecast_table, recorded_levels, states_of
from forelight.network.modes import Mode
from forelight.telemetry.files import choose_mode, read_recording


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "file.csv").write_text(text)
        return read_recording(tmp_path / "file.csv", **options)

    return read


def drift(count=300):
    time_s = np.arange(count)
    return pd.DataFrame(
        {"time": time_s, "osnr_db": (23 - np.maximum(time_s - 50, 0) / 25 + np.sin(time_s**2.0) / 20).round(3)}
    )


def test_output_is_in_input_order_and_uses_no_later_row(read):
    table = pd.concat([drift().assign(lightpath=name) for name in "ab"]).sample(frac=1, random_state=0)
    whole = pd.DataFrame(forecast_table(read(table.to_csv(index=False))))
    assert whole[["lightpath", "time"]].values.tolist() == table[["lightpath", "time"]].values.tolist()
    early = forecast(read(drift(200).to_csv(index=False)))
    np.testing.assert_allclose(whole.query("lightpath == 'b'").sort_values("time").iloc[:200, 2:], early, atol=0.2)
    assert early[-1, 1] <= early[-1, 0] == pytest.approx(51, abs=8)


def test_coarse_stamps_are_spread_and_doubled_rows_do_not_count(read):
    fine = forecast(read(drift().to_csv(index=False)))
    coarse = forecast(read(drift().assign(time=lambda table: table.time // 10 * 10).to_csv(index=False)))
    assert coarse[200, 0] == pytest.approx(fine[200, 0], abs=5)
    doubled = forecast(read(drift().loc[np.arange(300).repeat(2)].to_csv(index=False)))
    np.testing.assert_allclose(doubled[1::2], fine, rtol=1e-3)


def test_truth_is_the_lasting_crossing(read):
    table = drift()
    table.loc[100:103, "osnr_db"] = 9
    assert truth(read(table.to_csv(index=False)))[0][0] == pytest.approx(250, abs=2)
    assert (truth(read(drift(200).to_csv(index=False)))[1] == AT_LEAST).all()
    assert np.isinf(truth(read(drift(50).to_csv(index=False)))[0]).all()


def test_a_recording_that_stops_at_its_failure_may_end_just_above_the_limit(read):
    table = drift(249)
    assert table.osnr_db.min() > 15
    ttf_s, knowledge = truth(read(table.to_csv(index=False)))
    assert (ttf_s[0], AT_LEAST in knowledge) == (pytest.approx(249, abs=1), False)


def test_a_capped_truth_is_read_from_later_rows(read):
    failing = drift().assign(id="a", ttf_s=lambda table: (250 - table.time).clip(0, 100))
    table = pd.concat([drift(50).assign(id="0", ttf_s=100), failing])
    ttf_s, _ = truth(read(table.to_csv(index=False), truth=True))
    assert ttf_s.tolist() == [np.inf] * 50 + (250 - failing.time).clip(0).tolist()


def test_the_course_of_a_fall_is_the_polynomial_through_it(read):
    recording = read(drift(256).to_csv(index=False))
    time_s, levels, _ = recorded_levels(recording)
    *_, (_, states) = states_of(recording.path, time_s, levels)
    lengths, terms = courses(states[-1:])
    assert 190 < lengths[0, 2] < 210
    for length, found in zip(lengths[0, :3].astype(int), terms[0], strict=False):
        np.testing.assert_allclose(found, legfit(np.linspace(-1, 1, length), levels[-length:, 0], 6), atol=0.04)


def test_a_ghosh_adhya_file(read):
    header = '"Time stamp" "LP length (km)" "Laser current (mA)" "LP power (dBm)" "OSNR (dB)" "BER (dB)" "Failure type"'
    rows = [f"{step} 800 {40 + step * (kind == 1)} -2 22 -60 {kind}" for kind in range(4) for step in range(1, 41)]
    recording = read("\n".join(["Failure type: 0 none, 1 ECL, 2 EDFA, 3 NLI", header, *rows]), truth=True)
    assert recording.faults == ("healthy", "laser", "amplifier", "nonlinear")
    assert recording.time_s[:2].tolist() == [600, 1200]
    assert recording.values[0, 1] == pytest.approx(1e-6)
    assert np.isfinite(truth(recording)[0][recording.bounds[:-1]]).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,snr\n0,1\n", "--map osnr_db=HEADER"),
        ("time,ber\n0,1e-3\n1,-5\n", "line 3.*no bit error ratio"),
        ("time,osnr\n0,\n1,\n", "no readings"),
        ("time,id,osnr\n0,a,20\n1,,20\n", "line 3 names no lightpath"),
        ("time,id,osnr\n1,a,20\n2,a,20\n3,Total,40\n", "line 4 is a totals row"),
    ],
)
def test_bad_files_name_their_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_modes_come_by_name_file_or_limit(tmp_path):
    (tmp_path / "mode.yaml").write_text("{name: mine, osnr_limit_db: 11}")
    modes = [choose_mode(), choose_mode("100G-SC"), choose_mode(str(tmp_path / "mode.yaml")), choose_mode(None, 9)]
    assert [mode.osnr_limit_db for mode in modes] == [15, 17, 11, 9]
    with pytest.raises(InputError, match="not both"):
        choose_mode("100G-SC", 9)


def test_each_santanna_outage_is_confirmed_and_the_healthy_receiver_is_quiet(forelight, reference):
    result = forelight("replay", reference / "data/santanna/HardFailure_dataset.csv.xz", "--json")
    events = Counter(
        (each["subject"], each["event"], each["kind"]) for each in map(json.loads, result.stdout.splitlines())
    )
    assert events["SPO2/18/11", "alarm.confirmed", "loss-of-signal"] == 130
    assert {subject for subject, _, _ in events} == {"SPO2/18/11"}
    assert "15 dB OSNR" in result.stderr


def test_polimi_raises_nothing(reference):
    recording = read_recording(reference / "data/polimi/A_lpth_2_1.dat.xz")
    assert (len(recording), replay(recording)) == (21_600, [])


@pytest.mark.parametrize("statistic", ["avg", "max"])
def test_no_alibaba_receiver_is_forecast_to_fail(reference, read, statistic):
    folder, receivers = reference / "data/alibaba", 0
    table = pd.read_csv(folder / "performance_elec.csv.xz").query("stats_type == @statistic")
    table = table.assign(lightpath=table.device_name + table.logical_name, ber=table.value)
    for entry in json.loads(re.sub(r"(\d+G)", r'"\1"', (folder / "ber-osnr.json").read_text()))["ber-margin-map"]:
        line = entry["transceiver-line-set"][0]
        curve = [(point["gosnr"], point["pre-fec-ber"]) for point in line["gosnr-map"]]
        mode = Mode(name=entry["id"], osnr_limit_db=line["osnr-limit-measured"], curve=curve)
        recording = read(table[table.pn == mode.name][["time", "lightpath", "ber"]].to_csv(index=False), mode=mode)
        receivers += len(recording.names)
        assert {alarm.kind for alarm in replay(recording) if alarm.stage == "confirmed"} <= {"degradation"}
        assert np.isinf(forecast(recording)[:, 0]).all()
    assert receivers == 50


def test_a_stokes_file_replays_as_vibration(forelight, tmp_path):
    time_s = np.arange(0, 14, 0.001)
    angle = (time_s > 3) * 0.5 * np.sin(2 * np.pi * 12 * time_s)
    pd.DataFrame({"time": time_s, "s1": np.cos(angle), "s2": np.sin(angle), "s3": 0}).to_csv(
        tmp_path / "sop.csv", index=False
    )
    events = map(json.loads, forelight("replay", tmp_path / "sop.csv", "--json").stdout.splitlines())
    assert [(each["event"], each["kind"]) for each in events] == [
        ("alarm.warning", "vibration"),
        ("alarm.confirmed", "vibration"),
    ]
