"""The files that the manual's commands name, in small sizes."""

import lzma
import shutil

import numpy as np
import pandas as pd
import pytest

from forelight.models.vibration.recordings import simulated_recordings


def write_stokes(path, block):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "time,s1,s2,s3" if block.samples.shape[1] == 3 else "time,s0,s1,s2,s3"
    np.savetxt(path, np.column_stack([block.times_s, block.samples]), "%.6f", ",", header=header, comments="")


def fault_week(seed):
    """Three healthy rows before each faulty one."""
    faults = np.tile(["none"] * 3 + ["amplifier"] + ["none"] * 3 + ["laser"], 15)
    noise = np.random.default_rng(seed).normal(0, 0.1, (2, len(faults)))
    osnr_db, current_ma = 20 - 4 * (faults == "amplifier") + noise[0], 60 + 9 * (faults == "laser") + noise[1]
    return pd.DataFrame({"osnr_db": osnr_db, "laser_current_ma": current_ma, "fault": faults})


@pytest.fixture(scope="session")
def _prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    readings = "Timestamp,OSNR (dB)\n" + "".join(f"{t},{20 - max(t - 60, 0) / 25:.2f}\n" for t in range(300))
    (folder / "readings.csv").write_text(readings)
    (folder / "readings.csv.xz").write_bytes(lzma.compress(readings.encode()))
    for number in (1, 2):
        fault_week(number).to_csv(folder / f"week{number}.csv", index=False)
    for name, query in {"healthy.csv": "fault == 'none'", "now.csv": "fault != 'none'"}.items():
        fault_week(3).query(query).drop(columns="fault").to_csv(folder / name, index=False)
    for number, (level, block, _) in enumerate(simulated_recordings(12, seed=1)):
        write_stokes(folder / ("site" if number < 8 else "held-out") / level / f"{number}.csv", block)
    shutil.copy(folder / "site/red/3.csv", folder / "duct-7.csv")
    return folder


@pytest.fixture
def folder(_prepared, tmp_path, monkeypatch):
    """The reader's working folder."""
    shutil.copytree(_prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in ("FORELIGHT_CONFIG", "FORELIGHT_URL", "FORELIGHT_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path
