"""The whole loop, as `forelight run` starts it, on a large emulated mesh in another process, over real SSH.

Every device has a poll due each second. One is on time only if its readings have been scored before the next is due.
CPU and memory are this process's, with all its threads. The database is new, so services are adopted meanwhile.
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
from forelight.loop.assembly import run_live
from forelight.loop.config_files import ConfigFiles
from forelight.netconf.gauges import Poll
from forelight.netconf.readings import PmReader
from forelight.netconf.replies import read_data
from forelight.web.server import Server

PATIENCE_S = 120
SETTLING_S = 15
DECODINGS_S, FORGOTTEN = [], []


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


def edit_twice(loop, file, texts, taken_s):
    """Takes the last service out of the config file, and puts it back."""
    for text in texts:
        time.sleep(2)
        version, began_s = loop.plant.version, time.monotonic()
        file.write_text(text)
        wait_for(lambda version=version: loop.plant.version > version, "taken up the edit")
        taken_s.append(time.monotonic() - began_s)


def watch(loop, scorings, emulator, seconds, hung_share, edits):
    devices = list(loop.plant.devices)
    hung = random.Random(0).sample(devices, round(hung_share * len(devices)))
    beats_s = {name: loop.poller.next_beat_s(at) for at, group in enumerate(loop.poller.groups) for name in group}
    first_due_s = {device: beat_s for device, beat_s in beats_s.items() if device not in hung}
    emulator_cpu_s, began_s, cpu_s, polls = emulator(hung), time.monotonic(), time.process_time(), len(scorings.polls)
    DECODINGS_S.clear()
    taken_s = []
    editor = threading.Thread(target=edit_twice, args=(loop, loop.config.file, edits, taken_s))
    editor.start()
    time.sleep(seconds + 2)
    editor.join()
    decoding_s = statistics.fmean(DECODINGS_S)
    elapsed_s, cpu_s, polls = time.monotonic() - began_s, time.process_time() - cpu_s, len(scorings.polls) - polls
    delays, now_s = delays_s(list(scorings.polls), first_due_s, seconds), loop.clock.now_s()
    receivers = list(loop.view.health.watching)
    outlooks = loop.watch.ask(lambda monitor: list(map(monitor.outlook, receivers))).result()
    return {
        "devices": len(devices),
        "hung_devices": len(hung),
        "lightpaths": len(loop.plant.services),
        "receivers_scored": sum(outlook is not None and outlook.time_s > now_s - 3 for outlook in outlooks),
        "polls_due": len(delays),
        "late_poll_share": sum(delay_s > 1 for delay_s in delays) / len(delays),
        "scored_after_ms_p50": 1000 * statistics.median(delays),
        "scored_after_ms_p99": 1000 * delays[int(0.99 * len(delays))],
        "cpu_us_per_lightpath": 1e6 * cpu_s / (polls / len(devices) * len(loop.plant.services)),
        "decoding_us_per_lightpath": 1e6 * decoding_s * len(devices) / len(loop.plant.services),
        "cores_used": cpu_s / elapsed_s,
        "emulator_cores_used": (emulator() - emulator_cpu_s) / elapsed_s,
        "rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        "threads": threading.active_count(),
        "adopted": sum(state.working.owned for state in loop.records.view.services.values()),
        **({"edit_taken_up_s": max(taken_s), "trends_begun_again": len(FORGOTTEN)} if edits else {}),
    }


def measure(config_file, emulator, seconds, hung_share, is_edited):
    said, began_s = Counter(), time.monotonic()
    tune_memory()
    files = ConfigFiles(config_file)
    config, edits = files.config, []
    if is_edited:
        edits = [config.model_copy(update={"services": config.services[:-1]}).to_yaml(), config.to_yaml()]
        forget = SignalMonitor.forget
        SignalMonitor.forget = lambda monitor, subject: (FORGOTTEN.append(subject), forget(monitor, subject))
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
        polled_s = time.monotonic() - began_s
        time.sleep(SETTLING_S)
        figures = watch(loop, scorings, emulator, seconds, hung_share, edits)
        alarms = sum(count for name, count in said.items() if name.startswith("alarm."))
        return figures | {
            "started_s": started_s,
            "all_polled_s": polled_s,
            "alarms": alarms,
            "errors": said["loop.error"],
        }


def decode_with_lxml(reader, dialect, reply, by_regex=PmReader._decode):
    """The least that lxml could do in place of the regex: it finds the numbers, and trusts that no layout changes."""
    if reader._layout is None:
        return by_regex(reader, dialect, reply)
    leaves = read_data("", "get", reply.message).iter("{*}pmParameterValue", "{*}retrieval-time", "{*}start-time")
    return Poll(reader._layout, [leaf.text.encode() for leaf in leaves] + reader._layout.constants, reply.sent_s)


def time_decoding(decode):
    def timed(*arguments):
        began_s = time.thread_time()
        poll = decode(*arguments)
        DECODINGS_S.append(time.thread_time() - began_s)
        return poll

    PmReader._decode = timed


def client_ratios():
    import netconf  # Only now, so that the peers' memory is not counted.

    figures = netconf.measure("18.0", receivers=40, rounds=30)
    return {name: figures[name] for name in ("cpu_ratio_vs_stock", "cpu_ratio_vs_netconf_client")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--devices", type=int, default=250, help="half are ROADMs, and half are transponders")
    parser.add_argument("--lightpaths", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--hung", type=float, default=0, metavar="SHARE", help="hang this share of the devices")
    parser.add_argument(
        "--edit", action="store_true", help="take a service out of the config meanwhile, and put it back"
    )
    parser.add_argument("--lxml", action="store_true", help="parse every reply, in place of cutting its numbers out")
    options = parser.parse_args()
    time_decoding(decode_with_lxml if options.lxml else PmReader._decode)
    if options.devices < 30 or options.devices % 2 or options.seconds < 1 or not 0 <= options.hung <= 0.9:
        parser.error("give an even number of devices from 30 up, at least 1 second, and a hung share of 0 to 0.9")
    with (
        tempfile.TemporaryDirectory(prefix="forelight-scale-") as folder,
        emulated(Path(folder), options.devices, options.lightpaths) as emulator,
    ):
        figures = measure(Path(folder, "forelight.yaml"), emulator, options.seconds, options.hung, options.edit)
    figures |= client_ratios()
    rows = [figures] if options.json else [{"figure": name, "value": value} for name, value in figures.items()]
    print_rows(rows, options.json)


if __name__ == "__main__":
    main()
