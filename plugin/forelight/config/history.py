"""The `history` section of the config."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from forelight.schema import Strict


class HistorySettings(Strict):
    file: Path | None = Field(None, description="an SQLite file, by default beside the database")
    url: str | None = Field(
        None,
        pattern=r"^postgres(ql)?://\S+$",
        repr=False,
        description="a PostgreSQL URL to use instead, by default FORELIGHT_HISTORY_URL",
    )
    password_file: Path | None = Field(None, description="the file with its password")
    keep_days: float = Field(400, ge=1, description="how long incidents, outages, events and 15-minute bins are kept")
    full_hours: float = Field(24, ge=1, description="how long individual readings are kept")

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.file and self.url:
            raise ValueError("give either file or url")
        return self
