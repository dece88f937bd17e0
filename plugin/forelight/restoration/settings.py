"""How careful and how patient a restoration is."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from forelight.restoration.ledger import DEFAULT_BUDGETS_MS, Step
from forelight.schema import Strict


class RestorationSettings(Strict):
    min_margin_db: NonNegativeFloat = Field(1.0, description="the margin that a standby needs, planned and measured")
    verify_timeout_s: PositiveFloat = Field(15.0, description="the longest wait for good readings from a standby")
    max_reading_age_s: PositiveFloat = Field(
        5.0, description="verification ignores older readings, allowing for the device's refresh time"
    )
    patience_s: NonNegativeFloat = Field(20.0, description="the wait for a locked or silent device before a rollback")
    retry_after_s: PositiveFloat = Field(30.0, description="the wait between a rollback and the next try")
    retention_days: PositiveFloat = Field(
        90.0, description="how long finished moves and alarms without a verdict are kept"
    )
    budgets_ms: dict[Step, PositiveFloat] = Field(
        {}, description="your own budgets for ledger steps, such as {switch: 100}"
    )

    @property
    def all_budgets_ms(self) -> dict[Step, float]:
        return DEFAULT_BUDGETS_MS | self.budgets_ms
