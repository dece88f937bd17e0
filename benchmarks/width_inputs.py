"""The inputs of width.py. A size of 1 is the usual one, and 0 the smallest that works."""

import json
import os
import socket
import time
from pathlib import Path
from queue import SimpleQueue

import numpy as np
from scale_network import mesh_network

from forelight.clock import SteadyClock, VirtualClock
from forelight.emulator.faults import AmplifierDrift
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.events import EventStream
from forelight.history import History
from forelight.loop.assembly import run_live
from forelight.models.classifier.service_classes import generate
from forelight.models.forecast.faults import GRADUAL
from forelight.models.forecast.simulation import Population, simulate
from forelight.models.vibration.recordings import simulated_recordings
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.restoration.record import Pause, Request, Restoration
from forelight.stores.database import Database
from forelight.stores.sqlite import SqliteStore
from forelight.studies.rehearsal import Rehearsal
from forelight.studies.simulation import Assumptions
from forelight.telemetry.files import write_recording
from forelight.web.server import serve as serve_api

RING = 4
EQUALLY_LONG = Population(dict.fromkeys(GRADUAL, 1.0), healthy_readings=(400, 400), fault_s=(1200, 1200))
"""So that ten times the lightpaths are ten times the rows."""
# The least of each, and the usual amount.
AMOUNTS = {
    "lightpaths": (8, 10),
    "stokes_s": (2, 30),
    "recordings": (8, 8),
    "rows": (100, 1000),
    "services": (2, 8),
    "moves": (2, 100),
    "sites": (5, 10),
}


def amount(what, size):
    least, usual = AMOUNTS[what]
    return max(least, round(usual * size))


def write_stokes(path, block):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = np.column_stack([block.times_s, block.samples[:, -3:]])
    np.savetxt(path, columns, "%.6f", ",", header="time,s1,s2,s3", comments="")


def write_files(size):
    lightpaths = amount("lightpaths", size)
    with Path("readings.csv").open("w") as file:
        write_recording(file, simulate(EQUALLY_LONG, lightpaths, 1))
    write_stokes(Path("stokes.csv"), SimulatedFibre("duct").block_until(amount("stokes_s", size)))
    for number, (level, block, _) in enumerate(simulated_recordings(amount("recordings", size), 1)):
        write_stokes(Path("levels", level, f"{number}.csv"), block)
    generate(amount("rows", size)).to_csv("classes.csv", index=False)
    Path("mesh.json").write_bytes(mesh_network(sites := amount("sites", size)))
    # How many episodes there are is an option of `simulate`. Its input is the network.
    only_cuts = {kind: {"rate": 0} for kind in Assumptions().faults if kind != "cut"}
    Path("cuts.yaml").write_text(json.dumps({"faults": only_cuts}))
    return {"lightpaths": lightpaths, "sites": sites}


def write_history(config, moves):
    """One real move with its alarms, repeated every ten minutes for each service in turn. All warnings are judged."""
    with Rehearsal(Lab.ring(3, clock=VirtualClock())) as ring:
        ring.run_for(40)
        ring.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=300))
        ring.run_for(400, lambda: any(record.finished for record in ring.loop.records.recent()))
        record, entries = ring.control.restoration("svc-1"), ring.control.alarms(count=100)[::-1]
    database = Database(config.database)
    store, history = SqliteStore(database), History.of(config)
    for number in range(moves):
        service = config.services[number % len(config.services)].name
        shift_s = time.time() - 86_400 - 600 * (moves - number) - record.status.created_s
        trigger = record.request.trigger.model_copy(update={"time_s": record.request.trigger.time_s + shift_s})
        times_s = {name: getattr(record.status, name) + shift_s for name in ("created_s", "switched_s", "finished_s")}
        copy = Restoration(
            name=f"move-{number}",
            request=record.request.model_copy(update={"service": service, "trigger": trigger}),
            status=record.status.model_copy(update=times_s),
        )
        store.create(copy)
        store.save_status(copy)
        for entry in entries:
            alarm = entry.alarm.model_copy(update={"time_s": entry.alarm.time_s + shift_s})
            added = history.alarms.add(entry.model_copy(update={"id": 0, "alarm": alarm, "services": [service]}))
            if alarm.stage == "warning":
                history.alarms.judge(added, "right")
    database.close()
    history.close()


class Site:
    """A loop with a history, on an emulated ring over SSH. It polls seldom, so that its CPU stays out."""

    def __init__(self, resources, size):
        lab = Lab.ring(RING, amount("services", size), clock=SteadyClock(), profile="instant")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            stokes_port = probe.getsockname()[1]
        services = [one.model_copy(update={"adopt": one.name != "svc-2"}) for one in lab.config().services]
        listening = {"sensors": [{"name": "duct", "spans": services[0].route[:1]}], "stokes": {"port": stokes_port}}
        config = resources.enter_context(serve(lab, Path(), poll_period_s=3600, services=services, **listening))
        write_history(config, amount("moves", size))
        events, began_s = SimpleQueue(), time.process_time()
        self._loop = resources.enter_context(run_live(config, EventStream(events.put)))
        server = resources.enter_context(serve_api(self._loop))
        while events.get(timeout=120)["event"] != "loop.leading":
            pass
        self.start_cpu_s = time.process_time() - began_s
        self.url, self.token = server.url, server.token
        os.environ.update(FORELIGHT_PASSWORD=config.login.password(), FORELIGHT_TOKEN=self.token)
        transponder = config.devices_by_name[config.services[0].a.device]
        self.facts = {
            "ring": RING,
            "services": len(config.services),
            "transponder_port": transponder.port,
            "stokes_port": stokes_port,
        }
        self._until_idle()

    def propose(self, service):
        """Leaves a move of this service waiting, behind a pause."""
        store = self._loop.records.store
        store.set_pause(Pause(by="width", time_s=time.time()))
        while any(request.cancelled_by for request in store.requests().values()):
            time.sleep(0.05)
        if not store.requests():
            store.create(
                Restoration(name=f"proposal-{time.time_ns()}", request=Request(service=service, automatic=True))
            )

    def _until_idle(self):
        busy_s = 1
        while busy_s > 0.05:
            began_s = time.process_time()
            time.sleep(1)
            busy_s = time.process_time() - began_s
