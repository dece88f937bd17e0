"""The `alarms:` section of the config."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from forelight.alarms.persistence import Persistence
from forelight.schema import Strict


class SignalPersistence(Persistence):
    """The hold outlasts a spike of a few seconds."""

    hold_s: NonNegativeFloat = 8.0
    clear_hold_s: NonNegativeFloat = 15.0


class AlarmSettings(Strict):
    confirm_horizon_s: PositiveFloat = Field(60.0, description="a failure forecast within this time is confirmed")
    warning_horizon_s: PositiveFloat = Field(
        300.0, description="the same for a warning, until set-up times are measured"
    )
    warning_chance: float = Field(0.85, gt=0, lt=1, description="the probability of failure that a warning needs")
    confirm_chance: float = Field(0.985, gt=0, lt=1, description="the probability that a confirmation needs")
    degradation_db: float = Field(2.0, ge=1, description="the loss of margin that counts as a degradation")
    degradation_s: NonNegativeFloat = Field(30.0, description="how long that loss must last")
    errored_window_s: PositiveFloat = Field(
        600.0, description="two bursts of uncorrectable blocks within this time raise `errored`"
    )
    ageing_horizon_days: float = Field(
        56.0, ge=0, le=365, description="an end of life within this time raises `ageing`"
    )
    persistence: SignalPersistence = Field(SignalPersistence(), description="the filter against brief dips")
