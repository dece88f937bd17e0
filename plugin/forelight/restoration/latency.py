"""Reading the ledger: one restoration as a waterfall, and many as percentiles."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, get_args

from forelight.restoration.ledger import Row, Step
from forelight.restoration.record import Restoration


def waterfall(record: Restoration) -> list[dict[str, Any]]:
    rows, start_ms = [], 0.0
    for row in record.status.ledger:
        times_ms = {"start_ms": start_ms, "duration_ms": row.duration_ms, **row.model_dump(exclude={"step", "by"})}
        rounded_ms = {key: value and round(value, 3) for key, value in times_ms.items()}
        facts = {"over_budget": row.over_budget, "by": row.by}
        rows.append({"restoration": record.name, "step": row.step, **rounded_ms, **facts})
        start_ms += row.duration_ms
    return rows


def step_totals(record: Restoration) -> list[Row]:
    """One row for each step, however often it ran, in the order of the pipeline."""
    return [_total(rows) for rows in _by_step(record.status.ledger)]


def percentile(values: list[float], share: float) -> float:
    """The nearest rank, so that it is always a value that really occurred."""
    return sorted(values)[max(math.ceil(share * len(values)) - 1, 0)]


def percentiles(records: Iterable[Restoration]) -> list[dict[str, Any]]:
    """Of software and device time together. Deliberate waits are shown apart."""
    return [_summary(rows) for rows in _by_step(row for record in records for row in step_totals(record))]


def _by_step(rows: Iterable[Row]) -> list[list[Row]]:
    by_step: defaultdict[Step, list[Row]] = defaultdict(list)
    for row in rows:
        by_step[row.step].append(row)
    return [by_step[step] for step in get_args(Step) if step in by_step]


def _total(rows: list[Row]) -> Row:
    if len(rows) == 1:
        return rows[0]
    sums_ms = {part: sum(getattr(row, part) for row in rows) for part in ("software_ms", "device_ms", "wait_ms")}
    return rows[0].model_copy(update=sums_ms)


def _summary(rows: list[Row]) -> dict[str, Any]:
    busy_ms = [round(row.software_ms + row.device_ms, 3) for row in rows]
    return {
        "step": rows[0].step,
        "n": len(rows),
        **{f"p{percent}_ms": percentile(busy_ms, percent / 100) for percent in (50, 95, 99)},
        "wait_p50_ms": round(percentile([row.wait_ms for row in rows], 0.5), 3),
        "budget_ms": rows[-1].budget_ms,
        "overruns": sum(row.over_budget for row in rows),
    }
