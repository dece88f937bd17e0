"""Whether a fibre is back after the work, and as good as before. It goes by the span's loss in each direction."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from forelight.diagnosis.line import CUT_DB, SOUND_DB, MeasuredLoss
from forelight.network.plant import Plant
from forelight.restoration.window import SpanLoss

Measure = Callable[[str], Sequence[MeasuredLoss]]


class FibreVerdict(NamedTuple):
    fault: str | None = None
    """Why it is not back."""
    is_silent: bool = False
    """It was measured before the work, and gives no readings now."""
    added_db: float | None = None
    """In the worse direction. None unless both can be compared."""
    is_lit: bool = False
    """Light is seen to pass both ways."""


def noted(spans: Iterable[str], measure: Measure, known: tuple[SpanLoss, ...]) -> tuple[SpanLoss, ...]:
    """`known`, with the losses that it lacks and that can be measured now."""
    have = {(loss.span, loss.towards) for loss in known}
    return known + tuple(
        SpanLoss(span=span, towards=way.towards, loss_db=round(way.loss_db, 2))
        for span in sorted(spans)
        for way in measure(span)
        if (span, way.towards) not in have and not way.is_dark and not math.isnan(way.loss_db)
    )


def judge_fibre(plant: Plant, span: str, measure: Measure, losses_before: Iterable[SpanLoss]) -> FibreVerdict:
    before_db = {loss.towards: loss.loss_db for loss in losses_before if loss.span == span}
    planned_db = next(one.loss_db for one in plant.topology.link_of_span[span].spans if one.name == span)
    ways = measure(span)
    for way in ways:
        # An idle span may be dark because too little light enters it. That proves nothing.
        if way.is_dark and way.loss_db > before_db.get(way.towards, planned_db) + SOUND_DB:
            return FibreVerdict(f"dark towards {way.towards}")
        if (added_db := way.loss_db - before_db.get(way.towards, math.nan)) > CUT_DB:
            return FibreVerdict(f"not back, as it loses {added_db:.0f} dB more than before towards {way.towards}")
    lit = [way for way in ways if not (way.is_dark or math.isnan(way.loss_db))]
    added = [way.loss_db - before_db[way.towards] for way in lit if way.towards in before_db]
    is_silent = any(math.isnan(way.loss_db) and way.towards in before_db for way in ways)
    return FibreVerdict(None, is_silent, max(added) if len(added) == len(ways) else None, len(lit) == len(ways))
