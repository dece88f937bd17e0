"""The size and speed of a history in SQLite, on simulated readings.

A year is written a week at a time for all series, as a loop does. Each receiver has a margin and a laser current, and
for every four there is the loss of a fibre. Sizes and the outlook's read are scaled to 10,000 receivers.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from forelight.cli.output import print_rows
from forelight.config.history import HistorySettings
from forelight.history import History
from forelight.history.bins import BINS_A_WEEK, WEEK_S
from forelight.history.entries import Measured
from forelight.loop.history_writer import WRITE_EVERY_S

NATIONAL, WEEKS, FIRST_S, LIVE_S = 10_000, 53, 2900 * WEEK_S, 400
LEVELS = {"margin_db": (8, 0.15), "laser_current_ma": (50, 0.2), "span_loss_db": (18, 0.1)}
"""Each quantity's level and noise."""


def cpu_s(call):
    began_s = time.process_time()
    call()
    return time.process_time() - began_s


def names(quantity, receivers):
    return [
        f"XPDR-{number // 20}/PORT-{number % 20}" for number in range(receivers // (4 if "span" in quantity else 1))
    ]


def fill_year(history, receivers, chance):
    for week in range(WEEKS):
        time_s = FIRST_S + (week + np.arange(8 * BINS_A_WEEK) / (8 * BINS_A_WEEK)) * WEEK_S
        # Rows grow as their week goes by, which leaves room unused on the pages.
        for part in np.array_split(time_s, 3):
            with history.connections.writing(alone=True):
                for quantity, (level, noise) in LEVELS.items():
                    for name in names(quantity, receivers):
                        history.measurements.add_past(quantity, name, part, chance.normal(level, noise, len(part)))


def live_cpu_share(history, chance):
    """Of one core, for 10,000 receivers at one poll a second: writing in full, and binning."""
    subjects, spent_s = names("margin_db", NATIONAL), 0.0
    for first_s in np.arange(0, LIVE_S, WRITE_EVERY_S) + FIRST_S:
        batches = [
            Measured(
                quantity, subjects, np.full(NATIONAL, first_s + after_s), chance.normal(*LEVELS[quantity], NATIONAL)
            )
            for after_s in range(int(WRITE_EVERY_S))
            for quantity in ("margin_db", "laser_current_ma")
        ]
        spent_s += cpu_s(lambda batches=batches: history.measurements.add(batches))
    return spent_s / LIVE_S, cpu_s(history.measurements.bin_blocks) / LIVE_S


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--receivers", type=int, default=200)
    parser.add_argument("--json", action="store_true")
    options, chance = parser.parse_args(), np.random.default_rng(1)
    scale, end_s = NATIONAL / options.receivers, FIRST_S + WEEKS * WEEK_S
    with TemporaryDirectory() as folder:
        with closing(History(HistorySettings(file=(file := Path(folder) / "year")))) as history:
            fill_year(history, options.receivers, chance)
            store = history.measurements
            one_s = cpu_s(lambda: store.bins("margin_db", "XPDR-0/PORT-7"))
            all_s = cpu_s(lambda: [list(store.means(quantity, end_s - 8 * WEEK_S, end_s)) for quantity in LEVELS])
        with closing(History(HistorySettings(file=Path(folder) / "live"))) as history:
            writing, binning = live_cpu_share(history, chance)
        row = {
            "year_gb": file.stat().st_size * scale / 1e9,
            "one_year_read_ms": 1000 * one_s,
            "eight_weeks_of_all_read_s": all_s * scale,
            "writing_cores": writing,
            "binning_cores": binning,
        }
    print_rows([row], options.json)


if __name__ == "__main__":
    main()
