"""Says whether a driver keeps the contracts in `restoration.roles`. The emulator's witness is the judge.

class TestMyDriver(DriverConformance):
    driver = "mine"
"""

from forelight.conformance.bench import Attachment, ContractError
from forelight.conformance.checks import CHECKS, run_check
from forelight.conformance.routers import ROUTER_CHECKS, RouterRig, run_router_check
from forelight.conformance.suite import DriverConformance

__all__ = [
    "CHECKS",
    "ROUTER_CHECKS",
    "Attachment",
    "ContractError",
    "DriverConformance",
    "RouterRig",
    "run_check",
    "run_router_check",
]
