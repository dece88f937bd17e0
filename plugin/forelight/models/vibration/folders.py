"""Recordings sorted into green/, yellow/, orange/ and red/ by the highest level that each reaches."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from forelight.errors import InputError
from forelight.models.vibration.levels import LEVELS, Level
from forelight.telemetry.stokes import StokesBlock
from forelight.telemetry.stokes.files import read_stokes

_NOT_RECORDINGS = (".md", ".json", ".yaml", ".yml", ".png", ".jpg", ".pdf", ".html", ".ini", ".db")


@dataclass(frozen=True)
class LabelledFile:
    level: Level
    path: Path
    columns: Mapping[str, str] | None = None
    rate_hz: float | None = None

    def blocks(self) -> Iterator[StokesBlock]:
        return read_stokes(self.path, self.columns, self.rate_hz)


def labelled_files(
    folders: Iterable[Path], columns: Mapping[str, str] | None = None, rate_hz: float | None = None
) -> list[LabelledFile]:
    """Every recording under the level folders, at any depth. Hidden files, notes and pictures are passed over."""
    files = []
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder of recordings")
        found = [
            LabelledFile(level, path, columns, rate_hz)
            for level in LEVELS
            for child in sorted(folder.iterdir())
            if child.name.lower() == level
            for path in sorted(child.rglob("*"))
            if _is_recording(path, child)
        ]
        if not found:
            raise InputError(f"{folder} has no recordings in green/, yellow/, orange/ or red/")
        files += found
    return files


def _is_recording(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
    return (
        path.is_file() and not hidden and path.suffix.lower() not in _NOT_RECORDINGS and path.stem.lower() != "readme"
    )
