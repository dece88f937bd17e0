"""The loop as an operator meets it: through kubectl, and through an API server that goes away."""

import json
from contextlib import ExitStack

import pytest

from clusters import admin_api, store_options
from forelight.emulator.faults import FibreCut
from forelight.errors import ForelightError
from forelight.stores.kubernetes import restorations
from forelight.stores.kubernetes.resources import RESTORATION
from forelight.studies.local_cluster import MANIFESTS
from rings import DETOUR, HOME, Ring, service
from waiting import eventually

EXAMPLES = MANIFESTS.resolve().parent / "examples"


@pytest.fixture
def ring(namespace):
    with ExitStack() as stack:

        def start(*services, where=namespace, **options):
            store = store_options(where, lease_s=60, **options)
            return stack.enter_context(Ring(*services, store=store, warm_up_s=3))

        yield start


def apply_example(net, namespace):
    namespace.kubectl("apply", "-f", EXAMPLES / "restoration.yaml")
    eventually(lambda: net.run_for(0) or net.loop.records.run("roadworks"))
    return net.control.restoration("roadworks")


def until_cancelled(net):
    """The loop hears of it a moment after the store does, and virtual time must not pass meanwhile."""
    run = net.loop.records.run("roadworks")
    eventually(lambda: net.run_for(0) or run.request.cancelled_by)


def test_kubectl_applies_waits_for_and_shows_a_move(ring, namespace):
    net = ring()
    net.finish(apply_example(net, namespace))
    assert (net.route(), net.lost_ms() <= 20) == (DETOUR, True)
    namespace.kubectl("wait", "--for=condition=Completed", "restoration/roadworks", "--timeout=0")
    shown = [" ".join(line.split()) for line in namespace.kubectl("get", "restorations,opticalservices").splitlines()]
    assert shown[0] == "NAME SERVICE GOAL PHASE ROUTE LATENCY-MS AGE"
    assert shown[1].startswith("restoration.forelight.dev/roadworks svc-1 move completed A-C > B-C 0 ")
    assert shown[4].startswith("opticalservice.forelight.dev/svc-1 svc-1 A-C > B-C False False made ")

    def reasons():
        return [event["reason"] for event in json.loads(namespace.kubectl("get", "events", "-o", "json"))["items"]]

    eventually(lambda: not admin_api(namespace).get(RESTORATION, "roadworks")["metadata"].get("finalizers"))
    eventually(lambda: "Completed" in reasons())
    assert reasons() == ["Make", "Settle", "Verify", "Switch", "Soak", "Break", "Completed"]


@pytest.mark.parametrize("is_forced", [False, True], ids=["deleted", "finalizer removed too"])
def test_deleting_one_in_flight_rolls_it_back_and_frees_its_name(ring, namespace, is_forced):
    net, api = ring(), admin_api(namespace)
    request = apply_example(net, namespace)
    net.until_phase("soak")
    api.delete(RESTORATION, "roadworks")
    assert api.get(RESTORATION, "roadworks")
    if is_forced:
        api.patch(RESTORATION, "roadworks", {"metadata": {"finalizers": None}})
    until_cancelled(net)
    net.run_for(60)
    assert (net.route(), net.changed_devices()) == (HOME, set())
    eventually(lambda: api.get(RESTORATION, "roadworks") is None and net.phases() == ["rolled-back"])
    assert net.last().status.reason == "cancelled by deletion"

    apply_example(net, namespace)
    net.run_for(60)
    assert (net.route(), net.phases()) == (DETOUR, ["rolled-back", "completed"])
    assert net.control.restoration(request.name).request.cancelled_by is None


def test_a_pause_of_any_name_stops_writes(ring, namespace):
    net = ring(service("a & <b>"))
    namespace.kubectl("apply", "-f", EXAMPLES / "pause.yaml")
    assert eventually(net.control.store.pause).by == "operations"
    net.lab.inject(FibreCut())
    net.run_for(10)
    assert (net.last().status.hold.by, net.writes) == ("pause", 0)
    net.control.resume()
    net.finish()
    assert net.state("a & <b>").working.route == DETOUR


def test_the_api_server_refuses_what_the_models_would(namespace):
    api = admin_api(namespace)
    for spec, cause in [
        ({}, "spec.service: Required"),
        ({"service": "svc-1", "goal": "mvoe"}, "Unsupported value"),
        ({"service": "svc-1", "aviod": ["A-B"]}, "unknown field"),
        ({"service": "two\nlines"}, "should match"),
    ]:
        with pytest.raises(ForelightError, match=cause):
            api.create(RESTORATION, RESTORATION.new({"name": "bad"}, spec=spec))
    api.create(RESTORATION, RESTORATION.new({"name": "good"}, spec={"service": "svc-1", "cancelled_by": "tester"}))
    api.patch(RESTORATION, "good", {"spec": {"approval": {"by": "alice", "time_s": 1}}})
    for change, cause in [
        ({"approval": {"by": "bob", "time_s": 2}}, "approved already"),
        ({"service": "svc-2"}, "service"),
        ({"goal": "revert"}, "goal"),
        ({"cancelled_by": None}, "back"),
    ]:
        with pytest.raises(ForelightError, match=cause):
            api.patch(RESTORATION, "good", {"spec": change})


def test_a_request_that_waited_long_for_a_loop_moves_nothing(ring, namespace, monkeypatch):
    monkeypatch.setattr(restorations, "EXPIRES_AFTER_S", 0)
    admin_api(namespace).create(RESTORATION, RESTORATION.new({"name": "old"}, spec={"service": "svc-1"}))
    net = ring()
    assert (net.last().status.reason, net.writes) == ("cancelled by expiry", 0)


def test_pruned_records_are_still_reported(ring, namespace, forelight, tmp_path):
    net, api = ring(service(standby="lit"), keep_finished=1), admin_api(namespace)
    first, second = net.reroute(), net.revert()
    eventually(lambda: api.names(RESTORATION) == (second.name,))
    assert [record.name for record in net.control.store.latest(5)] == [first.name, second.name]
    (tmp_path / "forelight.yaml").write_text(net.config.to_yaml())
    summary, *rows = map(json.loads, forelight("report", first.name, "--json", cwd=tmp_path).stdout.splitlines())
    assert summary == first.summary()
    assert [row["step"] for row in rows if "start_ms" in row] == [row.step for row in first.status.ledger]

    net.control.store.prune(before_s=86_400)
    assert net.records() == []


def test_nothing_is_written_or_lost_while_the_api_server_is_away(ring, cluster, namespace):
    moving, healed, cut = nets = ring(), *(ring(where=cluster.namespace(f"{namespace.name}-{n}")) for n in (1, 2))
    request = moving.control.reroute("svc-1", "tester")
    moving.until_phase("settle")
    writes = [net.writes for net in nets]
    cluster.stop_api_server()
    try:
        eventually(lambda: all(net.control.store.problem() for net in nets))
        healed.lab.inject(FibreCut(for_s=5))
        cut.lab.inject(FibreCut())
        for net in nets:
            net.run_for(30)
            assert "API server" in net.seen("store.away")[0]["reason"]
        assert healed.seen("alarm.confirmed")
        assert [net.writes for net in nets] == writes
    finally:
        cluster.start_api_server()
    eventually(lambda: all(net.control.store.term() for net in nets))

    assert moving.finish(request).status.phase == cut.finish().status.phase == "completed"
    assert (moving.phases(), moving.route(), moving.lost_ms() <= 20) == (["completed"], DETOUR, True)
    healed.run_for(30)
    assert (healed.records(), healed.writes, len(healed.seen("store.back"))) == ([], 0, 1)
