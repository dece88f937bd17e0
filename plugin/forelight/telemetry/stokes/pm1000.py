"""Recordings of the Novoptel PM1000's own program, as text and as binary."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forelight.errors import InputError
from forelight.tables.files import naming, open_bytes

MAX_HEADER_BYTES = 65_536

_ROWS_AT_ONCE = 65_536
_ZERO = 32_768
_ENTRY = re.compile(r"(\w+)\s*=\s*'?([^;']*)'?;")
_BINARY = re.compile(rb"headerlength\s*=\s*(\d{1,9})", re.IGNORECASE)
_TEXT = re.compile(rb"^\W{0,4}#.{0,999}?\b(ATE|SamplePeriod_ns)\s*=", re.MULTILINE)
_ROW = re.compile(rb"\s*\d")

Rows = tuple[NDArray[np.float64], NDArray[np.float32]]


def is_pm1000(path: Path) -> bool:
    with naming(path), open_bytes(path) as file:
        start = file.read(MAX_HEADER_BYTES)
    return bool(_BINARY.match(start) or _TEXT.search(start))


def read_pm1000(path: Path) -> Iterator[Rows]:
    """Times in seconds, and samples. The old program writes no stamps, so they then follow from the period."""
    with naming(path), open_bytes(path) as file:
        start = file.read(MAX_HEADER_BYTES)
        if binary := _BINARY.match(start):
            header_bytes = int(binary[1])
        else:
            lines = start.splitlines(keepends=True)
            header_bytes = sum(map(len, takewhile(lambda line: not _ROW.match(line), lines)))
        if header_bytes > len(start):
            raise InputError(f"the header is cut short, or over the limit of {MAX_HEADER_BYTES:,} bytes")
        header = dict(_ENTRY.findall(start[:header_bytes].decode("latin-1")))
        period_ns = _period_ns(header)
        file.seek(header_bytes)
        tables = _binary_rows(file, _is_stamped(start[header_bytes:], period_ns)) if binary else _text_rows(file)
        count = 0
        for table in tables:
            stamps_ns = table[:, 0] if table.shape[1] == 5 else (count + np.arange(len(table))) * period_ns
            samples = table[:, -4:].astype(np.float32)
            samples[:, 1:] = samples[:, 1:] / _ZERO - 1
            count += len(table)
            yield stamps_ns / 1e9, samples[:, 1:] if header.get("Data1Name") == "DOP" else samples


def _period_ns(header: dict[str, str]) -> float:
    try:
        period_ns = float(header["SamplePeriod_ns"]) if "SamplePeriod_ns" in header else 10 * 2 ** float(header["ATE"])
    except (KeyError, ValueError, OverflowError):
        period_ns = 0
    if not 0 < period_ns < 1e12:
        raise InputError("the header gives no sample period: it needs SamplePeriod_ns or ATE")
    return period_ns


def _is_stamped(start: bytes, period_ns: float) -> bool:
    """The header does not say, but stamps rise by one period, and samples do not."""
    stamps = np.frombuffer(start, "<u8", len(start) // 8)[::2].astype(float)
    return len(stamps) > 1 and bool(np.mean(np.abs(np.diff(stamps) - period_ns) < period_ns / 10) > 0.5)


def _binary_rows(file: IO[bytes], stamped: bool) -> Iterator[NDArray[Any]]:
    record = np.dtype([*[("stamp", "<u8")] * stamped, ("words", "<u2", 4)])
    while content := file.read(_ROWS_AT_ONCE * record.itemsize):
        if len(content) % record.itemsize:
            raise InputError("the file ends in the middle of a sample")
        rows = np.frombuffer(content, record)
        yield np.column_stack([rows["stamp"].astype(float), rows["words"]]) if stamped else rows["words"]


def _text_rows(file: IO[bytes]) -> Iterator[NDArray[Any]]:
    try:
        for chunk in pd.read_csv(
            file, header=None, comment="#", dtype=float, skipinitialspace=True, chunksize=_ROWS_AT_ONCE
        ):
            table = chunk.dropna(axis=1, how="all").dropna(how="all").to_numpy()
            if table.shape[1] not in (4, 5) or not np.isfinite(table).all():
                raise ValueError("a row is incomplete")
            words = table[:, -4:]
            if not 0 <= words.min() <= words.max() < 2 * _ZERO or (words != words.round()).any():
                raise ValueError("a value is not a whole number of 16 bits")
            yield table
    except ValueError as error:
        raise InputError(f"PM1000 rows are timestamp_ns,S0,S1,S2,S3 or S0,S1,S2,S3: {str(error).strip()}") from None
