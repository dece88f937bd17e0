"""Many healthy services move at once, on real threads, so that troubles strike requests that several moves share."""

import os
import random
from contextlib import ExitStack
from functools import partial

import pytest

from chaos.judge import SWITCH_S
from chaos.truth import objects_on
from forelight.clock import SteadyClock
from forelight.control import Control
from forelight.emulator.lab import Lab
from forelight.events import EventStream
from forelight.loop.assembly import assemble
from forelight.scheduling.live import LiveScheduler
from forelight.stores.database import Database
from rings import HOME, service
from waiting import eventually

SERVICES, REFUSALS = 14, 10


def make_trouble(lab, chance):
    """Each device stumbles a few times, at its random writes. A refusal may cost a move, so those are counted."""
    refusals = REFUSALS
    for device in (device for name, device in lab.devices.items() if not name.startswith("ILA")):
        due = {}
        for _ in range(3):
            if (edits := chance.choice([0, 0, 1, 3])) and edits <= refusals:
                refusals -= edits
                due[chance.randrange(40)] = partial(device.refuse_edits, edits)
            else:
                due[chance.randrange(40)] = chance.choice([device.lose_replies, device.drop_sessions])
        device.after_write = lambda _, device=device, due=due: due.pop(device.writes, bool)()


@pytest.mark.parametrize("seed", range(int(os.environ.get("FORELIGHT_MASS_SEEDS", "2"))))
def test_a_troubled_mass_move_harms_no_service_and_leaves_nothing(seed):
    chance, clock, errors = random.Random(seed), SteadyClock(10), []
    plans = [service(f"svc-{number}") for number in range(SERVICES)]
    lab = Lab.ring(3, plans, clock=clock, profile="instant", release=chance.choice(["18.0", "2.2.1", "mixed"]))
    scheduler = LiveScheduler(clock, lambda job, error: errors.append(error))
    with ExitStack() as stack:
        parts = {"topology": lab.topology, "connect": lab.connect, "database": Database(None)}
        loop = stack.enter_context(assemble(lab.config(), scheduler, EventStream(), **parts))
        stack.callback(scheduler.stop, 5)
        loop.start()
        kept = loop.records
        eventually(lambda: kept.leading and all(one.working.owned for one in list(kept.services.values())), 180)
        make_trouble(lab, chance)
        for plan in plans:
            Control.of(loop).reroute(plan.name, "tester")
        store = loop.records.store
        eventually(
            lambda: not store.requests() and not any(state.leftovers for state in list(kept.services.values())), 180
        )
        records, states = store.restorations(), loop.records.services

    assert errors == []
    reasons = [record.status.reason for record in records if record.status.phase != "completed"]
    assert len(reasons) <= REFUSALS, reasons
    for record in records:
        name = record.request.service
        assert lab.witness.route(name).a_to_z == states[name].working.route
        assert record.status.phase != "completed" or states[name].working.route != HOME
        assert all(end_s - start_s <= SWITCH_S for start_s, end_s in lab.witness.outages(name))
    in_use = {f"forelight:{path.name}" for state in states.values() for path in state.lit}
    for device in lab.devices.values():
        assert {mark for mark in objects_on(device).values() if mark.startswith("forelight:")} <= in_use
        assert not any(selector.command for selector in device.selectors.values())
