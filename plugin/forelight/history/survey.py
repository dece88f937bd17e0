"""The outlook of a whole network, from its history."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from forelight.config import Config
from forelight.history import History, bins
from forelight.history.entries import Commissioned, Quantity, span_of
from forelight.models.ageing.days import BIN_S, Bins, coarser
from forelight.models.ageing.outlook import Outlook, Row, figures, rounded, worst_first
from forelight.models.ageing.series import WINDOW_BINS, Past, first_level, laser_room
from forelight.models.ageing.sharing import Routed, places
from forelight.models.ageing.trend import Trend, trends
from forelight.network.inventory import Receiver, receiver
from forelight.restoration.record import ServiceState
from forelight.telemetry.recording import Floats

SPAN_ALLOWANCE_DB = 3.0
"""Over its first loss."""

_SURELY_RISING = 0.95


class Lit(NamedTuple):
    """A receiver's lightpath."""

    service: str
    is_standby: bool = False
    route: tuple[str, ...] = ()
    route_text: str = ""


class Survey(NamedTuple):
    """Nothing in it changes."""

    time_s: float
    lit: Mapping[str, Lit]
    outlook: Outlook
    lightpaths: list[Row]
    """Each at its worse end, and the worst first."""
    spans: list[Row]


def lit_receivers(config: Config, states: Iterable[ServiceState]) -> dict[str, Lit]:
    """Of the services and the receivers that are only watched. Without a mode, there is no margin."""
    lit, known = dict[str, Lit](), {state.name: state for state in states}
    for name, watched in config.watched_by_name.items():
        if watched.mode is None:
            continue
        if isinstance(watched, Receiver):
            lit[watched.subject] = Lit(name)
        elif state := known.get(name):
            for path in state.lit:
                own = Lit(name, path is not state.working, path.route, path.route_text)
                lit |= {port.subject: own for port in path.ports}
        else:
            route = Lit(name, False, watched.route, " > ".join(watched.route))
            lit |= {receiver(end.device, end.ports[0]): route for end in watched.ends}
    return lit


def survey(history: History, lit: Mapping[str, Lit], now_s: float) -> Survey:
    subjects, end_s = list(lit), math.ceil(now_s / BIN_S) * BIN_S
    margin_db = _window(history, "margin_db", subjects, end_s)
    rerouted_s = _rerouted_s(history, lit)
    for line, subject in enumerate(subjects):
        if subject in rerouted_s:
            margin_db[line, : max(WINDOW_BINS - int((end_s - rerouted_s[subject]) // BIN_S), 0)] = np.nan
    current_ma = _window(history, "laser_current_ma", subjects, end_s)
    room = laser_room(current_ma, _first(history, "laser_current_ma", subjects))
    outlook = Outlook.of(Past(subjects, margin_db, room, np.full(len(subjects), now_s)))
    spans, rising = _spans(history, end_s)

    worse_ends: dict[Lit, Row] = {}
    for row in worst_first(outlook.rows()):
        path = lit[row["lightpath"]]
        name = f"{path.service} (standby)" if path.is_standby else path.service
        worse_ends.setdefault(path, row | {"lightpath": name, "receiver": row["lightpath"], "place": []})
    judged = {path: row for path, row in worse_ends.items() if row["state"] in ("ageing", "level")}
    routed = [Routed(path.route, row["db_per_month"], row["state"] == "ageing") for path, row in judged.items()]
    for row, place in zip(judged.values(), places(routed, rising), strict=True):
        row["place"] = place
        for span in spans.keys() & place:
            spans[span]["lightpaths"].append(row["lightpath"])
    return Survey(now_s, lit, outlook, list(worse_ends.values()), list(spans.values()))


def _spans(history: History, end_s: float) -> tuple[dict[str, Row], dict[str, float]]:
    """Each by its worse fibre, the worst first. And the rates of those whose loss is surely rising."""
    fibres, rows, rising = history.measurements.subjects("span_loss_db"), [], dict[str, float]()
    limits_db = _first(history, "span_loss_db", fibres) + SPAN_ALLOWANCE_DB
    found = trends(limits_db[:, None].astype(np.float32) - _window(history, "span_loss_db", fibres, end_s))
    for fibre, limit_db, trend in zip(fibres, limits_db.tolist(), map(Trend._make, found.tolist()), strict=True):
        span, loss_db = span_of(fibre), rounded(limit_db - trend.level, 2)
        rows.append(row := {"span": span, **figures(trend), "loss_db": loss_db, "lightpaths": []})
        if trend.chance >= _SURELY_RISING:
            rising[span] = max(row["db_per_month"], rising.get(span, 0))
    worse: dict[str, Row] = {}
    for row in worst_first(rows):
        worse.setdefault(row["span"], row)
    return worse, rising


def _window(history: History, quantity: Quantity, subjects: Sequence[str], end_s: float) -> Bins:
    window, row_of = np.full((len(subjects), WINDOW_BINS), np.nan, np.float32), _rows_of(subjects)
    for some in history.measurements.means(quantity, end_s - WINDOW_BINS * BIN_S, end_s - 1, subjects):
        window[[row_of[subject] for subject in some.subjects]] = coarser(some.mean, BIN_S // bins.BIN_S)
    return window


def _first(history: History, quantity: Quantity, subjects: Sequence[str]) -> Floats:
    levels, row_of = np.full(len(subjects), np.nan), _rows_of(subjects)
    for names, means in history.measurements.first_weeks(quantity, subjects):
        levels[[row_of[name] for name in names]] = first_level(coarser(means, BIN_S // bins.BIN_S))
    return levels


def _rows_of(subjects: Sequence[str]) -> dict[str, int]:
    return {subject: row for row, subject in enumerate(subjects)}


def _rerouted_s(history: History, lit: Mapping[str, Lit]) -> dict[str, float]:
    """For each receiver that had another route before, when it got its present one: the past of that one is not its."""
    times_s: dict[str, dict[str, float]] = {}
    for key, text in history.memory.recall("commissioned").items():
        # A key is the receiver, a space and the route, and names may hold spaces too.
        for cut in (place for place, letter in enumerate(key) if letter == " " and key[:place] in lit):
            times_s.setdefault(key[:cut], {})[key[cut + 1 :]] = Commissioned(*json.loads(text)).time_s
    present_s = {subject: routes.get(lit[subject].route_text, -math.inf) for subject, routes in times_s.items()}
    return {subject: at_s for subject, at_s in present_s.items() if at_s > min(times_s[subject].values())}
