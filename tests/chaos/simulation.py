"""Seeded runs of the real loop under crashes and faults.

Replay one, with its story and events:   python tests/chaos/simulation.py --seed 17
Run many, on every core:                 python tests/chaos/simulation.py --runs 10000
"""

import argparse
import gc
import heapq
import math
import re
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from greenlet import greenlet

sys.path.insert(0, str(Path(__file__).parents[1]))

from chaos.approvers import Approvers
from chaos.judge import Judge
from chaos.memory import Memory
from chaos.outsiders import Outsiders
from chaos.promises import Promises
from chaos.routers import RouterHappenings, RouterJudge, RouterWorld
from chaos.truth import Truth
from chaos.windows import Windows
from chaos.world import Killed, World, plan_name
from forelight.emulator import faults
from forelight.errors import ForelightError
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.ports import port_map
from forelight.netconf.session import Session
from forelight.network.modes import BUILT_IN_MODES
from forelight.network.spectrum import Slots

ROUTERS = range(5, sys.maxsize, 8)
"""The seeds that draw routers."""
STORM_S = 70
CALM_S = 2500
DURATIONS_S = (1, 8, 30, 60)
LASTING = object()
"""Returned with the call that ends a fault which stays until the loop has had all the time that it may take."""


def _all_of(*calls):
    """One call that makes them all, and has no end of its own."""

    def a_trouble_ends():
        for call in calls:
            call()

    return a_trouble_ends


