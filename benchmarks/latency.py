"""Restoration latency: Forelight embedded, Forelight in a cluster, and the published design built from stock parts.

The time runs from the request for the reading that confirms an alarm until the emulator's witness sees the traffic on
the standby in both directions, less the selector's 10 ms. Devices take no time (the `instant` profile).
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import yaml
from latency_ring import PATIENCE_S, SERVICE, Ring

from forelight.cli.output import print_rows
from forelight.config import load_config
from forelight.events import EventStream
from forelight.loop.assembly import run_live
from forelight.models.forecast.trends import READINGS_BEFORE_USUAL
from forelight.restoration.latency import percentile, percentiles, step_totals
from forelight.studies.cluster_tools import tool_path
from forelight.studies.local_cluster import local_cluster

PIPELINES = ("stock", "embedded", "cluster")
# doi 10.1038/s41598-026-52186-3. Its last two figures are estimates, with no device in the loop.
PUBLISHED_MS = {
    "features": (0.03, ["features"]),
    "forest": (25.2, ["inference"]),
    "persistence": (2000, None),
    "git commit": (102, None),
    "Kubernetes": (3092, ["playbook", "route", "record", "reconcile"]),
    "Terraform": (1524, ["make", "settle", "verify", "switch"]),
}
# No warning may light the standby ahead of the confirmation, and no guard may stop the hundredth move.
UNLIMITED = {"count": 1_000_000, "within_s": 60}
PLAYBOOK = {
    "version": 1,
    "rules": [
        {"name": "move", "when": {"stage": "confirmed", "kind": ["below-limit", "failure-forecast"]}, "do": "move"}
    ],
    "guards": {"service_moves": UNLIMITED, "network_moves": UNLIMITED},
}
ALARMS = {"persistence": {"hold_s": 0, "clear_hold_s": 0}}
EXTRA_POLL_S = 0.055
REST_S = 0.2


def forelight_runs(ring, folder, lit, runs, **settings):
    """One loop moves the service to and fro. Returns an account of each move, and the records."""
    playbook = folder / "playbook.yaml"
    playbook.write_text(yaml.safe_dump(PLAYBOOK))
    config = load_config(ring.ask("start", lit=lit, playbook=playbook, alarms=ALARMS, **settings))
    confirmations, accounts = [], []
    events = EventStream(lambda event: event["event"] == "alarm.confirmed" and confirmations.append(event["time"]))
    with run_live(config, events) as loop:

        def poll_until(condition):
            """Between the loop's own polls, only to shorten the wait for the persistence filter."""
            deadline_s = time.monotonic() + PATIENCE_S
            while not condition():
                if time.monotonic() > deadline_s:
                    raise SystemExit(f"stuck: {[run.record.summary() for run in loop.records.runs()]}")
                for end in config.services[0].ends:
                    loop.poller.poll_now(end.device)
                time.sleep(EXTRA_POLL_S)

        def is_calm():
            """And the working path has been watched for long enough that the model is asked about it."""
            if not loop.records.leading or loop.records.runs() or loop.health.alarms:
                return False
            if loop.scheduler.is_running("terraform-plan"):
                return False
            subjects = [port.subject for port in loop.records.services[SERVICE].working.ports]
            counts = loop.watch.ask(lambda monitor: [len(monitor.history(subject)) for subject in subjects])
            return min(counts.result()) >= READINGS_BEFORE_USUAL

        # The first move is not counted: a loop in service has long since opened its sessions.
        for _ in range(runs + 1):
            poll_until(is_calm)
            time.sleep(REST_S)
            confirmations.clear()
            ring.ask("fail")
            poll_until(lambda: confirmations)
            ring.ask("await_move")
            confirmed_s = loop.clock.monotonic_s() - (loop.clock.now_s() - confirmations[0])
            accounts.append(ring.ask("account", since_monotonic_s=confirmed_s))
        poll_until(lambda: not loop.records.store.requests())
        records = loop.records.store.restorations()
    if [record.status.phase for record in records] != ["completed"] * (runs + 1):
        raise SystemExit(f"not one completed restoration of {SERVICE} for each fault: {records[-1].summary()}")
    return accounts[1:], records[1:]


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


def measure(pipelines, runs, stock_runs):
    """The summaries by pipeline, for a dark standby and a lit one, and the records of the dark case."""
    figures, records_of = {"dark": {}, "lit": {}}, {}
    with ExitStack() as resources:
        ring = resources.enter_context(closing(Ring()))
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="forelight-latency-")))
        cluster = None
        # Embedded goes first, on a machine without an API server, as it is deployed.
        for pipeline in sorted(pipelines, key=lambda name: name != "embedded"):
            if pipeline != "embedded":
                cluster = cluster or resources.enter_context(local_cluster())
            if pipeline == "stock":
                from stock.pipeline import StockPipeline

                stock = StockPipeline(ring, cluster.namespace("stock"), folder / "stock")
            for case in figures:
                print(f"Timing {pipeline}, with a {case} standby", file=sys.stderr)
                if pipeline == "stock":
                    accounts = [stock.run(case == "lit") for _ in range(stock_runs)]
                else:
                    settings = {}
                    if pipeline == "cluster":
                        kubeconfig = str(cluster.namespace(case).kubeconfig)
                        settings["store"] = {"name": "kubernetes", "kubeconfig": kubeconfig, "namespace": case}
                        settings["driver"] = {"name": "terraform", "executable": str(tool_path("tofu"))}
                    accounts, records = forelight_runs(ring, folder, case == "lit", runs, **settings)
                    records_of.setdefault(pipeline, records)
                figures[case][pipeline] = summary(accounts)
    return figures, records_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--stock-runs", type=int, help="each takes many seconds; default: --runs, but at most 20")
    parser.add_argument("--only", choices=PIPELINES, action="append", help="time this pipeline alone; may be repeated")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    options = parser.parse_args()
    if min(options.runs, options.stock_runs or 1) < 1:
        parser.error("it takes at least one run")
    figures, records_of = measure(options.only or PIPELINES, options.runs, options.stock_runs or min(options.runs, 20))

    for pipeline, records in records_of.items():
        rows = [{"pipeline": pipeline, **row} for row in percentiles(records)]
        print_rows(rows, options.json, f"Each step of {pipeline}, with a dark standby")
    print_rows(beside_published(records_of), options.json, "Beside the published budget of 6.7 s")
    for pipelines in figures.values():
        for figure in pipelines.values() if "stock" in pipelines else ():
            figure["speedup_p95"] = round(pipelines["stock"]["p95_ms"] / figure["p95_ms"], 1)
    if options.json:
        print_rows([figures["dark"] | {"lit": figures["lit"]}], as_json=True)
    else:
        rows = [{"standby": case, "pipeline": name, **row} for case in figures for name, row in figures[case].items()]
        print_rows(rows, False, "From the confirming reading to traffic on the standby")


if __name__ == "__main__":
    main()
