"""The forecast's error beside the published methods, on simulated lightpaths that none of them has seen."""

import argparse
import sys
from dataclasses import replace

import numpy as np

from forelight.cli.output import print_rows
from forelight.models.forecast import baselines, comparison
from forelight.models.forecast.faults import SYNTHETIC
from forelight.models.forecast.model import open_model
from forelight.models.forecast.simulation import Population, simulate
from forelight.network.modes import plain_limit
from forelight.telemetry.recording import Recording

PUBLISHED = Population(
    faults=dict.fromkeys((*SYNTHETIC, "step", "healthy"), 1.0),
    receivers=("osnr",),
    healthy_readings=(100, 600),
    noise_db=(0.1, 0.3),
    wander_db=(0.01, 0.05),
    shifts_an_hour=(0.01, 0.1),
)


def foreign(lightpaths, seed):
    """Shares nothing with the package's generator: 2 s polls, heavy-tailed noise, wide margins, other shapes."""
    random, paths = np.random.default_rng(seed), []
    for number in range(lightpaths):
        margin_db, onset_s, fault_s = random.uniform(9, 18), random.uniform(200, 1500), random.uniform(700, 3000)
        time_s = np.arange(0, onset_s + 1.5 * fault_s, 2.0)
        age = np.maximum(time_s - onset_s, 0) / fault_s
        loss = (
            np.log1p(2 * age) / np.log(3),
            np.sinh(2 * age) / np.sinh(2),
            np.cumsum(random.gamma(20, 1 / 20, len(age)) * np.diff(age, prepend=0)),
            1 - np.cos(np.pi / 2 * age),
            0 * age,
        )[number % 5]
        failure_s = np.append(time_s[loss >= 1], np.inf)[0]
        osnr_db = 15 + margin_db * (1 - loss) + random.uniform(0.15, 0.45) * random.standard_t(4, len(age))
        paths.append(np.column_stack([number + 0 * age, time_s, osnr_db, failure_s - time_s, onset_s + 0 * age]))
    rows = np.vstack([path[path[:, 3] >= 0] for path in paths])
    values = np.column_stack([rows[:, 2], np.full((len(rows), 4), np.nan)])
    onsets_s = np.array([path[0, 4] for path in paths])
    names = tuple(map(str, range(lightpaths)))
    return Recording(names, plain_limit(), rows[:, 0].astype(np.intp), rows[:, 1], values, rows[:, 3], onsets_s)


SETS = {
    "published-modes": lambda count, seed: simulate(PUBLISHED, count, seed),
    "short-faults": lambda count, seed: simulate(replace(PUBLISHED, fault_s=(200, 900)), count, seed),
    "everything": lambda count, seed: simulate(Population(), count, seed),
    "foreign": foreign,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS), help=", ".join(SETS))
    parser.add_argument("--lightpaths", type=int, default=300, help="to train on, and as many to score")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--baseline-rows", type=int, default=comparison.BASELINE_ROWS)
    parser.add_argument("--from-nothing", action="store_true", help="do not start from the shipped model")
    parser.add_argument("--forest-only", action="store_true", help="leave out XGBoost, the LSTM and the CNN")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    start = None if options.from_nothing else open_model(None)
    learners = {comparison.FOREST: baselines.learners()[comparison.FOREST]} if options.forest_only else None
    for name in options.sets:
        training, test = (SETS[name](options.lightpaths, seed) for seed in (1001, 1002))
        print(f"{name}: {len(training):,} training rows", file=sys.stderr)
        rows = comparison.compare(test, training, range(options.seeds), start, options.baseline_rows, learners=learners)
        rows = [{"set": name} | row for row in rows if row.pop("class") == "all"]
        forest = next(row for row in rows if row["method"] == comparison.FOREST)
        for row in rows:
            row |= {f"gain_{part}": forest[f"mae_{part}_s"] / row[f"mae_{part}_s"] for part in ("failing", "near")}
        print_rows(rows, options.json)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
