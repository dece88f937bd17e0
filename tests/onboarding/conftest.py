from contextlib import ExitStack

import pytest

from forelight.clock import VirtualClock
from forelight.discovery.network import discover
from forelight.discovery.scan import scan
from forelight.discovery.services import with_services
from forelight.emulator.lab import Lab
from forelight.events import EventStream
from forelight.loop.assembly import assemble
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.fleet import Fleet
from forelight.onboarding.attachment import AttachedNetwork
from forelight.scheduling.virtual import VirtualScheduler
from forelight.stores.database import Database
from forelight.studies.rehearsal import Rehearsal


class Estate:
    """An emulated ring and a database, to which loops and commands come and go."""

    def __init__(self, stack, *services, size=3, **options):
        self.lab = Lab.ring(size, services or None, clock=VirtualClock(), **options)
        self.devices, self.witness = self.lab.devices, self.lab.witness
        self.database, self.settings, self._stack = Database(None), {}, stack

    def attach(self, **settings):
        scheduler = VirtualScheduler(self.lab.clock, self.lab)
        parts = {"topology": self.lab.topology, "connect": self.lab.connect, "database": self.database}
        config = self.lab.config(**self.settings | settings)
        loop = self._stack.enter_context(assemble(config, scheduler, EventStream(), **parts))
        return AttachedNetwork(loop, scheduler.run_for)

    def run(self):
        """A running loop. What it stores stays when it ends."""
        rehearsal = Rehearsal(self.lab, **self.settings)
        rehearsal.database = self.database
        rehearsal.restart()
        self._stack.push(rehearsal)
        return rehearsal

    def move(self, how, service="svc-1", for_s=40):
        running = self.run()
        name = getattr(running.control, how)(service, "tester").name
        running.run_for(for_s)
        return running.control.restoration(name).status

    def cease(self, service, only_at=None):
        """Someone deletes the home path of a service, or one ROADM's part of it."""
        attached = self.attach()
        path = attached.plant.found_lightpath(*[attached.plant.services[service]] * 2, 0)
        objects = [one for one in attached.paths.find(path) if only_at in (None, one.device)]
        for device in {one.device for one in objects}:
            own = [one for one in objects if one.device == device]
            gone = [
                xml.deletion("roadm-connections", xml.leaf("connection-name", one.name))
                for one in own
                if one.kind == "connection"
            ]
            gone += [xml.deletion("interface", xml.leaf("name", one.name)) for one in own if one.kind != "connection"]
            with self.fleet()[device].transaction() as write:
                write.edit(xml.device(*gone))

    def lose_database(self):
        self.database = Database(None)

    def configurations(self):
        return {name: device.running_xml() for name, device in self.devices.items()}

    def writes(self):
        return sum(device.writes for device in self.devices.values())

    def fleet(self):
        return Fleet(self.lab.config().devices, self.lab.connect, self.lab.clock, 5)

    def discover(self, topology=None, change=lambda scans: None):
        """From nothing but each device's name, address and site."""
        fleet = self.fleet()
        bare = {"role": "switch", "degrees": {}, "line_ports": {}, "spans": {}, "contentionless": False}
        scans = {name: scan(session) for name, session in fleet.items()}
        change(scans)
        listed = [session.device.model_copy(update=bare) for name, session in fleet.items() if name in scans]
        return with_services(discover(listed, scans, topology), scans, None)


@pytest.fixture
def estate():
    with ExitStack() as stack:
        yield lambda *services, **options: Estate(stack, *services, **options)
