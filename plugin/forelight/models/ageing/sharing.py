"""Where the ageing of lightpaths comes from, by the spans' own losses or else by the links that they share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_LEAST_SHARE_OF_RATE = 0.25
_LEAST_SHARE_AGEING = 0.75


class Routed(NamedTuple):
    route: Sequence[str]
    db_per_month: float
    is_ageing: bool


def link_of(span: str) -> str:
    return span.rpartition("/")[0]


def places(paths: Sequence[Routed], rising_db_per_month: Mapping[str, float]) -> list[list[str]]:
    """For each path, all of which are ageing or level: one span, or links that nothing tells apart, or none."""
    crossing = Counter(link for path in paths for link in path.route)
    ageing = Counter(link for path in paths if path.is_ageing for link in path.route)
    # Of a link's spans, the steepest comes last and stays.
    steepest = {link_of(span): (rate, span) for span, rate in sorted(rising_db_per_month.items(), key=lambda x: x[1])}

    def place(path: Routed) -> list[str]:
        rate, span = max((steepest[link] for link in path.route if link in steepest), default=(0, ""))
        if span and rate >= _LEAST_SHARE_OF_RATE * path.db_per_month:
            return [span]
        shared = [link for link in path.route if ageing[link] >= max(_LEAST_SHARE_AGEING * crossing[link], 2)]
        most = max((ageing[link] for link in shared), default=0)
        return [link for link in shared if ageing[link] == most]

    return [place(path) if path.is_ageing else [] for path in paths]
