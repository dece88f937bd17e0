"""Only the decision job changes the loop's state, and it does no I/O."""

import math

from forelight.emulator.faults import AmplifierDrift, FibreCut
from forelight.restoration.health import Health
from forelight.restoration.record import Status
from forelight.restoration.run import Run
from rings import DETOUR, service


def test_a_whole_restoration_keeps_to_the_rule(ring, monkeypatch):
    run, trespasses = ring(service(), service("lit", standby="lit"), service("one-port", ports=1), poll_period_s=2), []
    loop = run.loop

    def note(what, belongs_to_owner):
        if (loop.owner.busy_since_s != math.inf) != belongs_to_owner:
            trespasses.append(what)

    class Watched(dict):
        def __setitem__(self, key, value):
            note(key, True)
            super().__setitem__(key, value)

        def pop(self, key, *default):
            note(key, True)
            return super().pop(key, *default)

    of_health = ("alarms", "unreachable", "polled_s", "watching")
    for holder, names in ((loop.health, of_health), (loop.records._states, ("services",))):
        for name in names:
            setattr(holder, name, Watched(getattr(holder, name)))
    for kind in (Run, Status, Health):
        usual = kind.__setattr__
        monkeypatch.setattr(kind, "__setattr__", lambda *a, usual=usual: note(a[1], True) or usual(*a))
    rows = run.database.rows
    monkeypatch.setattr(
        run.database, "rows", lambda statement, *values: note(statement, False) or rows(statement, *values)
    )
    for device in run.devices.values():
        monkeypatch.setattr(device, "handle", lambda *a, handle=device.handle: note(a[1], False) or handle(*a))

    run.lab.inject(AmplifierDrift(place="A-B", db=20, over_s=150), FibreCut(place="A-B", at_s=140))
    run.run_for(220)
    assert [run.route(name) for name in ("svc-1", "lit", "one-port")] == [DETOUR] * 3
    assert trespasses == []


def test_a_view_does_not_change_once_it_is_out(ring):
    run = ring()
    run.lab.inject(FibreCut(place="A-B"))
    run.until_phase("settle")
    view, (services, recent, _) = run.loop.view, run.loop.records.view
    before = repr((view.health.alarms, view.incidents, services, recent))
    assert run.finish().status.phase == "completed"
    assert repr((view.health.alarms, view.incidents, services, recent)) == before
