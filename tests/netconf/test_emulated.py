import queue
from contextlib import closing

import pytest

from forelight.clock import SteadyClock, VirtualClock
from forelight.emulator.faults import AmplifierDrift, FibreCut
from forelight.emulator.lab import Lab
from forelight.errors import BusyError
from forelight.netconf.fleet import Fleet
from forelight.netconf.ssh import ssh_connector
from forelight.netconf.xml import DEVICE
from forelight.network.inventory import receiver
from forelight.network.modes import BUILT_IN_MODES
from forelight.telemetry.netconf_source import NetconfSource


def first_receiver(config):
    end = config.services[0].a
    return end.device, receiver(end.device, end.ports[0])


def test_osnr_derived_from_counters_agrees_with_the_osnr_that_a_newer_device_measures():
    osnr_db = {}
    for release in ("7.1", "18.0"):
        clock = VirtualClock()
        lab = Lab.ring(clock=clock, release=release)
        lab.inject(AmplifierDrift(db=10, over_s=0))
        config = lab.config()
        name, subject = first_receiver(config)
        mode = BUILT_IN_MODES[config.services[0].mode]
        source = NetconfSource(Fleet(config.devices, lab.connect, clock, 5), clock, {subject: mode})
        for time_s in range(3):
            clock.advance_to(time_s)
            (reading,) = source.read(name)
        assert (reading.subject, reading.uncorrectable_blocks) == (subject, 0)
        osnr_db[release] = reading.osnr_db
    assert osnr_db["7.1"] == pytest.approx(osnr_db["18.0"], abs=0.5)


def test_a_cut_arrives_by_notification_over_ssh_and_the_next_poll_agrees(emulated_ring):
    lab, config = emulated_ring
    name, subject = first_receiver(config)
    clock, heard = SteadyClock(), queue.Queue()
    with closing(Fleet(config.devices, ssh_connector(config.login, config.known_hosts, 20), clock, 20)) as fleet:
        source = NetconfSource(fleet, clock, {})
        source.subscribe(name, heard.put)
        assert [reading.loss_of_signal for reading in source.read(name)] == [False]
        lab.inject(FibreCut())
        pushed = heard.get(timeout=20)
        assert (pushed.subject, pushed.loss_of_signal) == (subject, True)
        assert [reading.loss_of_signal for reading in source.read(name)] == [True]


@pytest.mark.parametrize("running_only", [False, True])
def test_an_edit_waits_for_the_lock_and_leaves_it_free(running_only):
    clock = VirtualClock()
    lab = Lab.ring(clock=clock, running_only=running_only)
    config = lab.config()
    name, _ = first_receiver(config)
    session, remote = Fleet(config.devices, lab.connect, clock, 5)[name], lab.devices[name]
    everything = f'<org-openroadm-device xmlns="{DEVICE}"/>'
    interface = session.get_config(everything).findtext(".//{*}interface/{*}name")
    edit = f"<interface><name>{interface}</name><description>Zürich</description></interface>"
    remote.hold_lock()
    with pytest.raises(BusyError), session.transaction():
        pass
    remote.release_lock()
    with session.transaction() as transaction:
        transaction.edit(f'<org-openroadm-device xmlns="{DEVICE}">{edit}</org-openroadm-device>')
    assert "Zürich" in remote.running_xml()
    assert not remote.server.locks
