"""One wavelength between two line ports, and what of it Forelight may remove."""

import hashlib
import re
from typing import Literal

from forelight.network.inventory import receiver
from forelight.network.spectrum import GridSlots
from forelight.schema import Name, Strict


class LinePort(Strict):
    device: Name
    name: Name

    @property
    def subject(self) -> str:
        return receiver(self.device, self.name)


class DeviceObject(Strict):
    device: Name
    kind: Name
    name: str
    description: str = ""
    """As found. Another object that later takes the name is unlikely to have this too."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name} on {self.device}"


class Lightpath(Strict):
    name: Name
    service: Name
    route: tuple[Name, ...]
    slots: GridSlots
    ports: tuple[LinePort, LinePort]
    mode: Name | None = None
    ownership: Literal["made", "adopted", "foreign"] = "made"
    objects: tuple[DeviceObject, ...] = ()
    """What Forelight made or was allowed to adopt. It removes nothing else."""

    @property
    def owned(self) -> bool:
        return self.ownership != "foreign"

    @property
    def route_text(self) -> str:
        return " > ".join(self.route)

    def runs_like(self, other: "Lightpath") -> bool:
        return (self.route, self.slots) == (other.route, other.slots)

    def adopted(self, objects: tuple[DeviceObject, ...]) -> "Lightpath":
        return self.model_copy(update={"ownership": "adopted", "objects": objects})


def derived_name(label: str, *seeds: object) -> str:
    """A name that suits Kubernetes, Terraform and devices, and is the same for the same seeds."""
    slug = re.sub(r"[^a-z0-9]+", "-", label.lower())[:24].strip("-") or "service"
    return f"{slug}-{hashlib.sha256(repr((label, *seeds)).encode()).hexdigest()[:8]}"
