"""What a model sees of a row: metrics, categories, and summaries of each family of metrics.

A column named `family:place` belongs to a family. Summaries cover whichever places a row has, so they carry over to
places that training never saw.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from forelight.errors import InputError

Matrix = NDArray[np.float64]

SUMMARIES = ("lowest", "second lowest", "median", "second highest", "highest", "mean", "spread")

_CELLS_AT_ONCE = 250_000
_LARGEST = 1e100
_WIDE_RANGE = 1000


class Feature(NamedTuple):
    kind: Literal["metric", "category", "summary"]
    source: str
    """A column, or for a summary a family."""
    detail: str = ""

    def __str__(self) -> str:
        if self.kind == "metric":
            return self.source
        return f"{self.source} is {self.detail}" if self.kind == "category" else f"{self.source}, {self.detail}"


def family_of(column: str) -> str | None:
    family, _, place = column.partition(":")
    return family if family and place else None


def summaries_of(columns: Iterable[str]) -> list[Feature]:
    families = dict.fromkeys(filter(None, map(family_of, columns)))
    return [Feature("summary", family, summary) for family in families for summary in SUMMARIES]


class FeatureBuilder:
    """Makes the features from rows that have the given numeric columns."""

    def __init__(self, features: Sequence[Feature], columns: Sequence[str]) -> None:
        positions = {column: position for position, column in enumerate(columns)}
        members: dict[str | None, list[int]] = {}
        for column, position in positions.items():
            members.setdefault(family_of(column), []).append(position)
        for kind, source, _ in features:
            if kind == "summary" and source not in members:
                raise InputError(f"the model needs at least one column named '{source}:PLACE'")
            if kind == "metric" and source not in positions and family_of(source) not in members.keys() - {None}:
                raise InputError(f"the model needs the column {source!r}")

        # The features are picked from: the columns, one column of NaN, then each summary of each family.
        nothing = len(columns)
        families = {
            name: row for row, name in enumerate(dict.fromkeys(f.source for f in features if f.kind == "summary"))
        }
        self._members = np.full((len(families), max((len(members[name]) for name in families), default=0)), nothing)
        for name, row in families.items():
            self._members[row, : len(members[name])] = members[name]
        self._picks = np.array(
            [
                nothing + 1 + families[source] * len(SUMMARIES) + SUMMARIES.index(detail)
                if kind == "summary"
                else positions.get(source, nothing)
                for kind, source, detail in features
            ]
        )
        self._categories = [(place, feature) for place, feature in enumerate(features) if feature.kind == "category"]

    def build(self, values: Matrix, texts: Mapping[str, Sequence[object]]) -> Matrix:
        """A row of features for each row of `values`. NaN is missing, and so is an infinite value."""
        features = np.empty((len(values), len(self._picks)))
        step = max(1, _CELLS_AT_ONCE // (self._members.size + values.shape[1] + 1))
        for start in range(0, len(values), step):
            part = values[start : start + step]
            padded = np.full((len(part), part.shape[1] + 1), np.nan)
            np.copyto(padded[:, :-1], part, where=np.abs(part) < _LARGEST)
            if self._members.size:
                padded = np.concatenate([padded, _summarise(padded[:, self._members])], axis=1)
            features[start : start + step] = padded[:, self._picks]
        keys = {column: np.array([str(text).casefold() for text in cells], object) for column, cells in texts.items()}
        for place, feature in self._categories:
            if feature.source not in keys:
                raise InputError(f"the model needs the column {feature.source!r}")
            features[:, place] = keys[feature.source] == feature.detail.casefold()
        return features


def _summarise(grouped: Matrix) -> Matrix:
    """From (row, family, place) to a row of each family's SUMMARIES."""
    places = np.sort(grouped.reshape(-1, grouped.shape[2]), axis=1)  # NaN sorts last.
    known = places == places
    count = np.maximum(known.sum(axis=1), 1)
    last = count - 1
    ranks = np.array([0 * last, np.minimum(last, 1), last // 2, np.maximum(last - 1, 0), last, count // 2])
    summaries = np.empty((len(SUMMARIES), len(places)))
    summaries[:6] = places[np.arange(len(places)), ranks]
    summaries[2] = (summaries[2] + summaries[5]) / 2
    nan_if_empty = 0 * summaries[0]
    summaries[5] = places.sum(axis=1, where=known) / count + nan_if_empty
    summaries[6] = np.sqrt(((places - summaries[5][:, None]) ** 2).sum(axis=1, where=known) / count) + nan_if_empty
    return summaries.T.reshape(len(grouped), -1)


class Scaling(NamedTuple):
    """Brings each feature to mean 0 and deviation 1, on a logarithmic scale where it spans decades, as BER does.

    Trees need this too: scikit-learn's work in single precision, and take values closer than 1e-7 as equal.
    """

    knee: Matrix
    """Where a feature's scale turns from linear to logarithmic; 0 if it stays linear."""
    centre: Matrix
    spread: Matrix

    @classmethod
    def fit(cls, features: Matrix) -> Self:
        """Each feature must have two different values."""
        sizes = np.where(features == 0, np.nan, np.abs(features))
        small, large = np.nanquantile(sizes, [0.05, 0.99], axis=0)
        knee = np.where(large > _WIDE_RANGE * small, np.maximum(small, 1 / _LARGEST), 0)
        bent = cls(knee, np.zeros(len(knee)), np.ones(len(knee))).apply(features)
        return cls(knee, np.nanmean(bent, axis=0), np.maximum(np.nanstd(bent, axis=0), 1 / _LARGEST))

    def apply(self, features: Matrix) -> Matrix:
        bent = self.knee > 0
        scaled = np.where(bent, np.arcsinh(features / np.where(bent, self.knee, 1)), features)
        return np.minimum(np.maximum((scaled - self.centre) / self.spread, -1e6), 1e6)

    def original(self, feature: int, scaled: float) -> float:
        value = scaled * self.spread[feature] + self.centre[feature]
        return float(np.sinh(value) * self.knee[feature] if self.knee[feature] else value)

    def of(self, features: NDArray[np.intp]) -> "Scaling":
        return Scaling(*(part[features] for part in self))
