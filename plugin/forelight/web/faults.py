"""The routes that inject and repair faults. They exist only where the network is emulated in this process."""

import operator
from collections.abc import Iterable
from functools import reduce
from inspect import cleandoc
from pathlib import Path
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Body

from forelight.emulator.board import Board
from forelight.emulator.faults import BaseFault, Fault
from forelight.emulator.lab import Lab

# A fault that names a file would let a caller read this machine's disk.
KINDS = [
    kind for kind in get_args(get_args(Fault)[0]) if all(f.annotation is not Path for f in kind.model_fields.values())
]


def fault_routes(lab: Lab, played: Iterable[BaseFault]) -> APIRouter:
    """`played` are in the network already, and can be repaired too."""
    router, board = APIRouter(tags=["emulator"]), Board(lab, (fault for fault in played if type(fault) in KINDS))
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
        return {"kinds": kinds, "injected": board.listed()}

    def inject(fault: BaseFault) -> int:
        """Inject a fault, written as in a scenario file. Returns its number."""
        return board.inject(fault)

    inject.__annotations__["fault"] = Annotated[reduce(operator.or_, KINDS), Body(discriminator="kind")]
    router.post("/inject")(inject)

    @router.post("/repair")
    def repair(number: Annotated[int, Body(embed=True)]) -> None:
        """Take a fault out of the network."""
        board.repair(number)

    return router
