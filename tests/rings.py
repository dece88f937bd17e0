"""Emulated rings with the real loop on a virtual clock, and what the tests ask about them."""

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab, ServicePlan
from forelight.network.modes import BUILT_IN_MODES, Mode
from forelight.studies.rehearsal import Rehearsal

HOME, DETOUR = ("A-B",), ("A-C", "B-C")
_LAB_OPTIONS = ("profile", "release", "seed", "running_only", "base_1_0_only", "transcript", "routers", "gnmi")


def service(name="svc-1", **options):
    return ServicePlan(**{"name": name, "a": "A", "z": "B"} | options)


def hardy(mode):
    """A built-in mode under the name `hardy`, with margin for the ring's detour at any rate."""
    return Mode(**BUILT_IN_MODES[mode].model_dump() | {"name": "hardy", "osnr_limit_db": 17})


def sweden(a, z, **options):
    """A mesh, so that there is a third route. Its one service runs on the link between the two."""
    lab_options = {name: options.pop(name) for name in _LAB_OPTIONS if name in options}
    plan = service(a=a, z=z, route=(f"{a}-{z}",), ports=options.pop("ports", 2))
    return Ring(lab=Lab.from_network("sweden_openroadmv5", [plan], clock=VirtualClock(), **lab_options), **options)


class Ring(Rehearsal):
    def __init__(self, *services, size=3, warm_up_s=40, lab=None, habits=None, **options):
        lab_options = {name: options.pop(name) for name in _LAB_OPTIONS if name in options}
        lab = lab or Lab.ring(size, services or None, clock=VirtualClock(), **lab_options)
        for device in lab.devices.values():
            vars(device.habits).update(habits or {})
        self.at_start = {name: device.running_xml() for name, device in lab.devices.items()}
        super().__init__(lab, **options)
        self.devices, self.witness = lab.devices, lab.witness
        self.run_for(warm_up_s)

    @property
    def writes(self):
        return sum(device.writes for device in self.devices.values())

    def changed_devices(self):
        return {name for name, device in self.devices.items() if device.running_xml() != self.at_start[name]}

    def records(self):
        return self.control.store.restorations()

    def phases(self):
        return [record.status.phase for record in self.records()]

    def last(self):
        return self.records()[-1]

    def state(self, name="svc-1"):
        return self.control.store.services()[name]

    def route(self, name="svc-1"):
        """What the witness sees, if both directions agree."""
        route = self.witness.route(name)
        assert route.a_to_z == route.z_to_a[::-1]
        return route.a_to_z

    def lost_ms(self, name="svc-1"):
        return self.witness.lost_ms(name)

    def row(self, name="svc-1"):
        return next(row for row in self.control.services() if row["service"] == name)

    def seen(self, event, **details):
        return [seen for seen in self.events if seen["event"] == event and details.items() <= seen.items()]

    def until_phase(self, phase, within_s=900):
        """Stops the clock, and the loop, when a restoration that is waiting is in `phase`."""

        def reached():
            return any(record.status.phase == phase for record in self.loop.records.recent())

        self.run_for(within_s, reached)
        assert reached(), [record.summary() for record in self.records()]

    def finish(self, record=None, within_s=900):
        """Runs until `record`, or else the next restoration to end, has ended."""
        ended = {other.name for other in self.records() if other.finished}

        def done():
            finished = [other for other in self.loop.records.recent() if other.finished]
            return [other for other in finished if (other.name == record.name if record else other.name not in ended)]

        self.run_for(within_s, done)
        assert done(), [other.summary() for other in self.records()]
        return self.control.restoration(done()[0].name)

    def reroute(self, name="svc-1", **options):
        return self.finish(self.control.reroute(name, "tester", **options))

    def revert(self, name="svc-1", **options):
        return self.finish(self.control.revert(name, "tester", **options))
