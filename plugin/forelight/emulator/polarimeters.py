"""A polarimeter on each link of a lab. It hears the shaking of any of the link's spans."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from forelight.emulator.faults import Injected, Shaking
from forelight.emulator.lab import Lab
from forelight.errors import ForelightError
from forelight.models.vibration.simulator import SimulatedFibre
from forelight.network.inventory import Sensor
from forelight.telemetry.stokes import StokesBlock
from forelight.telemetry.stokes.sender import StokesSender

BLOCK_S = 0.25
_LONGEST_BLOCK_S = 5.0


class Polarimeters:
    def __init__(self, lab: Lab, seed: int = 0) -> None:
        self._lab = lab
        self.sensors = tuple(Sensor(name=f"SOP-{link}", spans=(link,)) for link in lab.topology.links)
        self._fibres = {
            sensor.spans[0]: SimulatedFibre(sensor.name, (seed, number), lab.clock.now_s())
            for number, sensor in enumerate(self.sensors)
        }
        self._heard: set[Injected] = set()
        self._dark: set[str] = set()

    def blocks(self) -> list[StokesBlock]:
        """The samples since the last call."""
        self._lab.advance()
        now_s = self._lab.clock.now_s()
        for link, simulated in self._fibres.items():
            fibre = self._lab.fibres[link, self._lab.topology.links[link].a]
            for injected in fibre.faults.copy():
                if isinstance(fault := injected.fault, Shaking) and injected not in self._heard:
                    self._heard.add(injected)
                    simulated.disturb(fault.source, injected.began_s, fault.lasts_s)
            if fibre.is_dark != (link in self._dark):
                self._dark ^= {link}
                (simulated.cut if fibre.is_dark else simulated.repair)(now_s)
            simulated.skip_to(now_s - _LONGEST_BLOCK_S)
        return [block for simulated in self._fibres.values() if len(block := simulated.block_until(now_s))]


@contextmanager
def streaming(lab: Lab, seed: int = 0, *, wanted: bool = True) -> Iterator[dict[str, Any]]:
    """Sends every link's samples to a free loopback port, and yields the config of a loop that listens there."""
    if not wanted:
        yield {}
        return
    polarimeters, stop = Polarimeters(lab, seed), threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def send() -> None:
        with ExitStack() as stack:
            senders = {one.name: stack.enter_context(StokesSender(one.name, port=port)) for one in polarimeters.sensors}
            while not stop.wait(BLOCK_S / lab.clock.speed):
                for block in polarimeters.blocks():
                    with suppress(ForelightError):  # No loop is listening yet.
                        senders[block.sensor].send(block)

    thread = threading.Thread(target=send, name="polarimeters", daemon=True)
    thread.start()
    try:
        yield {"sensors": polarimeters.sensors, "stokes": {"port": port}}
    finally:
        stop.set()
        thread.join()
