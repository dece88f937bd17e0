"""`forelight run` under constant faults and reconnects, over real SSH. Its memory, threads and sockets must stay flat.

The first sixth of the run is warm-up. Growth is the last third's median less that of the sixth after the warm-up.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml

from forelight.clock import SteadyClock
from forelight.emulator.faults import FibreCut, HiddenLoss
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.playbooks.schema import SHIPPED

ROUND_S = 6.0


def footprint(pid: int) -> dict[str, float]:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    sockets = 0
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            sockets += str(descriptor.readlink()).startswith("socket:")
    return {"rss_mb": int(status["VmRSS"].split()[0]) / 1024, "threads": int(status["Threads"]), "sockets": sockets}


def trouble(lab: Lab, chance: random.Random) -> None:
    link, device = chance.choice(list(lab.topology.links)), chance.choice(list(lab.devices.values()))
    lab.inject(chance.choice([FibreCut(place=link, for_s=3), HiddenLoss(place=link, for_s=ROUND_S)]))
    chance.choice(list(lab.devices.values())).drop_sessions()
    how = chance.choice(["dead", "hung"])
    setattr(device, how, chance.random() < 0.4)
    time.sleep(ROUND_S / 2)
    setattr(device, how, False)
    time.sleep(ROUND_S / 2)


def soak(minutes: float, folder: Path) -> dict[str, object]:
    # Damping and the circuit breaker would soon stop all moves, and then little would be tested.
    playbook = yaml.safe_load((SHIPPED / "default.yaml").read_text())
    limits = ("service_moves", "network_moves", "service_rollbacks", "network_rollbacks")
    playbook["guards"] |= {name: {"count": 10_000, "within_s": 60} for name in limits}
    (folder / "playbook.yaml").write_text(yaml.safe_dump(playbook))
    lab, chance, samples = Lab.ring(4, 3, clock=SteadyClock(), profile="instant"), random.Random(0), []
    with serve(lab, folder, playbook="playbook.yaml", request_timeout_s=2), (folder / "events").open("w") as events:
        loop = subprocess.Popen([sys.executable, "-m", "forelight", "run", "--json"], cwd=folder, stdout=events)
        try:
            for _ in range(max(round(minutes * 60 / ROUND_S), 6)):
                trouble(lab, chance)
                samples.append(footprint(loop.pid))
        finally:
            loop.terminate()
            loop.wait()
    seen = Counter(json.loads(line)["event"] for line in (folder / "events").read_text().splitlines())
    sixth = len(samples) // 6
    result: dict[str, object] = {"minutes": minutes}
    for name in samples[0]:
        early, late = (
            median(one[name] for one in part) for part in (samples[sixth : 2 * sixth], samples[-2 * sixth :])
        )
        result |= {name: round(late, 1), f"{name}_growth": round(late - early, 1)}
    result["rss_mb_by_sixth"] = [
        round(median(one["rss_mb"] for one in samples[n * sixth :][:sixth]), 1) for n in range(6)
    ]
    counted = ("restoration.completed", "restoration.rolled-back", "device.back", "loop.error")
    return result | {name: seen[name] for name in counted}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        outcome = soak(options.minutes, Path(temporary))
    print(json.dumps(outcome) if options.json else outcome)
