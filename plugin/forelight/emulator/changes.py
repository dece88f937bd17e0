"""What people and other controllers do to the network behind Forelight's back. They go to `Lab.change`."""

from typing import Annotated, Literal

from pydantic import Field

from forelight.network.spectrum import GridSlots
from forelight.schema import Name, Strict


class ServiceChange(Strict):
    kind: str
    service: Name | None = Field(None, description="default: the first")


class ShutDown(ServiceChange):
    """Someone sets a service's line ports out of service."""

    kind: Literal["shut-down"] = "shut-down"


class PutInService(ServiceChange):
    """Someone undoes a shut-down."""

    kind: Literal["put-in-service"] = "put-in-service"


class Cease(ServiceChange):
    """Someone deletes all of a service's configuration."""

    kind: Literal["cease"] = "cease"


class Move(ServiceChange):
    """Another controller deletes what a service has, and builds it anew. A ceased service comes back."""

    kind: Literal["move"] = "move"
    route: tuple[Name, ...] | None = Field(None, min_length=1, description="default: one off its present links")
    slots: GridSlots | None = None
    second_ports: bool = Field(False, description="build it on the second line port of each end")


class Reboot(Strict):
    """A device restarts. With `startup` it loses what was written since the lab began, and with `factory` all."""

    kind: Literal["reboot"] = "reboot"
    device: Name
    config: Literal["running", "startup", "factory"] = "running"


Change = Annotated[ShutDown | PutInService | Cease | Move | Reboot, Field(discriminator="kind")]
