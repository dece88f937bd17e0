"""The size and speed of a history in SQLite, on simulated readings.

A year is written a week at a time for all series, as a loop does. Each receiver has a margin and a laser current, and
for every four there is the loss of a fibre. The size is extrapolated to 10,000 receivers, and leaves out the latest
readings in full, which have a limit of their own. Binning is timed on the readings of 10,000 receivers.

Memory is the peak of `forelight run` on an emulated ring with these receivers, once it has given their outlook and a
chart of one service. It runs once with the whole year, and once with only the weeks that an outlook reads.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from forelight.cli.output import print_rows
from forelight.clock import SteadyClock
from forelight.config.history import HistorySettings
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.history import History
from forelight.history.bins import BINS_A_WEEK, WEEK_S
from forelight.history.entries import Measured
from forelight.loop.history_writer import WRITE_EVERY_S
from forelight.network.inventory import receiver
from forelight.web.remote import remote_control

NATIONAL, WEEKS, OUTLOOK_WEEKS, LIVE_S = 10_000, 53, 11, 400
FIRST_S = (time.time() // WEEK_S - WEEKS) * WEEK_S
LEVELS = {"margin_db": (8, 0.15), "laser_current_ma": (50, 0.2), "span_loss_db": (18, 0.1)}
"""Each quantity's level and noise."""


def cpu_s(call):
    began_s = time.process_time()
    call()
    return time.process_time() - began_s


def receivers_of(config):
    return [receiver(end.device, end.ports[0]) for service in config.services for end in service.ends]


def fill_year(history, receivers, chance):
    for week in range(WEEKS):
        time_s = FIRST_S + (week + np.arange(8 * BINS_A_WEEK) / (8 * BINS_A_WEEK)) * WEEK_S
        # Rows grow as their week goes by, which leaves room unused on the pages.
        for part in np.array_split(time_s, 3):
            with history.connections.writing(alone=True):
                for quantity, (level, noise) in LEVELS.items():
                    for name in receivers[:: 4 if "span" in quantity else 1]:
                        history.measurements.add_past(quantity, name, part, chance.normal(level, noise, len(part)))


def live_cpu_share(history, chance):
    """Of one core, for 10,000 receivers at one poll a second: writing in full, and binning."""
    subjects, spent_s = [f"XPDR-{number // 20}/PORT-{number % 20}" for number in range(NATIONAL)], 0.0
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


def loop_peak_mb(folder):
    command = [sys.executable, "-m", "forelight", "run", "--json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as loop:
        try:
            listening = next(event for event in map(json.loads, loop.stdout) if event["event"] == "web.listening")
            time.sleep(2 * WRITE_EVERY_S)
            with remote_control(
                listening["subject"], (folder / listening["token_file"]).read_text().strip()
            ) as control:
                if not (control.outlook()["lightpaths"] and control.measurements("svc-1", points=500)):
                    raise SystemExit("the loop did not find the history")
            return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{loop.pid}/status").read_text())[1]) * 1024 / 1e6
        finally:
            loop.terminate()
            loop.communicate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--receivers", type=int, default=80, help="two for each service of the ring")
    parser.add_argument("--json", action="store_true")
    options, chance = parser.parse_args(), np.random.default_rng(1)
    lab = Lab.ring(4, options.receivers // 2, clock=SteadyClock(), profile="instant")
    with TemporaryDirectory() as temporary, serve(lab, folder := Path(temporary)) as config:
        receivers = receivers_of(config)
        with closing(History.of(config)) as history:
            fill_year(history, receivers, chance)
            reads_s = [cpu_s(partial(history.measurements.bins, "margin_db", one)) for one in receivers]
        row = {
            "receivers": len(receivers),
            "year_gb": history.settings.file.stat().st_size * NATIONAL / len(receivers) / 1e9,
            "one_year_read_ms": 1000 * statistics.median(reads_s),
            "year_peak_mb": loop_peak_mb(folder),
        }
        with closing(History.of(config)) as history:
            history.measurements.prune(time.time() - OUTLOOK_WEEKS * WEEK_S, 0)
        row |= {"weeks": OUTLOOK_WEEKS, "weeks_peak_mb": loop_peak_mb(folder)}
        with closing(History(HistorySettings(file=folder / "live"))) as history:
            row["writing_cores"], row["binning_cores"] = live_cpu_share(history, chance)
    print_rows([row], options.json)


if __name__ == "__main__":
    main()
