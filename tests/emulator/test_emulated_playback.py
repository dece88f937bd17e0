import pytest

from forelight.emulator.faults import Playback
from forelight.emulator.lab import load_scenario
from forelight.errors import InputError


def test_a_recording_becomes_the_readings_and_its_outages_are_real(bench, tmp_path):
    (tmp_path / "day.csv").write_text("time,osnr_db,laser_current_ma\n100,21.5,60\n110,0,60\n114,16,61\n120,22,62\n")
    (tmp_path / "story.yaml").write_text("duration_s: 30\nfaults: [{kind: playback, file: day.csv, at_s: 5, speed: 2}]")
    ring = bench()
    ring.lab.play(load_scenario(tmp_path / "story.yaml"))
    ring.wait(6)
    assert (ring.a.pm()["opticalSignalNoiseRatio"], ring.a.pm()["laserBiasCurrent"]) == (21.5, 60)
    ring.wait(5)
    assert ring.a.alarms() == ["lossOfSignal"]
    ring.wait(100)
    assert ring.witness.outages("svc-1") == [(10, 15)]
    assert ring.a.pm()["opticalSignalNoiseRatio"] == 22


def test_every_measured_outage_raises_loss_of_signal(bench, reference):
    ring, file = bench(), reference / "data" / "santanna" / "HardFailure_dataset.csv.xz"
    with pytest.raises(InputError, match="SPO2/18/11"):
        ring.lab.inject(Playback(file=file))
    heard = ring.a.subscribe()
    ring.lab.inject(Playback(file=file, lightpath="SPO2/18/11"))
    ring.wait(40_000)
    assert sum(note.findtext(".//{*}severity") == "critical" for note in heard) == 130
