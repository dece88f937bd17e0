"""What a simulation takes for granted. The figures are round guesses, for an operator to replace with their own."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from forelight.schema import Strict, load_yaml

HOURS_A_YEAR = 8760
WARNING_SET_UPS = 2
"""A fault gives enough warning if it lasts this many set-up times before traffic fails: one to see it, one to act."""

Kind = Literal[
    "amplifier",
    "span-loss",
    "filter",
    "nonlinear",
    "laser",
    "digging",
    "cut",
    "dead-amplifier",
    "settling-drift",
    "step-loss",
    "spikes",
    "passing-traffic",
    "healthy",
]
HARMLESS: tuple[Kind, ...] = ("settling-drift", "step-loss", "spikes", "passing-traffic", "healthy")


class Hazard(Strict):
    rate: float = Field(ge=0, le=1e6, description="how many a year...")
    per: Literal["1000 km", "span", "link", "service"] = Field(description="...on each of these, on a working route")
    shortest_s: float = Field(0, ge=0, le=86_400, description="from its onset until traffic fails, or until it ends")
    longest_s: float = Field(0, ge=0, le=86_400)
    repair_h: float = Field(4, ge=0.5, le=HOURS_A_YEAR, description="until it is mended, and the service may go home")

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.longest_s < self.shortest_s:
            raise ValueError("longest_s cannot be less than shortest_s")
        return self

    def duration_s(self, quantile: float) -> float:
        """Log-uniform."""
        shortest_s = max(self.shortest_s, 1)
        return float(shortest_s * (max(self.longest_s, 1) / shortest_s) ** quantile)


_GRADUAL = {"shortest_s": 60, "longest_s": 3600}
_HEALTHY_S = 900
_USUAL: dict[str, dict[str, Any]] = {
    "amplifier": {"rate": 0.03, "per": "span", **_GRADUAL},
    "span-loss": {"rate": 0.5, "per": "1000 km", "repair_h": 12, **_GRADUAL},
    "filter": {"rate": 0.01, "per": "link", **_GRADUAL},
    "nonlinear": {"rate": 0.005, "per": "span", **_GRADUAL},
    "laser": {"rate": 0.05, "per": "service", **_GRADUAL},
    "digging": {"rate": 1, "per": "1000 km", "repair_h": 12, "shortest_s": 20, "longest_s": 1200},
    "cut": {"rate": 1, "per": "1000 km", "repair_h": 12},
    "dead-amplifier": {"rate": 0.02, "per": "span"},
    "settling-drift": {"rate": 0.1, "per": "span", "shortest_s": 30, "longest_s": 600},
    "step-loss": {"rate": 0.2, "per": "span"},
    "spikes": {"rate": 2, "per": "span", "shortest_s": 10, "longest_s": 120},
    "passing-traffic": {"rate": 1000, "per": "1000 km", "shortest_s": 3, "longest_s": 30},
    "healthy": {
        "rate": HOURS_A_YEAR * 3600 / _HEALTHY_S,
        "per": "service",
        "shortest_s": _HEALTHY_S,
        "longest_s": _HEALTHY_S,
    },
}


class Assumptions(Strict):
    version: Literal[1] = 1
    polarimeters: bool | None = Field(
        None, description="on every link, or on none; unless given, where the config has them, or else on every link"
    )
    faults: dict[Kind, Hazard] = Field({}, validate_default=True, description="what is left out keeps its default")

    @field_validator("faults", mode="before")
    @classmethod
    def _over_the_usual(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        changes = {kind: _USUAL.get(kind, {}) | one if isinstance(one, dict) else one for kind, one in given.items()}
        return _USUAL | changes


def load_assumptions(path: Path | None = None) -> Assumptions:
    return load_yaml(path, Assumptions) if path else Assumptions()
