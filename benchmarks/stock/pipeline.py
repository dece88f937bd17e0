"""`stock` (doi 10.1038/s41598-026-52186-3): poll, forest, three alarms, a custom resource, a watch, plan and apply.

It is given what can fairly be given: a known standby route, an initialised folder, one plan for the path and the
selectors together, devices configured side by side, no git commit, and no sleep anywhere.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from uuid import uuid4

from kubernetes import client, watch
from kubernetes.config import new_client_from_config
from latency_ring import SERVICE
from python_terraform import Terraform

from forelight.config import load_config
from forelight.config.plant import load_plant
from forelight.drivers.terraform.mirror import install
from forelight.studies.cluster_tools import tool_path
from stock.provider import TOPOLOGY
from stock.sessions import Devices, connect_ncclient, side_by_side
from stock.steps import standby_of
from stock.watching import confirm_fault, trained_forest


class StockPipeline:
    def __init__(self, ring, namespace, folder):
        self._ring = ring
        self._forest = trained_forest()
        self._objects = client.CustomObjectsApi(new_client_from_config(str(namespace.kubeconfig)))
        self._restorations = ("forelight.dev", "v1alpha1", namespace.name, "restorations")
        self._root = folder / "forelight-module"
        os.environ["TF_CLI_CONFIG_FILE"] = str(install(folder, "stock.provider"))
        os.environ["CHECKPOINT_DISABLE"] = "1"
        os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
        backend = {"secret_suffix": "stock", "namespace": namespace.name, "config_path": str(namespace.kubeconfig)}
        (self._root / "backend.tf.json").write_text(json.dumps({"terraform": {"backend": {"kubernetes": backend}}}))
        self._terraform = Terraform(str(self._root), terraform_bin_path=str(tool_path("tofu")))
        _check(self._terraform.init())

    def run(self, lit):
        """One restoration, on a new network and an empty state."""
        path = self._ring.ask("start", lit=lit)
        config, name = load_config(path), f"stock-{uuid4().hex[:8]}"
        plant = load_plant(config)
        path.with_name(TOPOLOGY).write_text(plant.topology.model_dump_json())
        os.environ["FORELIGHT_CONFIG"] = str(path)
        _check(self._terraform.cmd("workspace new", name))
        with closing(Devices(config, connect_ncclient)) as devices, ThreadPoolExecutor() as threads:
            operator = threads.submit(self._operate, name, _variables(plant, lit))
            confirmed_s = confirm_fault(self._ring, devices, plant, plant.services[SERVICE], self._predict)
            body = {"kind": "Restoration", "metadata": {"name": name}, "spec": {"service": SERVICE}}
            body["apiVersion"] = "/".join(self._restorations[:2])
            self._objects.create_namespaced_custom_object(*self._restorations, body)
            operator.result()
        self._ring.ask("await_move")
        return self._ring.ask("account", since_monotonic_s=confirmed_s)

    def _predict(self, rows):
        return side_by_side(lambda row: self._forest.predict([row])[0], rows)

    def _operate(self, name, variables):
        listing = self._objects.list_namespaced_custom_object
        for _ in watch.Watch().stream(
            listing, *self._restorations, field_selector=f"metadata.name={name}", timeout_seconds=120
        ):
            _check(self._terraform.plan(var=variables, out="plan", detailed_exitcode=None))
            _check(self._terraform.apply("plan", var=None))
            return
        raise SystemExit("the stock operator saw no restoration")


def _variables(plant, lit):
    path = standby_of(plant, plant.services[SERVICE])
    standby = [port.subject for port in path.ports]
    lightpath = None if lit else {"route": list(path.route), "slots": list(path.slots), "ports": standby}
    return {"service": SERVICE, "lightpath": lightpath, "selector": {"selected": standby}}


def _check(outcome):
    status, _, errors = outcome
    if status:
        raise SystemExit(f"the stock pipeline's Terraform failed: {errors}")
