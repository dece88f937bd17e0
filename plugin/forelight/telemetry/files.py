"""Reads recorded telemetry: any table with a time and a measure of signal quality, and the Ghosh-Adhya files."""

from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from forelight.errors import InputError
from forelight.network.modes import DEFAULT_LIMIT_DB, Mode, find_mode, plain_limit
from forelight.schema import load_yaml
from forelight.tables import Column, Table, header_key, write_csv
from forelight.telemetry.recording import MEASURES, Floats, Indices, Recording

MAX_LIGHTPATHS = 200_000
GHOSH_ADHYA_STEP_S = 600
GHOSH_ADHYA_FAULTS = ("healthy", "laser", "amplifier", "nonlinear")

COLUMNS = (
    Column("time", ("time_s", "timestamp", "datetime", "date", "t", "seconds"), "time", required=True),
    Column("lightpath", ("lightpath_id", "lp_id", "id", "subject", "trajectory", "trajectory_id", "path"), "text"),
    Column("osnr_db", ("osnr",)),
    Column("pre_fec_ber", ("ber", "ber_db")),
    Column("q_db", ("q", "q_factor", "q_factor_db", "q_value")),
    Column("rx_power_dbm", ("rx_power", "received_power", "lp_power")),
    Column("laser_current_ma", ("laser_current", "laser_bias_current", "bias_current")),
)
TRUTH_COLUMNS = (Column("ttf_s"), Column("onset_s"), Column("fault", ("failure_type",), "text"))

_GHOSH_ADHYA_HEADERS = {"timestamp", "lplengthkm", "lasercurrentma", "osnrdb", "berdb"}
_TOTALS = ("total", "totals", "grand total", "sum", "average")
_SCALES = {"laser_current_ma": {"a": 1e3, "ua": 1e-3}, "ttf_s": {"ms": 1e-3, "min": 60.0, "h": 3600.0}}


def choose_mode(name: str | None = None, limit_db: float | None = None) -> Mode:
    """From `--mode`, which is a built-in name or a YAML file, or from `--limit-db`."""
    if name is not None and limit_db is not None:
        raise InputError("a mode has its own limit: give --mode or --limit-db, not both")
    if name is not None:
        return load_yaml(Path(name), Mode) if name.lower().endswith((".yaml", ".yml", ".json")) else find_mode(name)
    if limit_db is not None and not -20 < limit_db < 60:
        raise InputError(f"--limit-db is an OSNR between -20 and 60 dB, not {limit_db}")
    return plain_limit(DEFAULT_LIMIT_DB if limit_db is None else limit_db)


def holds_telemetry(path: Path, columns: Mapping[str, str] | None = None) -> bool:
    """By its header alone."""
    try:
        return not Table(path, COLUMNS, columns).found.keys().isdisjoint(MEASURES)
    except InputError:
        return False


def read_recording(
    path: Path | str, mode: Mode | None = None, columns: Mapping[str, str] | None = None, truth: bool = False
) -> Recording:
    """`columns` names headers that are not recognised. Only with `truth` are the columns that hold answers read."""
    mode, wanted = mode or plain_limit(), (*COLUMNS, *(TRUTH_COLUMNS if truth else ()))
    table = Table(path, wanted, columns)
    if not table.found.keys() & set(MEASURES):
        raise InputError(
            f"{path} has none of the columns {', '.join(MEASURES)}. Its headers are "
            f"{', '.join(map(repr, table.headers[:12]))}: name one with --map osnr_db=HEADER"
        )
    frame = table.read()
    for name in _SCALES.keys() & table.found.keys():
        frame[name] *= _SCALES[name].get(table.unit(name), 1)
    time_s, notes = frame["time"].to_numpy(float), []
    values = _values(table, frame)
    if set(map(header_key, table.headers)) >= _GHOSH_ADHYA_HEADERS:
        # Their nonlinear faults show only in the BER.
        time_s, mode = time_s * GHOSH_ADHYA_STEP_S, mode.model_copy(update={"limit_only": False})
        notes.append("a Ghosh-Adhya file: each step is 10 minutes, and the margin is the worse of OSNR and BER")
        if "fault" in frame:
            frame["fault"] = frame["fault"].replace({str(n): name for n, name in enumerate(GHOSH_ADHYA_FAULTS)})
    codes, names = _lightpaths(frame, time_s, Path(path))
    if "lightpath" not in frame and len(names) == 1 and frame["time"].duplicated().any():
        _refuse_mixed_lightpaths(table, frame)
    if "lightpath" not in frame and len(names) > 1:
        notes.append(f"time starts again {len(names) - 1} times, and each run is taken as a lightpath")
    order = np.lexsort((time_s, codes))
    firsts = np.searchsorted(codes[order], np.arange(len(names)))
    lasts = np.append(firsts[1:], len(order)) - 1
    return Recording(
        names=names,
        mode=mode,
        path=codes[order],
        time_s=time_s[order],
        values=values[order],
        ttf_s=frame["ttf_s"].to_numpy(float)[order] if "ttf_s" in frame else None,
        onset_s=frame["onset_s"].to_numpy(float)[order[firsts]] if "onset_s" in frame else None,
        faults=tuple(frame["fault"].to_numpy()[order[lasts]]) if "fault" in frame else None,
        file_row=order,
        notes=(_limit_note(mode, values), *notes),
    )


