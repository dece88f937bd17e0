"""The error of an oracle, which no forecast from the readings alone can beat on average.

It knows the generator, and is told each lightpath's healthy level and noise, and that a gradual fault has begun. Of a
fault that swings or wanders it is also told the class, the onset, the whole swing and the wander so far. It infers the
rest by importance sampling, and forecasts the median.
"""

import argparse

import numpy as np
from forecast_generators import GENERATORS, HEALTHY, LIMIT_DB, STEP, between, remembering
from scipy.special import softmax

from forelight.cli.output import print_rows
from forelight.models.forecast.scoring import CAP_S, NEAR_S, UNPREDICTABLE

REACHES = np.array([1, 0.3, 0.1, 0.03, 0.008])
DRAWS_A_REACH = 500
DRAWS_A_RIVAL = 1000
FUTURES = 300
ROWS_A_LIGHTPATH = 24


def around(random, truth):
    """Draws that are denser near the truth, and the logarithms of the weights that undo that."""
    low, high = (np.clip(truth + side * REACHES[:, None], 0, 1) for side in (-1, 1))
    draws = random.uniform(low, high, (DRAWS_A_REACH, *low.shape)).reshape(-1, len(truth))
    inside = ((draws[:, None] >= low) & (draws[:, None] <= high)).all(axis=2)
    return draws, -np.log(inside @ (DRAWS_A_REACH / (high - low).prod(axis=1)))


def candidates(generator, path, time_s, random):
    """For each class that the fault may be of: the onsets, losses and log weights of some trends."""
    fault, (earliest_s, latest_s) = generator.faults[path.fault], generator.onset_s
    rivals = [each for each in generator.faults.values() if each not in (fault, STEP, HEALTHY) and each.smooth]
    truth = np.append(path.draws, (path.onset_s - earliest_s) / (latest_s - earliest_s))
    evenly = (random.random((DRAWS_A_RIVAL, 3)), np.full(DRAWS_A_RIVAL, -np.log(DRAWS_A_RIVAL)))
    classes = [(fault, *around(random, truth)), *((each, *evenly) for each in rivals if fault.smooth)]
    for each, draws, log_weights in classes:
        pace, shape, onset = draws.T[..., None].astype(np.float32)
        onset_s = between(earliest_s, latest_s, onset) if fault.smooth else path.onset_s + 0 * onset
        yield onset_s[:, 0], each.trend(np.maximum(time_s - onset_s, 0), path.margin_db, pace, shape), log_weights


def errors_s(generator, path, random):
    """For evenly spaced rows between onset and failure: the truth, the error, and the rows that each stands for."""
    fault, period_s = generator.faults[path.fault], generator.period_s
    first, end = np.searchsorted(path.time_s, [path.onset_s, path.failure_s])
    time_s = period_s * np.arange(end + int(CAP_S / period_s), dtype=np.float32)
    onsets_s, losses_db, log_weights = map(
        np.concatenate, zip(*candidates(generator, path, time_s, random), strict=True)
    )
    margins_db = (path.margin_db + path.swing(np.maximum(time_s - path.onset_s, 0))).astype(np.float32) - losses_db
    misfit = ((path.osnr_db - LIMIT_DB - path.wander_db)[:end] - margins_db[:, :end]) / path.noise_db
    log_weights = log_weights[:, None] + generator.log_likelihood(misfit).cumsum(axis=1)
    kept, ahead = np.exp(-period_s / fault.memory_s), np.arange(1, int(CAP_S / period_s) + 1)
    unknown_db = fault.wander_db * np.array([remembering(random, len(ahead), kept) for _ in range(FUTURES)])
    unknown_db += generator.fails_by_reading * path.noise_db * random.normal(size=unknown_db.shape)
    stride = (end - first) / ROWS_A_LIGHTPATH
    for row in (first + (np.arange(ROWS_A_LIGHTPATH) + random.random()) * stride).astype(int):
        weights = softmax(np.where(onsets_s <= time_s[row] + 0.01, log_weights[:, row], -np.inf))
        coming_db = margins_db[random.choice(len(weights), FUTURES, p=weights), row + 1 : row + 1 + len(ahead)]
        failed = coming_db + path.wander_db[row] * kept**ahead + unknown_db < 0
        forecast_s = np.median(np.where(failed.any(axis=1), period_s * (failed.argmax(axis=1) + 1), CAP_S))
        ttf_s = (end - row) * period_s
        yield ttf_s, abs(forecast_s - min(ttf_s, CAP_S)), stride


def floor(generator, lightpaths, seed):
    random = np.random.default_rng(0)
    paths = [path for path in generator.draw(lightpaths, (seed, 1)) if path.fault != UNPREDICTABLE]
    found = [row for path in paths if np.isfinite(path.failure_s) for row in errors_s(generator, path, random)]
    ttf_s, error_s, weight = np.array(found).T
    return {
        "mae_failing_s": np.average(error_s, weights=weight),
        "mae_near_s": np.average(error_s, weights=weight * (ttf_s <= NEAR_S)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generators", nargs="*", default=list(GENERATORS), help=", ".join(GENERATORS))
    parser.add_argument("--lightpaths", type=int, default=150)
    parser.add_argument("--seed", type=int, default=8001, help="as in forecast_accuracy.py")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = [{"set": name} | floor(GENERATORS[name], options.lightpaths, options.seed) for name in options.generators]
    print_rows(rows, options.json)


if __name__ == "__main__":
    main()
