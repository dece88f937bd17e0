"""Runs the benchmarks, and writes docs/benchmarks.md from their results.

The timed ones run first, each alone. The others then run side by side, and those among them that only compute give way
to those that wait on a real clock. Each has a deadline, and one that fails does not stop the others.

Each result is kept as build/bench/NAME.json, beside the benchmark's log. The page is written from these files, so
after `--only` it still has the figures of all other benchmarks.
"""

import argparse
import json
import os
import platform
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from run_list import BENCHMARKS
from run_page import render

ROOT = Path(__file__).resolve().parents[1]
AT_ONCE = {"timed": 1, "waiting": 4, "computing": 2}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LOWEST_PRIORITY = 19
TIDYING_S = 10


class Run:
    """One benchmark's process, in a group of its own, so that its emulators and browsers end with it."""

    def __init__(self, name, benchmark, folder, is_quick):
        self.name, self.benchmark, self._file = name, benchmark, folder / name
        self._result = {"command": benchmark.command(is_quick), **circumstances()}
        print(f"{datetime.now():%X} {name} begins", file=sys.stderr, flush=True)
        threads = {} if benchmark.kind == "timed" else ONE_THREAD
        with self._file.with_suffix(".out").open("w") as out, self._file.with_suffix(".log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, *benchmark.arguments(is_quick)],
                cwd=ROOT,
                env=os.environ | threads | {"PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
                process_group=0,
            )
        self._began_s = time.monotonic()
        if benchmark.kind == "computing":
            os.setpriority(os.PRIO_PGRP, self._process.pid, LOWEST_PRIORITY)

    def has_ended(self):
        """Once it has, its result is saved, with the rows that it printed before any failure."""
        code, took_s = self._process.poll(), time.monotonic() - self._began_s
        if code is None and took_s < self.benchmark.deadline_s:
            return False
        problem = f"failed with exit code {code}" if code else None
        if code is None:
            problem = f"was stopped after {took_s:.0f} s"
            self.stop()
        result = self._result | {"took_s": round(took_s), "problem": problem, "rows": list(self._rows())}
        self._file.with_suffix(".json").write_text(json.dumps(result, indent=1))
        outcome = f"{problem}; see {self._file}.log" if problem else f"took {took_s:.0f} s"
        print(f"{datetime.now():%X} {self.name} {outcome}", file=sys.stderr, flush=True)
        return True

    def stop(self):
        for number in (signal.SIGINT, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, number)
                self._process.wait(TIDYING_S)

    def _rows(self):
        """A demo also prints the loop's events, which are no figures."""
        for line in self._file.with_suffix(".out").read_text().splitlines():
            with suppress(ValueError):
                if line.startswith("{") and (row := json.loads(line)).get("event") in (None, "demo.summary"):
                    yield row


def circumstances():
    def git(*words):
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True).stdout.strip()

    changes = " with uncommitted changes" if git("status", "--porcelain", "plugin", "benchmarks") else ""
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return {
        "commit": (git("rev-parse", "--short", "HEAD") or "unknown") + changes,
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "machine": f"{platform.system()} {platform.machine()} with {len(os.sched_getaffinity(0))} cores, "
        f"{memory_gb:.0f} GB and Python {platform.python_version()}",
        "load": os.getloadavg()[0],
    }


def run(benchmarks, folder, is_quick=False):
    timed = [name for name, one in benchmarks.items() if one.kind == "timed"]
    others = sorted(benchmarks.keys() - timed, key=lambda name: (-benchmarks[name].expected_s, name))
    for due in (timed, others):
        running = []
        try:
            while due or running:
                for name in due.copy():
                    one = benchmarks[name]
                    if obstacle := one.obstacle():
                        print(f"{name} is skipped: {obstacle}", file=sys.stderr)
                        (folder / f"{name}.json").write_text(json.dumps({"skipped": obstacle}))
                    elif sum(other.benchmark.kind == one.kind for other in running) < AT_ONCE[one.kind]:
                        running.append(Run(name, one, folder, is_quick))
                    else:
                        continue
                    due.remove(name)
                time.sleep(0.25)
                running = [one for one in running if not one.has_ended()]
        finally:
            for one in running:
                one.stop()


def saved(folder):
    return {name: json.loads(file.read_text()) for name in BENCHMARKS if (file := folder / f"{name}.json").exists()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=BENCHMARKS, action="append", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--render", action="store_true", help="measure nothing, and write the page again")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that all runs; into build/bench-quick")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = ROOT / ("build/bench-quick" if options.quick else "build/bench")
    page = folder / "benchmarks.md" if options.quick else ROOT / "docs/benchmarks.md"
    folder.mkdir(parents=True, exist_ok=True)
    names = [] if options.render else options.only or BENCHMARKS
    run({name: BENCHMARKS[name] for name in names}, folder, options.quick)
    text, problems = render(saved(folder))
    page.write_text(text)
    print(f"Wrote {page}", file=sys.stderr)
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
