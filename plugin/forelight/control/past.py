"""Outages, availability and margins at commissioning, from the history."""

import json
import math
from collections.abc import Mapping

from typing_extensions import TypedDict

from forelight.config import Config
from forelight.history import History
from forelight.history.downtime import Downtime
from forelight.history.entries import Commissioned, commissioning_key, ends_of
from forelight.restoration.record import ServiceState
from forelight.stores.journal import Signal

WRITTEN_WITHIN_S = 10.0
INVENTORY_EVENTS = (
    "config.loaded",
    "config.refused",
    "device.lost-config",
    "intervention.ended",
    "intervention.found",
    "network.agrees",
    "network.differs",
    "service.added",
    "service.removed",
    "service.renamed",
    "service.retired",
)


class MarginRow(TypedDict):
    service: str
    commissioned_db: float | None
    commissioned_s: float | None
    margin_db: float | None
    lost_db: float | None


def downtime(
    config: Config, history: History, service: str | None, since_s: float, running_at_s: float | None
) -> Downtime:
    """A loop that is running, and keeps its history up, has also watched since it last wrote."""
    seen_s = float(history.memory.recall("loop").get("seen", -math.inf))
    if running_at_s is not None and 0 <= running_at_s - seen_s <= config.poll_period_s + WRITTEN_WITHIN_S:
        seen_s = running_at_s
    names = {ends_of(one): one.name for one in ([config.service_named(service)] if service else config.services)}
    return Downtime(history.spells.lasting_past(since_s, min(names) if service else None), seen_s, names)


def commissioned(history: History) -> dict[str, Commissioned]:
    return {key: Commissioned(*json.loads(text)) for key, text in history.memory.recall("commissioned").items()}


def margin_row(state: ServiceState, margins: Mapping[str, Commissioned], signal: Signal | None) -> MarginRow:
    """Of its working path, at the worse end."""
    ends = [margins.get(commissioning_key(port.subject, state.working)) for port in state.working.ports]
    first = min(filter(None, ends)) if all(ends) else None
    now_db = signal.margin_db if signal and not signal.route else None
    return {
        "service": state.name,
        "commissioned_db": first.margin_db if first else None,
        "commissioned_s": first.time_s if first else None,
        "margin_db": now_db,
        "lost_db": round(first.margin_db - now_db, 2) if first and now_db is not None else None,
    }
