"""CPU time and peak memory of `forelight replay` on large simulated files in time order, beside another commit's."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KINDS = {"osnr": (1000, 1, False), "three-measures": (100, 3, True), "national": (5000, 2, False)}
"""Lightpaths, measures, and whether times are dates."""


def write(file, kind, rows):
    """A reading a second with 0.1 dB of noise. One lightpath in a hundred loses 10 dB over the last 300 s."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv

    lightpaths, measures, dated = KINDS[kind]
    random, (second, path) = np.random.default_rng(0), np.divmod(np.arange(rows), lightpaths)
    lost_db = (path % 100 == 0) * np.maximum(second - second[-1] + 300, 0) / 30
    level_db = random.uniform(19, 24, lightpaths)[path] - lost_db
    readings = {
        "osnr_db": (level_db + random.normal(0, 0.1, rows)).round(2),
        "pre_fec_ber": (10 ** (1.3 - (level_db + random.normal(0, 0.05, rows)) / 5)).round(7),
        "rx_power_dbm": (level_db - 30 + random.normal(0, 0.05, rows)).round(2),
    }
    time = (1_767_225_600 + second).astype("datetime64[s]" if dated else int)
    names = pa.array([f"lp-{number}" for number in range(lightpaths)]).take(path)
    table = pa.table({"time": time, "lightpath": names} | dict(list(readings.items())[:measures]))
    csv.write_csv(table, file, csv.WriteOptions(quoting_style="none"))


def replay(code, file):
    """CPU seconds, peak MB, and the number of events."""
    command = [sys.executable, "-m", "forelight", "replay", file, "--json"]
    environment = os.environ | {"PYTHONPATH": str(code / "plugin")}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as child:
        events = len(child.stdout.readlines())
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"replay failed with the code in {code}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, events


def measure(options, folder):
    file = folder / "readings.csv"
    if options.against:
        code = subprocess.check_output(["git", "archive", options.against, "plugin"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=code, cwd=folder, check=True)
    for kind in options.only or KINDS:
        for rows in (options.rows // 2, options.rows):
            # In a process of its own, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "--only", kind, f"--rows={rows}", "--write", file], check=True)
            cpu_s, peak_mb, events = replay(ROOT, file)
            row = {"file": kind, "rows": rows, "cpu_s": cpu_s, "peak_mb": peak_mb, "events": events}
            if options.against:
                other = replay(folder, file) if rows == options.rows else (None, None, None)
                row |= dict(zip(("other_cpu_s", "other_peak_mb", "other_events"), other, strict=True))
                row["gain"] = other[0] and other[0] / cpu_s
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000, help="half as many are replayed too")
    parser.add_argument("--against", metavar="COMMIT", help="also replay with this commit's code")
    parser.add_argument("--only", choices=KINDS, action="append")
    parser.add_argument("--write", type=Path, metavar="FILE", help="only write the file that --only names")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.write:
        write(options.write, (options.only or ["osnr"])[0], options.rows)
        return
    from forelight.cli.output import print_rows

    with tempfile.TemporaryDirectory() as folder:
        print_rows(measure(options, Path(folder)), options.json)


if __name__ == "__main__":
    main()
