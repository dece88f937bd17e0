"""Every command and API route on an input of the usual size, and on one ten times that.

The usual input is 10 lightpaths of telemetry, 30 s of Stokes samples, 8 labelled recordings, or a table of 1,000 rows.
The usual network is an emulated ring of four sites with 8 services, ten weeks of their readings, and 100 past moves
with their alarms, incidents and outages. The demos, with their own routes, and the event stream are left out.

`usual_s` and `tenfold_s` are CPU time in this process, which includes the loop's and the emulator's. A first call on a
small input has paid for the imports, so their ratio is that of the time beyond start-up. A ratio varies by about a
third from run to run. Start-up is timed apart, as a whole new process on the small input.
"""

import argparse
import compileall
import gc
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, chdir
from functools import partial

import httpx
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner
from width_inputs import Site, write_files

import forelight
from forelight.cli import app
from forelight.cli.memory import tune_memory
from forelight.cli.output import print_rows
from forelight.network.gnpy_network import import_network
from forelight.web.live import FRESH_S

# In an order in which each finds what it needs. Commands that undo each other are timed together.
ON_FILES = [
    "generate --lightpaths {lightpaths}",
    "forecast readings.csv",
    "replay readings.csv",
    "playbook test readings.csv",
    "outlook weeks.csv",
    "train forecast readings.csv --out forecast.model --force",
    "evaluate forecast.model readings.csv",
    "vibration stokes.csv",
    "replay stokes.csv",
    "train vibration levels --from shipped --out vibration.model",
    "evaluate vibration.model levels",
    "train classifier classes.csv --label class --method forest --out classes.model",
    "classify classes.model classes.csv",
    "evaluate classes.model classes.csv",
    "terraform",
    "init --from mesh.json --config mesh-{call}.yaml",
    "emulate mesh.json --services {sites} --dir mesh --duration 0",
    "check --offline --config mesh/forelight.yaml",
    "simulate mesh.json --services {sites} --assumptions cuts.yaml --episodes 1 --jobs 1",
]
ON_A_NETWORK = [
    "status",
    "alarms",
    "explain",
    "verdict 1 right",
    "verdicts",
    "report",
    "report --shadow",
    "export svc-1",
    "incidents",
    "incidents incident-0 --report incident.html",
    "incidents {open_incident} --close",
    "outages",
    "margins",
    "margins --reset svc-1",
    "import-history weeks.csv",
    "history svc-1",
    "history svc-1 --csv",
    "outlook",
    "maintenance add A-B --start {start} --yes",
    "maintenance list {window}",
    "maintenance cancel {window}",
    "maintenance import {notice_file}",
    "sync",
    "inject hidden-loss place=A-B; inject repair",
    "pause; resume",
    "reroute svc-1; revert svc-1",
    "adopt svc-2 --yes; adopt svc-2 --release --yes",
    "backup copy-{call}.db",
    "token add wall; token list; token remove wall",
    "playbook check",
    "check --offline",
    "check --watch 0",
    "init --from devices.csv --from network.json --known-hosts known_hosts --config new-{call}.yaml",
    "poll 127.0.0.1 --port {transponder_port} --known-hosts known_hosts",
    "send-stokes stokes.csv --sensor duct --port {stokes_port} --speed 1000",
    "emulate {ring} --services {services} --dir lab --duration 0",
    "approve svc-1",
    "reject svc-1",
]
API_CALLS = [
    *(f"GET {route}" for route in ("overview", "services", "alarms", "alarm", "restorations", "latency", "shadow")),
    *(f"GET {route}" for route in ("verdicts", "session", "network", "live", "/metrics", "/healthz", "/readyz")),
    "GET restoration name=svc-1",
    "GET export name=svc-1",
    "GET signal service=svc-1",
    *(f"GET {route}" for route in ("incidents", "outages", "availability", "changes", "margins", "outlook")),
    "GET incident name=incident-0",
    "GET incident_report name=incident-0",
    "POST close_incident name={open_incident}",
    "GET measurements name=svc-1",
    "POST reset_margin service=svc-1",
    "GET services_at place=A-B",
    "GET plan_move service=svc-1",
    "POST plan_maintenance places={places} start={start}",
    "POST add_maintenance places={places} start={start}",
    "GET maintenances with_finished=true",
    "GET maintenance name={window}",
    "POST cancel_maintenance name={window}",
    "POST import_maintenance calendar={notice}",
    "POST adoptable service=svc-2",
    "POST adopt service=svc-2 objects={adoptable}",
    "GET releasable service={adopted}",
    "POST release service={adopted}",
    "POST judge which=1 verdict=right",
    "POST approve name=svc-1",
    "POST cancel name=svc-1",
    "POST resume",
    "POST pause",
    "POST reroute service=svc-1",
    "POST revert service=svc-1",
]
# Each of these but the first takes a service out of the network for good.
RETIRING = [
    "GET retirable service={retirable}",
    "retire {retirable} --release",
    "POST retire service={retirable} remove=false",
]
CALLS = [*ON_FILES, "run", *ON_A_NETWORK, *API_CALLS, *RETIRING]
STARTS = ["--help", "status", "check --offline", "forecast readings.csv"]
REPEATS, REPEAT_WITHIN_S = 3, 2.0
"""The least time counts. A single run at one size against the best of three at the other would skew their ratio."""


