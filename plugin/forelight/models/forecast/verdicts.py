"""What operators said of past alarms, as examples for the next training."""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, ValidationError

from forelight.alarms.alarm import Kind
from forelight.alarms.evidence import Evidence
from forelight.errors import InputError
from forelight.models.forecast.examples import EXACT, LATER, Examples
from forelight.schema import describe

MAX_LINE_BYTES = 1_000_000
MAX_VERDICTS = 200_000


class Verdict(BaseModel):
    """One line of a verdicts file."""

    version: Literal[1] = 1
    evidence: Evidence
    verdict: Literal["right", "false", "unsure"]
    kind: Kind = "failure-forecast"
    moved: bool = False
    """Traffic left the lightpath, so that a failure may never have been seen."""
    moved_after_s: NonNegativeFloat = 0.0
    """From the alarm: the lightpath lasted at least this long."""
    failed_after_s: NonNegativeFloat | None = None
    """From the alarm, if the failure was seen."""


def read_verdicts(path: Path) -> list[Verdict]:
    verdicts: list[Verdict] = []
    try:
        with path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                if len(line) > MAX_LINE_BYTES or len(verdicts) >= MAX_VERDICTS:
                    raise InputError(f"{path} is over the limit of {MAX_VERDICTS:,} verdicts of 1 MB each")
                if text := line.decode("utf-8-sig", "replace").strip():
                    try:
                        verdict = Verdict.model_validate_json(text)
                    except ValidationError as error:
                        raise InputError(f"{path}, line {number}: {describe(error)}") from None
                    verdict.evidence.history.clear()
                    verdicts.append(verdict)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return verdicts


def is_held_out(lightpath: str, one_in: int) -> bool:
    """By name alone, so that a lightpath on which one model was trained never judges the next."""
    return zlib.crc32(lightpath.encode()) % one_in == 0


def verdict_examples(verdicts: Iterable[Verdict]) -> Examples:
    """Only a sure verdict on a forecast teaches anything."""
    parts = []
    for each in verdicts:
        evidence = each.evidence
        if each.verdict == "unsure" or each.kind != "failure-forecast" or evidence.dark or not evidence.features:
            continue
        if each.verdict == "false":
            ttf_s, knowledge = np.inf, EXACT
        elif each.failed_after_s is not None:
            ttf_s, knowledge = each.failed_after_s, EXACT
        else:
            ttf_s, knowledge = each.moved_after_s, LATER
        period_s = np.array([evidence.period_s])
        known = np.array([knowledge], np.int8)
        parts.append(Examples(evidence.feature_row()[None], ttf_s / period_s, known, period_s, np.ones(1, bool)))
    return Examples.join(parts)
