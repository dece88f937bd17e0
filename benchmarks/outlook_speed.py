"""The CPU time of a whole outlook, from an SQLite history on disk to its rows. Half of all series age."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from outlook_generators import BINS_A_DAY, plain

from forelight.cli.output import print_rows
from forelight.config.history import HistorySettings
from forelight.history import History
from forelight.history.entries import fibre
from forelight.history.survey import Lit, survey

DAYS, NOW_S, DRAWN = 77, 1_800_000_000, 200


def fill(history, receivers, fibres):
    time_s = NOW_S - 900.0 * np.arange(DAYS * BINS_A_DAY, 0, -1)
    drawn, _ = plain(np.random.default_rng(0), DRAWN, days=DAYS)
    with history.connections.writing():
        for number, subject in enumerate(receivers):
            history.measurements.add_past("margin_db", subject, time_s, drawn[number % DRAWN])
            history.measurements.add_past("laser_current_ma", subject, time_s, 80 - 3 * drawn[number % DRAWN])
        for number, subject in enumerate(fibres):
            history.measurements.add_past("span_loss_db", subject, time_s, 22 - drawn[number % DRAWN])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--receivers", type=int, default=10_000)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    links = [f"link-{number}" for number in range(options.receivers // 20)]
    lit = {f"xpdr/{one}": Lit(f"svc-{one // 2}", False, (links[one // 20],)) for one in range(20 * len(links))}
    fibres = [fibre(f"{link}/1", end) for link in links for end in "az"]
    with tempfile.TemporaryDirectory() as folder, closing(History(HistorySettings(file=Path(folder, "h")))) as history:
        fill(history, lit, fibres)
        began_s = time.process_time()
        found = survey(history, lit, NOW_S)
        cpu_s = time.process_time() - began_s
    ageing = sum(row["state"] == "ageing" for row in found.lightpaths)
    print_rows([{"receivers": len(lit), "fibres": len(fibres), "ageing": ageing, "cpu_s": cpu_s}], options.json)


if __name__ == "__main__":
    main()
