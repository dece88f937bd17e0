"""pytest fixtures for people who test their own code against emulated devices.

pytest loads this module in every run, so the emulator is imported only once a fixture is used.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

if TYPE_CHECKING:
    from forelight.config import Config
    from forelight.emulator.lab import Lab


class Emulated(NamedTuple):
    lab: "Lab"
    config: "Config"
    """Each device's host and port, the login, and the known_hosts file."""


@pytest.fixture
def emulate(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Emulated]]:
    """Serves a network over SSH until the test ends. Takes the arguments of `Lab.from_network`."""
    from forelight.clock import SteadyClock
    from forelight.emulator.lab import Lab
    from forelight.emulator.ssh import serve

    with ExitStack() as served:

        def start(network: Any = 3, services: Any = None, **options: Any) -> Emulated:
            lab = Lab.from_network(network, services, **{"clock": SteadyClock(), "profile": "instant"} | options)
            return Emulated(lab, served.enter_context(serve(lab, tmp_path_factory.mktemp("emulated"))))

        yield start


@pytest.fixture
def emulated_ring(emulate: Callable[..., Emulated]) -> Emulated:
    """Three sites and one service, on the `instant` profile."""
    return emulate()
