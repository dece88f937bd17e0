"""The checks as a pytest base class."""

from contextlib import AbstractContextManager, nullcontext

import pytest

from forelight.conformance.bench import Attachment
from forelight.conformance.checks import CHECKS, DEFAULT_MODE, run_check
from forelight.emulator.fitting import DEFAULT_RELEASE
from forelight.emulator.lab import Lab


class DriverConformance:
    """Name an installed `driver`, or override `attach` if it needs options or something in front of the devices."""

    driver: str
    release = DEFAULT_RELEASE
    mode = DEFAULT_MODE

    def attach(self, lab: Lab) -> AbstractContextManager[Attachment]:
        """Called for each new lab."""
        return nullcontext(Attachment({"driver": self.driver}))

    @pytest.mark.parametrize("check", CHECKS)
    def test_conformance(self, check: str) -> None:
        run_check(check, self.attach, self.release, self.mode)
