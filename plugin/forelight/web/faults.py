"""The routes that inject and repair faults. They exist only where the network is emulated in this process."""

import operator
from collections.abc import Iterable
from functools import reduce
from inspect import cleandoc
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Body

from forelight.emulator.faults import BaseFault, Fault
from forelight.emulator.lab import Lab
from forelight.errors import InputError

MAX_FAULTS = 100

# A fault that names a file would let a caller read this machine's disk.
KINDS = [
    kind for kind in get_args(get_args(Fault)[0]) if all(f.annotation is not Path for f in kind.model_fields.values())
]


def fault_routes(lab: Lab, played: Iterable[BaseFault]) -> APIRouter:
    """`played` are in the network already, and can be repaired too."""
    router, numbers, lock = APIRouter(tags=["emulator"]), count(1), Lock()
    injected = {next(numbers): fault for fault in played if type(fault) in KINDS}
    kinds = [
        {
            "kind": kind.model_fields["kind"].default,
            "about": cleandoc(kind.__doc__ or ""),
            "fields": [*kind.model_fields],
        }
        for kind in KINDS
    ]

    @router.get("/faults")
    def faults() -> dict[str, list[dict[str, Any]]]:
        """The kinds of fault, and those that have been injected and not repaired."""
        listed = [{"number": number, **fault.model_dump(mode="json")} for number, fault in injected.copy().items()]
        return {"kinds": kinds, "injected": listed}

    def inject(fault: BaseFault) -> int:
        """Inject a fault, written as in a scenario file. Returns its number."""
        with lock:
            if fault in injected.values():
                raise InputError(f"this {fault.kind} fault is in the network already")
            if len(injected) >= MAX_FAULTS:
                raise InputError(f"there are {MAX_FAULTS} faults already; repair some")
            lab.inject(fault)
            injected[number := next(numbers)] = fault
        return number

    inject.__annotations__["fault"] = Annotated[reduce(operator.or_, KINDS), Body(discriminator="kind")]
    router.post("/inject")(inject)

    @router.post("/repair")
    def repair(number: Annotated[int, Body(embed=True)]) -> None:
        """Take a fault out of the network."""
        with lock:
            if number not in injected:
                raise InputError(f"there is no fault {number}")
            lab.repair(injected.pop(number))

    return router
