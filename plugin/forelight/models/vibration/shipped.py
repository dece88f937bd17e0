"""Rebuilds the shipped model: `python -m forelight.models.vibration.shipped`."""

from dataclasses import replace

from forelight.models.vibration.model import PAUSE_S, RED_AFTER_S, SHIPPED_MODEL, VibrationModel
from forelight.models.vibration.recordings import CLEAN_DEG, NOISY_DEG, simulated_recordings
from forelight.models.vibration.training import example_of, train_model

CLEAN_SEED, NOISY_SEED = 1, 2


def build(clean: int = 1200, noisy: int = 2800) -> VibrationModel:
    sets = (simulated_recordings(clean, CLEAN_SEED, CLEAN_DEG), simulated_recordings(noisy, NOISY_SEED, NOISY_DEG))
    examples = [example for each in sets for level, block, _ in each if (example := example_of(level, [block]))]
    model = train_model(examples, f"simulation ({len(examples):,} recordings)")
    # The documented durations hold, whichever neighbours of theirs fit the simulation as well.
    return replace(model, red_after_s=RED_AFTER_S, pause_s=PAUSE_S)


if __name__ == "__main__":
    build().save(SHIPPED_MODEL)
