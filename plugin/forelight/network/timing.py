"""How long light takes to settle."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from forelight.schema import Strict

Profile = Literal["instant", "lab", "field"]


class Timing(Strict):
    transmitter_s: NonNegativeFloat = Field(description="the time for a laser to stabilise")
    hop_s: NonNegativeFloat = Field(description="the time for one ROADM to level or fade a channel")
    soak_s: NonNegativeFloat = Field(description="how long both paths stay up after a switch")

    def set_up_s(self, hops: int) -> float:
        return self.transmitter_s + hops * self.hop_s


PROFILES: dict[Profile, Timing] = {
    "instant": Timing(transmitter_s=0, hop_s=0, soak_s=0),
    "lab": Timing(transmitter_s=3, hop_s=2, soak_s=5),
    "field": Timing(transmitter_s=120, hop_s=20, soak_s=60),
}
