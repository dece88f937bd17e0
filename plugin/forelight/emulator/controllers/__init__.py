"""Emulated controllers in front of a lab's devices. They share no code with the drivers that they answer."""

from contextlib import AbstractContextManager, nullcontext

from forelight.emulator.controllers.front import Front, Json
from forelight.emulator.controllers.https import serve_front
from forelight.emulator.controllers.tapi import TapiFront
from forelight.emulator.controllers.transportpce import TransportPceFront
from forelight.emulator.lab import Lab

__all__ = ["FRONTS", "Front", "TapiFront", "TransportPceFront", "serve_controller", "serve_front"]

FRONTS: dict[str, type[Front]] = {"transportpce": TransportPceFront, "tapi": TapiFront}


def serve_controller(lab: Lab, driver: str | None) -> AbstractContextManager[Json]:
    """Serves the controller that `driver` talks to, if there is one, and yields the config overrides to reach it."""
    return serve_front(FRONTS[driver](lab)) if driver in FRONTS else nullcontext({})
