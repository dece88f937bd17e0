"""`forelight playbook`."""

import json
import random

import numpy as np
import pytest

from forelight.alarms.alarm import Alarm
from forelight.emulator.faults import AmplifierDrift, Flapping
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.playbooks.schema import Playbook, load_playbook
from forelight.studies.dry_run import try_playbook
from rings import Ring

FORECAST, DARK = "failure-forecast", "loss-of-signal"


def alarm(time_s, stage, kind, subject="path"):
    return Alarm(stage=stage, kind=kind, subject=subject, time_s=time_s, since_s=time_s)


def trial(alarms, set_up_s=100, **guards):
    playbook = Playbook.model_validate(load_playbook().model_dump() | {"guards": guards})
    return try_playbook(playbook, alarms, set_up_s, 10_000, "unsure")


def done(result):
    return [(step["time"], step["event"][6:]) for step in result.steps if step["event"].startswith("would.")]


@pytest.mark.parametrize(
    ("later", "last_step", "verdict"),
    [
        ([(150, "confirmed", FORECAST), (210, "confirmed", DARK)], (150, "move"), "saved"),
        ([(60, "confirmed", DARK)], (110, "move"), "shortened"),
        ([(150, "confirmed", FORECAST), (200, "cleared", FORECAST)], (150, "move"), "needless move"),
        ([(20, "confirmed", FORECAST), (50, "cleared", FORECAST)], (350, "release"), "needless standby"),
        ([], (110, "stand-by"), "open"),
    ],
)
def test_what_follows_a_warning(later, last_step, verdict):
    result = trial([alarm(10, "warning", FORECAST), *(alarm(*one) for one in later)])
    assert (done(result)[0], done(result)[-1]) == ((10, "prepare"), last_step)
    assert [proposal.verdict for proposal in result.proposals] == [verdict]


def test_guards_hold_a_move_until_they_lift():
    cuts = [alarm(10, "confirmed", DARK, name) for name in "ab"]
    assert [one.moved_s for one in trial(cuts, max_moves_at_once=1).proposals] == [110, 210]
    assert [one.verdict for one in trial(cuts, autonomy={"a": "observe"}).proposals] == ["held", "restored"]
    window = {"start": "1970-01-01T00:00:00Z", "end": "1970-01-01T00:10:00Z"}
    assert done(trial([alarm(10, "warning", FORECAST)], maintenance=[window]))[:2] == [(10, "wait"), (600, "prepare")]
    assert done(trial(cuts[:1], maintenance=[window]))[0] == (10, "prepare")
    flaps = [alarm(at_s + 200 * up, ("confirmed", "cleared")[up], DARK) for at_s in (1, 500, 1000) for up in (0, 1)]
    assert [one.verdict for one in trial(flaps).proposals] == ["restored", "restored", "held"]


@pytest.mark.parametrize("fault", [AmplifierDrift(db=20, over_s=200), Flapping(on_s=2, off_s=500)])
def test_it_moves_when_the_real_loop_does(fault):
    with Ring(poll_period_s=2) as net:
        net.lab.inject(fault)
        status = net.finish().status
        raised = [one for one in net.events if one["event"] in ("alarm.warning", "alarm.confirmed", "alarm.cleared")]
    end = raised[0]["subject"]
    alarms = [alarm(one["time"], one["event"][6:], one["kind"]) for one in raised if one["subject"] == end]
    (proposal,) = trial(alarms, status.set_up_s).proposals
    assert (proposal.started_s, proposal.moved_s) == pytest.approx((status.started_s, status.switched_s), abs=4)


def test_a_recording_shows_what_each_playbook_would_save(forelight, tmp_path):
    noise = random.Random(0)
    rows = (f"{at_s},{24 - max(at_s - 200, 0) / 50 + noise.gauss(0, 0.05):.2f}" for at_s in range(750))
    (tmp_path / "drift.csv").write_text("\n".join(["time,osnr_db", *rows]))
    result = forelight("playbook", "test", "drift.csv", "--set-up-s", 60, "--json", cwd=tmp_path)
    *steps, proposal, total = map(json.loads, result.stdout.splitlines())
    assert [step["rule"] for step in steps if "rule" in step][:2] == ["prepare-standby", "move-before-failure"]
    assert proposal["time"] + proposal["failed_after_s"] == pytest.approx(650, abs=10)
    assert (total["failures"], total["saved"]) == (1, 1)
    (tmp_path / "mute.yaml").write_text("rules: [{name: hear, when: {kind: vibration}, do: move}]")
    result = forelight("playbook", "test", "drift.csv", "--playbook", "mute.yaml", cwd=tmp_path)
    assert " missed " in result.stdout.split("In all")[0]
    assert "no alarm matched: hear" in result.stderr


def test_stokes_samples_meet_the_configs_own_settings(forelight, tmp_path):
    fibre = SimulatedFibre("duct")
    fibre.disturb("drilling", at_s=1, duration_s=10)
    block = fibre.block_until(12)
    rows = np.column_stack([block.times_s, block.samples])
    np.savetxt(tmp_path / "duct.csv", rows, "%.5f", ",", header="time,s0,s1,s2,s3", comments="")
    (tmp_path / "forelight.yaml").write_text("network: network.json\nvibration: {confirm_after_s: 60}")
    steps = forelight("playbook", "test", "duct.csv", cwd=tmp_path).stdout
    assert "alarm.warning" in steps
    assert "alarm.confirmed" not in steps


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,s1,s2,s3\n0,1,0,0\n1,oops,0,0\n", "line 3, column 's1'"),
        ("time,osnr_db,s1,s2,s3\n0,20,1,0,0\n1,oops,1,0,0\n", "line 3, column 'osnr_db'"),
    ],
)
def test_a_bad_cell_is_named_in_either_kind_of_recording(forelight, tmp_path, text, cause):
    (tmp_path / "recording.csv").write_text(text)
    assert cause in forelight("replay", tmp_path / "recording.csv", code=2).stderr


def test_check_names_a_bad_line_and_rules_that_never_match(forelight, tmp_path):
    path = tmp_path / "playbook.yaml"
    path.write_text("rules:\n- {name: all, when: {}, do: notify}\n- {name: late, when: {kind: vibration}, do: move}\n")
    notes = forelight("playbook", "check", path, cwd=tmp_path).stderr
    assert "Rule late can never match" in notes
    assert "confirmed loss-of-signal" in notes
    path.write_text(path.read_text().replace("do: move", "do: jump"))
    assert "line 3" in forelight("playbook", "check", path, cwd=tmp_path, code=2).stderr


def test_a_rule_for_labels_meets_the_lightpath_that_has_them():
    playbook = Playbook.model_validate(
        {"rules": [{"name": "gold", "when": {"labels": {"tier": "gold"}}, "do": "move"}]}
    )
    alarms = [alarm(10, "confirmed", DARK, name) for name in ("paid", "other")]
    result = try_playbook(playbook, alarms, 100, 10_000, "unsure", {"paid": {"tier": "gold"}})
    assert [step["subject"] for step in result.steps if step["event"] == "would.move"] == ["paid"]
