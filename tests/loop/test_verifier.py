from types import SimpleNamespace

from forelight.clock import VirtualClock
from forelight.network.lightpath import LinePort
from forelight.network.modes import plain_limit
from forelight.restoration.verification import Verifier
from forelight.scheduling.owner import Owner
from forelight.scheduling.virtual import VirtualScheduler
from forelight.telemetry.reading import Reading
from forelight.telemetry.reads import Reads


def test_a_read_serves_only_those_who_asked_before_it_began():
    clock, reads = VirtualClock(), []
    owner = Owner(scheduler := VirtualScheduler(clock))
    owner.release()

    def read(device):
        reads.append(device)
        return [Reading(subject=f"{device}/line", time_s=clock.now_s(), osnr_db=20 if len(reads) <= 4 else 10)]

    verifier = Verifier(Reads(SimpleNamespace(read=read), owner, lambda device: True), max_age_s=5)
    path = SimpleNamespace(ports=[LinePort(device=device, name="line") for device in "AZ"])

    def check(asked_s):
        verdict = owner.ask(lambda: verifier.check(path, plain_limit(), 1, asked_s))
        scheduler.run_for(1)
        return verdict.result(0)

    assert not check(0).measured, "a device's first reply may be of any age"
    assert [check(1).margin_db for _ in range(3)] == [5, 5, 5]
    assert reads == ["A", "Z", "A", "Z"]
    assert check(clock.monotonic_s()).margin_db == -5
