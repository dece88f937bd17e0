"""A random network with the real loop on it, and the ways in which a run can hurt that loop."""

import random
from contextlib import ExitStack
from functools import cache
from itertools import combinations

from chaos.approvers import autonomy_of
from forelight.clock import VirtualClock
from forelight.control import Control
from forelight.emulator.lab import Lab, ServicePlan
from forelight.events import EventStream
from forelight.history import History
from forelight.loop.assembly import assemble
from forelight.network.gnpy_network import import_network
from forelight.network.ring import ring_network
from forelight.network.topology import Link, Topology
from forelight.scheduling.virtual import VirtualScheduler
from forelight.stores.database import Database

STRANGER = "stranger"
"""A service on the same devices that the loop is not told about."""
RENAMED = " (renamed)"
RELEASES = ("18.0", "18.0", "7.1", "2.2.1")


class Killed(BaseException):
    """Passes every handler, as the end of a process does."""


def plan_name(service):
    return service.removesuffix(RENAMED)


@cache
def _ring(size):
    return import_network(ring_network(size, spans_per_link=1, span_km=60))


def random_topology(chance):
    ring = _ring(chance.randint(3, 5))
    links = dict(ring.links)
    for a, z in combinations(ring.sites, 2):
        if f"{a}-{z}" not in links and chance.random() < 0.3:
            span = links["A-B"].spans[0].model_copy(update={"name": f"{a}-{z}/1"})
            links[f"{a}-{z}"] = Link(name=f"{a}-{z}", a=a, z=z, spans=(span,))
    return Topology(sites=ring.sites, links=links, terminal_noise=ring.terminal_noise)


def random_service(chance, name, sites):
    a, z = chance.sample(sites, 2)
    ports, standby = chance.choices([(2, "dark"), (2, "lit"), (1, "dark")], [6, 2, 1])[0]
    options = {"adopt": chance.random() < 0.8, "foreign_names": chance.random() < 0.3, "priority": chance.randrange(3)}
    return ServicePlan(name=name, a=a, z=z, ports=ports, standby=standby, **options)


class SteppedScheduler:
    """What a process sees whose wall clock was wrong by `step_s` when it started."""

    speed = 1.0

    def __init__(self, scheduler, step_s):
        self.clock, self.run, self.map = self, scheduler.run, scheduler.map
        self.start, self.report = scheduler.start, scheduler.report
        self.monotonic_s, self.thread_cpu_s = scheduler.clock.monotonic_s, scheduler.clock.thread_cpu_s
        self.now_s = self.wall_s = lambda: scheduler.clock.now_s() + step_s


class HookedDatabase(Database):
    before_write = after_write = None

    def rows(self, statement, *values):
        if not statement.startswith("UPDATE restorations SET status"):
            return super().rows(statement, *values)
        self.before_write(b"")
        result = super().rows(statement, *values)
        self.after_write(b"")
        return result


class World:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.clock = VirtualClock(100_000.0)
        topology = random_topology(chance)
        profile, poll_s = chance.choices([("lab", 15), ("lab", 3), ("field", 20)], [6, 1, 2])[0]
        sites = list(topology.sites)[: chance.randint(2, 3)]
        self.plans, routers = self.draw_services(sites)
        devices = [f"ROADM-{site}" for site in topology.sites]
        devices += sorted({f"XPDR-{site}" for plan in self.plans for site in (plan.a, plan.z)})
        self.lab = Lab(
            topology,
            [*self.plans, ServicePlan(name=STRANGER, a=self.plans[0].a, z=self.plans[0].z, ports=1)],
            clock=self.clock,
            seed=seed,
            routers=routers,
            profile=profile,
            release={name: chance.choice(RELEASES + ("openconfig",) * 2 * ("XPDR" in name)) for name in devices},
            running_only=[name for name in devices if chance.random() < 0.3],
            base_1_0_only=[name for name in devices if chance.random() < 0.3],
        )
        services = self.lab.config().services[:-1]
        self.config = self.lab.config(services=services, poll_period_s=poll_s, autonomy=autonomy_of(seed))
        for name, device in self.lab.devices.items():
            if chance.random() < 0.15:
                habits = {"refresh_s": [2, 10, 30], "request_s": [0.2, 1], "commit_s": [4, 8], "round_trip_s": [0.2, 1]}
                habits |= {"counter_refresh_s": [10], "selector_lag_s": [2, 5, 12]} if "ROADM" not in name else {}
                habit = chance.choice(sorted(habits))
                setattr(device.habits, habit, chance.choice(habits[habit]))
        self.database, self.history = HookedDatabase(None), History()
        self.listeners = []
        self.scheduler = self.loop = self.stopped_s = None
        self.names = {plan.name: plan.name for plan in self.plans}
        """What the config calls each service now."""
        self.resources = ExitStack()
        self._process = ExitStack()
        self._schedulers = self.resources.enter_context(ExitStack())
        self.resources.callback(self.database.close)
        self.resources.callback(self.history.close)
        self.resources.callback(lambda: self._process.close())

    def draw_services(self, sites):
        numbers = range(self.chance.choice([1, 1, 2, 3]))
        return [random_service(self.chance, f"svc-{number}", sites) for number in numbers], False

    def start_loop(self, clock_step_s=0.0):
        self.scheduler = VirtualScheduler(self.clock, self.lab, seed=self.chance.getrandbits(32))
        self._schedulers.callback(self.scheduler.close)
        seen = SteppedScheduler(self.scheduler, clock_step_s)
        parts = {"topology": self.lab.topology, "connect": self.lab.connect, "database": self.database}
        parts["history"] = self.history
        self.loop = self._process.enter_context(assemble(self.config, seen, EventStream(*self.listeners), **parts))
        self.control = Control(
            self.config, self.loop.records.store, self.loop.journal, seen, topology=self.lab.topology
        )
        self.loop.start()

    def reconfigure(self, **changes):
        """A loop that is not running finds the edit when it starts."""
        fields = {key: getattr(self.config, key) for key in self.config.model_fields_set}
        self.config = type(self.config).model_validate(fields | changes)
        if self.loop:
            self.control._config = self.config
            self.loop.inventory.offer(self.config)

    def rows(self):
        return {plan_name(row["service"]): row for row in self.control.services()}

    def kill_loop(self):
        self.stopped_s = self.clock.now_s()
        self._process.close()
        self.scheduler = VirtualScheduler(self.clock, self.lab)

    def depose_loop(self):
        """It loses the lead, but keeps its sessions and their locks."""
        self.stopped_s = self.clock.now_s()
        self.loop.records.store.close()
        # Only replicas change leader, and among those only the leader records outages.
        self.loop.memory.outages.take_unsaved = dict
        frozen = self.resources.enter_context(self._process.pop_all())
        return frozen.close
