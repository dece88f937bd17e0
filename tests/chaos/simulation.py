"""Seeded runs of the real loop under crashes and faults.

Replay one, with its story and events:   python tests/chaos/simulation.py --seed 17
Run many, on every core:                 python tests/chaos/simulation.py --runs 10000
"""

import argparse
import heapq
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from chaos.judge import Judge
from chaos.world import Killed, World
from forelight.emulator import faults
from forelight.errors import ForelightError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session
from forelight.network.modes import BUILT_IN_MODES
from forelight.network.spectrum import Slots

STORM_S = 70
CALM_S = 400


class Run:
    """Each `_do_` method is one thing that can happen. It returns the call that ends it, if it has an end."""

    def __init__(self, seed, tell=lambda line: None):
        self.world = world = World(seed)
        self.chance, self.lab, self.clock = world.chance, world.lab, world.clock
        self.judge = Judge(world)
        self._tell = tell
        self._written_s = 0.0
        self._agenda, self._order = [], count()
        self._at_write, self._writes = {}, count(1)
        self._is_intruding = self._is_nested = False
        for name, target in (*self.lab.devices.items(), (None, world.database)):
            target.before_write = partial(self._on_write, name, True)
            target.after_write = partial(self._on_write, name, False)

    def play(self):
        with self.world.resources:
            self.world.start_loop()
            self.judge.sort_out_ownership()
            self._write_story()
            self._pass(STORM_S)
            self._at_write.clear()
            self._pass(CALM_S, until=self._is_at_rest)
            return self.judge.verdict()

    def _write_story(self):
        chance = self.chance
        self._later(chance.uniform(1, 5), chance.choice([self._do_reroute, self._do_cut_under_a_service]))
        happenings = sorted(name for name in dir(self) if name.startswith("_do_"))
        for _ in range(chance.randint(1, 5)):
            happening = getattr(self, chance.choice(happenings))
            if chance.random() < 0.5:
                self._later(chance.uniform(0, 35), happening)
            else:
                self._at_write[chance.randint(1, 190)] = happening
        for _ in range(chance.choice([0, 1, 1, 3])):
            self._at_write[chance.randint(1, 190)] = self._die if chance.random() < 0.7 else self._freeze

    def _later(self, delay_s, happening):
        heapq.heappush(self._agenda, (self.clock.now_s() + delay_s, next(self._order), happening))

    def _pass(self, duration_s, until=lambda: False):
        end_s = self.clock.now_s() + duration_s
        while self.clock.now_s() < end_s and not until():
            scheduler, agenda_size = self.world.scheduler, len(self._agenda)

            def interrupted(scheduler=scheduler, agenda_size=agenda_size):
                self.judge.look()
                return scheduler is not self.world.scheduler or len(self._agenda) != agenda_size

            try:
                next_s = min(end_s, self.clock.now_s() + 20, *(due_s for due_s, *_ in self._agenda[:1]))
                scheduler.run_for(max(next_s - self.clock.now_s(), 0), interrupted)
            except Killed:
                self.world.kill_loop()
                self._later(self.chance.choice([0, 2, 20]), self._start_loop)
            while self._agenda and self._agenda[0][0] <= self.clock.now_s() + 1e-6:
                self._happen(heapq.heappop(self._agenda)[2])

    def _is_at_rest(self):
        """Nothing has been written for longer than any of the loop's retries take."""
        records = self.world.loop.records
        is_busy = records.runs() or any(state.leftovers for state in records.services.values())
        return not (self._agenda or is_busy) and records.leading and self.clock.now_s() > self._written_s + 25

    def _happen(self, happening):
        name = getattr(happening, "__name__", "<lambda>").replace("<lambda>", "a trouble ends").removeprefix("_do_")
        self._tell(f"{self.clock.now_s():.3f} >>> {name}")
        ending = happening()
        if callable(ending):
            self._later(self.chance.choice([1, 8, 30, 60]), lambda: ending() and None)

    def _on_write(self, device, is_before, request):
        if self._is_intruding:
            return
        self._written_s = self.clock.now_s()
        if device and is_before:
            self.judge.before_write(device, request)
        if not self._is_nested and (happening := self._at_write.pop(next(self._writes), None)):
            if happening == self._die or (device and (happening == self._freeze or not is_before)):
                self._happen(happening)
            elif happening != self._freeze:  # Only the Kubernetes store changes leader, and it refuses a late save.
                self._later(0, happening)

    def _start_loop(self):
        self.world.start_loop(clock_step_s=self.chance.choice([0, 0, 0, -3600, 3600]))

    def _die(self):
        raise Killed

    def _freeze(self):
        """Another leader takes over while this one is stopped in the middle of a write, which then goes on."""
        end_sessions = self.world.depose_loop()
        if self.chance.random() < 0.5:
            end_sessions()
        self._is_nested = True
        self._start_loop()
        self._pass(self.chance.choice([2, 30]))
        self._is_nested = False
        self._later(0, end_sessions)

    def _device(self, prefix=""):
        return self.chance.choice([device for name, device in self.lab.devices.items() if name.startswith(prefix)])

    def _service(self):
        return self.chance.choice(self.world.plans).name

    def _operate(self, action, **options):
        with suppress(ForelightError):
            getattr(self.world.control, action)(self._service(), "operator", **options)

    def _inject(self, fault):
        self.lab.inject(fault)
        harm_ends = self.judge.harm([fault.place])

        def repair():
            with suppress(ForelightError):  # The same fault twice is mended once.
                self.lab.repair(fault)
            harm_ends()

        return repair

    def _do_reroute(self):
        self._operate("reroute", accept_outage=self.chance.random() < 0.5)

    def _do_revert(self):
        self._operate("revert", accept_outage=self.chance.random() < 0.5)

    def _do_cancel(self):
        self._operate("cancel")

    def _do_pause(self):
        def set_paused(is_paused):
            try:
                self.world.control.pause("operator") if is_paused else self.world.control.resume()
            except ForelightError:
                self._later(5, partial(set_paused, False))
            else:
                self.judge.is_paused = is_paused

        set_paused(True)
        return partial(set_paused, False)

    def _do_cut_under_a_service(self):
        route = self.lab.witness.route(self._service()).a_to_z
        return self._inject(faults.FibreCut(place=self.chance.choice(route))) if route else None

    def _do_fault_anywhere(self):
        link = self.chance.choice(list(self.lab.topology.links.values()))
        kind = self.chance.choice([faults.FibreCut, partial(faults.HiddenLoss, db=self.chance.uniform(8, 22))])
        return self._inject(kind(place=link.name, towards=self.chance.choice([None, link.a, link.z])))

    def _do_cut_that_isolates_a_roadm(self):
        link = self.chance.choice(list(self.lab.topology.links.values()))
        repair, roadm = self._inject(faults.FibreCut(place=link.name)), self.lab.devices[f"ROADM-{link.a}"]
        roadm.dead = True
        return lambda: (repair(), setattr(roadm, "dead", False))

    def _do_silence_a_device(self):
        device, how = self._device(), self.chance.choice(["dead", "hung"])
        setattr(device, how, True)
        return partial(setattr, device, how, False)

    def _do_hold_a_lock(self):
        device = self._device()
        with suppress(ForelightError):
            device.hold_lock()
        return device.release_lock

    def _do_refuse_edits(self):
        device = self._device()
        device.refuse_edits(self.chance.choice([1, 2, 100]))
        return partial(device.refuse_edits, 0)

    def _do_lose_replies(self):
        device = self._device()
        device.lose_replies(self.chance.choice([1, 3]))
        return partial(device.lose_replies, 0)

    def _do_silence_one_selector(self):
        """It moves at the other end only."""
        device = self._device("XPDR")
        device.lose_replies(self.chance.choice([1, 100]), lambda request: b"protection-switch" in request)
        device.refuse_edits(self.chance.choice([0, 100]), lambda request: b"working-if" in request)
        return lambda: (device.lose_replies(0), device.refuse_edits(0))

    def _do_force_a_selector(self):
        service = self.world.config.services_by_name[self._service()]
        end = self.chance.choice(service.ends)
        if end.selector and self.lab.devices[end.device].operator_command(end.selector, "force"):
            self.judge.forces.add((end.device, end.selector))

    def _do_reboot(self):
        device, config = self._device(), self.chance.choice(["running", "running", "startup"])
        if config == "startup":
            self.judge.wiped.add(device.name)
            self.judge.harm(
                name for name, link in self.lab.topology.links.items() if device.name[-1] in (link.a, link.z)
            )
        device.reboot(config)

    def _do_fill_the_disk(self):
        self.world.database.rows("PRAGMA query_only = ON")
        return partial(self.world.database.rows, "PRAGMA query_only = OFF")

    def _do_edit_as_someone_else(self):
        """Another controller takes slots that the loop may be about to use, and names them as the loop would."""
        device = self.world.config.devices_by_name[self._device("ROADM").name]
        port, low = (
            f"DEG{self.chance.choice(list(device.degrees.values()))}-TTP-TXRX",
            self.chance.choice([761, 753, 745]),
        )
        session = Session(device, self.lab.connect, self.clock, 1)
        self._is_intruding = True
        with suppress(ForelightError), session.transaction() as write:
            is_2_2_1, ports = session.revision("org-openroadm-device") == "2018-10-19", port_map(session)
            theirs = xml.NewInterfaces(
                is_2_2_1, port, ports.place(port), Slots(low, low + 7), BUILT_IN_MODES["100G-SC"], "theirs"
            )
            channel = theirs.on_roadm(f"OMS-{port}")[0]
            if channel.name not in ports.interfaces:
                write.edit(xml.device(channel.xml))
                self.judge.foreign.add((device.name, channel.name))
        session.close()
        self._is_intruding = False


def violations(seed):
    try:
        return Run(seed).play()
    except Exception:
        return [traceback.format_exc(limit=-3)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    if options.runs == 1:
        run = Run(options.seed, print)
        print(*run.world.plans, sep="\n")
        run.lab.listen(print)
        run.world.listeners.append(lambda event: event["event"] == "restoration.step" or print(event))
        print(*(found := run.play()) or ["no invariant was broken"], sep="\n")
        return bool(found)
    seeds, failed = range(options.seed, options.seed + options.runs), 0
    with ProcessPoolExecutor(options.processes) as pool:
        for seed, found in zip(seeds, pool.map(violations, seeds, chunksize=20), strict=True):
            failed += bool(found)
            if found:
                print(f"seed {seed}: {found[0]}", flush=True)
    print(f"{options.runs - failed} of {options.runs} runs broke no invariant")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
