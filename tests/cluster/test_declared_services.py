"""`OpticalService` resources as a desired state, applied as a GitOps tool would."""

import json
from contextlib import ExitStack

import pytest
import yaml

from clusters import admin_api, store_options
from forelight.clock import SteadyClock
from forelight.control import open_control
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.stores.kubernetes.resources import SERVICE, acceptance
from forelight.studies.local_cluster import MANIFESTS
from rings import DETOUR, Ring, service
from waiting import eventually

GOLD = yaml.safe_load((MANIFESTS.resolve().parent / "examples" / "service.yaml").read_text())["spec"]


class Cluster:
    def __init__(self, stack, namespace, *services):
        self.namespace, self.api = namespace, admin_api(namespace)
        self.net = stack.enter_context(Ring(*services, store=store_options(namespace, lease_s=60), warm_up_s=3))

    def until(self, condition):
        return eventually(lambda: self.net.run_for(0.1) or condition())

    def apply(self, name, spec):
        """Gives the message of the verdict, which is empty if it is accepted."""
        manifest = json.dumps(SERVICE.new({"name": name}, spec=spec))
        self.namespace.kubectl("apply", "--server-side", "--field-manager=gitops", "-f", "-", stdin=manifest)

        def verdict():
            found = self.api.get(SERVICE, name)
            condition = acceptance(found)
            return condition and condition["observedGeneration"] == found["metadata"]["generation"] and condition

        return self.until(verdict)["message"]

    def names(self):
        return sorted(self.net.loop.plant.services)


@pytest.fixture
def start(namespace):
    with ExitStack() as stack:
        yield lambda *services: Cluster(stack, namespace, *services)


def test_a_resource_is_watched_moved_renamed_and_kept_until_it_is_retired(start, tmp_path):
    cluster = start()
    net, api = cluster.net, cluster.api
    assert cluster.apply("gold", GOLD) == "line port XPDR-A/XPDR1-NETWORK1 belongs to svc-1"
    net.reconfigure(services=[])
    cluster.until(lambda: acceptance(api.get(SERVICE, "gold"))["status"] == "True" and api.names(SERVICE) == ("gold",))
    net.lab.inject(FibreCut())
    assert (net.finish().request.service, net.route()) == ("gold", DETOUR)
    found = api.get(SERVICE, "gold")
    assert (found["spec"], found["status"]["route"]) == (GOLD, "A-C > B-C")
    assert not any(
        "f:spec" in one["fieldsV1"] for one in found["metadata"]["managedFields"] if one["manager"] != "gitops"
    )

    assert "no link or span 'A-X'" in cluster.apply("gold", GOLD | {"route": ["A-X"]})
    net.restart()
    net.run_for(3)
    with open_control(net.config.model_copy(update={"database": tmp_path / "own.db"})) as control:
        assert [(row["service"], tuple(row["route"])) for row in control.services()] == [("gold", DETOUR)]

    writes = net.writes
    assert "belongs to gold" in cluster.apply("platinum", GOLD)
    api.delete(SERVICE, "gold")
    cluster.until(lambda: api.names(SERVICE) == ("platinum",))
    assert net.state("platinum").working.route == DETOUR

    api.delete(SERVICE, "platinum")
    cluster.until(lambda: cluster.names() == [])
    net.run_for(15)
    assert api.get(SERVICE, "platinum")["status"]["route"] == "A-C > B-C"
    net.control.retire("platinum", "tester", remove=False)
    cluster.until(lambda: api.names(SERVICE) == ())
    assert (net.writes, net.seen("loop.error")) == (writes, [])


def test_a_service_passes_from_the_file_to_its_resource_and_back_with_its_record(start):
    cluster = start(service(), service("other"))
    net, api, both = cluster.net, cluster.api, cluster.net.config.services
    net.reroute()
    assert "take it out there" in cluster.apply("svc-1", GOLD)
    assert "a: Field required" in cluster.apply("bare", {"service": "bare"})
    assert "must be called" in cluster.apply("misnamed", GOLD | {"service": "Gold 1"})
    net.reconfigure(services=both[1:])
    cluster.until(lambda: net.loop.plant.services["svc-1"].labels)
    assert (cluster.names(), net.state().working.route) == (["other", "svc-1"], DETOUR)

    net.reconfigure(services=both)
    cluster.until(lambda: not net.loop.plant.services["svc-1"].labels)
    api.delete(SERVICE, "svc-1")
    cluster.until(
        lambda: (found := api.get(SERVICE, "svc-1")) and found["spec"] == {"service": "svc-1"} and "status" in found
    )
    net.restart()
    net.run_for(3)
    assert (net.state().working.route, net.seen("service.removed"), net.seen("loop.error")) == (DETOUR, [], [])


def test_a_playbook_may_name_a_declared_service(start, forelight, tmp_path):
    cluster = start()
    cluster.net.reconfigure(services=[])
    assert cluster.apply("gold", GOLD) == ""
    with serve(Lab.ring(clock=SteadyClock()), tmp_path, services=[], store=store_options(cluster.namespace)) as served:
        config = served.file
    for name, code in (("gold", 0), ("golf", 2)):
        (tmp_path / "rules.yaml").write_text(f"rules: [{{name: own, when: {{service: {name}}}, do: notify}}]")
        result = forelight("playbook", "check", "rules.yaml", "--config", config, cwd=tmp_path, code=code)
    assert "there is no service 'golf'" in result.stderr
