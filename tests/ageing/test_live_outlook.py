import io
import json
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from forelight.cli import app
from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab
from forelight.errors import InputError
from forelight.history.entries import fibre
from forelight.models.ageing.sharing import Routed, places
from forelight.playbooks.schema import When
from forelight.web.metrics import Metrics
from rings import Ring, service

DAY_S = 86_400
NOW_S = 1_800_000_000
A_END, Z_END = "XPDR-A/XPDR1-NETWORK1", "XPDR-B/XPDR1-NETWORK1"


def past(first, last, now_s=NOW_S):
    """Eight weeks of a straight line, with a daily swing and noise."""
    time_s = np.arange(now_s - 56 * DAY_S, now_s, 900.0)
    unrest = 0.2 * np.sin(2 * np.pi * time_s / DAY_S) + np.random.default_rng(0).normal(0, 0.05, len(time_s))
    return time_s, np.linspace(first, last, len(time_s)) + unrest


def ring(*services):
    return Ring(lab=Lab.ring(3, services or None, clock=VirtualClock(NOW_S)), warm_up_s=0, poll_period_s=30)


def ageing(net, stage="confirmed"):
    return net.seen(f"alarm.{stage}", kind="ageing")


def test_the_alarm_comes_once_names_the_span_and_moves_nothing():
    with ring(service(), service("level", a="A", z="C")) as net:
        add = net.control.history.measurements.add_past
        add("margin_db", Z_END, *past(6, 2))
        add("margin_db", "XPDR-C/XPDR1-NETWORK1", *past(6, 6))
        add("laser_current_ma", Z_END, *past(80, 90))
        add("span_loss_db", fibre("A-B/2", "ROADM-B"), *past(16, 18))
        add("span_loss_db", fibre("A-B/1", "ILA-A-B-1"), *past(16, 16))
        net.run_for(70)
        (alarm,), found = ageing(net), net.control.outlook()
        assert (alarm["subject"], alarm["service"], alarm["place"]) == (Z_END, "svc-1", ["A-B/2"])
        assert alarm["days_left"] == pytest.approx(28, rel=0.05)
        assert [(row["lightpath"], row["state"]) for row in found["lightpaths"]] == [
            ("svc-1", "ageing"),
            ("level", "level"),
        ]
        assert found["lightpaths"][0]["laser_days_left"] == pytest.approx(168, rel=0.05)
        span = found["spans"][0]
        assert (span["span"], span["lightpaths"], span["days_left"]) == ("A-B/2", ["svc-1"], pytest.approx(28, rel=0.1))
        assert "seems to be on A-B/2" in net.control.alarm("svc-1").summary()["reason"]

        net.restart(after_s=5)
        net.run_for(70)
        assert (len(ageing(net)), net.writes, list(net.control.incidents())) == (1, 0, [])
        metrics = Metrics([])
        metrics.loop = net.loop
        assert b'forelight_alarms_standing{kind="ageing",stage="confirmed"} 1' in metrics.text()
        assert b'forelight_service_alarm{kind="ageing",service="svc-1",stage="confirmed"} 1' in metrics.text()
        assert b'forelight_lightpath_days_left{lightpath="svc-1"} 2' in metrics.text()


def test_the_past_of_another_route_does_not_count():
    with ring(service(ports=1)) as net:
        net.control.history.measurements.add_past("margin_db", Z_END, *past(6, 2))
        net.run_for(200)
        assert net.reroute(accept_outage=True).status.phase == "completed"
        net.run_for(200)
        net.restart(after_s=5)
        net.run_for(70)
        assert [alarm["reason"] for alarm in ageing(net, "cleared")] == ["the path is no longer in use"]
        assert (len(ageing(net)), net.control.outlook()["lightpaths"][0]["state"]) == (1, "too-short")


def test_without_a_rising_span_the_place_is_the_link_that_only_ageing_paths_share():
    paths = [
        Routed(("a", "b", "c"), 1, True),
        Routed(("b", "c"), 1, True),
        Routed(("c",), 0, False),
        Routed(("d",), 1, True),
    ]
    assert places(paths, {}) == [["b"], ["b"], [], []]
    assert places(paths, {"a/1": 0.1, "d/1": 0.4, "d/2": 0.6}) == [["b"], ["b"], [], ["d/2"]]


def test_no_rule_can_wait_for_it():
    with pytest.raises(ValueError, match="only notifies"):
        When(kind="ageing")


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    device = {"name": "edge", "role": "transponder", "host": "edge.invalid"}
    receivers = [{"name": name, "device": "edge", "port": port, "mode": "100G-SC"} for name, port in ("a1", "b2")]
    (tmp_path / "forelight.yaml").write_text(json.dumps({"devices": [device], "receivers": receivers}))

    def run(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    return run


def test_a_recording_is_imported_judged_and_shown(command, tmp_path):
    time_s, osnr_db = past(23, 19, time.time() // 900 * 900)
    table = pd.DataFrame({"time": time_s, "osnr_db": osnr_db.round(2)})
    pd.concat(table.assign(lightpath=name) for name in ("a", "edge/2", "other")).to_csv("pm.csv", index=False)
    for _ in range(2):
        rows = list(map(json.loads, command("import-history", "pm.csv", "--json").splitlines()))
        assert [(row["receiver"], row["imported"]) for row in rows] == [("edge/1", 5376), ("edge/2", 5376), (None, 0)]
    first = json.loads(command("outlook", "--json").splitlines()[0])
    assert (first["lightpath"], first["days_left"]) == ("a", pytest.approx(28, rel=0.05))
    shown = pd.read_csv(io.StringIO(command("history", "a", "--csv")))
    np.testing.assert_allclose(shown[["time", "mean_margin_db"]], np.c_[time_s, osnr_db - 17], atol=0.011, rtol=0)
    assert "•" in command("history", "edge/2", "--days", "7", "--chart", "chart.svg")
    assert "edge/2" in (tmp_path / "chart.svg").read_text()


def test_what_cannot_be_imported_or_shown_is_refused(command):
    pd.DataFrame({"time": np.arange(100), "osnr_db": 20}).to_csv("pm.csv", index=False)
    with pytest.raises(InputError, match="no service, receiver or device/port"):
        command("import-history", "pm.csv")
    with pytest.raises(InputError, match="not dated within the last 400 days"):
        command("import-history", "pm.csv", "--as", "a")
    with pytest.raises(InputError, match="no service or receiver"):
        command("history", "nobody")
