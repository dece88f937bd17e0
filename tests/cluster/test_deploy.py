"""What deploy/ holds, as the API server and systemd judge it. No container is built or run."""

import json
import re
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from forelight.clock import VirtualClock
from forelight.config import Config, load_config
from forelight.emulator.lab import Lab
from forelight.emulator.ssh import serve
from forelight.stores.kubernetes.definitions import definitions_yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def rendered(cluster, overlay):
    return list(yaml.safe_load_all(cluster.kubectl("kustomize", DEPLOY / overlay)))


def only(kind, documents):
    (found,) = (document for document in documents if document["kind"] == kind)
    return found


def test_the_definitions_are_those_of_the_models():
    command = "python -m forelight.stores.kubernetes.definitions > deploy/base/crds.yaml"
    assert (DEPLOY / "base/crds.yaml").read_text() == definitions_yaml(), f"run: {command}"


@pytest.mark.parametrize("overlay", ["base", "lab"])
def test_everything_passes_a_server_side_dry_run(cluster, overlay):
    documents = rendered(cluster, overlay)
    account = next(document for document in documents if document["kind"] == "ServiceAccount")
    default = account | {"metadata": account["metadata"] | {"name": "default"}}
    cluster.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all([only("Namespace", documents), account, default]))
    # Pod security judges only pods, and no controller runs here to make one.
    pods = []
    for owner in (one for one in documents if one["kind"] in ("Deployment", "StatefulSet")):
        pods.append(pod := deepcopy(owner["spec"]["template"]) | {"apiVersion": "v1", "kind": "Pod"})
        pod["metadata"]["name"] = owner["metadata"]["name"]
        for name in (claim["metadata"]["name"] for claim in owner["spec"].get("volumeClaimTemplates", ())):
            pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    assert len(pods) == {"base": 2, "lab": 1}[overlay]
    options = ("--dry-run=server", "--server-side", "--validate=strict", "--warnings-as-errors")
    where = f"--namespace={account['metadata']['namespace']}"
    manifests = yaml.safe_dump_all([*documents, *pods])
    result = cluster.kubectl("apply", *options, where, "-f", "-", "-f", DEPLOY / "examples", stdin=manifests)
    assert result.count("(server dry run)") == len(documents) + len(pods) + 4


def test_the_role_ends_at_the_namespace_and_reaches_no_pod_or_config(namespace):
    account = f"--as=system:serviceaccount:{namespace.name}:forelight"
    assert "forelight.dev" not in namespace.kubectl("auth", "can-i", "--list", account, "--namespace=default")
    rights = namespace.kubectl("auth", "can-i", "--list", "--no-headers", account)
    resources = {name.partition(".")[0] for name in re.findall(r"^\S+", rights, re.MULTILINE) if "self" not in name}
    assert resources == {
        "restorations",
        "opticalservices",
        "pauses",
        "maintenances",
        "ledgerpages",
        "leases",
        "events",
        "secrets",
    }


def test_the_lab_makes_a_config_for_the_cluster(cluster, tmp_path):
    pod = only("Deployment", rendered(cluster, "lab"))["spec"]["template"]["spec"]
    _, merge = pod["initContainers"]
    files = [tmp_path / "forelight.yaml", DEPLOY / "lab/settings.yaml", tmp_path / "cluster.yaml"]
    assert [Path(argument).name for argument in merge["args"]] == [file.name for file in files]
    with serve(Lab.ring(clock=VirtualClock()), tmp_path) as emulated:
        subprocess.run([sys.executable, *merge["command"][1:], *files], check=True)
    config = load_config(files[-1])
    assert (config.store.name, config.web.port, config.devices) == ("kubernetes", 8080, emulated.devices)


def test_the_manuals_config_uses_the_pods_mounts():
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    config = Config.model_validate(yaml.safe_load(text))
    deployment = only("Deployment", yaml.safe_load_all((DEPLOY / "base/workload.yaml").read_text()))
    mounts = {
        Path(mount["mountPath"]) for mount in deployment["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    }
    assert {config.login.password_file.parent, config.database.parent, config.web.tokens.parent} < mounts


def test_systemd_accepts_the_unit(system_tool, tmp_path):
    unit = tmp_path / "forelight.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/forelight/bin/forelight", sys.executable))
    result = subprocess.run([system_tool("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (result.returncode, [line for line in result.stderr.splitlines() if unit.name in line]) == (0, [])


def test_the_demo_restores_the_service(forelight, tmp_path):
    (tmp_path / "cut.yaml").write_text("duration_s: 12\nfaults: [{kind: fibre-cut, at_s: 8}]")
    result = forelight("demo-cluster", "--scenario", tmp_path / "cut.yaml", "--speed", 3, "--json")
    assert json.loads(result.stdout.splitlines()[-1])["restorations"] == 1
    assert re.search(r"svc-1 +move +completed +A-C > B-C", result.stderr)
    assert "tfstate-selector-svc-1" in result.stderr
