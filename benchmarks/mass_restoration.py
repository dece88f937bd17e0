"""One cut under many services, on the `instant` profile: how long until the witness sees the last of them back.

The loop is `forelight run` with the default playbook, in a process of its own, over real SSH. The time is wall time, so
it includes the emulator's own work, on the same machine.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from forelight.clock import SteadyClock
from forelight.control import open_control
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab, ServicePlan
from forelight.emulator.ssh import serve

PATIENCE_S = 180
UNTIL_TRAFFIC = (
    "features",
    "inference",
    "playbook",
    "route",
    "record",
    "reconcile",
    "make",
    "settle",
    "verify",
    "switch",
)


def wait_until(condition, period_s=0.25):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise SystemExit("gave up waiting")
        time.sleep(period_s)


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def one_cut(count: int, sites: int, folder: Path, wrapper: list[str]) -> dict[str, float]:
    names = [f"svc-{number}" for number in range(count)]
    plans = [ServicePlan(name=name, a="A", z="B") for name in names]
    lab = Lab.ring(sites, plans, clock=SteadyClock(), profile="instant")
    with serve(lab, folder) as config, open_control(config) as control:
        command = [*wrapper, sys.executable, "-m", "forelight", "run"]
        loop = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_until(lambda: sum(state.working.owned for state in control.store.services().values()) == count)
            time.sleep(5)
            bystander = lab.devices["ILA-B-C-1"]
            polls, requests = bystander.requests, sum(device.requests for device in lab.devices.values())
            began_s, loop_cpu_s, emulator_cpu_s = time.monotonic(), cpu_s(loop.pid), time.process_time()
            lab.inject(FibreCut(place="A-B"))
            wait_until(lambda: all(lab.witness.is_up(name) for name in names), 0.05)
            loop_cpu_s, emulator_cpu_s = cpu_s(loop.pid) - loop_cpu_s, time.process_time() - emulator_cpu_s
            polls_per_s = (bystander.requests - polls) / (time.monotonic() - began_s)
            requests = sum(device.requests for device in lab.devices.values()) - requests
            wait_until(lambda: not control.store.requests())
            cleaned_s = time.monotonic() - began_s
        finally:
            loop.terminate()
            loop.wait()
        ledgers = [record.status.ledger for record in control.store.restorations()]
    return {
        "last_restored_s": max(lab.witness.lost_ms(name) for name in names) / 1000,
        "median_restored_s": median(lab.witness.lost_ms(name) for name in names) / 1000,
        "all_cleaned_s": cleaned_s,
        "most_software_s": max(sum(r.software_ms for r in rows if r.step in UNTIL_TRAFFIC) for rows in ledgers) / 1000,
        "loop_cpu_s": loop_cpu_s,
        "emulator_cpu_s": emulator_cpu_s,
        "requests": requests,
        "bystander_polls_per_s": polls_per_s,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=60)
    parser.add_argument("--sites", type=int, default=3, help="on the ring; a detour passes them all")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--under", default="", help="a command to run the loop under, such as a profiler")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    runs = []
    for _ in range(options.runs):
        with TemporaryDirectory() as temporary:
            runs.append(one_cut(options.services, options.sites, Path(temporary), options.under.split()))
    medians = {name: round(median(run[name] for run in runs), 3) for name in runs[0]}
    summary = {"services": options.services, "sites": options.sites, "runs": options.runs, **medians}
    summary["slowest_run_s"] = round(max(run["last_restored_s"] for run in runs), 3)
    print(json.dumps(summary) if options.json else summary)
