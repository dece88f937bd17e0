"""The `history` section of the config."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from forelight.schema import Strict


class HistorySettings(Strict):
    file: Path | None = Field(None, description="an SQLite file; unless given, beside the database")
    url: str | None = Field(None, pattern=r"^postgres(ql)?://\S+$", repr=False, description="of a PostgreSQL database")
    password_file: Path | None = Field(None, description="holds the password for that URL")
    keep_days: float = Field(400, ge=1, description="for bins, incidents, outages and events")
    full_hours: float = Field(24, ge=1, description="for readings in full")

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.file and self.url:
            raise ValueError("give either file or url")
        return self
