"""The faults that people have put into a running lab, each with a number by which it is repaired."""

from collections.abc import Iterable
from itertools import count
from threading import Lock
from typing import Any

from forelight.emulator.faults import BaseFault
from forelight.emulator.lab import Lab
from forelight.errors import InputError

MAX_FAULTS = 100


class Board:
    def __init__(self, lab: Lab, played: Iterable[BaseFault]) -> None:
        """`played` are in the network already, and can be repaired too."""
        self._lab, self._numbers, self._lock = lab, count(1), Lock()
        self._faults = {next(self._numbers): fault for fault in played}

    def listed(self) -> list[dict[str, Any]]:
        return [{"number": number, **fault.model_dump(mode="json")} for number, fault in self._faults.copy().items()]

    def inject(self, fault: BaseFault) -> int:
        with self._lock:
            if fault in self._faults.values():
                raise InputError(f"this {fault.kind} fault is in the network already")
            if len(self._faults) >= MAX_FAULTS:
                raise InputError(f"there are {MAX_FAULTS} faults already; repair some")
            self._lab.inject(fault)
            self._faults[number := next(self._numbers)] = fault
        return number

    def repair(self, number: int) -> None:
        with self._lock:
            if number not in self._faults:
                raise InputError(f"there is no fault {number}")
            self._lab.repair(self._faults.pop(number))
