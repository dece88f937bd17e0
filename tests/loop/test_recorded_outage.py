"""A real outage, measured on the Sant'Anna testbed, as an emulated receiver's readings."""

from forelight.emulator.faults import Playback
from rings import DETOUR


def test_a_recorded_outage_ends_in_a_completed_restoration(ring, reference):
    net = ring(warm_up_s=0, poll_period_s=3)
    file = reference / "data/santanna/HardFailure_dataset.csv.xz"
    net.lab.inject(Playback(file=file, lightpath="SPO2/18/11", skip_s=21_700))
    record = net.finish(within_s=300)
    assert record.status.phase == "completed"
    assert record.request.trigger.kind in ("below-limit", "loss-of-signal")
    assert net.route() == DETOUR
    assert net.phases() == ["completed"]
