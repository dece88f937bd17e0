"""How well the outlook tells the days left from 15-minute bins, beside a straight line through all of them.

Each lightpath has eight weeks of bins in tenths of a dB, with swings, gaps and steps. Every second one is level, and
the others run out in 3 to 20 weeks. One for which no end is given counts as two years, which weighs on the mean.

`plain` has straight lines with some wander, and its variants each make one thing harder. `physical` has noise powers
that grow, and 1/f weather. `seasons` has random wear that may quicken, under a year's temperatures. The outlook was
developed on `plain` and its variants, and revised after a first score on `physical`. `seasons` was only scored.
"""

import argparse

import numpy as np
from outlook_generators import BINS_A_DAY, VARIANTS, physical, plain, seasons

from forelight.cli.output import print_rows
from forelight.models.ageing.courses import SIGHT_DAYS
from forelight.models.ageing.days import BINS_A_DAY as COARSE_BINS_A_DAY
from forelight.models.ageing.days import coarser
from forelight.models.ageing.trend import trends


def straight_line(margin_db):
    day, known = (np.arange(len(margin_db)) + 0.5 - len(margin_db)) / BINS_A_DAY, ~np.isnan(margin_db)
    slope, now_db = np.polyfit(day[known], margin_db[known], 1)
    return max(now_db, 0) / -slope if slope < 0 else np.inf


def score(margins_db, truth):
    found, ages = trends(coarser(margins_db, BINS_A_DAY // COARSE_BINS_A_DAY)), np.isfinite(truth)
    ours, line = (
        np.abs(np.minimum(days, SIGHT_DAYS) / truth[ages] - 1)
        for days in (found["days_left"][ages], list(map(straight_line, margins_db[ages])))
    )
    shares = {
        "mean_error": ours.mean(),
        "median_error": np.median(ours),
        "line_mean_error": line.mean(),
        "line_median_error": np.median(line),
        "range_holds": ((found["days_low"] <= truth) & (truth <= found["days_high"]))[ages].mean(),
        "level_flagged": np.isfinite(found["days_left"][~ages]).mean(),
    }
    return {f"{name}_percent": round(100 * float(share), 1) for name, share in shares.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lightpaths", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=7001)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    cases = {name: (plain, settings) for name, settings in VARIANTS.items()}
    cases |= {"physical": (physical, {}), "seasons": (seasons, {})}
    rows = []
    for name, (generator, settings) in cases.items():
        drawn = generator(np.random.default_rng(options.seed), options.lightpaths, **settings)
        rows.append({"generator": name, **score(*drawn)})
    print_rows(rows, options.json)


if __name__ == "__main__":
    main()
