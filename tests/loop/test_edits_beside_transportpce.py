"""Every edit in a lightpath's life, beside those of TransportPCE's renderer and power management.

Their side was read from the source (13.0.0-SNAPSHOT), not recorded. `test_line_layers.py` has the settings of each
layer of a line port. The manual gives the reason for each difference that is allowed here.
"""

import math
from collections import defaultdict

import pytest
from lxml import etree

from forelight.clock import VirtualClock
from forelight.drivers.roadm import target_power_dbm
from forelight.emulator.lab import Lab
from rings import Ring, hardy, service

TIMER1_S, TIMER2_S = 3, 2
OURS_ALONE = {"description"}
"""Our mark. Theirs is a placeholder, as is their `circuit-id`."""
DELETED = {"operation": "delete"}
CROSSINGS = {
    "ROADM-A": ("SRG1-PP2-TXRX", "DEG2-TTP-TXRX"),
    "ROADM-C": ("DEG1-TTP-TXRX", "DEG2-TTP-TXRX"),
    "ROADM-B": ("DEG2-TTP-TXRX", "SRG1-PP2-TXRX"),
}
LINE, MC, NMC = "XPDR1-NETWORK2", "mediaChannelTrailTerminationPoint", "networkMediaChannelConnectionTerminationPoint"
CASES = {
    ("2.2.1", "100G-SC"): (40, {"": "opticalChannel", "OTU": "otnOtu", "ODU4": "otnOdu"}),
    ("7.1", "100G-SC"): (40, {"": "opticalChannel", "OTU4": "otnOtu", "ODU4": "otnOdu"}),
    ("7.1", "400G-oFEC"): (
        75,
        {"": "otsi", "OTSIGROUP-400G": "otsi-group", "OTUC4": "otnOtu", "ODUC4": "otnOdu", "ODUFLEX": "otnOdu"},
    ),
}


def their_power_dbm(loss_db, slots):
    by_loss = 2 if loss_db >= 23 else (loss_db - 8) / 3 - 3 if loss_db >= 8 else -3 if loss_db >= 6 else loss_db - 9
    return by_loss + 10 * math.log10(slots * 6.25 / 50)


def interface(release, kind, parent, **settings):
    below = {"supporting-interface" if release == "2.2.1" else "supporting-interface-list": parent} if parent else {}
    return {"type": kind, "administrative-state": "inService"} | below | settings


def removal(at_s, name, kind):
    return [(at_s, name, {"type": kind, "administrative-state": "outOfService"}), (at_s, name, DELETED)]


def theirs_on_roadm(release, roadm, slots, width_ghz, loss_db):
    """Set-up and deletion, each as (seconds from its start, object, leaves)."""
    low_thz, high_thz = 191.325 + (slots.low - 1) * 0.00625, 191.325 + slots.high * 0.00625
    points, last = CROSSINGS[roadm], len(CROSSINGS) - 1
    up, down, layers = [], [], []
    for point in points:
        media = f"{point}-mc-{slots}" if "DEG" in point else None
        if media:
            band = {"min-freq": low_thz, "max-freq": high_thz}
            up.append((0, media, interface(release, MC, f"OMS-{point}", **band)))
        centre = {"frequency": (low_thz + high_thz) / 2, "width": width_ghz}
        up.append((0, f"{point}-nmc-{slots}", interface(release, NMC, media, **centre)))
        layers += [(f"{point}-nmc-{slots}", NMC), *[(media, MC)] * bool(media)]
    place = list(CROSSINGS).index(roadm)
    for (source, target), hop in ((points, place), (points[::-1], last - place)):
        name, mode = f"{source}-{target}-{slots}", "opticalControlMode"
        up.append((0, name, {mode: "off", "src-if": f"{source}-nmc-{slots}", "dst-if": f"{target}-nmc-{slots}"}))
        begins_s, fades_s = TIMER1_S + hop * TIMER2_S, (last - 1 - hop) * TIMER2_S
        if "DEG" in target:
            power = {"target-output-power": their_power_dbm(loss_db[target], slots.width)}
            up += [(begins_s, name, {mode: "power"} | power), (begins_s + TIMER2_S, name, {mode: "gainLoss"})]
            down.append((fades_s, name, {mode: "power", "target-output-power": -60}))
        else:
            up.append((begins_s, name, {mode: "power"}))
        down += [(fades_s + TIMER2_S, name, {mode: "off"}), (last * TIMER2_S, name, DELETED)]
    return up, down + [step for name, kind in layers for step in removal(last * TIMER2_S, name, kind)]


