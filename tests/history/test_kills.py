"""`forelight run` as a real process, with a real history."""

import signal

import pytest

from forelight.clock import SteadyClock
from forelight.control import open_control
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from processes import Process
from waiting import eventually


@pytest.mark.chaos
def test_kill_9_loses_no_alarm_incident_or_outage(tmp_path, history):
    lab, place = Lab.ring(clock=SteadyClock(), profile="instant"), history.settings
    with serve(lab, tmp_path, autonomy="observe", history=place) as config, open_control(config) as control:
        with Process("run", cwd=tmp_path) as loop:
            eventually(lambda: history.measurements.subjects("span_loss_db"), 90)
            lab.inject(cut := FibreCut(towards="B"))
            name = loop.wait_for("incident.opened")["subject"]
            loop.told("alarm.explained")
            eventually(control.incidents, 30)
            loop.stop(signal.SIGKILL)
        (alarm,), (outage,) = control.alarms(), control.outages()
        time_s, _ = history.measurements.readings("margin_db", alarm.alarm.subject)
        assert time_s[0] < alarm.alarm.time_s <= time_s[-1] + 0.01
        with Process("run", cwd=tmp_path) as loop:
            started_s = loop.told("loop.started")["time"]
            eventually(
                lambda: (seen := control.journal.snapshot()).time_s > started_s and seen.signals["svc-1"].alarms, 90
            )
            lab.repair(cut)
            loop.told("alarm.cleared")
            eventually(lambda: not control.outages()[0]["ongoing"], 30)
        assert not [event for event in loop.events if event["event"] in ("alarm.confirmed", "incident.opened")]
        assert [one.name for one in control.incidents()] == [name]
        assert [one["start_s"] for one in control.outages()] == [outage["start_s"]]
