"""The vibration model's accuracy, delay and speed. Every recording here is simulated.

accuracy    Noisy recordings from fibres that the model has not seen, at 50 to 3,000 samples a second.
lstm        The published LSTM, with one layer of 64 units, on the same recordings. It needs torch.
other       800 recordings from a second generator, with other physics, rates, noise and boundaries between the levels.
delay       The time from the start of digging until red. The page of benchmarks shows 250 samples a second and more.
background  Hours of faint roads, railways, wind and machines, which may overlap.
live        The CPU for fibres at 1,500 samples a second, which arrive in ten blocks a second.
file        `forelight vibration` on six minutes and on an hour of CSV.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from functools import cache
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pandas as pd

from forelight.alarms.vibration import VibrationMonitor
from forelight.alarms.vibration_settings import VibrationSettings
from forelight.cli.output import print_rows
from forelight.models.vibration import shipped
from forelight.models.vibration.evaluation import OURS, scores, verdict_of, write_report
from forelight.models.vibration.lstm import Lstm, sequence_of
from forelight.models.vibration.model import VibrationModel
from forelight.models.vibration.recordings import ordinary_hour, simulated_recordings
from forelight.models.vibration.scoring import score_recording
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.models.vibration.training import example_of, train_model
from forelight.telemetry.stokes.listener import StokesListener
from forelight.telemetry.stokes.sender import StokesSender
from forelight.telemetry.stokes_settings import StreamSettings
from vibration import waveplates

TEST_SEED = 5000


def verdict(block, model=None):
    return verdict_of([block], model)[0]


@cache
def unseen(count):
    """The true levels of noisy recordings from fibres of their own, and the shipped model's verdicts."""
    return tuple(
        zip(*((level, verdict(block)) for level, block, _ in simulated_recordings(count, TEST_SEED)), strict=True)
    )


def accuracy(options):
    yield {"model": OURS, **scores(*unseen(options.recordings))}


def lstm(options):
    """The LSTM learns from the shipped model's own recordings: first the clean ones, then the noisy."""
    truth, ours = unseen(options.recordings)
    sequences = [sequence_of([each.block]) for each in simulated_recordings(options.recordings, TEST_SEED)]
    lessons = [
        list(zip(*((sequence_of([block]), level) for level, block, _ in recordings), strict=True))
        for recordings in shipped.training_sets()
    ]
    verdicts = {OURS: ours}
    for seed in range(options.seeds):
        network = Lstm(seed)
        for name, lesson in zip(("clean only", "fine-tuned"), lessons, strict=True):
            began_s = time.process_time()
            network.fit(*lesson)
            model = f"lstm, {name}, seed {seed}"
            verdicts[model] = network.verdicts(sequences)
            yield {"model": model, **scores(truth, verdicts[model]), "training_cpu_s": time.process_time() - began_s}
    if options.report:
        write_report(options.report, "Simulated recordings.", list(map(str, range(len(truth)))), truth, verdicts)


def other(options):
    """Another generator, with other rates, noise and boundaries between the levels."""
    examples = [example_of(level, [block]) for level, block in waveplates.recordings(400, seed=1)]
    models = {"shipped": VibrationModel.load()}
    for count in (40, 400):
        models[f"trained on {count}"] = train_model(examples[:count], "waveplates")
        models[f"fine-tuned on {count}"] = train_model(examples[:count], "waveplates", models["shipped"])
    tests = list(waveplates.recordings(800, TEST_SEED))
    for name, model in models.items():
        yield {"model": name, **scores([level for level, _ in tests], [verdict(block, model) for _, block in tests])}


