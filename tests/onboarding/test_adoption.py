import re

import pytest

from forelight.errors import ForelightError, InputError
from forelight.events import EventStream
from forelight.loop.assembly import run_live
from forelight.netconf import openroadm_edits as xml
from forelight.onboarding import adoption
from forelight.onboarding.attachment import attach
from forelight.onboarding.check import check, repair
from rings import DETOUR, HOME, service


def foreign(name="svc-1", **options):
    return service(name, foreign_names=True, adopt=False, **options)


def entries(net):
    """Each interface and connection of each device."""
    pattern = re.compile(r"<(interface|roadm-connections)>.*?</\1>")
    return {(name, found[0]) for name, text in net.configurations().items() for found in pattern.finditer(text)}


@pytest.mark.parametrize("release", ["2.2.1", "18.0"])
def test_a_foreign_path_is_discovered_adopted_moved_reverted_and_released(estate, release):
    net = estate(foreign("left"), foreign(), foreign("right"), foreign("beside", z="C"), release=release)
    found = net.discover()
    net.settings = {"devices": found.devices, "services": found.services}
    at_start = entries(net)

    attached = net.attach(autonomy="observe")
    shown = adoption.adoptable(attached, "svc-1")
    (objects,) = shown.values()
    assert len(objects) == 16
    assert all(one.name.startswith("obj_") for one in objects)
    adoption.adopt(attached, "svc-1", shown, "tester")
    assert net.writes() == 0
    neighbours = {
        (name, text)
        for name, text in at_start
        if not any(o.device == name and f"name>{o.name}<" in text for o in objects)
    }
    assert len(at_start - neighbours) == 16

    assert (net.move("reroute").phase, net.witness.route("svc-1").a_to_z) == ("completed", DETOUR)
    assert entries(net) & at_start == neighbours
    assert (net.move("revert").phase, net.witness.route("svc-1").a_to_z) == ("completed", HOME)

    attached = net.attach()
    (made,) = adoption.releasable(attached, "svc-1").values()
    assert len(made) == len(entries(net) - neighbours) == 16
    adoption.release(attached, "svc-1", "tester")
    released = entries(net)
    assert check(net.attach()).is_well
    assert "not adopted, so it stays" in net.move("reroute").reason
    assert neighbours < released < entries(net)
    assert [net.witness.lost_ms(name) for name in ("left", "right", "beside")] == [0, 0, 0]
    assert net.witness.lost_ms("svc-1") <= 60


def test_an_openconfig_end_is_adopted_too(estate):
    net = estate(foreign(), release="openconfig")
    attached = net.attach()
    adoption.adopt(attached, "svc-1", adoption.adoptable(attached, "svc-1"), "tester")
    assert net.move("reroute").phase == "completed"
    assert net.configurations()["XPDR-A"].count("DISABLED") == 1


def test_a_running_loop_carries_it_out_even_while_it_observes_and_nobody_repairs_beside_it(emulate):
    config = emulate(3, [foreign()]).config.model_copy(update={"autonomy": "observe"})
    with run_live(config, EventStream()) as loop, attach(config) as attached:
        adoption.adopt(attached, "svc-1", adoption.adoptable(attached, "svc-1"), "tester")
        assert loop.records.services["svc-1"].working.ownership == "adopted"
        adoption.release(attached, "svc-1", "tester")
        assert not loop.records.services["svc-1"].working.owned
        with pytest.raises(ForelightError, match="a loop is running"):
            list(repair(attached))


def test_objects_that_changed_since_they_were_shown_are_not_adopted(estate):
    net = estate(foreign())
    attached = net.attach()
    shown = adoption.adoptable(attached, "svc-1")
    first = next(iter(shown.values()))[0]
    with net.fleet()[first.device].transaction() as write:
        write.edit(xml.device(xml.change_interface(first.name, xml.leaf("description", "someone's"))))
    with pytest.raises(ForelightError, match="have changed"):
        adoption.adopt(attached, "svc-1", shown, "tester")
    assert not attached.states()["svc-1"].working.owned


def test_a_config_with_a_neighbours_slots_adopts_nothing(estate):
    net = estate(foreign(), foreign("neighbour"))
    ours, theirs = net.lab.config().services
    with pytest.raises(ForelightError, match="ROADM-A does not join SRG1-PP1"):
        adoption.adoptable(net.attach(services=[ours.model_copy(update={"slots": theirs.slots})]), "svc-1")


def test_mistakes_are_named(estate):
    attached = estate(foreign(), service("always")).attach()
    for name, cause in (("svc-1", "is not adopted"), ("always", "adopt: true"), ("nobody", "no service")):
        with pytest.raises(InputError, match=cause):
            adoption.release(attached, name, "tester")