class Run:
    """Each `_do_` method is one thing that can happen. It returns the call that ends it, if it has an end."""

    new_world, new_judge = World, Judge

    def __init__(self, seed, tell=lambda line: None):
        self.world = world = self.new_world(seed)
        self.chance, self.lab, self.clock = world.chance, world.lab, world.clock
        self.truth = Truth(world)
        self.judge, self.promises = self.new_judge(self.truth), Promises(self.truth)
        self.memory = Memory(world, self.truth)
        self._tell = tell
        self._scale = 8 if world.config.timing == "field" else 1
        self._agenda, self._order, self._lasting = [], count(), []
        self._at_write, self._writes = {}, count(1)
        self._is_intruding = self._is_nested = False
        self._loop_returns = lambda: None
        self._errors, self._in_soak = [], None
        world.listeners.append(self._on_event)
        self.windows, self.outsiders = Windows(self, seed), Outsiders(self, seed)
        self.approvers = Approvers(self, seed)
        for name, target in (*self.lab.devices.items(), (None, world.database)):
            target.before_write = partial(self._on_write, name, True)
            target.after_write = partial(self._on_write, name, False)

    def play(self):
        with self.world.resources:
            self.world.start_loop()
            self._pass(self._write_story())
            self._at_write.clear()
            self._in_soak = None
            self._pass(CALM_S, until=lambda: not (self._agenda or self.promises.owed) or self.promises.violations)
            for ending in self._lasting:
                self._happen(ending)
            self._pass(CALM_S, until=lambda: self._is_at_rest() and self.windows.is_at_rest())
            self._errors += [*self.windows.verdict(), *self.memory.verdict(), *self.outsiders.violations]
            self._errors += self.approvers.verdict()
            return [*self._errors, *self.promises.verdict(), *self.judge.verdict(), *self._faults_in_records()]

    def _write_story(self):
        """Returns how long it lasts."""
        chance, begins_s, lasts_s = self.chance, 0, STORM_S * self._scale
        if self.truth.poll_s < 5:
            # A forecast needs to know the usual level, and then many readings of the fall.
            self._later(60, self._drift_under_a_service)
            begins_s, lasts_s = chance.uniform(100, 200), 300
        else:
            first = [self._do_reroute, self._do_cut_under_a_service, self._do_fault_under_a_service]
            self._later(chance.uniform(1, 5) + chance.choice([0, 20]), chance.choice(first))
        happenings = sorted(name for name in dir(self) if name.startswith("_do_"))
        for _ in range(chance.randint(0, 5)):
            happening = getattr(self, chance.choice(happenings))
            if chance.random() < 0.5:
                self._later(begins_s + chance.uniform(0, 45) * self._scale, happening)
            else:
                self._at_write[chance.randint(1, 190)] = happening
        if chance.random() < 0.3:
            self._in_soak = chance.choice([self._do_cut_under_a_service, self._do_fault_under_a_service])
        for _ in range(chance.choice([0, 0, 1, 1, 3])):
            self._at_write[chance.randint(1, 190)] = self._die if chance.random() < 0.7 else self._freeze
        return lasts_s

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
                next_s = min(end_s, self.clock.now_s() + 0.7 * self.truth.poll_s, *(one[0] for one in self._agenda[:1]))
                scheduler.run_for(max(next_s - self.clock.now_s(), 0), interrupted)
            except Killed:
                self.world.kill_loop()
                self._loop_returns = self.truth.trouble("no loop")
                self._later(self.chance.choice([0, 2, 20]), self._start_loop)
            while self._agenda and self._agenda[0][0] <= self.clock.now_s() + 1e-6:
                self._happen(heapq.heappop(self._agenda)[2])
            self.approvers.look()
            self.promises.look(self.world.rows())

    def _is_at_rest(self):
        """Nothing has been written for longer than any of the loop's retries take."""
        records, written_s = (
            self.world.loop.records,
            max([self.truth.last_change_s(self.truth.faults), *self.truth.writes_s[-1:]]),
        )
        is_busy = records.runs() or any(state.leftovers for state in records.services.values()) or self.promises.owed
        is_hopeless = (self.truth.forces or self.truth.wiped) and self.clock.now_s() > written_s + 100 * self._scale
        is_quiet = not is_busy and records.leading and self.clock.now_s() > written_s + 35
        return not self._agenda and (is_quiet or is_hopeless or self.promises.violations)

    def _faults_in_records(self):
        """These are about the loop's own books, and so no part of the judge."""
        for record in self.world.control.store.restorations():
            if not math.isclose(sum(row.duration_ms for row in record.status.ledger), record.status.wall_ms, abs_tol=1):
                yield f"the ledger of {record.name} does not add up"
            # An edit cannot be called back. If it has spoilt someone's new path, the move rightly waits for them.
            is_crossed = plan_name(record.request.service) in self.truth.crossed
            may_wait = self.truth.forces or self.truth.wiped
            may_wait = may_wait or (is_crossed and record.status.hold and record.status.hold.by == "intervention")
            if not (record.finished or record.status.phase == "pending" or may_wait):
                yield f"never ended: {record.summary()}"

    def _on_event(self, event):
        if event["event"] == "loop.error":
            self._errors.append(f"the loop failed: {event['reason']}")
        elif event.get("phase") == "soak" and self._in_soak:
            self._later(self.chance.uniform(0, 5) * self._scale, partial(self._in_soak, plan_name(event["subject"])))
            self._in_soak = None

    def _happen(self, happening):
        name = getattr(getattr(happening, "func", happening), "__name__", "<lambda>")
        self._tell(f"{self.clock.now_s():.3f} >>> {name.removeprefix('_do_')}")
        ending = happening()
        if isinstance(ending, tuple):
            self._lasting.append(_all_of(ending[0]))
        elif callable(ending):
            self._later(self.chance.choice(DURATIONS_S) * self._scale, _all_of(ending))

    def _on_write(self, device, is_before, request):
        if self._is_intruding:
            return
        if device and is_before:
            self.truth.writes_s.append(self.clock.now_s())
            self.judge.before_write(device, request)
            self.outsiders.before_write(device)
        if not self._is_nested and (happening := self._at_write.pop(next(self._writes), None)):
            if happening == self._die or (device and (happening == self._freeze or not is_before)):
                # Outside the loop's workers, so that the loop stands still meanwhile.
                greenlet(self._happen).switch(happening)
            elif happening != self._freeze:  # Only the Kubernetes store changes leader, and it refuses a late save.
                self._later(0, happening)

    def _start_loop(self):
        self.world.start_loop(clock_step_s=self.chance.choice([0, 0, 0, -3600, 3600]))
        self._loop_returns()

    def _die(self):
        raise Killed

    def _freeze(self):
        """Another leader takes over while this one is stopped in the middle of a write, which then goes on."""
        end_sessions, is_over = self.world.depose_loop(), self.truth.trouble("two leaders")
        if self.chance.random() < 0.5:
            end_sessions()
        self._is_nested = True
        self._start_loop()
        self._pass(self.chance.choice([2, 30]))
        self._is_nested = False
        self._later(0, _all_of(end_sessions, is_over))

    def _device(self, *prefixes):
        return self.chance.choice([one for name, one in self.lab.devices.items() if name.startswith(prefixes or "")])

    def _service(self):
        return self.chance.choice(self.world.plans).name

    def _ask_for(self, move):
        service, accept_outage = self._service(), self.chance.random() < 0.5
        with suppress(ForelightError):
            move(self.world.names[service], "operator", accept_outage=accept_outage)
            self.truth.asked[service] += 1
            self.truth.requests[service] += 1
            self.truth.accepted_outages |= {service} if accept_outage else set()

    def _inject(self, fault):
        self._tell(f"    {fault!r}")
        self.lab.inject(fault)
        is_over = self.truth.fault(fault.kind, fault.port if isinstance(fault, faults.PortFault) else fault.place)

        def repair():
            with suppress(ForelightError):  # The same fault twice is mended once.
                self.lab.repair(fault)
            is_over()

        return (repair, LASTING) if self.chance.random() < 0.5 or fault.kind == "amplifier-drift" else repair

    def _hinder(self, kind, device, begin, end):
        """Troubles of one kind on one device do not add up: the first to end mends the device."""
        self._tell(f"    {kind} {device.name}")
        begin()
        is_over = self.truth.trouble(kind, device.name)
        return _all_of(end, is_over)

    def _line_fault(self, link_name):
        link, chance = self.lab.topology.links[link_name], self.chance
        kinds = [
            faults.FibreCut,
            partial(faults.HiddenLoss, db=chance.uniform(8, 30)),
            partial(faults.SpanLoss, db=chance.uniform(8, 29)),
            partial(
                faults.Flapping, db=chance.choice([26, 40]), on_s=chance.choice([1, 5]), off_s=chance.uniform(9, 40)
            ),
        ]
        return self._inject(chance.choice(kinds)(place=link.name, towards=chance.choice([None, link.a, link.z])))

    def _link_under(self, service):
        return self.chance.choice(self.truth.routes[service or self._service()][-1][1])

    def _drift_under_a_service(self):
        return self._inject(
            faults.AmplifierDrift(place=self._link_under(None), db=28, over_s=self.chance.uniform(150, 300))
        )

    def _do_reroute(self):
        self._ask_for(self.world.control.reroute)

    def _do_revert(self):
        self._ask_for(self.world.control.revert)

    def _do_cancel(self):
        with suppress(ForelightError):
            self.world.control.cancel(self.world.names[service := self._service()], "operator")
            self.truth.cancelled.add(service)

    def _do_pause(self):
        def resume():
            try:
                self.world.control.resume()
            except ForelightError:
                self._later(5, resume)
            for pause in self.truth.standing(self.truth.troubles) if not self.world.control.store.pause() else ():
                pause.ended_s = self.clock.now_s() if pause.kind == "pause" else pause.ended_s

        with suppress(ForelightError):
            self.world.control.pause("operator")
            self.truth.trouble("pause")
        return resume

    def _do_cut_under_a_service(self, service=None):
        return self._inject(faults.FibreCut(place=self._link_under(service)))

    def _do_fault_under_a_service(self, service=None):
        return self._line_fault(self._link_under(service))

    def _do_fault_anywhere(self):
        """On a standby or a detour too."""
        return self._line_fault(self.chance.choice(list(self.lab.topology.links)))

    def _do_spike_the_readings(self):
        """The traffic is not touched, so this is no cause for a move."""
        self.lab.inject(faults.Spikes(place=self._link_under(None), off_s=46, for_s=100))

    def _do_lose_lock(self):
        port = self.chance.choice(self.chance.choice(self.truth.ports(self._service())))
        return self._inject(faults.LockLoss(port=f"{port.device}/{port.name}", ber=self.chance.choice([0, 0.5])))

    def _do_freeze_measurements(self):
        device, habit = self._device("XPDR"), self.chance.choice(["refresh_s", "counter_refresh_s"])
        if (usual_s := getattr(device.habits, habit)) == math.inf:
            return None
        set_habit = partial(setattr, device.habits, habit)
        return self._hinder("frozen", device, partial(set_habit, math.inf), partial(set_habit, usual_s))

    def _do_cut_that_isolates_a_roadm(self):
        link = self.chance.choice(list(self.lab.topology.links.values()))
        repair, roadm = self._inject(faults.FibreCut(place=link.name)), self.lab.devices[f"ROADM-{link.a}"]
        revive = self._hinder("dead ROADM", roadm, *(partial(setattr, roadm, "dead", dead) for dead in (True, False)))
        if isinstance(repair, tuple):
            return (lambda: (repair[0](), revive())), LASTING
        return lambda: (repair(), revive())

    def _do_silence_a_device(self):
        device, how = self._device(), self.chance.choice(["dead", "hung"])
        return self._hinder(how, device, partial(setattr, device, how, True), partial(setattr, device, how, False))

    def _do_hold_a_lock(self):
        device = self._device()
        return None if device.dead else self._hinder("locked", device, device.hold_lock, device.release_lock)

    def _do_refuse_edits(self):
        device, edits = self._device(), self.chance.choice([1, 2, 100])
        return self._hinder("refusing", device, partial(device.refuse_edits, edits), partial(device.refuse_edits, 0))

    def _do_lose_replies(self):
        device, replies = self._device(), self.chance.choice([1, 3])
        return self._hinder("losing", device, partial(device.lose_replies, replies), partial(device.lose_replies, 0))

    def _do_silence_one_selector(self):
        """It moves at the other end only."""
        device = self._device("XPDR", "OPS")

        def begin():
            device.lose_replies(self.chance.choice([1, 100]), re.compile(b"protection-switch|force-to-port").search)
            device.refuse_edits(self.chance.choice([0, 100]), re.compile(b"working-if|>NONE<").search)

        return self._hinder("silent selector", device, begin, lambda: (device.lose_replies(0), device.refuse_edits(0)))

    def _do_force_a_selector(self):
        selector = self.chance.choice(self.truth.selectors(self._service()) or [None])
        device = selector and self.lab.devices[selector.device]
        if device and device.name.startswith("OPS") and (device.server.locks or selector.command):
            # Here a Force is an edit: a lock keeps it out, and it cannot be told from the same one that stands.
            return
        if device and device.operator_command(selector.name, "force"):
            self.truth.forces.add(selector)

    def _do_reboot(self):
        device, config = self._device(), self.chance.choice(["running", "running", "startup"])
        if config == "startup":
            self.truth.wiped.add(device.name)
            self.truth.fault("wiped", *self.lab.topology.links)
        self.truth.trouble("reboot", device.name)()
        device.reboot(config)

    def _do_fill_the_disk(self):
        self.world.database.rows("PRAGMA query_only = ON")
        is_over = self.truth.trouble("full disk")
        return lambda: (self.world.database.rows("PRAGMA query_only = OFF"), is_over())

    def _do_edit_as_someone_else(self):
        """Another controller takes slots that the loop may be about to use, and names them as the loop would."""
        device = self.world.config.devices_by_name[self._device("ROADM").name]
        port, low = (
            f"DEG{self.chance.choice(list(device.degrees.values()))}-TTP-TXRX",
            self.chance.choice([761, 753, 745]),
        )
        session = Session(device, self.lab.connect, self.clock, 30)
        self._is_intruding = True
        self.truth.trouble("another controller")()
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


