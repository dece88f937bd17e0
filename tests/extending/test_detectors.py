"""Detectors as plugins, and the example one, built and found as an installed package is."""

import subprocess
import sys
from pathlib import Path

import pytest

from forelight import Alarm, InputError, Observation, Reading
from forelight.alarms.detectors import Panel
from forelight.alarms.signal import SignalMonitor
from forelight.emulator.faults import LaserAgeing
from forelight.network.modes import plain_limit
from rings import HOME, Ring

EXAMPLE = Path(__file__).parents[2] / "examples" / "bias-ceiling"


class Scripted:
    def __init__(self, *turns):
        self.turns = list(turns)

    def watch(self, *_):
        pass

    def observe(self, readings):
        stage, subject = self.turns.pop(0), readings[0].subject
        if isinstance(stage, Exception):
            raise stage
        facts = {"kind": "loss-of-signal", "time_s": 0, "since_s": 0, "details": {"service": "clashes"}}
        return Observation([Alarm(stage=stage, subject=name, **facts) for name in (subject, "unwatched") if stage])


def heard(plugin, darkness, errors=None):
    panel = Panel({"signal": SignalMonitor(), "other": plugin}, lambda *error: errors.append(error))
    panel.watch("rx", plain_limit(), None)
    readings = (
        Reading(subject="rx", time_s=at_s, osnr_db=25, loss_of_signal=dark) for at_s, dark in enumerate(darkness)
    )
    return [panel.observe([reading]).alarms for reading in readings]


def test_one_detector_cannot_clear_what_another_has_raised():
    turns = heard(Scripted("warning", None, "cleared", None), [False, True, True, False])
    assert [[alarm.stage for alarm in alarms] for alarms in turns] == [["warning"], ["confirmed"], [], ["cleared"]]
    assert turns[0][0].details == {"detector": "other"}


def test_a_broken_detector_is_reported_once_and_blinds_nothing():
    errors = []
    turns = heard(Scripted(KeyError("one"), KeyError("two")), [False, True], errors)
    assert ([alarm.kind for alarm in turns[1]], len(errors)) == (["loss-of-signal"], 1)


def test_the_example_plugin_has_a_standby_lit(tmp_path, monkeypatch):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=EXAMPLE, check=True, capture_output=True)
    monkeypatch.syspath_prepend(next(tmp_path.glob("*.whl")))
    example = {"name": "bias-ceiling", "ceiling_ma": 81}
    with Ring(detectors=["signal", example], warm_up_s=5) as net:
        fault = LaserAgeing(over_s=1, current_rise=0.02, collapse_s=1e9)
        net.lab.inject(fault)
        net.until_phase("ready", within_s=15)
        assert "ceiling is 81 mA" in net.seen("alarm.warning", detector="bias-ceiling")[0]["reason"]
        assert (net.route(), net.lost_ms()) == (HOME, 0)
    for detectors, cause in (
        ([example], "must include signal"),
        (["signal", "bias-ceiling"], "ceiling_ma"),
        (["signal", "signal"], "listed twice"),
        (["signal", "crystal-ball"], "installed detectors: bias-ceiling, signal"),
    ):
        with pytest.raises(InputError, match=cause):
            Ring(detectors=detectors)
