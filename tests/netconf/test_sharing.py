"""Several restorations in one transaction."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab, ServicePlan
from forelight.errors import RefusedError
from forelight.metering import DeviceMeter, charged_to
from forelight.netconf import openroadm_edits as xml
from forelight.netconf.metered import metered
from forelight.netconf.session import Session
from forelight.netconf.sharing import shared_transaction

NAMES = ["one", "two", "three", "four"]


@pytest.fixture
def crowd():
    """Makes the edits so that all but the first queue up behind it. Returns each one's error and recorded writes."""
    lab = Lab.ring(3, [ServicePlan(name=name, a="A", z="B") for name in NAMES], clock=VirtualClock(), transcript=True)
    device = lab.devices["XPDR-A"]
    session = Session(lab.config().devices_by_name["XPDR-A"], metered(lab.connect), lab.clock, 5)

    def run(edits):
        first_is_out, joined = threading.Event(), []

        def wait_for_the_others(_):
            device.before_write = None
            first_is_out.set()
            while len(joined[0]._queues["edit"]) < len(edits) - 1:
                threading.Event().wait(0.005)

        def edit(index):
            meter = DeviceMeter(lab.clock)
            if index:
                first_is_out.wait(20)
            with charged_to([meter]), shared_transaction(session) as write:
                joined.append(write)
                try:
                    write.edit(edits[index])
                except RefusedError as error:
                    return error, meter.writes
            return None, meter.writes

        device.before_write = wait_for_the_others
        with ThreadPoolExecutor(len(edits)) as pool:
            return list(pool.map(edit, range(len(edits))))

    return device, run


def holding_off(name):
    return xml.selector(name, xml.leaf("wait-to-restore", 7))


def test_edits_that_queue_up_go_as_one_and_each_record_keeps_its_own(crowd):
    device, run = crowd
    outcomes = run([holding_off(name) for name in NAMES])
    sent = [exchange.request for exchange in device.transcript]
    assert [sum(word in request for request in sent) for word in (b"<lock>", b"<edit-config>")] == [1, 2]
    assert all(request.count(b"<protection-grps>") <= 1 for request in sent)
    assert device.running_xml().count("<wait-to-restore>7<") == len(NAMES)
    assert not device.server.locks
    for name, (error, [(_, _, written)]) in zip(NAMES, outcomes, strict=True):
        assert (error, [other for other in NAMES if f">{other}<" in written]) == (None, [name])


def test_one_refused_edit_does_not_take_the_others_with_it(crowd):
    device, run = crowd
    dangling = xml.selector("three", xml.leaf("working-if", "no such interface"))
    outcomes = run([holding_off("one"), holding_off("two"), dangling, holding_off("four")])
    assert [error is not None for error, _ in outcomes] == [False, False, True, False]
    assert device.running_xml().count("<wait-to-restore>7<") == 3
