"""The emulator and the loop as separate processes, over SSH, driven from the command line."""

import json
import signal
from contextlib import ExitStack

import pytest

from forelight.clock import SteadyClock
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from processes import Process
from rings import DETOUR, service
from waiting import eventually

QUICK_DRIFT = "duration_s: 600\nfaults: [{kind: amplifier-drift, at_s: 10, db: 20, over_s: 150}]"


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Process(*arguments, cwd=tmp_path))


def test_run_restores_a_drifting_service(start, forelight, tmp_path):
    (tmp_path / "drift.yaml").write_text(QUICK_DRIFT)
    emulator = start("emulate", "--scenario", "drift.yaml", "--profile", "instant")
    emulator.wait_for("emulator.ready")
    loop = start("run")
    loop.wait_for("alarm.warning")
    assert loop.wait_for("restoration.completed")["method"] == "make-before-break"
    number = loop.told("alarm.explained", stage="confirmed")["alarm"]

    assert "margin has fallen" in forelight("explain", number, cwd=tmp_path).stdout
    summary, *rows = lines(forelight("report", "--json", cwd=tmp_path))
    steps = [row for row in rows if "start_ms" in row]
    assert sum(step["duration_ms"] for step in steps) == pytest.approx(summary["wall_ms"], abs=0.1)
    assert {"poll", "features", "inference", "persistence", "playbook", "route", "record", "reconcile"} < {
        step["step"] for step in steps
    }
    assert all(step["device_ms"] > 0 for step in steps if step["step"] in ("make", "settle", "switch", "break"))
    assert (loop.stop(), emulator.stop()) == (0, 0)
    assert emulator.events[-1]["route"] == ["A-C", "B-C"]
    assert emulator.events[-1]["traffic_lost_ms"] <= 50


def test_the_operators_commands_and_a_kill(start, forelight, tmp_path):
    emulator = start("emulate", "--scenario", "healthy", "--profile", "lab", "--speed", "1")
    emulator.wait_for("emulator.ready")
    assert "no loop is running" in forelight("reroute", "svc-1", cwd=tmp_path, code=1).stderr
    loop = start("run")
    loop.wait_for("loop.leading")
    assert "already running" in forelight("run", cwd=tmp_path, code=1).stderr
    assert "no service 'svc-2'" in forelight("reroute", "svc-2", cwd=tmp_path, code=2).stderr

    forelight("pause", "--reason", "testing", cwd=tmp_path)
    assert "paused by" in forelight("reroute", "svc-1", cwd=tmp_path, code=1).stderr
    forelight("resume", cwd=tmp_path)

    forelight("reroute", "svc-1", "--no-wait", cwd=tmp_path)
    loop.wait_for("restoration.phase", phase="settle")
    loop.stop(signal.SIGKILL)
    loop = start("run")
    loop.wait_for("restoration.step", step="handover")
    loop.wait_for("restoration.completed")
    row, overview = lines(forelight("status", "--json", cwd=tmp_path))
    assert (row["route"], row["at_home"], overview["running"]) == (["A-C", "B-C"], False, True)

    (reverted,) = lines(forelight("revert", "svc-1", "--json", cwd=tmp_path))
    assert (reverted["phase"], reverted["route"]) == ("completed", ["A-B"])
    assert (loop.stop(), emulator.stop()) == (0, 0)
    assert emulator.events[-1]["route"] == ["A-B"]
    assert emulator.events[-1]["traffic_lost_ms"] <= 40


def test_many_services_leave_a_cut_at_once(start, tmp_path):
    plans = [service(f"svc-{number}") for number in range(20)]
    lab = Lab.ring(3, plans, clock=SteadyClock(), profile="instant", release={"XPDR-B": "7.1", "ROADM-C": "2.2.1"})
    with serve(lab, tmp_path):
        loop = start("run")
        loop.told("loop.leading")
        eventually(lambda: all(device.requests > 5 for device in lab.devices.values()))
        lab.inject(FibreCut())
        assert len({loop.wait_for("restoration.completed")["subject"] for _ in plans}) == len(plans)
        assert loop.stop() == 0
    assert {lab.witness.route(plan.name).a_to_z for plan in plans} == {DETOUR}
    assert not {"loop.error", "restoration.rolled-back"} & {event["event"] for event in loop.events}
    assert not any(device.server.locks for device in lab.devices.values())


def test_the_drilling_demo_moves_before_the_cut(forelight):
    *events, summary = lines(forelight("demo", "--scenario", "drilling", "--speed", "4", "--json"))
    assert [event["kind"] for event in events if event["event"] == "alarm.confirmed"] == ["vibration"]
    assert summary["restorations"] == 1
    assert summary["traffic_lost_ms"] <= 50


def test_a_day_of_changes_by_hand(start, forelight, tmp_path):
    def run(*arguments, code=0):
        return forelight(*arguments, cwd=tmp_path, code=code)

    assert "no `forelight emulate` is running" in run("inject", "cease", code=1).stderr
    start("emulate", "--scenario", "healthy", "--profile", "instant").wait_for("emulator.ready")
    loop = start("run")
    loop.wait_for("loop.leading")
    assert "there are amplifier-drift" in run("inject", "earthquake", code=2).stderr
    assert "no link or span 'A-X'" in run("inject", "fibre-cut", "place=A-X", code=2).stderr
    run("inject", "shut-down")
    loop.wait_for("intervention.found", kind="shut-down")
    run("inject", "put-in-service", "service=svc-1")
    loop.wait_for("intervention.ended")
    assert lines(run("inject", "fibre-cut", "place=A-B", "--json")) == [{"number": 1, "kind": "fibre-cut"}]
    loop.wait_for("restoration.completed")
    assert lines(run("inject", "repair", "--json")) == [{"repaired": 1}]

    config = tmp_path / "forelight.yaml"
    config.write_text(config.read_text().partition("\nservices:")[0])
    assert loop.wait_for("service.removed")["paths_left"] == ["A-C > B-C"]
    assert {row["device"] for row in lines(run("retire", "svc-1", "--json"))} > {"ROADM-C", "XPDR-A"}
    run("retire", "svc-1", "--release")
    assert "keeps nothing" in run("retire", "svc-1", code=2).stderr
