"""The inputs of width.py. A size of 1 is the usual one, and 0 the smallest that works."""

import json
import os
import re
import socket
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from queue import SimpleQueue

import numpy as np
from pydantic_core import to_jsonable_python
from scale import wait_for
from scale_network import mesh_network

from forelight.clock import SteadyClock, VirtualClock
from forelight.control import Control
from forelight.emulator.faults import AmplifierDrift
from forelight.emulator.hatch import taking_orders
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.errors import ForelightError
from forelight.events import EventStream
from forelight.history import History
from forelight.history.entries import Spell, ends_of
from forelight.loop.assembly import run_live
from forelight.loop.config_files import ConfigFiles
from forelight.models.classifier.service_classes import generate
from forelight.models.forecast.faults import GRADUAL
from forelight.models.forecast.simulation import Population, simulate
from forelight.models.vibration.recordings import simulated_recordings
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.network.inventory import receiver
from forelight.restoration.record import Pause, Request, Restoration
from forelight.stores.database import Database
from forelight.stores.sqlite import SqliteStore
from forelight.studies.rehearsal import Rehearsal
from forelight.studies.simulation import Assumptions
from forelight.telemetry.files import write_recording
from forelight.web.server import serve as serve_api

RING = 4
HOURS = 10 * 7 * 24
START = "2100-03-06T22:00Z"
NOTICE = """BEGIN:VCALENDAR
VERSION:2.0
BEGIN:VEVENT
UID:{uid}@carrier.example
DTSTAMP:20300101T090000Z
DTSTART:21000306T220000Z
DTEND:21000307T040000Z
X-MAINTNOTE-PROVIDER:carrier.example
X-MAINTNOTE-MAINTENANCE-ID:{uid}
X-MAINTNOTE-OBJECT-ID:A-B
X-MAINTNOTE-IMPACT:OUTAGE
X-MAINTNOTE-STATUS:CONFIRMED
END:VEVENT
END:VCALENDAR
"""
EQUALLY_LONG = Population(dict.fromkeys(GRADUAL, 1.0), healthy_readings=(400, 400), fault_s=(1200, 1200))
"""So that ten times the lightpaths are ten times the rows."""
# The least of each, and the usual amount.
AMOUNTS = {
    "lightpaths": (8, 10),
    "stokes_s": (2, 30),
    "recordings": (8, 8),
    "rows": (100, 1000),
    "services": (8, 8),
    "days": (4, 36),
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


def write_weeks(services):
    """Ten weeks of hourly readings for each service. Every second one ages."""
    number, hour = np.divmod(np.arange(services * HOURS), HOURS)
    osnr_db = np.random.default_rng(0).normal(22 - 2 * (number % 2) * hour / HOURS, 0.1)
    columns = np.column_stack([time.time() - 3600 * (HOURS - hour), number + 1, osnr_db])
    np.savetxt("weeks.csv", columns, "%d,svc-%d,%.2f", header="time,lightpath,osnr_db", comments="")


def write_files(size):
    lightpaths = amount("lightpaths", size)
    with Path("readings.csv").open("w") as file:
        write_recording(file, simulate(EQUALLY_LONG, lightpaths, 1))
    write_weeks(amount("services", size))
    write_stokes(Path("stokes.csv"), SimulatedFibre("duct").block_until(amount("stokes_s", size)))
    for number, (level, block, _) in enumerate(simulated_recordings(amount("recordings", size), 1)):
        write_stokes(Path("levels", level, f"{number}.csv"), block)
    generate(amount("rows", size)).to_csv("classes.csv", index=False)
    Path("mesh.json").write_bytes(mesh_network(sites := amount("sites", size)))
    # How many episodes there are is an option of `simulate`. Its input is the network.
    only_cuts = {kind: {"rate": 0} for kind in Assumptions().faults if kind != "cut"}
    Path("cuts.yaml").write_text(json.dumps({"faults": only_cuts}))
    return {"lightpaths": lightpaths, "sites": sites}


def write_history(config, moves, days):
    """One real move with its alarms and incident, repeated every ten minutes for each service in turn.

    All warnings are judged, and each move has an outage and an edit of the config beside it. The first service has
    `days` of margins.
    """
    with Rehearsal(Lab.ring(3, clock=VirtualClock())) as ring:
        ring.run_for(40)
        ring.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=300))
        ring.run_for(400, lambda: any(record.finished for record in ring.loop.records.recent()))
        record, entries = ring.control.restoration("svc-1"), ring.control.alarms(count=100)[::-1]
        (incident,) = ring.control.incidents()
    database = Database(config.database)
    store, history = SqliteStore(database), History.of(config)
    now_s, past_s = time.time(), time.time() - np.arange(0, 86_400 * days, 900)
    for end in config.services[0].ends:
        margins_db = np.random.default_rng(0).normal(7, 0.1, len(past_s))
        history.measurements.add_past("margin_db", receiver(end.device, end.ports[0]), past_s, margins_db)
    first_s = now_s - 2 * 86_400 - 600 * moves
    history.spells.save(Spell("watched", ends_of(one), first_s, now_s, one.name) for one in config.services)
    for number in range(moves):
        service = (moved := config.services[number % len(config.services)]).name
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
        at_s, name = times_s["created_s"], f"incident-{number}"
        ended = {"name": name, "state": "repaired", "opened_s": at_s, "restored_s": at_s + 60, "closed_s": at_s + 300}
        history.incidents.save(incident.model_copy(update=ended | {"services": [service], "moves": [copy.name]}), False)
        history.spells.save([Spell("down", ends_of(moved), at_s, at_s + 5, service, name)])
        history.events.add([{"event": "config.loaded", "time": at_s, "subject": "forelight.yaml"}])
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
        resources.enter_context(taking_orders(lab, Path(), ()))
        write_history(config, amount("moves", size), amount("days", size))
        events, began_s = SimpleQueue(), time.process_time()
        self._loop = resources.enter_context(run_live(ConfigFiles(Path("forelight.yaml")), EventStream(events.put)))
        self._control, self._leaver = Control.of(self._loop), None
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
            "places": ["A-B"],
            "start": START,
        }
        self._until_idle()

    def stage(self, line):
        """Makes what each placeholder stands for, by the method of its name. Nothing stays cached or planned."""
        if windows := self._control.maintenances():
            for window in windows:
                with suppress(ForelightError):  # The loop may just have ended it.
                    self._control.cancel_maintenance(window.name, "width")
            wait_for(lambda: not self._control.maintenances(), "ended its windows")
        made = {name: getattr(self, f"_{name}")() for name in re.findall(r"{(\w+)}", line) if hasattr(self, f"_{name}")}
        self._loop.ageing.latest = None
        if made or windows:
            self._until_idle(0.1)
        return made

    def _window(self):
        return self._control.add_maintenance(("A-B",), "width", datetime.fromisoformat(START)).name

    def _notice(self):
        return NOTICE.format(uid=time.time_ns())

    def _notice_file(self):
        Path("notice.ics").write_text(self._notice())
        return "notice.ics"

    def _open_incident(self):
        fresh = {"name": f"incident-{time.time_ns()}", "state": "open", "closed_s": None}
        incidents = self._control.history.incidents
        incidents.save(incidents.named("incident-0").model_copy(update=fresh), False)
        return fresh["name"]

    def _adoptable(self):
        if self._is_adopted():
            self._control.release("svc-2", "width")
        return to_jsonable_python(self._control.adoptable("svc-2"))

    def _adopted(self):
        if not self._is_adopted():
            self._control.adopt("svc-2", self._control.adoptable("svc-2"), "width")
        return "svc-2"

    def _is_adopted(self):
        return self._control.store.services()["svc-2"].working.owned

    def _retirable(self):
        """A service that Forelight has moved, and that has then left the config."""
        control = self._control
        control.resume()
        wait_for(lambda: not control.store.requests(), "finished its moves")
        if not ((state := control.store.services().get(self._leaver)) and state.made and not state.retired_by):
            *staying, self._leaver = self._loop.config.services_by_name
            control.reroute(self._leaver, "width")
            wait_for(lambda: not control.store.requests(), "moved the service")
            services = tuple(self._loop.config.services_by_name[name] for name in staying)
            Path("forelight.yaml").write_text(self._loop.config.model_copy(update={"services": services}).to_yaml())
            wait_for(lambda: self._leaver not in self._loop.plant.services, "taken up the edit")
        return self._leaver

    def propose(self, service):
        """Leaves a move of this service waiting, behind a pause."""
        store = self._loop.records.store
        store.set_pause(Pause(by="width", time_s=time.time()))
        for name in store.requests():
            with suppress(ForelightError):  # The loop may just have ended it.
                store.revise(name, lambda _: {"cancelled_by": "width"})
        wait_for(lambda: not store.requests(), "ended the last proposal")
        store.create(Restoration(name=f"proposal-{time.time_ns()}", request=Request(service=service, automatic=True)))
        self._until_idle(0.1)

    def _until_idle(self, for_s=1.0):
        busy_s = for_s
        while busy_s > 0.05 * for_s:
            began_s = time.process_time()
            time.sleep(for_s)
            busy_s = time.process_time() - began_s
