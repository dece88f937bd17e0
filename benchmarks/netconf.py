"""Forelight's NETCONF client against stock ncclient and netconf-client, on one emulated device over SSH.

The server runs in another process, so the CPU counted is the client's alone, all its threads included. The clients
take turns, so that other load falls on them alike. Each peer is timed twice: for fetching and parsing a poll, and for
also turning it into readings with one plain pass over the tree.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from ncclient import manager
from netconf_client.connect import connect_ssh
from netconf_client.ncclient import Manager

from forelight.cli.output import print_rows
from forelight.clock import SteadyClock
from forelight.config import Config
from forelight.emulator.lab import Lab, ServicePlan
from forelight.emulator.ssh import serve
from forelight.netconf.fleet import Fleet
from forelight.netconf.ssh import ssh_connector
from forelight.netconf.xml import DEVICE, PM
from forelight.network.gnpy_network import import_network
from forelight.network.inventory import receiver
from forelight.network.modes import BUILT_IN_MODES
from forelight.network.ring import ring_network
from forelight.telemetry.netconf_source import NetconfSource
from forelight.telemetry.reading import Reading

# Stock ncclient makes a round last 0.1 s. At this speed each client then polls once a second or less, as in service.
CLOCK_SPEED = 10
SMALL = f'<org-openroadm-device xmlns="{DEVICE}"><info><node-id/></info></org-openroadm-device>'
POLL = f'<current-pm-list xmlns="{PM}"/>'
FIELDS = {
    "opticalSignalNoiseRatio": "osnr_db",
    "preFECbitErrorRate": "pre_fec_ber",
    "opticalPowerInput": "rx_power_dbm",
    "opticalPowerOutput": "tx_power_dbm",
    "laserBiasCurrent": "laser_current_ma",
    "FECUncorrectableBlocks": "uncorrectable_blocks",
}


def run_server(pipe, folder, release, receivers):
    a, z, *_ = import_network(ring_network(3)).sites
    plans = [ServicePlan(name=f"svc-{number}", a=a, z=z, ports=1) for number in range(receivers)]
    lab = Lab.ring(3, plans, clock=SteadyClock(CLOCK_SPEED), profile="instant", release=release)
    with serve(lab, Path(folder)) as config:
        pipe.send(config.model_dump_json())
        pipe.recv()


def decode(data):
    """The least that a peer's user must write. It checks nothing, merges nothing and derives nothing."""
    readings = []
    for entry in data.iter(f"{{{PM}}}current-pm-entry"):
        pairs = zip(entry.iter(f"{{{PM}}}type"), entry.iter(f"{{{PM}}}pmParameterValue"), strict=True)
        values = {field: float(value.text) for kind, value in pairs if (field := FIELDS.get(kind.text))}
        readings.append(Reading(subject=entry.findtext(f"{{{PM}}}pm-resource-instance"), time_s=0, **values))
    return readings


def take_turns(jobs, rounds):
    """The median wall time and CPU time of each job, in milliseconds."""
    wall_s, cpu_s = defaultdict(list), defaultdict(list)
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            began_s, began_cpu_s = time.perf_counter(), time.process_time()
            job()
            cpu_s[name].append(time.process_time() - began_cpu_s)
            wall_s[name].append(time.perf_counter() - began_s)
    return [{name: 1000 * statistics.median(times[1:]) for name, times in kind.items()} for kind in (wall_s, cpu_s)]


def compare(config, rounds):
    device, clock = config.devices_by_name[config.services[0].a.device], SteadyClock(CLOCK_SPEED)
    modes = {receiver(one.a.device, one.a.ports[0]): BUILT_IN_MODES[one.mode] for one in config.services}
    address = {"host": device.host, "port": device.port, "username": config.login.user}
    address["password"] = config.login.password()
    with ExitStack() as opened:
        connect = ssh_connector(config.login, config.known_hosts, 30)
        fleet = opened.enter_context(closing(Fleet([device], connect, clock, 30)))
        source = NetconfSource(fleet, clock, modes)
        stock = manager.connect(**address, hostkey_verify=False, allow_agent=False, look_for_keys=False)
        opened.callback(stock.close_session)
        peer = Manager(opened.enter_context(connect_ssh(**address)))

        def stock_get(subtree):
            return stock.get(("subtree", subtree)).data_ele

        def peer_get(subtree):
            return peer.get(f'<filter type="subtree">{subtree}</filter>').data_ele

        # Back to back, as the requests of one write come.
        trip_ms = {
            name: take_turns({name: lambda get=get: get(SMALL)}, rounds)[0][name]
            for name, get in {"ours": fleet[device.name].get, "stock": stock_get, "peer": peer_get}.items()
        }
        polls = {
            "ours": lambda: source.read(device.name),
            "stock": lambda: decode(stock_get(POLL)),
            "peer": lambda: decode(peer_get(POLL)),
            "stock undecoded": lambda: stock_get(POLL),
            "peer undecoded": lambda: peer_get(POLL),
        }
        _, cpu_ms = take_turns(polls, rounds)
        if sum(reading.osnr_db is not None for reading in source.read(device.name)) != len(modes):
            raise SystemExit("the polls did not give an OSNR for every receiver")
        return {
            "reply_kb": len(fleet[device.name].get_raw(POLL).message) / 1000,
            "round_trip_ms": trip_ms["ours"],
            "ncclient_round_trip_ms": trip_ms["stock"],
            "netconf_client_round_trip_ms": trip_ms["peer"],
            "round_trip_speedup": trip_ms["stock"] / trip_ms["ours"],
            "poll_cpu_ms": cpu_ms["ours"],
            "cpu_ratio_vs_stock": cpu_ms["ours"] / cpu_ms["stock"],
            "cpu_ratio_vs_netconf_client": cpu_ms["ours"] / cpu_ms["peer"],
            "cpu_ratio_vs_stock_undecoded": cpu_ms["ours"] / cpu_ms["stock undecoded"],
            "cpu_ratio_vs_netconf_client_undecoded": cpu_ms["ours"] / cpu_ms["peer undecoded"],
        }


def measure(release, receivers, rounds):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with tempfile.TemporaryDirectory() as folder:
        server = context.Process(target=run_server, args=(theirs, folder, release, receivers), daemon=True)
        server.start()
        theirs.close()
        config = Config.model_validate_json(ours.recv())
        try:
            return {"release": release, "receivers": receivers} | compare(config, rounds)
        finally:
            ours.send("stop")
            server.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")
    parser.add_argument("--rounds", type=int, default=30)
    options = parser.parse_args()
    cases = [("18.0", 2), ("7.1", 40), ("18.0", 40)]
    rows = [measure(release, receivers, options.rounds) for release, receivers in cases]
    if not options.json:
        columns = {f"{row['receivers']} receivers, {row['release']}": row for row in rows}
        rows = [{"figure": key} | {name: row[key] for name, row in columns.items()} for key in list(rows[0])[2:]]
    print_rows(rows, options.json)


if __name__ == "__main__":
    main()