def _values(table: Table, frame: pd.DataFrame) -> Floats:
    values = frame.reindex(columns=list(MEASURES)).to_numpy(float, copy=True)
    ber = values[:, MEASURES.index("pre_fec_ber")]
    if "pre_fec_ber" in table.found:
        header = table.found["pre_fec_ber"]
        if header_key(header).endswith("db"):
            ber[:] = 10 ** (np.minimum(ber, 10) / 10)
        elif table.unit("pre_fec_ber") == "%":
            ber /= 100
        if (wrong := np.flatnonzero((ber < 0) | (ber > 1))).size:
            line = frame.index[wrong[0]]
            raise InputError(
                f"{table.path}: line {line}: {header!r} holds {frame['pre_fec_ber'][line]:g}, which is no bit error "
                "ratio. Give one between 0 and 1, or 10 log10 of it under the header 'BER (dB)'"
            )
    if np.isnan(values).all():
        raise InputError(f"{table.path} holds no readings: its columns of signal quality are empty")
    return values


def _lightpaths(frame: pd.DataFrame, time_s: Floats, path: Path) -> tuple[Indices, tuple[str, ...]]:
    if "lightpath" in frame:
        codes, found = pd.factorize(frame["lightpath"])
        names = tuple(map(str, found))
        if "" in names and len(names) > 1:
            raise InputError(f"{path}: line {frame['lightpath'].eq('').idxmax()} names no lightpath")
        if names[-1].casefold() in _TOTALS and codes.argmax() == len(codes) - 1 > 0:
            raise InputError(f"{path}: line {frame.index[-1]} is a totals row, and no reading: delete it")
    else:
        goes_back = np.diff(time_s, prepend=time_s[0]) < 0
        restarts = goes_back if (time_s[goes_back] == time_s[0]).all() else np.zeros(len(time_s), bool)
        codes = np.cumsum(restarts)
        names = tuple(str(number + 1) for number in range(codes[-1] + 1))
    if len(names) > MAX_LIGHTPATHS:
        raise InputError(f"{path} has {len(names):,} lightpaths, over the limit of {MAX_LIGHTPATHS:,}")
    if len(names) == len(time_s) > 20:
        raise InputError(f"{path}: every row names another lightpath. Choose the column with --map lightpath=HEADER")
    return codes.astype(np.intp), names if names != ("",) else ("1",)


def _refuse_mixed_lightpaths(table: Table, frame: pd.DataFrame) -> None:
    """Stamps may repeat because they are coarse. If a column of names tells the repeats apart, they are lightpaths."""
    for header in (header for header in table.text_headers() if header not in table.found.values()):
        names = Table(table.path, [Column("name", kind="text")], {"name": header}).read()["name"]
        if names.nunique() < len(frame) / 2 and not frame[["time"]].assign(name=names).duplicated().any():
            raise InputError(f"{table.path} seems to hold several lightpaths: say so with --map 'lightpath={header}'")


def _limit_note(mode: Mode, values: Floats) -> str:
    if np.isnan(values[:, :3]).all():
        return "there is no OSNR, BER or Q, so no margin is known"
    if not mode.limit_only:
        return f"mode {mode.name}: the limit is {mode.osnr_limit_db:g} dB OSNR"
    guess = f", taken as a BER of {mode.fec_limit_ber:g}" if np.isnan(values[:, 0]).all() else ""
    return f"the limit is {mode.osnr_limit_db:g} dB OSNR{guess} (set it with --mode or --limit-db)"


def write_recording(out: IO[str], recording: Recording) -> None:
    """As CSV that `read_recording` takes, with whatever truth is known."""
    path = recording.path
    columns: dict[str, Any] = {"lightpath": np.array(recording.names, object)[path], "time": recording.time_s.round(3)}
    for name, values in zip(MEASURES, recording.values.T, strict=True):
        columns[name] = values.round(14 if name == "pre_fec_ber" else 3)
    if recording.ttf_s is not None:
        columns["ttf_s"] = recording.ttf_s.round(3)
    if recording.onset_s is not None:
        columns["onset_s"] = recording.onset_s.round(3)[path]
    if recording.faults is not None:
        columns["fault"] = np.array(recording.faults, object)[path]
    write_csv(out, columns)