def theirs_on_transponder(release, slots, stack):
    names, pack, ends_s = [f"{LINE}-{suffix or slots}" for suffix in stack], "1/0/2-PLUG-NET", 2 * TIMER2_S
    layers = list(zip(names, stack.values(), [None, *names], strict=False))
    up = [(0, name, interface(release, kind, parent)) for name, kind, parent in layers]
    up[0][2]["transmit-power"] = -5
    up += [
        (0, pack, {"equipment-state": "not-reserved-inuse"}),
        (0, names[0], {"transmit-power": -5 * (release < "7")}),
    ]
    down = [step for name, kind, _ in reversed(layers) for step in removal(ends_s, name, kind)]
    return up, [*down, (ends_s, pack, {"equipment-state": "not-reserved-available"})]


def ours(device):
    for time_s, request, _ in device.transcript:
        is_edit = request and b"<edit-config" in request
        for entry in etree.fromstring(request).find(".//{*}config")[0] if is_edit else ():
            (_, name), *leaves = ((etree.QName(one).localname, one.text) for one in entry.iter() if not len(one))
            values = {key: text.removeprefix("x:") for key, text in leaves if key not in OURS_ALONE}
            yield time_s, name, DELETED if entry.attrib else values


def assert_alike(sent, theirs, start_s, *, is_whole):
    """Each object gets the same edits at the same times. We merge edits, so the order among objects is tested apart."""
    by_name = defaultdict(list)
    for time_s, name, leaves in sent:
        by_name[name].append((time_s - start_s, leaves))
    assert by_name.keys() == {name for _, name, _ in theirs}
    for at_s, name, wanted in theirs:
        sent_s, leaves = by_name[name].pop(0)
        numbers = {key: float(leaves[key]) for key, value in wanted.items() if not isinstance(value, str)}
        kept = {key: value for key, value in leaves.items() if is_whole or key in wanted}
        kept = {
            key: value for key, value in kept.items() if key not in ("supporting-circuit-pack-name", "supporting-port")
        }
        assert (name, sent_s) == (name, pytest.approx(at_s, abs=0.01))
        assert kept | numbers == pytest.approx(wanted, abs=0.011 if "target-output-power" in wanted else 1e-9)
    assert not any(by_name.values())


@pytest.mark.parametrize(("release", "mode"), CASES)
def test_a_lightpath_comes_and_goes_as_transportpce_would_have_it(release, mode):
    width_ghz, stack = CASES[release, mode]
    options = {"release": release, "modes": [hardy(mode)], "transcript": True}
    with Ring(lab=Lab.ring(3, [service(mode="hardy")], clock=VirtualClock(), **options), warm_up_s=3) as net:
        slots = net.reroute().status.new.slots
        assert net.revert().status.phase == "completed"
    expected = {
        name: theirs_on_roadm(release, name, slots, width_ghz, net.devices[name].server.model.span_loss_db)
        for name in CROSSINGS
    } | dict.fromkeys(("XPDR-A", "XPDR-B"), theirs_on_transponder(release, slots, stack))
    home = ("PP1", "NETWORK1", "1/0/1", "svc-1")
    sent = {
        name: [
            step
            for step in ours(net.devices[name])
            if not any(word in step[1] for word in home) and (name == "ROADM-C" or "DEG1" not in step[1])
        ]
        for name in expected
    }
    up_s = sent["ROADM-A"][0][0]
    down_s = min(time_s for time_s, _, _ in sent["ROADM-A"] if time_s > up_s + TIMER1_S + 2 * TIMER2_S + 0.1)
    for name, (up, down) in expected.items():
        is_roadm, going = name in CROSSINGS, [step for step in sent[name] if step[0] >= down_s]
        assert_alike([step for step in sent[name] if step[0] < down_s], up, up_s, is_whole=is_roadm)
        assert_alike(going, down, down_s, is_whole=True)
        # Connections go before any interface is touched, and children before their parents.
        order = [one for _, one, leaves in going if leaves == DELETED or "type" in leaves]
        connections = {one for _, one, leaves in up if "src-if" in leaves}
        assert set(order[: len(connections)]) == connections
        for _, child, leaves in up:
            parent = leaves.get("supporting-interface") or leaves.get("supporting-interface-list")
            assert parent not in order or order.index(child) < order.index(parent)


@pytest.mark.parametrize("slots", [8, 14])
def test_the_power_target_is_theirs_at_every_span_loss(slots):
    for loss_db in (tenths / 10 for tenths in range(280)):
        assert target_power_dbm(loss_db, slots) == pytest.approx(their_power_dbm(loss_db, slots))
