"""The commands that serve, as real processes."""

import json
import re
import shlex
from pathlib import Path

import httpx

from processes import Process
from waiting import eventually


def test_the_served_demo_hears_digging_from_a_button_and_never_prints_its_token(forelight, capfd):
    errors = []

    def printed():
        errors.append(capfd.readouterr().err)
        return "".join(errors)

    with Process("demo", "--serve", "--port", 0, "--autonomy", "approve", "--speed", 5) as demo:
        listening = demo.wait_for("web.listening")
        url, token_file = listening["subject"], Path(listening["token_file"])
        token, config = token_file.read_text().strip(), token_file.with_name("forelight.yaml")
        command = eventually(lambda: re.search("your own name: forelight (.*)", printed()))
        named = forelight(*shlex.split(command[1].replace("NAME", "day"))).stdout.strip()
        headers = {"Authorization": f"Bearer {named}", "Connection": "close"}
        with httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=30) as http:
            http.post("inject", json={"kind": "drilling", "at_s": 10, "lasts_s": 600}).raise_for_status()
            demo.wait_for("restoration.held", held_by="approval")
            levels = {sensor["name"]: sensor["level"] for sensor in http.get("live").json()["vibration"]}
            assert 'forelight_vibration_level{level="green",sensor="SOP-B-C"}' in http.get(f"{url}/metrics").text
        assert len(levels) == 3
        assert levels["SOP-A-B"] != "green"
        forelight("approve", "svc-1", "--url", url, env={"FORELIGHT_TOKEN": named})
        demo.wait_for("restoration.phase", phase="soak")
        assert json.loads(forelight("export", "svc-1", "--config", config).stdout)["approver"] == "day"
        assert demo.stop() == 0
    told = repr(demo.events) + printed()
    assert f"Console: {url}" in told
    assert token not in told
    assert named not in told
    assert not token_file.exists()


def test_tokens_are_added_listed_and_removed(forelight, tmp_path):
    def token(*arguments, code=0):
        return forelight("token", *arguments, "--file", tmp_path / "tokens.yaml", code=code)

    assert token("add", "wall").stdout.startswith("flt_")
    assert "is taken" in token("add", "wall", "--role", "operator", code=2).stderr
    assert json.loads(token("list", "--json").stdout) == {"name": "wall", "role": "read-only"}
    token("remove", "wall")
    assert "no token 'wall'" in token("remove", "wall", code=2).stderr
