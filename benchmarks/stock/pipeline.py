"""Poll, forest, three alarms in a row, a custom resource, a watch, plan and apply.

It is given what can fairly be given: a known standby route, an initialised folder, one plan for the path and the
selectors together, devices configured side by side, no git commit, and no sleep anywhere.
"""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import numpy as np
from kubernetes import client, watch
from kubernetes.config import new_client_from_config
from latency_ring import SERVICE
from python_terraform import Terraform

from forelight.alarms.signal import margin_db
from forelight.clock import SteadyClock
from forelight.config import load_config
from forelight.drivers.terraform.mirror import install
from forelight.loop.assembly import load_plant
from forelight.models.forecast.baselines import LAGS, published_features, published_forest
from forelight.netconf.fleet import Fleet
from forelight.network.inventory import receiver
from forelight.studies.cluster_tools import tool_path
from forelight.telemetry.netconf_source import NetconfSource
from stock.provider import TOPOLOGY
from stock.sessions import StockWire

ALARM_S = 60
POLLS_IN_A_ROW = 3
CAP_S = 900


def trained_forest():
    """On steady paths, drifts and steps, with the published features and size."""
    random, steps = np.random.default_rng(0), np.arange(200)
    rows, targets = [], []
    for _ in range(30):
        start_db, fall_db_s, step_db = random.uniform(3, 12), random.choice([0, 0.02, 0.1]), random.choice([0, 12])
        margins_db = start_db - fall_db_s * steps - step_db * (steps > 150)
        rows.append(
            (margins_db + random.normal(0, 0.05, len(steps)))[np.maximum(steps[:, None] - np.arange(LAGS + 1), 0)]
        )
        failed = np.flatnonzero(margins_db < 0)
        targets.append(np.clip((failed[0] if len(failed) else np.inf) - steps, 0, CAP_S))
    return published_forest(0).fit(published_features(np.concatenate(rows)), np.concatenate(targets))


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
        fleet = Fleet(config.devices, lambda device: StockWire(device, config.login), SteadyClock(), 30)
        with closing(fleet), ThreadPoolExecutor() as threads:
            operator = threads.submit(self._operate, name, _variables(plant, lit))
            confirmed_s = self._watch_readings(fleet, plant, threads)
            body = {"kind": "Restoration", "metadata": {"name": name}, "spec": {"service": SERVICE}}
            body["apiVersion"] = "/".join(self._restorations[:2])
            self._objects.create_namespaced_custom_object(*self._restorations, body)
            operator.result()
        self._ring.ask("await_move")
        return self._ring.ask("account", since_monotonic_s=confirmed_s)

    def _watch_readings(self, fleet, plant, threads):
        """Returns when the request for the confirming reading was sent."""
        service = plant.services[SERVICE]
        mode = plant.mode_of(service)
        subjects = {end.device: receiver(end.device, end.ports[0]) for end in service.ends}
        source = NetconfSource(fleet, SteadyClock(), dict.fromkeys(subjects.values(), mode))
        lags = {device: [] for device in subjects}

        def is_alarming(device):
            reading = next(reading for reading in source.read(device) if reading.subject == subjects[device])
            lags[device] = ([margin_db(reading, mode)] * (1 if lags[device] else LAGS + 1) + lags[device])[: LAGS + 1]
            return self._forest.predict(published_features(np.array([lags[device]])))[0] < ALARM_S

        if any(list(threads.map(is_alarming, subjects))):
            raise SystemExit("the stock forest raised an alarm on a healthy path")
        self._ring.ask("fail")
        in_a_row = 0
        for _ in range(100):
            asked_s = time.monotonic()
            in_a_row = in_a_row + 1 if any(list(threads.map(is_alarming, subjects))) else 0
            if in_a_row == POLLS_IN_A_ROW:
                return asked_s
        raise SystemExit("the stock forest raised no alarm")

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
    service = plant.services[SERVICE]
    standby = [port.subject for port in plant.ports_of(service, 1)]
    links = [link for link in plant.topology.links.values() if link.name not in service.route]
    route = [
        link.name for link in sorted(links, key=lambda link: plant.site_of(service.a.device) not in (link.a, link.z))
    ]
    lightpath = None if lit else {"route": route, "slots": list(service.slots), "ports": standby}
    return {"service": SERVICE, "lightpath": lightpath, "selector": {"selected": standby}}


def _check(outcome):
    status, _, errors = outcome
    if status:
        raise SystemExit(f"the stock pipeline's Terraform failed: {errors}")
