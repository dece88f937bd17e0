"""The whole loop, as `forelight run` starts it, on a large emulated mesh in another process, over real SSH.

Each site has a ROADM of four degrees and a transponder shelf, and both are polled each second. Each lightpath crosses
one to three links, and has a receiver at each end and a dark standby. A poll is late if it is skipped, or if its
readings have not been scored when the next is due. CPU and memory are this process's, with all its threads. The
database is new, so services are being adopted meanwhile.

A steady period is measured first, and each option adds a case after it, in the same loop:

--history  The loop takes turns with and without its history. Without it, no reading, outage, baseline or trend is
           noted or written. Binning comes only every few minutes, so history.py times that.
--edit     The last service is taken out of the config file, and put back. An edit has taken effect once the service's
           receivers are watched, or are not. A trend is lost if the loop forgets any other receiver.
--hung     A share of the devices stop answering. Only the polls of the others count.
"""

import argparse
import math
import random
import resource
import statistics
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

from scale_network import emulated

from forelight.alarms.signal import SignalMonitor
from forelight.cli.memory import keep_sweeping, tune_memory
from forelight.cli.output import print_rows
from forelight.cli.run import printed_events
from forelight.config import load_config
from forelight.loop.assembly import run_live
from forelight.loop.config_files import ConfigFiles
from forelight.loop.history_writer import GATHER_S, WRITE_EVERY_S
from forelight.network.inventory import receiver
from forelight.web.server import Server

PATIENCE_S = 120
SETTLING_S = 15
CATCHING_UP_S = 4
"""Asking for every receiver's forecast holds up the scoring, which must not count against the next case."""


class Scorings(dict):
    """Takes the place of `Health.polled_s`, which the loop updates once a poll's readings have been scored."""

    def __init__(self, clock):
        self._clock = clock
        self.polls = []

    def __setitem__(self, device, asked_s):
        self.polls.append((device, asked_s, self._clock.now_s()))
        super().__setitem__(device, asked_s)


def wait_for(condition, what):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline_s:
            raise SystemExit(f"after {PATIENCE_S} s, the loop still had not {what}")
        time.sleep(0.1)


def delays_s(polls, first_due_s, seconds):
    """From when each poll was due until it had been scored. Infinite for one that was not made."""
    delays = {(device, turn): math.inf for device in first_due_s for turn in range(seconds)}
    for device, asked_s, scored_s in polls:
        turn = math.floor(asked_s - first_due_s.get(device, 0))
        if (device, turn) in delays:
            delays[device, turn] = min(delays[device, turn], scored_s - first_due_s[device] - turn)
    return sorted(delays.values())


def watch(loop, scorings, emulator, meanwhile, hung=()):
    """The figures for as long as `meanwhile` takes, with those that it returns."""
    beats_s = {name: loop.poller.next_beat_s(at) for at, group in enumerate(loop.poller.groups) for name in group}
    first_due_s = {device: beat_s for device, beat_s in beats_s.items() if device not in hung}
    emulator_cpu_s, began_s, cpu_s = emulator(hung), time.monotonic(), time.process_time()
    figures = meanwhile() or {}
    seconds = round(time.monotonic() - began_s)
    time.sleep(2)
    elapsed_s, cpu_s = time.monotonic() - began_s, time.process_time() - cpu_s
    emulator_cpu_s = emulator() - emulator_cpu_s
    delays, now_s = delays_s(list(scorings.polls), first_due_s, seconds), loop.clock.now_s()
    receivers = list(loop.view.health.watching)
    outlooks = loop.watch.ask(lambda monitor: list(map(monitor.outlook, receivers))).result()
    time.sleep(CATCHING_UP_S)
    return figures | {
        "devices": len(beats_s),
        "hung_devices": len(hung),
        "lightpaths": len(loop.plant.services),
        "receivers_scored": sum(outlook is not None and outlook.time_s > now_s - 3 for outlook in outlooks),
        "polls_due": len(delays),
        "late_polls": sum(delay_s > 1 for delay_s in delays),
        "scored_after_ms_p50": 1000 * statistics.median(delays),
        "scored_after_ms_p99": 1000 * delays[int(0.99 * len(delays))],
        "cores_used": cpu_s / elapsed_s,
        "emulator_cores_used": emulator_cpu_s / elapsed_s,
        "rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        "threads": threading.active_count(),
    }


