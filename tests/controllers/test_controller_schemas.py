"""What the drivers send and what the fronts answer, against the published YANG modules."""

import json
import re
import shutil
import subprocess
from itertools import count

import pytest

from forelight.emulator.controllers.front import HttpRequest
from rings import service

SERVICE = "org-openroadm-service"


@pytest.fixture
def yanglint(system_tool, tmp_path):
    numbers = count()

    def validate(folder, modules, kind, *documents):
        files = [tmp_path / f"{next(numbers)}.json" for _ in documents]
        for file, document in zip(files, documents, strict=True):
            file.write_text(json.dumps(document))
        schemas = [next(folder.glob(f"{module}@*")) for module in modules]
        result = subprocess.run(
            [system_tool("yanglint"), "-p", folder, "-t", kind, *schemas, *files], capture_output=True, text=True
        )
        return [line for line in result.stderr.splitlines() if "err" in line.lower()[:20]] if result.returncode else []

    return validate


def moved(ring):
    ring.front.transcript = []
    assert ring.reroute().status.phase == "completed"
    return ring.front.transcript


def fetch(ring, path):
    return json.loads(ring.front.handle(HttpRequest("GET", f"{ring.front.root}/data/{path}")).body)


def test_transportpce(controlled, reference, yanglint, tmp_path):
    folder = shutil.copytree(
        reference / "yang/transportpce-service-13.1.1", tmp_path / "yang", copy_function=shutil.copyfile
    )
    # yanglint refuses a default that this module gives to a leaf-list.
    module = next(folder.glob(f"{SERVICE}@*"))
    module.write_text(
        re.sub(r'(refine "existing-service-attributes/reusable-existing-resources".*\n).*\n', r"\1", module.read_text())
    )
    ring = controlled("transportpce", service(), service("wired", ports=1), size=4)
    calls = [
        (request.target.rpartition("/")[2], request, reply)
        for request, reply in moved(ring)
        if request.method == "POST"
    ]
    requests = [{name: json.loads(request.body)["input"]} for name, request, _ in calls]
    replies = [{name: json.loads(reply.body)[f"{SERVICE}:output"]} for name, _, reply in calls]
    modules = [SERVICE, "org-openroadm-common-service-types", "org-openroadm-otn-common-types"]
    assert [name for name, _, _ in calls] == [f"{SERVICE}:service-create", f"{SERVICE}:service-delete"]
    assert requests[0][f"{SERVICE}:service-create"]["hard-constraints"] == {"exclude": {"srlg-id": [1]}}
    assert not yanglint(folder, modules, "rpc", *requests)
    assert not yanglint(folder, modules, "reply", *replies)
    assert not yanglint(folder, modules, "get", fetch(ring, f"{SERVICE}:service-list"))
    paths = fetch(ring, "transportpce-service-path:service-path-list")
    assert not yanglint(folder, ["transportpce-service-path"], "get", paths)
    networks = {"network": fetch(ring, "ietf-network:networks/network=openroadm-topology")["ietf-network:network"]}
    modules = [
        "ietf-network",
        "ietf-network-topology",
        "org-openroadm-common-network",
        "org-openroadm-network-topology",
    ]
    assert not yanglint(folder, modules, "get", {"ietf-network:networks": networks})
    requests[0][f"{SERVICE}:service-create"]["connection-type"] = "wrong"
    assert yanglint(folder, [SERVICE], "rpc", requests[0])


def test_the_front_takes_transportpces_own_deletion(controlled, reference):
    ring = controlled("transportpce")
    body = (reference / "samples/transportpce/requests/service-delete.json").read_bytes()
    reply = ring.front.handle(HttpRequest("POST", f"/rests/operations/{SERVICE}:service-delete", body))
    verdict = json.loads(reply.body)[f"{SERVICE}:output"]["configuration-response-common"]
    assert (reply.status, verdict["response-code"]) == (200, "500")


@pytest.mark.parametrize("line_system_only", [False, True])
@pytest.mark.parametrize("style", ["data", "rpc"])
@pytest.mark.parametrize(("release", "schemas"), [("2.1", "tapi-2.1.3"), ("2.4", "tapi-2.4.0")])
def test_tapi(controlled, reference, yanglint, tmp_path, release, schemas, style, line_system_only):
    folder = shutil.copytree(reference / "yang" / schemas, tmp_path / "yang", copy_function=shutil.copyfile)
    # yanglint refuses 2.4's references from configuration to state, and an operation's to data that it is not given.
    for module in folder.glob("*.yang") if (release, style) != ("2.1", "data") else ():
        module.write_text(re.sub(r"type leafref\s*{[^}]*}", "type string;", module.read_text()))
    ring = controlled(
        "tapi", options={"style": style}, front={"release": release, "line_system_only": line_system_only}
    )
    posts = {request.target.rpartition("/")[2]: json.loads(request.body) for request, _ in moved(ring) if request.body}
    modules = ["tapi-common", "tapi-topology", "tapi-connectivity", "tapi-photonic-media"]
    if style == "data":
        assert not yanglint(folder, modules, "edit", {"tapi-common:context": posts})
    else:
        calls = [{name: body["tapi-connectivity:input"]} for name, body in posts.items()]
        assert (len(calls), yanglint(folder, modules, "rpc", *calls)) == (2, [])
    assert not yanglint(folder, modules, "get", fetch(ring, "tapi-common:context"))
