from contextlib import contextmanager

import pytest

from forelight.conformance import Attachment, DriverConformance, run_check
from forelight.emulator.controllers import FRONTS


@contextmanager
def behind(driver, lab, **quirks):
    front = FRONTS[driver](lab)
    vars(front.quirks).update(quirks)
    yield Attachment(front.overrides(), writes=lambda: front.writes, holdings=lambda: front.services)


class TestNetconf(DriverConformance):
    driver = "netconf"


class TestTransportPce(DriverConformance):
    def attach(self, lab):
        return behind("transportpce", lab)


class TestTransportPceOn221(TestTransportPce):
    release = "2.2.1"


class TestTransportPceOn71(TestTransportPce):
    release = "7.1"


class TestTransportPceAt400G(TestTransportPce):
    release, mode = "7.1", "400G-oFEC"


class TestNetconfOn221(TestNetconf):
    release = "2.2.1"


class TestNetconfAt400G(TestNetconf):
    release, mode = "7.1", "400G-oFEC"


class TestTapi(DriverConformance):
    def attach(self, lab):
        return behind("tapi", lab)


class TestTapiLineSystem(DriverConformance):
    @contextmanager
    def attach(self, lab):
        front = FRONTS["tapi"](lab, release="2.4", line_system_only=True)
        yield Attachment(front.overrides(style="rpc"), writes=lambda: front.writes, holdings=lambda: front.services)


@pytest.mark.cluster
class TestTerraform(DriverConformance):
    @contextmanager
    def attach(self, lab):
        yield Attachment({"driver": {"name": "terraform", "executable": self.executable}})

    @pytest.fixture(autouse=True)
    def _opentofu(self):
        from forelight.studies.cluster_tools import tool_path

        self.executable = str(tool_path("tofu"))


@pytest.mark.parametrize("driver", FRONTS)
def test_the_route_and_slots_that_a_controller_chose_are_read_back(driver):
    run_check("moves_traffic", lambda lab: behind(driver, lab, ignores_exclusions=True, prefers_low_slots=True))