def with_and_without_history(loop, turns):
    keeping, cpu_s = loop.watch.on_scored, Counter()
    for turn in range(turns):
        for is_kept in (turn % 2 == 0, turn % 2 == 1):
            loop.watch.on_scored = keeping if is_kept else lambda scores: None
            if not is_kept:
                loop.owner.post(loop.history_writer.write_now)
            # The first write comes within this time, so each turn with the history has one whole write in it.
            time.sleep(GATHER_S + 0.75)
            began_s = time.process_time()
            time.sleep(WRITE_EVERY_S)
            cpu_s[is_kept] += time.process_time() - began_s
    loop.watch.on_scored = keeping
    seconds = turns * WRITE_EVERY_S
    return {"seconds": seconds, "cores_with": cpu_s[True] / seconds, "cores_without": cpu_s[False] / seconds}


def edited(config):
    without = config.model_copy(update={"services": config.services[:-1]})
    return {"removed_s": without.to_yaml(), "added_s": config.to_yaml()}


def edit_twice(loop, service, texts):
    own, forgotten, forget = {receiver(end.device, end.ports[0]) for end in service.ends}, set(), SignalMonitor.forget
    SignalMonitor.forget = lambda monitor, subject: (forgotten.add(subject), forget(monitor, subject))
    taken_s = {}
    for name, text in texts.items():
        time.sleep(2)
        wanted, began_s = own if name == "added_s" else set(), time.monotonic()
        loop.config.file.write_text(text)
        wait_for(lambda wanted=wanted: own & loop.view.health.watching.keys() == wanted, "taken up the edit")
        taken_s[name] = time.monotonic() - began_s
    time.sleep(3)
    SignalMonitor.forget = forget
    return taken_s | {"trends_lost": len(forgotten - own)}


def measure(config_file, emulator, options):
    # Before the loop starts, since writing these would hold it up.
    texts = edited(load_config(config_file)) if options.edit else {}
    said, began_s = Counter(), time.monotonic()
    tune_memory()
    files = ConfigFiles(config_file)
    config = files.config
    with (
        printed_events(lambda event: said.update([event["event"]])) as events,
        Server(config, events) as server,
        run_live(files, events) as loop,
        server.serving(loop),
    ):
        started_s = time.monotonic() - began_s
        keep_sweeping(loop.scheduler)
        scorings = Scorings(loop.clock)
        loop.owner.post(partial(setattr, loop.health, "polled_s", scorings))
        wait_for(lambda: len(scorings) == len(config.devices), "polled every device")
        start = {"started_s": started_s, "all_polled_s": time.monotonic() - began_s}
        time.sleep(SETTLING_S)
        watched, rest = partial(watch, loop, scorings, emulator), partial(time.sleep, options.seconds)
        steady = watched(rest)
        alarms = sum(count for name, count in said.items() if name.startswith("alarm."))
        yield {"case": "steady", **steady, **start, "alarms": alarms, "errors": said["loop.error"]}
        if options.history:
            # A turn's CPU time varies by more than the history costs, so this case is three times as long.
            yield {"case": "history", **with_and_without_history(loop, round(3 * options.seconds / WRITE_EVERY_S))}
        if options.edit:
            yield {"case": "edit", **watched(partial(edit_twice, loop, config.services[-1], texts))}
        if options.hung:
            hung = random.Random(0).sample(list(loop.plant.devices), round(options.hung * len(config.devices)))
            yield {"case": "hung", **watched(rest, hung)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--devices", type=int, default=250, help="half are ROADMs, and half are transponders")
    parser.add_argument("--lightpaths", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=20, help="for each case")
    parser.add_argument("--history", action="store_true")
    parser.add_argument("--edit", action="store_true")
    parser.add_argument("--hung", type=float, default=0, metavar="SHARE")
    options = parser.parse_args()
    if options.devices < 30 or options.devices % 2 or options.seconds < 1 or not 0 <= options.hung <= 0.9:
        parser.error("give an even number of devices from 30 up, at least 1 second, and a hung share of 0 to 0.9")
    with (
        tempfile.TemporaryDirectory(prefix="forelight-scale-") as folder,
        emulated(Path(folder), options.devices, options.lightpaths) as emulator,
    ):
        for row in measure(Path(folder, "forelight.yaml"), emulator, options):
            listed = [{"figure": name, "value": value} for name, value in row.items()]
            print_rows([row] if options.json else listed, options.json)


if __name__ == "__main__":
    main()
