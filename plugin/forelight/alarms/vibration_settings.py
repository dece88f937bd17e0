"""The `vibration:` section of the config."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from forelight.schema import Strict


class VibrationSettings(Strict):
    warn_after_s: PositiveFloat = Field(2.0, description="strong shaking for this long raises a warning")
    warn_after_bouts: int = Field(2, ge=2, le=100, description="this many brief bouts also raise one")
    bouts_within_s: PositiveFloat = Field(60.0, description="the time within which those bouts must come")
    confirm_after_s: NonNegativeFloat = Field(1.0, description="shaking at the red level for this long is confirmed")
    clear_after_s: PositiveFloat = Field(600.0, description="quiet for this long clears the alarm")
    silent_after_s: PositiveFloat = Field(3.0, description="a sensor without samples for this long is silent")
    familiar_after_bouts: int = Field(
        4, ge=2, le=50, description="after this many similar bouts, such shaking raises no alarm"
    )
    familiar_after_s: PositiveFloat = Field(3 * 86_400.0, description="the time over which those bouts must be spread")
    sop_rate_rise_krad_s: PositiveFloat = Field(0.15, description="the least rise of sop-roc that counts as strong")
