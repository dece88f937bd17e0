"""Cells as numbers."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forelight.errors import InputError

MISSING = ("", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None", "none")

_WITH_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TRUTH = {"true": "1", "false": "0"}


def shows_decimal_comma(cells: Iterable[str]) -> bool:
    """Whether some cell, such as 12,5, can only be read with a decimal comma."""
    return any("," in cell and _WITH_COMMA.fullmatch(cell) and not _MAYBE_THOUSANDS.fullmatch(cell) for cell in cells)


def to_numbers(cells: "pd.Series[Any]", decimal_comma: bool = False) -> NDArray[np.float64]:
    """Floats, NaN where a cell is empty. Errors take the line from the index and the column from the name."""
    if cells.dtype.kind in "fiub":
        return cells.to_numpy(np.float64, na_value=np.nan)
    text = cells.astype(object).where(cells.notna(), "").astype(str)
    text = text.str.normalize("NFKC").str.strip().str.replace("\N{MINUS SIGN}", "-")
    decimal_comma = decimal_comma or shows_decimal_comma(text)
    other_mark = "." if decimal_comma else ","
    ambiguous = text.str.contains(other_mark, regex=False) & text.str.fullmatch(_MAYBE_THOUSANDS.pattern)
    refuse_first(cells, ambiguous, f"may have a decimal or a thousands {other_mark!r}: save numbers without grouping")
    if decimal_comma:
        text = text.str.replace(",", ".")
    numbers = pd.to_numeric(text.str.lower().replace(_TRUTH), errors="coerce")
    refuse_first(cells, numbers.isna() & ~text.isin(MISSING), "is not a number")
    return numbers.to_numpy(np.float64)


def refuse_first(cells: "pd.Series[Any]", bad: "pd.Series[bool] | NDArray[np.bool_]", problem: str) -> None:
    """Raises an error that names the first bad cell, if there is one."""
    if bad.any():
        position = int(np.argmax(bad))
        value = "" if pd.isna(cells.iloc[position]) else str(cells.iloc[position]).strip()
        raise InputError(f"line {cells.index[position]}, column {cells.name!r}: {value[:60]!r} {problem}")
