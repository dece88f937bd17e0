"""Scenario files: which faults happen, and when."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from forelight.config import anchored
from forelight.emulator.faults import Fault, Period, Shaking
from forelight.errors import InputError
from forelight.schema import Strict, load_yaml

_SHIPPED = Path(__file__).parent / "scenarios"


class Scenario(Strict):
    version: Literal[1] = 1
    description: str = ""
    duration_s: Period = Field(description="how long it takes to play out")
    faults: tuple[Fault, ...] = Field((), max_length=10_000)

    @property
    def needs_polarimeters(self) -> bool:
        return any(isinstance(fault, Shaking) for fault in self.faults)


def shipped_scenarios() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def load_scenario(name_or_path: str | Path) -> Scenario:
    """A shipped scenario, or a file. Paths in a file count from its own folder."""
    is_shipped = isinstance(name_or_path, str) and name_or_path in shipped_scenarios()
    path = _SHIPPED / f"{name_or_path}.yaml" if is_shipped else Path(name_or_path)
    if not path.exists():
        raise InputError(f"there is no scenario file {path}; the shipped ones are {', '.join(shipped_scenarios())}")
    return anchored(load_yaml(path, Scenario), path.absolute().parent)
