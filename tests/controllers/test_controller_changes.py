"""What other users of the controller do to a service is left alone."""

from forelight.emulator.controllers.core import Wish
from forelight.emulator.faults import FibreCut
from rings import DETOUR, HOME, service


def test_a_service_that_another_user_deleted_and_built_elsewhere_is_followed(controlled, driver):
    ring = controlled(driver, service(ports=1))
    core = ring.front.core
    (connection,) = core.connections.values()
    ring.run_for(10)
    with core.timeline:
        core.delete(connection.key)
    ring.run_for(40)
    assert (ring.front.services, ring.records()) == ([], [])
    assert "the controller no longer has it in service" in ring.row()["intervention"]

    with core.timeline:
        core.create(Wish("theirs", "theirs", connection.ports, avoid_links=HOME))
    ring.run_for(70)
    assert (ring.front.services, ring.records()) == (["theirs"], [])
    assert (tuple(ring.row()["route"]), ring.row()["intervention"]) == (DETOUR, None)
    ring.lab.inject(FibreCut(place="A-C"))
    assert (ring.finish().status.phase, ring.route()) == ("completed", HOME)
