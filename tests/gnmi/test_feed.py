"""Measurements over gNMI: what is asked for, what is made of it, and when it no longer counts."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from forelight.clock import VirtualClock
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab, Routing
from forelight.errors import RefusedError, UnreachableError
from forelight.gnmi import latest as latest_module
from forelight.gnmi.channel import StatusError
from forelight.gnmi.latest import Latest, text_of
from forelight.gnmi.paths import covers, path_text, pb, read_path
from forelight.gnmi.values import BadMessageError, leaves_in
from forelight.netconf.fleet import Fleet
from forelight.network.inventory import GnmiSettings
from forelight.telemetry.netconf_source import NetconfSource, poll_once
from gnmi.scripted_gnmi import LINE, Scripted, notification, quality

Q_VALUE = {"q-value": {"instant": "9.25"}}
ALARM = "/system/alarms/alarm[id=4]"
LOS = notification(ALARM, {"/state/resource": "OCH", "/state/type-id": "openconfig-alarm-types:LOS"})


def fleet_of(lab, **settings):
    devices = [one.model_copy(update={"gnmi": GnmiSettings(**settings)}) for one in lab.config().devices]
    return Fleet(devices, lab.connect, lab.clock, 5)


def router(habits=(), **settings):
    lab = Lab.ring(3, clock=VirtualClock(), routers=Routing(sample_s=10), gnmi=True, transcript=True)
    vars(lab.gnmi["XPDR-A"].habits).update(habits)
    source = NetconfSource(fleet_of(lab, **settings), lab.clock, {})

    def read(at_s):
        while lab.clock.now_s() < at_s:
            lab.clock.sleep(0.5)
            lab.advance()
        return source.read("XPDR-A")[0]

    return lab, read


def subscribed(lab):
    wanted = [request.subscribe for method, request in lab.gnmi["XPDR-A"].calls if method == "Subscribe"][-1]
    return {(one.path.elem[0].name, one.mode, one.sample_interval / 1e9) for one in wanted.subscription}


@pytest.mark.parametrize("encoding", ["proto", "json_ietf"])
@pytest.mark.parametrize(("subscribe", "bundles"), [(True, True), (True, False), (False, False)])
@pytest.mark.parametrize("options", [{"routers": True}, {"release": "openconfig"}], ids=["optics", "terminals"])
def test_every_device_reads_as_it_does_over_netconf(encoding, subscribe, bundles, options):
    labs = [Lab.ring(3, clock=VirtualClock(), gnmi=gnmi, **options) for gnmi in (False, True)]
    for target in labs[1].gnmi.values():
        target.habits.bundles = bundles
    fleets, seen = [fleet_of(lab, encoding=encoding, subscribe=subscribe) for lab in labs], []
    for at_s in (0, 1, 2, 3):
        for lab in labs:
            lab.clock.advance_to(at_s)
            lab.advance()
        expected, found = ({name: poll_once(fleet[name]) for name in labs[1].gnmi} for fleet in fleets)
        assert found == expected
        seen.append(found["XPDR-A"]["OCH-1-1"].get("loss_of_signal", False))
        for lab in labs if at_s == 1 else ():
            lab.inject(FibreCut(place="A-B", at_s=0.5, for_s=1))
    assert seen == [False, False, True, False]


def test_measurements_are_sampled_and_alarms_come_on_change_and_a_poll_sends_nothing():
    lab, read = router()
    assert [read(at_s).time_s for at_s in (0, 9.5, 10.5, 12)] == [0, 0, 10, 10]
    assert subscribed(lab) == {
        ("components", pb.SAMPLE, 1),
        ("terminal-device", pb.SAMPLE, 1),
        ("system", pb.ON_CHANGE, 0),
    }
    assert [method for method, _ in lab.gnmi["XPDR-A"].calls] == ["Capabilities", "Subscribe"]


def test_a_device_is_asked_for_what_it_will_give():
    lab, read = router({"least_sample_s": 10, "has_on_change": False, "encodings": ("JSON_IETF",)})
    assert [read(at_s).time_s for at_s in (0, 9, 15)] == [0, 0, 10]
    assert {one[1:] for one in subscribed(lab)} == {(pb.SAMPLE, 10)}


def test_an_interval_that_is_given_is_not_replaced():
    _, read = router({"least_sample_s": 10}, sample_s=2)
    with pytest.raises(RefusedError, match=r"XPDR-A: Subscribe gave INVALID_ARGUMENT: the least sample_interval is 10"):
        read(0)


def test_a_quiet_stream_is_a_lost_device_and_is_opened_anew():
    device = Scripted(quality(9.0))
    assert device.read(0).q_db == device.read(3).q_db == 9
    device.send(LOS, at_s=3)
    with pytest.raises(UnreachableError, match="r: its stream has been quiet for 4 s"):
        device.read(4)
    with pytest.raises(UnreachableError, match="quiet for 31 s"):
        device.read(31)
    assert (device.read(32).q_db, device.connections) == (9, 2)


def test_a_sample_that_waits_for_a_busy_process_is_no_silence():
    device = Scripted(quality(9.0))
    device.read(0)
    device.catch_up = lambda: device.send(quality(9.1))
    assert device.read(10).q_db == 9.1


def test_a_device_that_keeps_its_own_interval_is_lost_only_once():
    device = Scripted(quality(9.0))
    device.read(0)
    with pytest.raises(UnreachableError):
        device.read(9)
    for at_s in (10, 20, 30, 40):
        device.send(quality(at_s / 2), at_s=at_s)
        assert device.read(at_s + 9).q_db == at_s / 2
    with pytest.raises(UnreachableError):
        device.read(71)


def test_a_stream_that_ends_forgets_what_it_held():
    device = Scripted(quality(9.0))
    device.read(0)
    device.end(StatusError("UNAVAILABLE", ""))
    device.first = [notification(LINE, {"/input-power/instant": -7.0})]
    assert (device.read(1).q_db, device.read(1).rx_power_dbm, device.connections) == (None, -7, 1)


def test_a_reading_has_the_time_of_its_sample_and_not_of_the_poll():
    device = Scripted(quality(9.0))
    device.read(0)
    device.send(quality(9.1), at_s=1.25)
    assert device.read(2).time_s == 1.25
    for at_s in range(3, 20):
        device.send(quality(at_s / 2), at_s=at_s)
    assert (device.read(19.5).q_db, device.read(19.5).time_s) == (9.5, 18)


def test_a_sample_that_has_waited_on_its_way_is_not_taken_for_a_new_one():
    device = Scripted(quality(9.0))
    device.read(0)

    def time_of(stamp_s, at_s):
        said = quality(at_s / 4)
        said.timestamp = int(1e9 * (5000 + stamp_s))
        device.send(said, at_s=at_s)
        return device.read(at_s).time_s

    arrivals = [(1, 1), (2, 2), (3, 5), (4, 7), (8, 8), (-900, 9), (-899, 10)]
    assert [time_of(*one) for one in arrivals] == pytest.approx([1, 2, 3, 4, 8, 9, 10], abs=0.01)
    with pytest.raises(UnreachableError, match="fallen behind"):
        time_of(-898, 50)


def test_a_leaf_that_is_no_longer_sent_does_not_stand_for_ever():
    device, seen = Scripted(quality(9.0)), []
    for at_s in range(1, 8):
        seen.append(device.read(at_s - 0.5).q_db)
        device.send(notification(LINE, {"/input-power/instant": -at_s / 10}), at_s=at_s + 0.4)
    assert (seen[0], seen[-1]) == (9, None)


def test_an_alarm_is_passed_on_at_once_and_ends_with_its_delete():
    device = Scripted(quality(9.0))
    device.read(0)
    device.send(LOS, LOS, at_s=0.5)
    assert [(one.subject, one.time_s, one.loss_of_signal) for one in device.pushed] == [("r/OCH", 0.5, True)]
    assert device.read(1).loss_of_signal
    device.send(notification("/system", deletes=["/alarms/alarm[id=4]"]), quality(9.2), at_s=1.5)
    assert not device.read(2).loss_of_signal
    device.send(LOS, at_s=2.5)
    assert len(device.pushed) == 2


@pytest.mark.parametrize("gone", ["/components/component[name=OCH]", "/components/component", "/components/*", ""])
def test_a_delete_takes_all_below_it(gone):
    device = Scripted(quality(9.0))
    device.read()
    device.send(notification("", deletes=["/components/component[name=other]"]))
    assert device.read()
    device.send(notification("", deletes=[gone]))
    assert device.read() is None


@pytest.mark.parametrize(
    "said",
    [
        notification("", {f"{LINE}/q-value/instant": 9.25}, origin="openconfig"),
        notification(f"{LINE}/q-value/instant", {"": "9.25"}),
        notification(LINE, {"/q-value/instant": pb.TypedValue(float_val=9.25)}),
        notification(LINE, {"/q-value/instant": pb.TypedValue(decimal_val={"digits": 925, "precision": 2})}),
        notification(LINE, {"/q-value/instant": pb.TypedValue(json_val=b"9.25"), "/osnr/instant": pb.TypedValue()}),
        notification(LINE.replace("/opt", "/openconfig-terminal-device:opt"), {"/q-value": {"instant": "9.25"}}),
        notification(LINE, {"": {"openconfig-terminal-device:state": {"q-value": {"instant": 9.25}}}}),
        notification("", {"/components/component": [{"name": "OCH", "optical-channel": {"state": Q_VALUE}}]}),
        notification(LINE, {"/q-value/instant": 9.25, "/<odd name>": 1, "/osnr": pb.TypedValue(json_val=b"{broken")}),
    ],
)
def test_the_ways_to_say_one_value(said):
    foreign = notification(LINE, {"/q-value/instant": 1.0}, origin="vendor")
    assert poll_once(Scripted(said, foreign).session) == {"OCH": {"q_db": 9.25}}


def test_a_device_that_never_repeats_a_path_is_cut_off(monkeypatch):
    monkeypatch.setattr(latest_module, "MAX_PATHS", 50)
    device = Scripted(*(notification(f"/system/alarms/alarm[id={number}]", {"/id": "x"}) for number in range(60)))
    with pytest.raises(UnreachableError, match="over 50 different paths"):
        device.read()


def test_the_origin_and_the_target_are_as_configured():
    device = Scripted(origin="", target="edge-a", encoding="json_ietf")
    device.read()
    (wanted,) = device.requests
    assert (wanted.prefix.target, wanted.encoding, wanted.subscription[0].path.origin) == ("edge-a", pb.JSON_IETF, "")
    assert path_text(read_path(wanted.subscription[0].path)) == LINE.replace("OCH", "*")


STATE = "/top/entry[index=1]/state"
texts = st.sampled_from(["1", "2.5", "-3e-2", "x", '":7"', ":8", "1.2.3"])
states = st.dictionaries(st.sampled_from(["a", "b", "name"]), texts | st.integers(0, 9), min_size=1)
entries = st.lists(st.fixed_dictionaries({"index": st.integers(1, 2), "state": states}), min_size=1, max_size=2)
changes = st.one_of(
    st.builds(lambda tree: ("/top/entry", tree), entries),
    st.tuples(st.sampled_from(["/top/entry[index=1]/state", "/top/entry[index=2]/state"]), states | st.none()),
    st.tuples(st.sampled_from(["/top/entry[index=1]/state/a", "/top/entry[index=2]/state/b"]), texts | st.none()),
)


@example([((STATE, {"a": "x", "b": 1}), 0), ((f"{STATE}/a", "1"), 0), ((STATE, {"a": "x", "b": 2}), 0)])
@given(st.lists(st.tuples(changes, st.integers(0, 3)), max_size=12).map(lambda said: said + said[::-1]))
def test_the_quick_reader_holds_what_reading_each_message_in_full_gives(said):
    latest, expected = Latest("openconfig"), {}
    for (at, content), split in said:
        prefix, rest = (
            f"/{'/'.join(part)}".rstrip("/") for part in (at.split("/")[1:][:split], at.split("/")[1:][split:])
        )
        one = notification(prefix, deletes=[rest]) if content is None else notification(prefix, {rest: content})
        latest.take_streamed(pb.SubscribeResponse(update=one).SerializeToString())
        for gone in (read_path(one.prefix) + read_path(path) for path in one.delete):
            expected = {path: text for path, text in expected.items() if not covers(gone, path)}
        expected.update(leaves_in(one, "openconfig"))
        assert {latest.paths[slot]: text_of(one) for slot, one in latest.values.items()} == expected


@given(st.integers(0, 400), st.binary(max_size=3), st.booleans())
def test_a_damaged_message_is_refused_or_read_without_a_crash(at, noise, is_json):
    said = notification(LINE, {"": {"q-value": {"instant": "9"}}}) if is_json else quality(9.0)
    message, device = pb.SubscribeResponse(update=said).SerializeToString(), Scripted(said)
    device.read()
    with suppress(BadMessageError):
        device.on_message(message[: at % len(message)] + noise + message[at % len(message) + len(noise) :])
    device.read()


def test_json_that_is_nested_too_deep_is_refused():
    deep = json.loads('{"a":' * 100 + "1" + "}" * 100)
    with pytest.raises(UnreachableError, match="limit of 64 levels"):
        Scripted(notification(LINE, {"/osnr": deep})).read()
