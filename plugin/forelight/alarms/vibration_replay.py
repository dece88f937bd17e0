"""A polarimeter's recording through the same monitor as live samples."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from forelight.alarms.alarm import Alarm
from forelight.alarms.vibration import VibrationMonitor
from forelight.alarms.vibration_settings import VibrationSettings
from forelight.models.vibration.windows import HOP_S
from forelight.telemetry.recording import run_starts
from forelight.telemetry.stokes import StokesBlock
from forelight.telemetry.stokes.files import read_stokes


def replay_stokes(
    path: Path,
    model: Path | None = None,
    columns: Mapping[str, str] | None = None,
    settings: VibrationSettings | None = None,
) -> list[Alarm]:
    monitor, alarms = VibrationMonitor(settings or VibrationSettings(), model), []
    for block in read_stokes(path, columns):
        cuts = run_starts(block.times_s // HOP_S)[1:]
        for times_s, samples in zip(np.split(block.times_s, cuts), np.split(block.samples, cuts), strict=True):
            alarms += monitor.observe([StokesBlock(block.sensor, times_s, samples)], float(times_s[-1]))
    return alarms
