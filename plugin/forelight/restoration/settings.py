"""How careful and how patient a restoration is."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from forelight.restoration.ledger import DEFAULT_BUDGETS_MS, Step
from forelight.schema import Strict


class RestorationSettings(Strict):
    min_margin_db: NonNegativeFloat = Field(1.0, description="that a standby needs, as planned and as measured")
    verify_timeout_s: PositiveFloat = Field(15.0, description="for good readings to arrive from a standby")
    max_reading_age_s: PositiveFloat = Field(5.0, description="for a reading to count in verification")
    patience_s: NonNegativeFloat = Field(20.0, description="with a locked or silent device, before rolling back")
    retry_after_s: PositiveFloat = Field(30.0, description="after a rollback, if the alarm still stands")
    retention_days: PositiveFloat = Field(90.0, description="of finished restorations and of alarms")
    budgets_ms: dict[Step, PositiveFloat] = Field({}, description="replaces the default budget of a step")

    @property
    def all_budgets_ms(self) -> dict[Step, float]:
        return DEFAULT_BUDGETS_MS | self.budgets_ms
