"""Planned work through kubectl."""

import json

import pytest

from clusters import admin_api, store_options
from forelight.errors import ForelightError
from forelight.stores.kubernetes.resources import MAINTENANCE
from rings import DETOUR, HOME, Ring
from waiting import eventually


def manifest(**spec):
    return json.dumps(
        MAINTENANCE.new({"name": "bridge"}, spec={"places": ["A-B"], "start": "1970-01-01T01:00:00Z"} | spec)
    )


def test_a_resource_clears_the_place_and_deleting_it_brings_the_service_home(namespace):
    def until(event):
        eventually(lambda: net.run_for(0) or seen_by_the_loop())
        net.run_for(300, lambda: net.seen(f"maintenance.{event}"))
        assert net.seen(f"maintenance.{event}")

    def seen_by_the_loop():
        found = admin_api(namespace).get(MAINTENANCE, "bridge")
        wanted = found["spec"]["places"], "deletionTimestamp" in found["metadata"]
        return [wanted] == [
            (list(one.window.places), bool(one.window.cancelled_by)) for one in net.loop.planned_work.view
        ]

    for wrong in ({"end": "1970-01-01T00:30:00Z"}, {"start": "2030-01-01T00:00:00"}, {"start": "0000-01-01T00:00:00Z"}):
        with pytest.raises(ForelightError, match="is invalid"):
            namespace.kubectl("apply", "-f", "-", stdin=manifest(**wrong))
    with Ring(store=store_options(namespace, lease_s=60), poll_period_s=10, warm_up_s=3) as net:
        namespace.kubectl("apply", "-f", "-", stdin=manifest(places=["A-Z"], start="1970-01-01T00:00:00Z"))
        until("not-clear")
        assert "A-Z: the network has no such place" in namespace.kubectl("get", "maintenances", "-o", "wide")

        namespace.kubectl("apply", "-f", "-", stdin=manifest(start="1970-01-01T00:00:00Z"))
        until("clear")
        namespace.kubectl("apply", "-f", "-", stdin=manifest(start="1970-01-01T00:00:00Z", reason="edited"))
        eventually(lambda: net.run_for(0) or net.loop.planned_work.view[0].window.reason)
        namespace.kubectl("wait", "--for=condition=Clear", "maintenance/bridge", "--timeout=0")
        assert net.route() == DETOUR

        namespace.kubectl("delete", "maintenance/bridge", "--wait=false")
        until("done")
        assert (net.route(), admin_api(namespace).names(MAINTENANCE), net.seen("loop.error")) == (HOME, (), [])
