"""How long light takes to settle."""

from typing import Literal

from pydantic import NonNegativeFloat

from forelight.schema import Strict

Profile = Literal["instant", "lab", "field"]


class Timing(Strict):
    transmitter_s: NonNegativeFloat
    """For a laser to become stable."""
    hop_s: NonNegativeFloat
    """For one ROADM to level a channel, or to fade it out."""
    soak_s: NonNegativeFloat
    """How long a new path carries traffic before the old one goes."""

    def set_up_s(self, hops: int) -> float:
        return self.transmitter_s + hops * self.hop_s


PROFILES: dict[Profile, Timing] = {
    "instant": Timing(transmitter_s=0, hop_s=0, soak_s=0),
    "lab": Timing(transmitter_s=3, hop_s=2, soak_s=5),
    "field": Timing(transmitter_s=120, hop_s=20, soak_s=60),
}
