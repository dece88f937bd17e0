"""Rebuilds the shipped model: `python -m forelight.models.vibration.shipped`."""

from collections.abc import Iterator
from dataclasses import replace

from forelight.models.vibration.model import PAUSE_S, RED_AFTER_S, SHIPPED_MODEL, VibrationModel
from forelight.models.vibration.recordings import CLEAN_DEG, NOISY_DEG, SimulatedRecording, simulated_recordings
from forelight.models.vibration.training import example_of, train_model


def training_sets() -> list[Iterator[SimulatedRecording]]:
    """The clean recordings, and the noisy ones."""
    return [simulated_recordings(1200, 1, CLEAN_DEG), simulated_recordings(2800, 2, NOISY_DEG)]


def build() -> VibrationModel:
    examples = [example_of(level, [block]) for recordings in training_sets() for level, block, _ in recordings]
    model = train_model([example for example in examples if example], "simulation")
    # The documented durations hold, whichever neighbours of theirs fit the simulation as well.
    return replace(model, red_after_s=RED_AFTER_S, pause_s=PAUSE_S)


if __name__ == "__main__":
    build().save(SHIPPED_MODEL)
