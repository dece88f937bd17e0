"""CSV output in which text stays text."""

import csv
from collections.abc import Iterable, Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def safe_text(text: str) -> str:
    """Text that a spreadsheet will not run. The table reader takes the mark off again."""
    return "'" + text if text.startswith(_STARTS_A_FORMULA) else text


def write_csv(out: IO[str], columns: pd.DataFrame | Mapping[str, Any], header: bool = True) -> None:
    """Writes columns of equal length. Floats are written in full, so round them first; NaN is an empty cell."""
    names: list[Any] = list(columns)
    writer = csv.writer(out, lineterminator="\n")
    if header:
        writer.writerow(safe_text(str(name)) for name in names)
    writer.writerows(zip(*(_cells(pd.Series(columns[name])) for name in names), strict=True))


def _cells(values: "pd.Series[Any]") -> Iterable[Any]:
    # Columns repeat their values, and spelling each value once is most of the work saved.
    codes, distinct = pd.factorize(values)
    texts = [safe_text(value) if isinstance(value, str) else str(value) for value in distinct.tolist()]
    cells: list[str] = np.array([*texts, ""], dtype=object)[codes].tolist()
    return cells
