"""What others do to the network and the config in a seeded run, and the promise that Forelight never undoes it.

It draws from dice of its own, so the rest of a story stays.
"""

import random
from contextlib import suppress
from dataclasses import dataclass

from chaos.promises import LOGIN_BACK_OFF_S, LOOK_AGAIN_S, NOTICE_POLLS, NOTICE_S
from chaos.truth import objects_on
from chaos.world import RENAMED, plan_name
from forelight.emulator.changes import Cease, Move, PutInService, ShutDown
from forelight.errors import InputError

SHARE_OF_SEEDS = 0.25
LOOK_LASTS_S = 2


@dataclass
class Deed:
    kind: str
    began_s: float
    asked_before: int
    """How often an operator had asked for a move of the service, or for its end."""


class Outsiders:
    def __init__(self, run, seed):
        self._run, self._world, self._truth, self._lab = run, run.world, run.truth, run.lab
        self._chance, self._clock = random.Random(f"outsiders {seed}"), run.clock
        self._dark, self._placed = {}, {}
        """By service: the deed that keeps it dark, and the route that a person has put it on."""
        self._services, self._absent = self._world.config.services, set()
        self.violations = []
        self._lab.listen(self._on_traffic)
        self._world.listeners.append(self._on_event)
        deeds = [self.shut_down, self.cease, self.move, self.take_out_of_the_config, self.rename, self.replace_a_device]
        if self._chance.random() < SHARE_OF_SEEDS:
            begins_s = self._chance.uniform(60, 200) * (self._truth.poll_s < 5)
            for deed in self._chance.choices(deeds, k=self._chance.randint(1, 3)):
                run._later(begins_s + self._chance.uniform(0, 45) * run._scale, deed)
            if self._chance.random() < 0.2:
                run._later(self._chance.uniform(0, 20) * run._scale, self.take_out_of_the_config())

    def shut_down(self):
        if (name := self._free_service()) is None:
            return None
        is_over = self._change(ShutDown(service=name))

        def put_in_service():
            if max(self._truth.writes_s, default=0) >= self._dark[name].began_s:
                self._truth.relit.update(*self._truth.ports(name))
            is_over()
            self._change(PutInService(service=name))()
            roadms = (one for one in self._lab.devices.values() if one.name.startswith("ROADM"))
            served = {port for one in roadms for port in self._truth.lasers_through(one).values()}
            ports = {port for pair in self._truth.ports(name) for port in pair if port.frequency_mhz}
            self._truth.kept_lit |= (ports & self._truth.relit) - served

        return put_in_service

    def cease(self):
        if (name := self._free_service()) is None:
            return None
        is_over = self._change(Cease(service=name))
        return lambda: (is_over(), self._build(name))

    def move(self):
        if name := self._free_service():
            self._build(name)

    def take_out_of_the_config(self):
        name = self._chance.choice(self._truth.plans).name
        if name in self._absent:
            return lambda: None
        self._absent.add(name)
        is_over = self._truth.leave_alone(name)
        self._edit()

        def add_to_the_config():
            self._absent.remove(name)
            self._truth.unseen |= {name} & self._truth.rebuilt
            self._edit()
            self._run._later(LOOK_AGAIN_S, is_over)

        return add_to_the_config

    def rename(self):
        name = self._chance.choice(self._truth.plans).name
        self._world.names[name] = name + RENAMED * (self._world.names[name] == name)
        self._edit()

    def replace_a_device(self):
        """The new one has another address, and is given the old one's configuration."""
        device = self._chance.choice(list(self._lab.devices.values()))
        is_over = self._truth.trouble("replaced", device.name)
        device.dead = True

        def the_new_one_starts():
            device.dead = False
            device.reboot()
            moved = (
                one.model_copy(update={"port": one.port + (one.name == device.name)})
                for one in self._world.config.devices
            )
            self._edit(devices=tuple(moved))
            is_over()

        return the_new_one_starts

    def before_write(self, device):
        """Only with no other service to work on can a write be laid at this one's door."""
        truth = self._truth
        sent_s = self._clock.now_s() - self._lab.devices[device].habits.commit_s
        truth.crossed.update(name for name, (deed, _) in self._placed.items() if sent_s < deed.began_s)
        if len(truth.plans) == 1 and (deed := self._dark.get(name := truth.plans[0].name)) and not self._absent:
            known_s = max(deed.began_s, truth.last_change_s(truth.troubles) + LOGIN_BACK_OFF_S)
            noticing_s = NOTICE_POLLS * (truth.poll_s + truth.refresh_s) + NOTICE_S + self._way_s()
            is_known = self._clock.now_s() > known_s + noticing_s and not truth.standing(truth.troubles)
            if is_known and not self._was_asked(name, deed):
                self.violations.append(
                    f"{device} was written to at {self._clock.now_s()}, after a person's {deed.kind}"
                )

    def _free_service(self):
        name = self._chance.choice(self._truth.plans).name
        return None if name in self._dark else name

    def _build(self, name):
        has_two = len(self._truth.ports(name)) == 2
        with suppress(InputError):
            self._change(Move(service=name, second_ports=has_two and self._chance.random() < 0.5))()

    def _change(self, change):
        """Returns the call that ends it."""
        truth, name, judge = self._truth, change.service, self._run.judge
        self._run._tell(f"    {change!r}")
        before = {(device, one) for device, there in self._lab.devices.items() for one in objects_on(there)}
        ports = [f"{port.device}/{port.name}" for pair in truth.ports(name) for port in pair]
        ends = truth.fault("person", *ports), truth.leave_alone(name)
        self._placed.pop(name, None)
        deed = Deed(change.kind, self._clock.now_s(), truth.asked[name])
        if isinstance(change, Cease | Move):
            truth.crossed.discard(name)
            truth.kept_lit.difference_update(*truth.ports(name))
            truth.rebuilt.add(name)
            truth.unseen.add(name)
            truth.requests[name] += 1
        built = self._lab.change(change)
        after = {(device, one) for device, there in self._lab.devices.items() for one in objects_on(there)}
        plan = next(plan for plan in truth.plans if plan.name == name)
        judge.foreign -= before - after
        judge.foreign |= set() if plan.adopt and plan.standby == "dark" else after - before
        if isinstance(change, Cease | Move):
            truth.forces -= {one for one in truth.selectors(name) if one.command != "force"}
        if built:
            self._placed[name] = deed, built.route
            truth.built_over[name] = set(self._lab.topology.sites_along(plan.a, built.route))
            if any(one.kind == "two leaders" for one in truth.standing(truth.troubles)):
                truth.crossed.add(name)
        elif not isinstance(change, PutInService):
            self._dark[name] = deed

        def end():
            self._dark.pop(name, None)
            ends[0]()
            self._run._later(truth.settling_in_s() + LOOK_AGAIN_S, ends[1])

        return end

    def _edit(self, **changes):
        names = self._world.names
        services = (
            one.model_copy(update={"name": names[one.name]}) for one in self._services if one.name not in self._absent
        )
        self._world.reconfigure(services=tuple(services), **changes)

    def _way_s(self):
        """A write that was decided on before the change may land this much later."""
        return LOOK_LASTS_S + 10 * self._truth.round_trip_s + self._truth.commit_s

    def _was_asked(self, name, deed):
        return self._truth.asked[name] > deed.asked_before or name in self._truth.cancelled

    def _was_under_way(self, deed):
        return any(deed.began_s <= written_s <= deed.began_s + self._way_s() for written_s in self._truth.writes_s)

    def _on_event(self, event):
        if event["event"] == "intervention.found" and event["kind"] == "moved":
            self._truth.unseen.discard(plan_name(event["subject"]))

    def _on_traffic(self, event):
        name, truth = event["subject"], self._truth
        if event["event"] == "traffic.restored" and (deed := self._dark.get(name)):
            if not (self._was_asked(name, deed) or self._was_under_way(deed)):
                self.violations.append(f"{name} was brought back at {event['time']}, after a person's {deed.kind}")
        elif event["event"] == "traffic.moved" and name in self._placed and event["a_to_z"] != self._placed[name][1]:
            deed, route = self._placed.pop(name)
            places = {f"{port.device}/{port.name}" for pair in truth.ports(name) for port in pair}.union(route)
            causes = (
                one for one in (*truth.faults, *truth.closures) if one.kind != "person" and one.ended_s >= deed.began_s
            )
            # A device whose readings froze in the dark goes on showing a loss.
            is_misled = any(
                one.kind == "frozen" and one.began_s <= deed.began_s <= one.ended_s for one in truth.troubles
            )
            if not (self._was_asked(name, deed) or is_misled or any(one.places & places for one in causes)):
                self.violations.append(f"{name} was taken off {route} at {event['time']}, where a person had put it")