def cpu_s(prepare, repeats):
    """`prepare` takes the number of a call, and returns the call."""
    times_s = []
    while len(times_s) < repeats and sum(times_s) < REPEAT_WITHIN_S:
        call = prepare(len(times_s))
        gc.collect()
        gc.freeze()  # Or each collection would walk the heap of all the calls before.
        began_s = time.process_time()
        call()
        times_s.append(time.process_time() - began_s)
    return min(times_s)


def invoke(commands):
    for words in commands:
        import_network.cache_clear()  # As in a new process.
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(f"{words}: {result.output}")


def new_process(words):
    """CPU time, and wall time."""
    before, began_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    subprocess.run([sys.executable, "-m", "forelight", *words], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.monotonic() - began_s


def prepare_command(line, facts, site, call):
    if line.startswith(("approve", "reject")):
        site.propose("svc-1")
    facts = facts | {"call": call} | (site.stage(line) if site else {})
    return partial(invoke, [command.split() for command in line.format(**facts).split(";")])


def prepare_request(line, facts, site, http, _call):
    verb, route, *pairs = line.split()
    if route in ("approve", "cancel"):
        site.propose("svc-1")
    if route in ("live", "signal"):
        time.sleep(FRESH_S)
    facts = {f"{{{name}}}": value for name, value in (facts | site.stage(line)).items()}
    arguments = {name: facts.get(value, value) for name, value in (pair.split("=") for pair in pairs)}
    url = route if route.startswith("/") else f"/api/v1/{route}"

    def request():
        if (answer := http.request(verb, url, **{"params" if verb == "GET" else "json": arguments})).is_error:
            raise RuntimeError(f"{line}: {answer.status_code} {answer.text}")

    return request


def measure(size, lines, repeats=REPEATS, on_site=lambda: None):
    """Each call's seconds at one size, which is 1 for the usual one. A call that fails has none."""
    gc.unfreeze()
    with ExitStack() as resources:
        resources.enter_context(chdir(resources.enter_context(tempfile.TemporaryDirectory())))
        facts, site = write_files(size), None
        for line in lines:
            print(f"{size:g}x {line}", file=sys.stderr)
            if site is None and line not in ON_FILES:
                site = Site(resources, size)
                facts |= site.facts
                headers = {"Authorization": f"Bearer {site.token}"}
                http = resources.enter_context(httpx.Client(base_url=site.url, headers=headers, trust_env=False))
                http.timeout = 120
                on_site()
            if line == "run":
                yield line, site.start_cpu_s
                continue
            is_request = line.startswith(("GET", "POST"))
            prepare = (
                partial(prepare_request, line, facts, site, http)
                if is_request
                else partial(prepare_command, line, facts, site)
            )
            try:
                yield line, cpu_s(prepare, repeats)
            except Exception:  # One call's failure must not cost the figures of a hundred others.
                traceback.print_exc()
                yield line, None


def brief(line):
    """Without what only serves to run it here."""
    kept = "offline|shadow|from|release|report|close|reset|csv|config mesh/"
    return re.sub(rf" --(?!{kept})[\w-]+( [^- ;][^ ;]*)?| [^ ;]*[{{=][^ ;]*", "", line)


def start_up(line):
    """The median of five."""
    cpu, wall = zip(*(new_process(line.split()) for _ in range(5)), strict=True)
    return {"starts": line, "cpu_s": statistics.median(cpu), "wall_s": statistics.median(wall)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", metavar="TEXT", help="only the calls with this text in them")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual size")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    tune_memory()
    compileall.compile_dir(forelight.__path__[0], quiet=1)  # As an installation does.

    lines, starts = [line for line in CALLS if any(text in line for text in options.only or [""])], []
    with threadpool_limits(1):
        dict(measure(0, lines, 1, lambda: starts.extend(map(start_up, [] if options.only else STARTS))))
        usual, tenfold = (dict(measure(size * options.scale, lines)) for size in (1, 10))
    failed = [line for line in lines if None in (usual[line], tenfold[line])]
    rows = [
        {"call": brief(line), "usual_s": usual[line], "tenfold_s": tenfold[line], "ratio": tenfold[line] / usual[line]}
        for line in lines
        if line not in failed
    ]
    print_rows(sorted(rows, key=lambda row: -row["ratio"]), options.json)
    print_rows(starts, options.json, "A new process, as the median of five")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
