"""Terraform: a provider around the NETCONF operations, and a driver that changes devices by applying plans."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forelight.drivers.context import Context
    from forelight.restoration.roles import Drivers

PROVIDER_ADDRESS = "forelight.invalid/local/forelight"


def build(context: "Context") -> "Drivers":
    # Terraform starts a provider several times for each command, and those starts need none of this.
    from forelight.drivers.terraform.driver import build_drivers

    return build_drivers(context)
