"""One cut under many services, on the `instant` profile: how long until the witness sees the last of them back.

The loop is `forelight run` with the default playbook, in a process of its own, over real SSH. The time is wall time, so
it includes the emulator's own work, on the same machine. The services have dark standbys, and as they are down, the
playbook lights them all at once. Figures are medians over the runs.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import get_args

from scale_network import mesh_network, mesh_services

from forelight.clock import SteadyClock
from forelight.control import open_control
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab, ServicePlan
from forelight.emulator.ssh import serve
from forelight.network.gnpy_network import import_network
from forelight.restoration.ledger import Step

PATIENCE_S = 180
WARM_UP_REQUESTS = 12
UNTIL_TRAFFIC = get_args(Step)[: get_args(Step).index("switch") + 1]


def wait_until(condition, period_s=0.25):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise SystemExit("gave up waiting")
        time.sleep(period_s)


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def ring(count: int, sites: int):
    plans = [ServicePlan(name=f"svc-{number}", a="A", z="B") for number in range(count)]
    return Lab.ring(sites, plans, clock=SteadyClock(), profile="instant"), "A-B", [plan.name for plan in plans]


def national(count: int):
    """The scale benchmark's network, with the link whose load is nearest to `count`."""
    network = mesh_network(125)
    topology = import_network(network)
    plans = mesh_services(topology, 5000)
    loads = Counter(link for plan in plans for link in plan.route)
    link = min(loads, key=lambda link: abs(loads[link] - count))
    lab = Lab(topology, plans, clock=SteadyClock(), network=network, profile="instant")
    return lab, link, [plan.name for plan in plans if link in plan.route]


def one_cut(lab: Lab, link: str, names: list[str], folder: Path, wrapper: list[str]) -> dict[str, float]:
    gc.freeze()  # Walking the emulator's heap would stop all devices at once.
    with serve(lab, folder) as config, open_control(config) as control:
        command = [*wrapper, sys.executable, "-m", "forelight", "run"]
        loop = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_until(lambda: all(device.requests > WARM_UP_REQUESTS for device in lab.devices.values()))
            before = {name: (device.requests, device.writes) for name, device in lab.devices.items()}
            began_s, loop_cpu_s, emulator_cpu_s = time.monotonic(), cpu_s(loop.pid), time.process_time()
            lab.inject(FibreCut(place=link))
            wait_until(lambda: all(lab.witness.is_up(name) for name in names), 0.05)
            loop_cpu_s, emulator_cpu_s = cpu_s(loop.pid) - loop_cpu_s, time.process_time() - emulator_cpu_s
            requests = {name: device.requests - before[name][0] for name, device in lab.devices.items()}
            bystanders = [name for name, device in lab.devices.items() if device.writes == before[name][1]]
            polls_per_s = mean(requests[name] for name in bystanders) / (time.monotonic() - began_s)
            wait_until(lambda: not control.store.requests())
            cleaned_s = time.monotonic() - began_s
        finally:
            loop.terminate()
            loop.wait()
        ledgers = [record.status.ledger for record in control.store.restorations()]
    return {
        "services": len(names),
        "last_restored_s": max(lab.witness.lost_ms(name) for name in names) / 1000,
        "median_restored_s": median(lab.witness.lost_ms(name) for name in names) / 1000,
        "all_cleaned_s": cleaned_s,
        "most_software_s": max(sum(r.software_ms for r in rows if r.step in UNTIL_TRAFFIC) for rows in ledgers) / 1000,
        "loop_cpu_s": loop_cpu_s,
        "emulator_cpu_s": emulator_cpu_s,
        "requests": sum(requests.values()),
        "bystander_polls_per_s": polls_per_s,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--services", type=int, default=60)
    parser.add_argument("--sites", type=int, default=3, help="on the ring; a detour passes them all")
    parser.add_argument("--national", action="store_true", help="among 5,000 lightpaths, in place of a ring")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--under", default="", help="a command to run the loop under, such as a profiler")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    runs = []
    for _ in range(options.runs):
        with TemporaryDirectory() as temporary:
            scene = national(options.services) if options.national else ring(options.services, options.sites)
            runs.append(one_cut(*scene, Path(temporary), options.under.split()))
    medians = {name: round(median(run[name] for run in runs), 3) for name in runs[0]}
    summary = {"devices": len(scene[0].devices), "runs": options.runs, **medians}
    summary["slowest_run_s"] = round(max(run["last_restored_s"] for run in runs), 3)
    print(json.dumps(summary) if options.json else summary)
