"""Restoration latency: Forelight embedded and in a cluster, against two baselines from off-the-shelf parts.

The time runs from the request for the reading that confirms an alarm until the emulator's witness sees the traffic on
the standby in both directions, less the selector's 10 ms. Light takes no time to settle (the `instant` profile). The
emulator is another process behind real SSH, with a ring of four sites, on which both routes have three ROADMs.

embedded  Forelight with SQLite and its NETCONF driver.
cluster   Forelight with a custom resource in a real API server, and its Terraform driver.
stock     The published design (doi 10.1038/s41598-026-52186-3): a forest, a custom resource and a watch, OpenTofu's
          plan and apply, and ncclient as it comes. It has an initialised folder, and makes no git commit.
warm      A script with the same forest, a row in SQLite, and netconf-client sessions that are already open.

Both baselines use Forelight's XML and make its checks. They know the standby's route, configure devices side by side,
and never sleep. On one device each of their requests waits for the one before. A script that also pipelined its
requests and reused its reads, as Forelight does, would close most of the gap that a delay opens.

The fault puts the readings below the limit and leaves the traffic alone, so that no selector moves by itself. The
playbook ignores warnings, so a dark standby is made, levelled, verified and selected within the measured time. The
wait for the persistence filter comes before it. The first move of a loop or of the warm script is not counted.

The delay is the network's, so requests that are sent together share it, and it spares SSH logins. `--only round-trips`
counts how many such delays a move takes, from its first phase, on a ring of three.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from latency_loop import running_loop
from latency_ring import Ring

from forelight.cli.output import print_rows
from forelight.restoration.latency import percentile, percentiles, step_totals
from forelight.studies.cluster_tools import tool_path
from forelight.studies.local_cluster import local_cluster

SPEEDUP_OVER = {"stock": "speedup_p95", "warm": "speedup_over_warm_p95"}
# Those that need no API server go first, on a machine without one, as they are deployed.
PARTS = ("embedded", "warm", "round-trips", "stock", "cluster")
PIPELINES = tuple(part for part in PARTS if part != "round-trips")
# doi 10.1038/s41598-026-52186-3. Its last two figures are estimates, with no device in the loop.
PUBLISHED_MS = {
    "features": (0.03, ["features"]),
    "forest": (25.2, ["inference"]),
    "persistence": (2000, None),
    "git commit": (102, None),
    "Kubernetes": (3092, ["playbook", "route", "record", "reconcile"]),
    "Terraform": (1524, ["make", "settle", "verify", "switch"]),
}
COUNTING_DELAY_MS = 200
COUNTING_RUNS = 5
SLOW_RUNS = 20
MAX_DELAY_MS = 2000


def summary(accounts):
    latencies_ms = [account["latency_ms"] for account in accounts]
    return {
        "runs": len(accounts),
        "p50_ms": round(percentile(latencies_ms, 0.5), 1),
        "p95_ms": round(percentile(latencies_ms, 0.95), 1),
        "max_ms": round(max(latencies_ms), 1),
        "max_traffic_lost_ms": round(max(account["lost_ms"] for account in accounts), 1),
        "device_requests": statistics.median_low(account["requests"] for account in accounts),
        "device_changes": statistics.median_low(account["changes"] for account in accounts),
    }


def beside_published(records_of):
    for stage, (published_ms, steps) in PUBLISHED_MS.items():
        row = {"stage": stage, "published_ms": published_ms}
        for pipeline, records in records_of.items() if steps else ():
            totals = [[row for row in step_totals(record) if row.step in steps] for record in records]
            busy_ms = [sum(row.software_ms + row.device_ms for row in rows) for rows in totals]
            row |= {f"{pipeline}_p{share}_ms": round(percentile(busy_ms, share / 100), 2) for share in (50, 95)}
        yield row


def forelight_runs(ring, folder, lit, runs, **settings):
    """One loop moves the service to and fro. Returns an account of each move, and the records."""
    with running_loop(ring, folder, lit, **settings) as mover:
        accounts = [mover.move(since="alarm.confirmed") for _ in range(runs + 1)]
        # The first move is not counted: a loop in service has long since opened its sessions.
        return accounts[1:], mover.records()[1:]


def round_trips(folder, delay_ms, runs):
    """From a restoration's first phase to the traffic's move, in delays. Each run is the first move of a new loop."""
    with closing(Ring(3, delay_ms / 1000)) as ring:
        for case in ("dark", "lit"):
            print(f"Counting round trips, with a {case} standby", file=sys.stderr)
            counts = []
            for _ in range(runs):
                with running_loop(ring, folder, case == "lit") as mover:
                    counts.append(round(mover.move(since="restoration.phase")["latency_ms"] / delay_ms, 1))
                    mover.records()
            row = {"standby": case, "delay_ms": delay_ms, "runs": runs}
            yield row | {"round_trips": statistics.median_high(counts), "max_round_trips": max(counts)}


def measure(parts, delay_ms, runs, stock_runs):
    """The summaries by pipeline, for a dark standby and a lit one; the records of the dark case; the round trips."""
    figures, records_of, counts = {"dark": {}, "lit": {}}, {}, []
    with ExitStack() as resources:
        ring = resources.enter_context(closing(Ring(4, delay_ms / 1000)))
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="forelight-latency-")))
        cluster = None
        for part in (part for part in PARTS if part in parts):
            if part == "round-trips":
                counts = list(round_trips(folder, delay_ms or COUNTING_DELAY_MS, min(runs, COUNTING_RUNS)))
                continue
            if part in ("stock", "cluster"):
                cluster = cluster or resources.enter_context(local_cluster())
            if part == "stock":
                from stock.pipeline import StockPipeline

                stock = StockPipeline(ring, cluster.namespace("stock"), folder / "stock")
            elif part == "warm":
                from stock.warm import WarmPipeline

                warm = WarmPipeline(ring)
            for case in figures:
                print(f"Timing {part}, with a {case} standby", file=sys.stderr)
                if part == "stock":
                    accounts = [stock.run(case == "lit") for _ in range(stock_runs)]
                elif part == "warm":
                    # As with Forelight, the first move is not counted.
                    accounts = [warm.run(case == "lit") for _ in range(runs + 1)][1:]
                else:
                    settings = {}
                    if part == "cluster":
                        kubeconfig = str(cluster.namespace(case).kubeconfig)
                        settings["store"] = {"name": "kubernetes", "kubeconfig": kubeconfig, "namespace": case}
                        settings["driver"] = {"name": "terraform", "executable": str(tool_path("tofu"))}
                    accounts, records = forelight_runs(ring, folder, case == "lit", runs, **settings)
                    records_of.setdefault(part, records)
                figures[case][part] = summary(accounts)
    return figures, records_of, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--delay-ms", type=float, default=0, help="the network's delay to each device, there and back")
    parser.add_argument("--runs", type=int, help=f"default: 200, or {SLOW_RUNS} with a delay")
    parser.add_argument("--stock-runs", type=int, help=f"each takes seconds; default: --runs, but at most {SLOW_RUNS}")
    parser.add_argument("--only", choices=PARTS, action="append", help="measure this alone; may be repeated")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    options = parser.parse_args()
    runs = (SLOW_RUNS if options.delay_ms else 200) if options.runs is None else options.runs
    stock_runs = min(runs, SLOW_RUNS) if options.stock_runs is None else options.stock_runs
    if min(runs, stock_runs) < 1:
        parser.error("it takes at least one run")
    if not 0 <= options.delay_ms <= MAX_DELAY_MS:
        parser.error(f"the delay is from 0 to {MAX_DELAY_MS} ms")
    figures, records_of, counts = measure(options.only or PIPELINES, options.delay_ms, runs, stock_runs)

    for pipeline, records in records_of.items():
        rows = [{"pipeline": pipeline, **row} for row in percentiles(records)]
        print_rows(rows, options.json, f"Each step of {pipeline}, with a dark standby")
    if records_of:
        print_rows(beside_published(records_of), options.json, "Beside the published budget of 6.7 s")
    print_rows(counts, options.json, "Round trips on the ring of three, from the first phase to the move")
    for pipelines in figures.values():
        for baseline, key in SPEEDUP_OVER.items():
            for figure in pipelines.values() if baseline in pipelines else ():
                figure[key] = round(pipelines[baseline]["p95_ms"] / figure["p95_ms"], 2)
    if options.json:
        print_rows([figures["dark"] | {"lit": figures["lit"]}], as_json=True)
    else:
        rows = [{"standby": case, "pipeline": name, **row} for case in figures for name, row in figures[case].items()]
        print_rows(
            rows, False, f"From the confirming reading to traffic on the standby, with {options.delay_ms:g} ms of delay"
        )


if __name__ == "__main__":
    main()
