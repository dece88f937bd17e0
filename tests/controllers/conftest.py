import pytest

from forelight.clock import VirtualClock
from forelight.emulator.controllers import FRONTS
from forelight.emulator.lab import Lab
from forelight.studies.rehearsal import Rehearsal
from rings import Ring

# Shorter than the defaults, so that little virtual time has to be played.
PATIENCE = {"appear_timeout_s": 5, "work_timeout_s": 20, "stray_watch_s": 45}


class ControlledRing(Ring):
    def __init__(self, driver, *services, size=3, options=(), lab=(), front=(), **overrides):
        lab = Lab.ring(size, services or None, clock=VirtualClock(), **dict(lab))
        self.front = FRONTS[driver](lab, **dict(front))
        self.quirks = self.front.quirks
        self.at_start = {name: device.running_xml() for name, device in lab.devices.items()}
        Rehearsal.__init__(self, lab, **self.front.overrides(**PATIENCE | dict(options)), **overrides)
        self.devices, self.witness = lab.devices, lab.witness
        self.run_for(3)


@pytest.fixture(params=FRONTS)
def driver(request):
    return request.param


@pytest.fixture
def controlled():
    rings = []

    def start(*arguments, **options):
        rings.append(ControlledRing(*arguments, **options))
        return rings[-1]

    yield start
    for ring in rings:
        ring.__exit__()
