"""Several replicas of the real loop on one virtual clock, with a table in place of the API server's Leases."""

from contextlib import ExitStack
from itertools import count
from unittest.mock import patch

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab
from forelight.events import EventStream
from forelight.loop.assembly import assemble
from forelight.loop.shards import owners
from forelight.scheduling.virtual import VirtualScheduler
from forelight.stores.database import Database
from forelight.stores.sqlite import SqliteStore

MEMBER_S = 5
FOLLOWERS_LAG_S = 0.3


class Replica(SqliteStore):
    """Its loop's store, members, scheduler and clock."""

    speed = 1.0

    def __init__(self, ring, name, ahead_s):
        super().__init__(ring.database)
        self.name, self.members, self.clock = name, self, self
        self.events, self.unreachable = [], set()
        self.is_alive, self.is_cut_off = True, False
        self.on_report = lambda: None
        self._ring, self._ahead_s = ring, ahead_s
        self.start, self.report, self.thread_cpu_s = ring.scheduler.start, ring.scheduler.report, float

    def now_s(self):
        return self.monotonic_s() + self._ahead_s

    wall_s = now_s

    def monotonic_s(self):
        return self._ring.lab.clock.now_s()

    def run(self, key, job, delay_s=0.0):
        self._ring.scheduler.run((self.name, key), lambda: job() if self.is_alive else None, delay_s)

    def map(self, call, items):
        return self._ring.scheduler.map(call, items)

    def term(self):
        return self.name if self is self._ring.leader else None

    def save_services(self, *states):
        super().save_services(*states)
        for other in self._ring.replicas:
            other.run("news", other._on_change, FOLLOWERS_LAG_S)

    def join(self, on_change):
        self.on_report = on_change

    def publish(self, report, *, at_once):
        if not self.is_cut_off:
            self._ring.leases[self.name] = (self.monotonic_s(), report)
            for other in self._ring.replicas if at_once else ():
                other.run("report", other.on_report, 0.02)

    def others(self):
        leases = {} if self.is_cut_off else self._ring.leases
        since_s = self.monotonic_s() - MEMBER_S
        return {name: report for name, (at_s, report) in leases.items() if name != self.name and at_s > since_s}

    def connect(self, device):
        return self._ring.lab.connect(
            device.model_copy(update={"name": "-"}) if device.name in self.unreachable else device
        )

    def seen(self, event, **details):
        return [seen for seen in self.events if seen["event"] == event and details.items() <= seen.items()]


class ReplicaRing(ExitStack):
    """The leader's share has no transponder, so it learns of each service from the two followers."""

    def __init__(self, *services, profile="instant", history=None, **options):
        super().__init__()
        self.history = history
        self.lab = Lab.ring(3, services or None, clock=VirtualClock(), profile=profile)
        self.scheduler, self.witness = VirtualScheduler(self.lab.clock, self.lab), self.lab.witness
        self.database = Database(None)
        self.callback(self.database.close)
        self.options, self.replicas, self.leases = options, [], {}
        for number in count():
            names = [f"{role}-{number}" for role in ("leader", "at-a", "at-b")]
            owner = owners(list(self.lab.devices), names)
            if [owner["XPDR-A"], owner["XPDR-B"]] == names[1:]:
                break
        self.leader = None
        self.leader, self.at_a, self.at_b = map(self.add, names, (0.0, 0.3, -0.3) if history else (0.0, -40.0, 40.0))

    def add(self, name, ahead_s=0.0):
        replica, journal = Replica(self, name, ahead_s), Database(None)
        self.callback(journal.close)
        self.replicas.append(replica)
        parts = {
            "topology": self.lab.topology,
            "connect": replica.connect,
            "database": journal,
            "history": self.history,
        }
        with patch("forelight.stores.sqlite.build", return_value=replica):
            config, events = self.lab.config(**self.options), EventStream(replica.events.append)
            replica.loop = self.enter_context(assemble(config, replica, events, **parts))
        replica.loop.start()
        return replica

    def run_for(self, duration_s, until=lambda: False):
        self.scheduler.run_for(duration_s, until)

    def phases(self):
        return [record.status.phase for record in self.leader.restorations()]
