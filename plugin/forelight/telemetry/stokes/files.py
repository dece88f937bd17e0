"""Reads a polarimeter's recording, a block at a time: plain CSV, Thorlabs PAX1000, or Novoptel PM1000."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from forelight.errors import InputError
from forelight.tables import Column, Table, find_header
from forelight.telemetry.stokes.block import MAX_TIME_S, StokesBlock
from forelight.telemetry.stokes.pm1000 import Rows, is_pm1000, read_pm1000

MAX_ROWS_A_STAMP = 1_000_000
MAX_DISORDER_S = 1.0

_UNITS = ("s", "sec", "seconds", "ms", "us", "ns")
_TIME_NAMES = ("time", "timestamp", "t", "elapsed")
_TIME = Column(
    "time",
    (*_TIME_NAMES, *(f"{name}_{unit}" for name in _TIME_NAMES for unit in _UNITS), "seconds", "datetime", "date"),
    "time",
    required=True,
)
_POWER = Column("s0", ("stokes0",))
# The PAX1000 has both, and rounds the normalised ones to half a degree.
_STOKES = [Column(f"s{i}", (f"stokes{i}", f"normalized s{i}", f"normalised s{i}"), required=True) for i in (1, 2, 3)]
_FINER_TIME = "Elapsed Time"


def holds_stokes(path: Path, columns: Mapping[str, str] | None = None) -> bool:
    """By its header alone, so that a mistake further down is reported as one in Stokes samples."""
    try:
        return is_pm1000(path) or bool(Table(path, [replace(_TIME, required=False), _POWER, *_STOKES], columns).found)
    except InputError:
        return False


def read_stokes(
    path: Path, columns: Mapping[str, str] | None = None, rate_hz: float | None = None
) -> Iterator[StokesBlock]:
    """`columns` names the headers that are not the usual ones. With `rate_hz`, the file's own times are not read."""
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise InputError(f"the rate must be above 0, not {rate_hz}")
    pieces = read_pm1000(path) if is_pm1000(path) else _read_table(path, dict(columns or {}), timed=rate_hz is None)
    for times_s, samples in _in_order(path, pieces) if rate_hz is None else _counted(pieces, rate_hz):
        # An empty cell is a sample that is missing, not a dark one.
        if np.isnan(samples).any():
            present = ~np.isnan(samples).any(axis=1)
            times_s, samples = times_s[present], samples[present]
        if np.abs(times_s).max(initial=0) >= MAX_TIME_S:
            raise InputError(f"{path}: the times are too large for seconds: give their unit, as in 'time (ns)'")
        if len(times_s):
            yield StokesBlock(path.name, times_s, samples)


def _read_table(path: Path, mapping: dict[str, str], timed: bool) -> Iterator[Rows]:
    wanted = [*[_TIME] * timed, _POWER, *_STOKES]
    table = Table(path, wanted, mapping)
    if timed and "time" not in mapping and (finer := find_header(table.headers, _FINER_TIME)):
        table = Table(path, wanted, mapping | {"time": finer})
    in_decibels = "s0" in table.found and table.unit("s0") in ("db", "dbm")
    empty = {column.name for column in _STOKES}
    for chunk in table.chunks():
        empty = {name for name in empty if chunk[name].isna().all()}
        names = ["s0", "s1", "s2", "s3"] if "s0" in chunk and chunk["s0"].notna().all() else ["s1", "s2", "s3"]
        with np.errstate(over="ignore"):
            samples = chunk[names].to_numpy(np.float32)
            if in_decibels and "s0" in names:
                samples[:, 0] = 10 ** (samples[:, 0] / 10)
        yield chunk["time"].to_numpy(np.float64) if timed else np.zeros(len(chunk)), samples
    if empty:
        raise InputError(f"{path}: the column {table.found[min(empty)]!r} has no values")


def _counted(pieces: Iterator[Rows], rate_hz: float) -> Iterator[Rows]:
    count = 0
    for _, samples in pieces:
        yield (count + np.arange(len(samples), dtype=np.float64)) / rate_hz, samples
        count += len(samples)


def _in_order(path: Path, pieces: Iterator[Rows]) -> Iterator[Rows]:
    """Sorts rows that are slightly out of order, and spreads rows that share a coarse stamp up to the next one."""
    held: Rows | None = None
    spacing_s = 0.0
    for times_s, samples in pieces:
        if held:
            width = min(held[1].shape[1], samples.shape[1])
            times_s, samples = np.append(held[0], times_s), np.vstack([held[1][:, -width:], samples[:, -width:]])
        if (times_s[1:] < times_s[:-1]).any():
            latest_s = np.maximum.accumulate(times_s)
            if (late := times_s < latest_s - MAX_DISORDER_S).any():
                before_s, after_s = latest_s[late.argmax()], times_s[late.argmax()]
                raise InputError(
                    f"{path}: time goes back from {before_s:.3f} to {after_s:.3f} s: sort or split the file"
                )
            order = np.argsort(times_s, kind="stable")
            times_s, samples = times_s[order], samples[order]
        last = int(times_s.searchsorted(times_s[-1]))
        held = times_s[last:], samples[last:]
        if len(held[0]) > MAX_ROWS_A_STAMP:
            raise InputError(f"{path}: over {MAX_ROWS_A_STAMP:,} rows have the same time: give the rate with --rate")
        if last:
            spread_s, spacing_s = _spread(times_s[: last + 1])
            yield spread_s, samples[:last]
    if held:
        yield held[0] + spacing_s * np.arange(len(held[0])), held[1]


def _spread(times_s: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """Distinct times for all rows but the last, and their usual spacing. A gap stays a gap."""
    steps_s = np.diff(times_s)
    if steps_s.all():
        return times_s[:-1], float(steps_s[-1])
    ends = np.flatnonzero(steps_s) + 1
    counts = np.diff(ends, prepend=0)
    spacings_s = steps_s[ends - 1] / counts
    usual_s = float(np.median(spacings_s))
    spacings_s[spacings_s > 1.5 * usual_s] = usual_s
    return times_s[:-1] + (np.arange(ends[-1]) - (ends - counts).repeat(counts)) * spacings_s.repeat(counts), usual_s