def delay(options):
    """From the start of lasting digging to the first red, for slow instruments and for the others."""
    delays_s = {"50 and 100": [], "250 and more": []}
    for level, block, onset_s in simulated_recordings(options.recordings, TEST_SEED):
        if level == "red":
            rates = "50 and 100" if np.median(np.diff(block.times_s)) > 0.009 else "250 and more"
            reds_s = [look.time_s - onset_s for look in score_recording([block]) if look.apparent == "red"]
            delays_s[rates] += reds_s[:1]
    for rates, each_s in ((rates, each_s) for rates, each_s in delays_s.items() if each_s):
        spread = dict(zip(("least_s", "median_s", "most_s"), np.quantile(each_s, (0, 0.5, 1)).tolist(), strict=True))
        yield {"rates_hz": rates, "reds": len(each_s), **spread, "after_6_s": int(np.sum(np.array(each_s) > 6))}


def background(options):
    """Roads, railways, wind and machines: the looks at each level, and the alarms."""
    looks, alarms = Counter(), Counter()
    for hour in range(options.hours):
        monitor = VibrationMonitor(VibrationSettings())
        blocks = list(ordinary_hour(TEST_SEED + hour))
        levels = Counter(look.level for look in score_recording(blocks))
        looks += levels
        for block in blocks if levels["orange"] + levels["red"] > 1 else ():
            alarms.update(alarm.stage for alarm in monitor.observe([block], block.times_s[-1]))
    counts = {level: looks[level] for level in ("green", "yellow", "orange", "red")}
    yield {"fibre_hours": options.hours, **counts, "warnings": alarms["warning"], "confirmed": alarms["confirmed"]}


def live(options):
    """The share of one core that receiving and scoring take. The senders' own work is left out."""
    seconds = 10
    for fibres in (20, 200):
        sources = [SimulatedFibre(f"fibre-{number}", number) for number in range(fibres)]
        arrived, monitor = deque(), VibrationMonitor(VibrationSettings())
        own_s, sent, received = 0.0, 0, 0
        with StokesListener(StreamSettings(port=0), [each.sensor for each in sources], arrived.append) as listener:
            senders = [StokesSender(each.sensor, port=listener.port) for each in sources]
            thread = next(each for each in threading.enumerate() if each.name == "stokes-listener")
            for tenth in range(1, 10 * seconds + 1):
                for sender, source in zip(senders, sources, strict=True):
                    sender.send(source.block_until(tenth / 10))
                sent += fibres
                while received + len(arrived) < sent:
                    time.sleep(0.005)
                began_s = time.thread_time()
                monitor.observe([arrived.popleft() for _ in range(fibres)], tenth / 10)
                own_s, received = own_s + time.thread_time() - began_s, sent
            listening_s = time.clock_gettime(time.pthread_getcpuclockid(thread.ident))
            for sender in senders:
                sender.close()
        yield {"fibres": fibres, "scoring_core_share": own_s / seconds, "listening_core_share": listening_s / seconds}


def file(options):
    """`forelight vibration` on a CSV at 1,500 samples a second, from start to exit."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "recording.csv"
        for minute, block in enumerate(ordinary_hour(TEST_SEED), 1):
            table = pd.DataFrame(block.samples[:, 1:], pd.Index(block.times_s, name="time"), ["s1", "s2", "s3"], float)
            table.round(5).set_axis(table.index.map(lambda time_s: round(time_s, 6))).to_csv(
                path, mode="a", header=minute == 1
            )
            if minute in (6, 60):
                yield {"minutes": minute, **measure("vibration", path)}


def measure(*arguments):
    # A child's peak memory starts at its parent's, so a small process stands between.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    began_s = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", script, sys.executable, "-m", "forelight", *arguments])
    cpu_s, peak_kb = map(float, output.split())
    return {"wall_s": time.perf_counter() - began_s, "cpu_s": cpu_s, "peak_mb": peak_kb / 1024}


def main():
    parts = {part.__name__: part for part in (accuracy, lstm, other, delay, background, live, file)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="Default: all but lstm, which needs torch.")
    parser.add_argument("--recordings", type=int, default=2000)
    parser.add_argument("--hours", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=1, help="runs of the LSTM")
    parser.add_argument("--report", type=Path, help="write the comparison with the LSTM here, as HTML")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    for name in options.parts or [name for name in parts if name != "lstm"]:
        print_rows(({"part": name, **row} for row in parts[name](options)), options.json)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