class RouterRun(RouterHappenings, Run):
    new_world, new_judge = RouterWorld, RouterJudge

    def _is_at_rest(self):
        return super()._is_at_rest() and not self.judge.awaits_an_undrain()


def kind_of_run(seed):
    return RouterRun if seed % ROUTERS.step == ROUTERS.start else Run


def violations(seed):
    try:
        return kind_of_run(seed)(seed).play()
    except Exception:
        return [traceback.format_exc(limit=-3)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--processes", type=int)
    parser.add_argument("--routers", action="store_true", help="of many runs, only those that draw routers")
    options = parser.parse_args()
    if options.runs == 1:
        run = kind_of_run(options.seed)(options.seed, print)
        print(*run.world.plans, run.world.config.timing, *run.lab.topology.links, sep="\n")
        for name, device in run.lab.devices.items():
            print(name, type(device.server.model).__name__, device.habits)
        run.lab.listen(print)
        run.world.listeners.append(lambda event: event["event"] == "restoration.step" or print(event))
        print(*(found := run.play()) or ["no invariant was broken"], sep="\n")
        return bool(found)
    seeds, failed = range(options.seed, options.seed + options.runs), 0
    seeds = ROUTERS[options.seed // ROUTERS.step :][: options.runs] if options.routers else seeds
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)  # Collecting as often as Python does by default would take a tenth of the time.
    with ProcessPoolExecutor(options.processes) as pool:
        for seed, found in zip(seeds, pool.map(violations, seeds, chunksize=20), strict=True):
            failed += bool(found)
            if found:
                print(f"seed {seed}: {found[0]}", flush=True)
    print(f"{options.runs - failed} of {options.runs} runs broke no invariant")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
