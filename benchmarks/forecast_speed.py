"""CPU time of the forecast: one lightpath beside the published forest, a fleet, stored trees, and a large file."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from forelight.alarms.signal import SignalMonitor
from forelight.cli.output import print_rows
from forelight.models.forecast import baselines
from forelight.models.forecast.features import features
from forelight.models.forecast.levels import levels_db
from forelight.models.forecast.model import open_model
from forelight.models.forecast.simulation import SIMULATED_MODE, Population, simulate
from forelight.models.forecast.trends import Trends
from forelight.models.trees import TreeEnsemble
from forelight.telemetry.reading import Reading


def cpu_ms(work, inputs):
    times = []
    for each in inputs:
        started = time.process_time()
        work(each)
        times.append(time.process_time() - started)
    return float(np.median(times) * 1000)


def one_lightpath():
    recording, model, trends = simulate(Population(), 30), open_model(None), Trends(1)
    lags, rows = baselines.lagged_margins(recording), range(300)
    table = baselines.published_features(lags)
    forest = baselines.published_forest(0).set_params(n_jobs=1).fit(table[::10], recording.ttf_s[::10].clip(0, 900))

    def ours(row):
        one = slice(row, row + 1)
        levels = levels_db(recording.values[one], recording.mode)
        for _, state in trends.advance(recording.path[:1], recording.time_s[one], levels):
            model.forecast_s(features(state), state["period_s"])

    theirs_ms = cpu_ms(lambda row: forest.predict(baselines.published_features(lags[row : row + 1])), rows)
    ours_ms = cpu_ms(ours, rows)
    yield {
        "what": "features and inference, one lightpath",
        "ms": ours_ms,
        "published_ms": theirs_ms,
        "gain": theirs_ms / ours_ms,
    }
    runtimes = {"scikit-learn": forest.predict, "TreeEnsemble": TreeEnsemble.from_estimator(forest).predict}
    if find_spec("treelite"):
        import treelite

        imported = treelite.sklearn.import_model(forest)
        runtimes["treelite"] = lambda rows: treelite.gtil.predict(imported, rows, nthread=1)
    for name, predict in runtimes.items():
        for size, repeats in ((1, 100), (10_000, 3)):
            yield {"what": f"stored forest, {size:,} rows, {name}", "ms": cpu_ms(predict, [table[:size]] * repeats)}


def fleet():
    random = np.random.default_rng(0)
    for count, fall_db_s in ((2, 0), (10_000, 0), (10_000, 0.1)):
        monitor, names = SignalMonitor(), [str(number) for number in range(count)]
        for name in names:
            monitor.watch(name, SIMULATED_MODE)
        polls = (
            [
                Reading(subject=name, time_s=second, osnr_db=osnr_db, pre_fec_ber=1e-9)
                for name, osnr_db in zip(names, random.normal(24 - fall_db_s * second, 0.1, count), strict=True)
            ]
            for second in range(60)
        )
        state = "all failing" if fall_db_s else "healthy"
        yield {"what": f"a poll of {count:,} subjects, {state}", "ms": cpu_ms(monitor.observe, polls)}


def large_file(rows):
    population = Population(receivers=("both",), healthy_readings=(100, 600), fault_s=(200, 900))
    recording = simulate(population, rows // 820)
    columns = {"lightpath": recording.path, "time": recording.time_s, "osnr_db": recording.values[:, 0]}
    columns |= {"pre_fec_ber": recording.values[:, 1], "laser_current_ma": recording.values[:, 4]}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "large.csv")
        pd.DataFrame(columns).head(rows).to_csv(file, index=False, float_format="%.5g")
        for command in (
            ["train", "forecast", file, "--out", Path(folder, "model")],
            ["forecast", file],
            ["replay", file],
        ):
            started = time.perf_counter()
            child = subprocess.Popen([sys.executable, "-m", "forelight", *command], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"{command[0]} failed")
            yield {
                "what": f"{command[0]}, {min(rows, len(recording)):,} rows",
                "ms": (usage.ru_utime + usage.ru_stime) * 1000,
                "wall_s": time.perf_counter() - started,
                "peak_mb": usage.ru_maxrss / 1024,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_700_000, help="of the large file; 0 leaves it out")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with threadpool_limits(1):
        rows = [*one_lightpath(), *fleet()]
    print_rows([*rows, *(large_file(options.rows) if options.rows else ())], options.json)


if __name__ == "__main__":
    main()
