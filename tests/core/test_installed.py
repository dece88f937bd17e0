"""The demo runs from an installed copy, far from the checkout."""

import json
import os
import site
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this copy is not a git checkout")
    target = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", target, package)

    # -S leaves out the .pth file of the editable install, so the checkout cannot stand in for a missing file.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), *site.getsitepackages()])}
    command = [sys.executable, "-S", target / "bin/forelight", "demo", "--json", "--speed", "15"]
    events = [json.loads(line) for line in run(*command, cwd=tmp_path, env=environment).splitlines()]
    order = [event.get("phase", event["event"]) for event in events]
    story = ["alarm.warning", "make", "settle", "verify", "switch", "break", "restoration.completed"]
    assert [order.index(part) for part in story] == sorted(order.index(part) for part in story)
    assert 0 < events[-1]["traffic_lost_ms"] <= 50
    assert events[-1]["reactive_traffic_lost_ms"] >= 20 * events[-1]["traffic_lost_ms"]
