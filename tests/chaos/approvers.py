"""In some runs the loop only prepares by itself, and a person approves each switch, sooner or later."""

import random
from contextlib import suppress
from functools import partial

from forelight.errors import ForelightError

SEEDS_APART, FIRST_SEED = 7, 4


def autonomy_of(seed):
    return "prepare" if seed % SEEDS_APART == FIRST_SEED else "act"


class Approvers:
    def __init__(self, run, seed):
        self._run, self._world, self._chance = run, run.world, random.Random(seed)
        self._asked = set()
        self._is_needed = autonomy_of(seed) != "act"

    def look(self):
        for record in self._world.loop.records.view.recent if self._is_needed else ():
            if _asks(record) and record.name not in self._asked:
                self._asked.add(record.name)
                is_over = self._run.truth.trouble("awaiting approval")
                self._run._later(self._chance.choice([0, 5, 60]), partial(self.approve, record.name, is_over))

    def approve(self, name, is_over):
        with suppress(ForelightError):
            if _asks(self._world.control.restoration(name)):
                self._world.control.approve(name, "operator")
        self._asked.discard(name)
        is_over()

    def verdict(self):
        for record in self._world.control.store.restorations() if self._is_needed else ():
            request, status = record.request, record.status
            # A selector may take a standby by itself, and the record then says so.
            is_ours = request.automatic and status.phase == "completed" and status.reason is None
            if is_ours and status.switched_s is not None and request.approval is None:
                yield f"{record.name} moved traffic without an approval"


def _asks(record):
    return record.asks_for_approval and record.status.hold.by == "approval"
