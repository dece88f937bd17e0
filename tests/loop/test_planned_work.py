"""Planned work, judged by the emulator's witness."""

from datetime import UTC, datetime

import pytest

from forelight.emulator.faults import AmplifierDrift, FibreCut
from rings import DETOUR


def at(time_s):
    return datetime.fromtimestamp(time_s, UTC)


@pytest.mark.parametrize("places", [[], ["A-B"]])
def test_a_playbooks_window_holds_a_forecast_but_not_a_rescue(ring, playbook, places):
    net = ring(
        playbook=playbook({"maintenance": [{"start": at(0), "end": at(9000), "places": places}]}), poll_period_s=2
    )
    net.lab.inject(AmplifierDrift(db=20, over_s=200))
    net.run_for(400, lambda: net.seen("restoration.held"))
    assert (net.seen("restoration.held")[0]["held_by"], net.writes) == ("maintenance", 0)
    net.lab.inject(FibreCut())
    assert (net.finish().status.phase, net.route()) == ("completed", DETOUR)
    assert {
        event.get("maintenance") for event in net.events if event["event"] in ("alarm.confirmed", "alarm.cleared")
    } == {"playbook"}
