"""From samples to levels, for live fibres and for recordings alike."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from forelight.models.vibration.features import FibreHistory, features_of
from forelight.models.vibration.levels import Bout, Level
from forelight.models.vibration.model import VibrationModel
from forelight.models.vibration.windows import HOP_S, Window, Windower
from forelight.telemetry.stokes import StokesBlock


class Look(NamedTuple):
    """The level at one time, from the samples before that time."""

    time_s: float
    level: Level
    lasted_s: float | None = None
    """How long the present bout of strong shaking has lasted, if there is one."""
    swing_deg: float | None = None
    speed_deg_s: float | None = None
    frequency_hz: float | None = None


class Track:
    """All that is remembered of one fibre."""

    def __init__(self, model: VibrationModel) -> None:
        self.windower, self.history, self.bout = Windower(), FibreHistory(), Bout(model.pause_s)


def score_windows(model: VibrationModel, fibres: Sequence[tuple[Track, Sequence[Window]]]) -> list[list[Look]]:
    """The looks of each fibre. All go through the model together."""
    heard = [(track.history, windows) for track, windows in fibres if any(each.path is not None for each in windows)]
    judged: Iterator[tuple[bool, bool, list[float]]] = iter(())
    if heard:
        features = features_of(heard)
        moves, shakes = model.motion.agrees(features.motion), model.shaking.agrees(features.shaking)
        judged = zip(moves.tolist(), shakes.tolist(), features.summary.tolist(), strict=True)

    def look(bout: Bout, window: Window) -> Look:
        if window.path is None:
            return Look(window.time_s, window.unheard)
        moving, strong, summary = next(judged)
        bout.update(window.time_s, strong, HOP_S)
        level: Level = "orange" if strong else "yellow" if moving else "green"
        if bout.lasted_s >= model.red_after_s:
            level = "red"
        return Look(window.time_s, level, bout.lasted_s if bout.active else None, *summary)

    return [[look(track.bout, window) for window in windows] for track, windows in fibres]


def windows_of(blocks: Iterable[StokesBlock]) -> Iterator[list[Window]]:
    """The windows of one recording, a block's worth at a time."""
    windower = Windower()
    yield from map(windower.push, blocks)
    yield windower.finish()


def score_recording(blocks: Iterable[StokesBlock], model: VibrationModel | None = None) -> Iterator[Look]:
    """Four looks a second, in constant memory."""
    model = model or VibrationModel.load()
    track = Track(model)
    for windows in windows_of(blocks):
        yield from score_windows(model, [(track, windows)])[0]
