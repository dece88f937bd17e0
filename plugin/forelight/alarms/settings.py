"""The `alarms:` section of the config."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from forelight.alarms.persistence import Persistence
from forelight.schema import Strict


class SignalPersistence(Persistence):
    """The hold outlasts a spike of a few seconds."""

    hold_s: NonNegativeFloat = 8.0
    clear_hold_s: NonNegativeFloat = 15.0


class AlarmSettings(Strict):
    confirm_horizon_s: PositiveFloat = Field(60.0, description="a failure this near is confirmed")
    warning_horizon_s: PositiveFloat = Field(300.0, description="until set-up times have been measured")
    warning_chance: float = Field(0.85, gt=0, lt=1, description="how likely a failure must be for a warning")
    confirm_chance: float = Field(0.985, gt=0, lt=1, description="how likely it must be for a confirmation")
    degradation_db: float = Field(2.0, ge=1, description="under the usual level")
    degradation_s: NonNegativeFloat = 30.0
    errored_window_s: PositiveFloat = Field(600.0, description="in which a second burst of lost blocks is a repeat")
    ageing_horizon_days: float = Field(56.0, ge=0, le=365, description="an end this near raises `ageing`")
    persistence: SignalPersistence = SignalPersistence()
