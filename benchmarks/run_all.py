"""Runs the benchmarks one after the other, and writes their figures at the end of docs/benchmarks.md."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PAGE, QUICK_PAGE = ROOT / "docs/benchmarks.md", ROOT / "build/benchmarks.md"
RESULTS = "## Results"


class Benchmark(NamedTuple):
    words: str
    quick: str = ""
    """Options that make it small."""
    needs: str = ""

    def command(self, is_quick):
        return f"benchmarks/{self.words} {self.quick * is_quick} --json".split()

    def obstacle(self):
        if self.needs == "reference" and "FORELIGHT_REFERENCE" not in os.environ:
            return "it needs the measured data in the folder that FORELIGHT_REFERENCE names"
        if self.needs == "torch" and not find_spec("torch"):
            return "it needs torch"
        return None


BENCHMARKS = {
    "latency": Benchmark("latency.py", "--runs 5 --stock-runs 1"),
    "latency-distant": Benchmark("latency.py --delay-ms 200", "--runs 1"),
    "mass-restoration": Benchmark("mass_restoration.py", "--runs 1"),
    "mass-restoration-long": Benchmark("mass_restoration.py --sites 6", "--runs 1"),
    "mass-restoration-national": Benchmark("mass_restoration.py --national --runs 3", "--runs 1"),
    "scale": Benchmark("scale.py", "--devices 30 --lightpaths 200 --seconds 10"),
    "gnmi": Benchmark("gnmi_scale.py", "--receivers 500 --seconds 5 --rounds 1"),
    "gnmi-unbundled": Benchmark("gnmi_scale.py --receivers 2000 --ways subscribe-unbundled", "--seconds 5 --rounds 1"),
    "netconf": Benchmark("netconf.py", "--rounds 3"),
    "controller": Benchmark("controller.py", "--profile lab --runs 1"),
    "width": Benchmark("width.py", "--scale 0.2"),
    "console": Benchmark("console.py speed", "--services 200 --rounds 2"),
    "console-cost": Benchmark("console.py cost", "--network sweden --services 10 --pairs 3"),
    "soak": Benchmark("soak.py", "--minutes 2"),
    "forecast-accuracy": Benchmark("forecast_accuracy.py", "slow-coarse --share 0.3 --scored 30 --seeds 1"),
    "forecast-floor": Benchmark("forecast_floor.py", "textbook --lightpaths 12"),
    "forecast-alarms": Benchmark("forecast_alarms.py", "--hours 100 --failures 20"),
    "forecast-speed": Benchmark("forecast_speed.py", "--rows 0"),
    "outlook-accuracy": Benchmark("outlook_accuracy.py", "--lightpaths 100"),
    "outlook-speed": Benchmark("outlook_speed.py", "--receivers 200"),
    "drain-lead": Benchmark("drain_lead.py", "--faults 10"),
    "history": Benchmark("history.py", "--receivers 50"),
    "large-replay": Benchmark("large_replay.py", "--rows 200000"),
    "vibration": Benchmark("vibration_levels.py", "accuracy delay background live --recordings 100 --hours 1"),
    "vibration-weather": Benchmark("vibration_weather.py", "--recordings 10"),
    "vibration-lstm": Benchmark("vibration_levels.py lstm", "--recordings 100", needs="torch"),
    "diagnosis": Benchmark("diagnosis.py", "--faults 12"),
    "classifier-study": Benchmark("classifier.py study"),
    "classifier-speed": Benchmark("classifier.py speed"),
    "classifier-kddi": Benchmark("classifier.py kddi", needs="reference"),
    "classifier-pm1000": Benchmark("classifier.py pm1000", needs="reference"),
}
LAST_LINES = 80


def tables(rows):
    """Rows that follow each other with the same keys make one table."""
    for keys, alike in groupby(rows, tuple):
        lines = [keys, ["---"] * len(keys), *(map(cell, row.values()) for row in alike)]
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value).replace("|", "\\|").replace("\n", " ")


def measure(benchmark, is_quick):
    """Returns the text of its section, and whether it failed."""
    command, machine, began_s = benchmark.command(is_quick), circumstances(), time.monotonic()
    result = subprocess.run([sys.executable, *command], cwd=ROOT, stdout=subprocess.PIPE, text=True)
    rows = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    outcome = f"**failed with exit code {result.returncode}** after" if result.returncode else "took"
    summary = f"`python {' '.join(command)}` {outcome} {time.monotonic() - began_s:,.0f} s.\n{machine}"
    return "\n\n".join([summary, *tables(rows[-LAST_LINES:])]), result.returncode != 0


def circumstances():
    commit = subprocess.run(["git", "describe", "--always"], cwd=ROOT, capture_output=True, text=True).stdout.strip()
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{datetime.now(UTC):%Y-%m-%d}, commit {commit or 'unknown'}. "
        f"{platform.system()} {platform.machine()}, {len(os.sched_getaffinity(0))} cores, {memory_gb:.0f} GB, "
        f"Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start."
    )


def with_section(page, name, text):
    """`page` with one benchmark's section replaced. All above the results, and every other section, stays."""
    top, _, results = page.partition(f"\n{RESULTS}\n")
    introduction, *parts = re.split(r"^### (.+)\n", results, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True)) | {name: text}
    listed = (f"### {one}\n\n{sections[one].strip()}" for one in BENCHMARKS if one in sections)
    return "\n\n".join(filter(None, [top.strip(), RESULTS, introduction.strip(), *listed])) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that all runs; into build/")
    parser.add_argument("--only", choices=BENCHMARKS, action="append", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--out", type=Path, help="another page to write to")
    options = parser.parse_args()
    out, failed = options.out or (QUICK_PAGE if options.quick else PAGE), []
    out.parent.mkdir(parents=True, exist_ok=True)
    for name in options.only or BENCHMARKS:
        if obstacle := BENCHMARKS[name].obstacle():
            print(f"== {name} is skipped: {obstacle}", file=sys.stderr, flush=True)
            continue
        print(f"== {name}", file=sys.stderr, flush=True)
        text, has_failed = measure(BENCHMARKS[name], options.quick)
        failed += [name] * has_failed
        # After each, so that an interrupted run keeps what it has measured.
        out.write_text(with_section(out.read_text() if out.exists() else "# Benchmarks", name, text))
        print(f"Wrote {name} to {out}", file=sys.stderr)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
