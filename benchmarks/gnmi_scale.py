"""The whole loop's CPU for the same ZR optics over NETCONF and over gNMI, with real SSH, gRPC and TLS.

Each way gets a loop in a process of its own, and they take turns. The emulator could not work out so many samples
each second, so it records some of one router, and plays them to every device's connection.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count
from pathlib import Path

from scale import Scorings, wait_for

from forelight.cli.memory import keep_sweeping, tune_memory
from forelight.cli.output import print_rows
from forelight.cli.run import printed_events
from forelight.clock import SteadyClock
from forelight.config import Config
from forelight.errors import QuietError
from forelight.loop.assembly import run_live
from forelight.netconf.session import Session
from forelight.scheduling.waiting import fulfil
from forelight.telemetry.netconf_source import poll_once

ROUTER, MODE, OPTICS = "XPDR-A", "200ZR+", 50
RECORDED = 11
SETTLING_S = 15
WAYS = {
    "netconf": None,
    "subscribe": {},
    "subscribe-json": {"encoding": "json_ietf"},
    "get": {"subscribe": False},
    "subscribe-unbundled": {},
}


def replaying(produce, key_of, turn_of):
    """`produce`, which is really called only `RECORDED` times for each key."""
    recorded, turns = {}, defaultdict(count)

    def replay(*arguments):
        key = key_of(*arguments), next(turns[turn_of(*arguments)]) % RECORDED
        return recorded[key] if key in recorded else recorded.setdefault(key, produce(*arguments))

    return replay


def emulate(pipe, folder, connections):
    from forelight.emulator.gnmi import target
    from forelight.emulator.lab import Lab, ServicePlan
    from forelight.emulator.ssh import serve
    from forelight.gnmi import grpc_server

    plans = [ServicePlan(name=f"svc-{n}", a="A", z="B", mode=MODE).between_routers() for n in range(OPTICS)]
    lab = Lab.ring(3, plans, clock=SteadyClock(), gnmi=[ROUTER])
    router, operations = lab.gnmi.pop(ROUTER), lab.devices[ROUTER].server._operations
    grpc_server._MOST_CALLS = 3 * connections
    operations["get"] = replaying(operations["get"], lambda _, request: request, lambda session, _: session)
    recorded_news = replaying(
        target._Subscription.news,
        lambda own, interval_s: (own._wanted.encoding, bool(interval_s), router.habits.bundles),
        lambda own, interval_s: (own, interval_s),
    )

    def news(*arguments):
        """Of a field that comes twice, protobuf keeps the later value."""
        stamp = target.pb.SubscribeResponse(update={"timestamp": time.time_ns()}).SerializeToString()
        return [message + stamp for message in recorded_news(*arguments)]

    target._Subscription.news = news
    # A Get names no connection, so all devices move on to the next sample together.
    answers, call = defaultdict(list), router.call

    def answer_and_record(*asked):
        answers[asked].append(outcome := Future())
        fulfil(outcome, partial(call, *asked))
        return outcome.result()

    def answer(*asked):
        own = answers[asked]
        return own[int(time.time()) % len(own)].result()

    def record(way):
        router.call = answer_and_record
        device = config_of(way, {}, 1, 1, 0.1, folder).devices[0].model_copy(update={"name": ROUTER})
        with closing(Session(device, lab.connect, lab.clock, 600)) as session:
            for _ in range(RECORDED + 2):
                time.sleep(0.1)
                lab.advance()
                with suppress(QuietError):
                    poll_once(session)
        router.call = answer

    with ExitStack() as servers:
        over_ssh = servers.enter_context(serve(lab, folder / "netconf"))
        lab.gnmi[ROUTER] = router
        over_grpc = servers.enter_context(serve(lab, folder / "gnmi"))
        while way := pipe.recv():
            router.habits.bundles = way.startswith("subscribe") and way != "subscribe-unbundled"
            record(way)
            config = over_ssh if way == "netconf" else over_grpc
            pipe.send((config.model_dump(include={"login", "known_hosts"}), config.devices_by_name[ROUTER].port))


def config_of(way, access, port, devices, period_s, folder):
    reach = {"host": "127.0.0.1", "port": port, "role": "transponder"}
    if WAYS[way] is not None:
        reach |= {"protocol": "gnmi", "gnmi": WAYS[way] | {"sample_s": period_s}}
    names, optics = [f"edge-{number}" for number in range(devices)], [f"OCH-1-{n + 1}" for n in range(OPTICS)]
    return Config(
        **access,
        database=Path(folder, "forelight.db"),
        poll_period_s=period_s,
        stokes=None,
        devices=[{"name": name, **reach} for name in names],
        receivers=[{"name": f"{a} {b}", "device": a, "port": b, "mode": MODE} for a in names for b in optics],
    )


def measure(way, access, port, devices, period_s, seconds):
    said = Counter()
    tune_memory()
    with (
        tempfile.TemporaryDirectory(prefix="forelight-scale-") as folder,
        printed_events(lambda event: said.update([event["event"]])) as events,
        run_live(config_of(way, access, port, devices, period_s, folder), events) as loop,
    ):
        keep_sweeping(loop.scheduler)
        scorings = Scorings(loop.clock)
        loop.owner.post(partial(setattr, loop.health, "polled_s", scorings))
        wait_for(lambda: len(scorings) == devices, f"polled every device by {way}")
        time.sleep(SETTLING_S)
        said.clear()
        began_s, cpu_s, polls = time.monotonic(), time.process_time(), len(scorings.polls)
        time.sleep(seconds)
        elapsed_s, cpu_s, polls = time.monotonic() - began_s, time.process_time() - cpu_s, len(scorings.polls) - polls
        receivers, fresh_s = list(loop.view.health.watching), loop.clock.now_s() - 4 * period_s
        outlooks = loop.watch.ask(lambda monitor: list(map(monitor.outlook, receivers))).result()
        return {
            "receivers_scored": sum(outlook is not None and outlook.time_s > fresh_s for outlook in outlooks),
            "share_of_polls_made": polls / (devices * elapsed_s / period_s),
            "cpu_us_per_reading": 1e6 * cpu_s / (polls * OPTICS),
            "cores_used": cpu_s / elapsed_s,
            "rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
            "alarms_and_losses": sum(number for name, number in said.items() if name.startswith(("alarm.", "device."))),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--receivers", type=int, default=10_000, help=f"in routers of {OPTICS}")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--period", type=float, default=1, help="seconds from one sample and poll to the next")
    parser.add_argument("--rounds", type=int, default=1, help="each figure is the median of these")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS)[1:], default=["subscribe", "subscribe-json", "get"])
    options = parser.parse_args()
    devices, context, runs = (
        max(options.receivers // OPTICS, 1),
        multiprocessing.get_context("spawn"),
        defaultdict(list),
    )
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory(prefix="forelight-scale-") as folder:
        emulator = context.Process(target=emulate, args=(theirs, Path(folder), devices), daemon=True)
        emulator.start()
        theirs.close()
        for way in ["netconf", *options.ways] * options.rounds:
            ours.send(way)
            with ProcessPoolExecutor(1, context) as fresh:
                runs[way].append(
                    fresh.submit(measure, way, *ours.recv(), devices, options.period, options.seconds).result()
                )
        ours.send(None)
        emulator.join()
    rows = [
        {"way": way} | {key: statistics.median(one[key] for one in own) for key in own[0]} for way, own in runs.items()
    ]
    print_rows(
        [row | {"cpu_ratio": row["cpu_us_per_reading"] / rows[0]["cpu_us_per_reading"]} for row in rows], options.json
    )


if __name__ == "__main__":
    main()
