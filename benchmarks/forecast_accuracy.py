"""The forecast's error beside other methods, all trained on the same rows and scored on lightpaths that none has seen.

Each seed draws new lightpaths to train on and to score. Forelight refines its shipped model. "Boosted trends" is
gradient boosting on the logarithm of the time, from the level, slope and curvature over six windows. The forest is the
published one (doi 10.1038/s41598-026-52186-3). Errors are mean absolute errors of the time to failure: `failing` from
the fault's onset, and `near` in the last 120 s. A gain is the forest's error over the method's.

textbook      the published fault modes, of 5 to 15 minutes, polled each second
short-noisy   2 to 7 minutes, with noise of up to 0.5 dB, and no ttf_s column to learn from
slow-coarse   10 to 40 minutes, polled every 5 s, with spikes, and no ttf_s
by-rate       drawn by their rate, with strong wander
long-smooth   12 to 50 minutes, polled every 2 s, with heavy-tailed noise
fixed-shapes  7 to 27 minutes, with a capped ttf_s
ten-second    15 to 40 minutes, polled every 10 s, and no ttf_s
own-modes     the package's own generator, which shares no code with the others
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
from forecast_generators import GENERATORS
from scipy.signal import savgol_coeffs
from sklearn.ensemble import HistGradientBoostingRegressor

from forelight.cli.output import print_rows
from forelight.models.forecast import baselines, comparison
from forelight.models.forecast.faults import SYNTHETIC
from forelight.models.forecast.model import open_model
from forelight.models.forecast.offline import forecast
from forelight.models.forecast.scoring import CAP_S, Truth
from forelight.models.forecast.simulation import Population, simulate
from forelight.models.forecast.training import train

OWN, OWN_LIGHTPATHS = "own-modes", 80
OWN_MODES = Population(
    faults=dict.fromkeys((*SYNTHETIC, "step", "healthy"), 1.0),
    receivers=("osnr",),
    healthy_readings=(100, 600),
    noise_db=(0.1, 0.3),
    wander_db=(0.01, 0.05),
    shifts_an_hour=(0.01, 0.1),
)


def recordings(name, share, scored, seed):
    if name == OWN:
        return simulate(OWN_MODES, round(OWN_LIGHTPATHS * share), (seed, 0)), simulate(OWN_MODES, scored, (seed, 1))
    generator = GENERATORS[name]
    return generator.training(round(generator.lightpaths * share), (seed, 0)), generator.test(scored, (seed, 1))


def window_fits(recording):
    """Level, slope and curvature over six windows, after a median of three, and when each line meets the limit."""
    paths = []
    for margin_db in np.split(np.median(baselines.lagged_margins(recording)[:, :3], axis=1), recording.bounds[1:-1]):
        columns = [margin_db]
        for window in (9, 21, 61, 121, 241, 481):
            past_db = np.pad(margin_db, (window - 1, 0), constant_values=np.median(margin_db[:5]))
            for degree, derivative in ((2, 0), (2, 1), (2, 2), (1, 0), (1, 1)):
                columns.append(np.convolve(past_db, savgol_coeffs(window, degree, derivative, pos=window - 1), "valid"))
            columns.append(columns[-2] / np.maximum(-columns[-1], 1e-4))
        paths.append(np.column_stack(columns))
    return np.vstack(paths)


def forecasts(training, test, seed, options):
    """Each method's name and forecasts. Ours come with their range."""
    learned = Truth.of(training)
    rows, ttf_s = learned.scored, np.minimum(learned.ttf_s[learned.scored], CAP_S)
    yield comparison.OURS, forecast(test, train(training, start=open_model(None), seed=seed).model)
    if options.from_nothing:
        yield f"{comparison.OURS}, from nothing", forecast(test, train(training, seed=seed).model)
    boosted = HistGradientBoostingRegressor(max_iter=200, early_stopping=False)
    yield (
        "boosted trends",
        np.expm1(boosted.fit(window_fits(training)[rows], np.log1p(ttf_s)).predict(window_fits(test))),
    )
    lags, unseen = baselines.lagged_margins(training)[rows], baselines.lagged_margins(test)
    for method, learn in baselines.learners().items():
        if method == baselines.FOREST or options.all_baselines:
            yield method, learn(lags, ttf_s, seed)(unseen)


def measure(name, options):
    results = defaultdict(lambda: defaultdict(list))
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        training, test = recordings(name, options.share, options.scored, seed)
        print(f"{name}, seed {seed}: {len(training.names)} lightpaths, {len(training):,} rows", file=sys.stderr)
        known, found = Truth.of(test), dict(forecasts(training, test, seed, options))
        forest = known.scores(found[baselines.FOREST])
        for method, forecast_s in found.items():
            scores = known.scores(forecast_s[:, 0] if forecast_s.ndim > 1 else forecast_s)
            scores |= {
                f"gain_{part}": forest[f"mae_{part}_s"] / scores[f"mae_{part}_s"] for part in ("failing", "near")
            }
            for score, value in scores.items():
                results[method][score].append(value)
            results[method]["coverage"] += [known.coverage(forecast_s)] if forecast_s.ndim > 1 else []
    return [{"set": name, "method": method} | comparison.summary(scores) for method, scores in results.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="*", default=[*GENERATORS, OWN], help=", ".join([*GENERATORS, OWN]))
    parser.add_argument("--share", type=float, default=1, help="of each set's usual number of training lightpaths")
    parser.add_argument("--scored", type=int, default=150, help="lightpaths")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=8001)
    parser.add_argument("--from-nothing", action="store_true", help="also train without the shipped model")
    parser.add_argument("--all-baselines", action="store_true", help="add XGBoost, the LSTM and the CNN")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    for name in options.sets:
        print_rows(measure(name, options), options.json)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
