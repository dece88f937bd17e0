"""Custom resources and Terraform state, against a real API server and OpenTofu."""

import base64
import gzip
import json
import shutil
from contextlib import ExitStack, closing

import pytest

from cluster.test_terraform_by_hand import Desk, apply
from clusters import admin_api, start_replica, store_options
from forelight.clock import SteadyClock
from forelight.control import open_control
from forelight.drivers.terraform.program import TerraformError
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.stores.kubernetes.resources import LEDGER_PAGE, PAUSE, RESTORATION, SERVICE
from forelight.stores.kubernetes.store import KubernetesStore
from forelight.stores.sqlite import SqliteStore
from forelight.studies import cluster_tools
from waiting import eventually

pytestmark = pytest.mark.cluster
KINDS = {kind.name: kind for kind in (RESTORATION, SERVICE, PAUSE)}


def test_the_resources_hold_what_the_database_does(samples, database, namespace):
    api, embedded = admin_api(namespace), SqliteStore(database)
    *resources, page = json.loads((samples / "resources.json").read_text())
    for sample in resources:
        kind = KINDS[sample["kind"]]._replace(api_version=sample["apiVersion"])
        created = api.create(kind, sample)
        if "status" in sample:
            api.replace(kind, created | {"status": sample["status"]}, "/status")
    with closing(KubernetesStore(api, lease_s=60, keep_finished=50)) as store:
        finished, unfinished = embedded.restorations()
        assert store.restorations() == [finished, unfinished]
        assert (store.services(), store.pause()) == (embedded.services(), embedded.pause())
        api.delete(RESTORATION, finished.name)
        api.create(LEDGER_PAGE, page)
        archived = store.restoration(finished.name)
        assert archived.status == finished.status.model_copy(update={"edits": [], "plans": []})


def test_the_state_plans_no_change_and_a_later_one_is_refused(samples, tmp_path):
    with ExitStack() as stack:
        desk = Desk(stack, tmp_path)
        program = desk.program()
        apply(program, on_standby=True)
        state = shutil.copy(samples / "terraform-state.json", tmp_path / "terraform.tfstate")
        assert program.plan(var={"on_standby": True}, out="saved")[0] == 0
        assert desk.config.login.password() not in program.cmd("show", "-json", "saved")[1]

        state.write_text(state.read_text().replace('"schema_version":1', '"schema_version":2'))
        with pytest.raises(TerraformError, match="newer provider version"):
            program.plan(var={"on_standby": True})


def unpacked(found):
    """The text of an object, with what it holds in gzip and base64."""
    packed = [*found.get("spec", {}).get("records", {}).values(), *found.get("data", {}).values()]
    return json.dumps(found) + "".join(gzip.decompress(base64.b64decode(part)).decode() for part in packed)


def test_a_planted_password_is_in_no_plan_state_resource_or_event(namespace, tmp_path):
    tofu, kubeconfig = str(cluster_tools.tool_path("tofu")), str(namespace.kubeconfig)
    driver = {"name": "terraform", "executable": tofu, "backend": "kubernetes", "kubeconfig": kubeconfig}
    lab = Lab.ring(clock=SteadyClock(), profile="instant")
    with ExitStack() as stack:
        config = stack.enter_context(serve(lab, tmp_path / "lab", store=store_options(namespace), driver=driver))
        password = config.login.password()
        loop = stack.enter_context(start_replica(config, tmp_path / "loop"))
        control = stack.enter_context(open_control(config))
        eventually(lambda: control.store.services())
        move = control.reroute("svc-1", "tester")
        eventually(lambda: control.restoration(move.name).finished)
        # A wrong password that holds the right one shows whether a failed login repeats it.
        config.login.password_file.write_text(f"{password}-wrong")
        lab.devices["ROADM-A"].drop_sessions()
        revert = control.revert("svc-1", "tester")
        eventually(lambda: "password" in (control.restoration(revert.name).summary()["reason"] or ""))
        eventually(lambda: admin_api(namespace).names(LEDGER_PAGE))
        loop.stop()
    kinds = "restorations,opticalservices,ledgerpages,events,secrets,leases"
    texts = [unpacked(found) for found in json.loads(namespace.kubectl("get", kinds, "-o", "json"))["items"]]
    for sign in ("will be created", "schema_version", "involvedObject", "edit-config"):
        assert any(sign in text for text in texts), sign
    assert [text for text in (*texts, json.dumps(loop.events)) if password in text] == []
