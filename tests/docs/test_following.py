"""Follows the manual as a reader would: each page's commands in order, then its Python examples."""

import json
import re
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from typer.testing import CliRunner

from forelight.cli import app
from forelight.clock import SteadyClock
from forelight.emulator.faults import FibreCut
from forelight.emulator.lab import Lab, ServicePlan
from forelight.emulator.ssh import serve
from manual import PAGES
from processes import Process

# test_pages.py parses these, and the tests of their own areas run them.
ONLY_PARSED = {
    "needs a cluster, Docker or root": r"^(kubectl|docker|tofu|cp terraform|python3|useradd|install|systemctl)",
    "needs a controller or a polarimeter": r"example\.net:8443|^my-polarimeter",
    "takes half a minute or more": r"^(make|python|pytest|forelight (demo|simulate))\b|^forelight evaluate .* --train ",
}
# Pages whose first Python example is a whole program that ends.
RUNS_ITS_PYTHON = {"alarms", "classifier", "onboarding", "readings", "tables", "vibration"}


class Reader:
    def __init__(self, resources, monkeypatch):
        self.resources, self.monkeypatch = resources, monkeypatch
        self.rewrites = {}
        """The reader's own addresses and sizes, in place of the page's."""
        self.before_emulating = lambda: None

    def serve_ring(self, *services, **settings):
        plans = [ServicePlan(name=name, a="A", z="B", adopt=name == "svc-1") for name in services or ["svc-1"]]
        self.lab = Lab.ring(3, plans, clock=SteadyClock(), profile="instant")
        self.config = self.resources.enter_context(serve(self.lab, Path(), database=Path("forelight.db"), **settings))

    def start(self, *words):
        process = self.resources.enter_context(Process(*words))
        if words[0] == "emulate":
            process.wait_for("emulator.ready")
        else:
            process.told("web.listening")
            process.told("loop.leading")
        return process

    def type(self, line):
        for old, new in self.rewrites.items():
            line = re.sub(old, new, line)
        print("$", line)
        assert not re.search(r"example\.net|192\.0\.2\.|:8080", line), "the page's address needs one of the test's"
        command, _, output = line.partition(" > ")
        program, *words = shlex.split(command)
        if program == "export":
            for entry in self._shell(f"{line}; env -0").split("\0"):
                if entry.startswith("FORELIGHT_"):
                    self.monkeypatch.setenv(*entry.split("=", 1))
        elif program == "curl":
            assert self._shell(f"{line} --silent --show-error --fail --noproxy '*'")
        elif words[0] in ("emulate", "run"):
            if words[0] == "emulate":
                self.before_emulating()
            self.start(*words)
        else:
            assert program == "forelight"
            if words[0] == "init":
                Path("forelight.yaml").unlink(missing_ok=True)
            result = CliRunner().invoke(app, words, input="y\n", catch_exceptions=False)
            assert result.exit_code == 0, result.output
            if output:
                Path(output).write_text(result.stdout)

    @staticmethod
    def _shell(line):
        return subprocess.run(["bash", "-ec", line], stdout=subprocess.PIPE, text=True, check=True).stdout


def before_operations(reader):
    reader.serve_ring()
    reader.start("run")


def before_api(reader):
    reader.serve_ring(autonomy="approve")
    loop = reader.start("run")
    reader.lab.inject(FibreCut(place="A-B"))
    loop.wait_for("restoration.held", held_by="approval")
    reader.rewrites = {"http://127.0.0.1:8080": loop.told("web.listening")["subject"]}


def before_day_2(reader):
    """Two services have been moved, and have then left the config."""
    reader.serve_ring("gold", "silver")
    loop = reader.start("run")
    reader.type("forelight reroute gold silver")
    Path("forelight.yaml").write_text(reader.config.model_copy(update={"services": ()}).to_yaml())
    loop.wait_for("config.loaded")

    def go_to_an_empty_folder():
        reader.resources.close()
        Path("empty").mkdir()
        reader.monkeypatch.chdir("empty")

    reader.before_emulating = go_to_an_empty_folder


def before_history(reader):
    reader.serve_ring()
    loop = reader.start("run")
    reader.lab.inject(FibreCut(place="A-B"))
    reader.rewrites = {r"incident-\w+": loop.wait_for("incident.opened")["subject"]}
    loop.wait_for("restoration.completed")


def before_maintenance(reader):
    def first_window(_):
        return json.loads(CliRunner().invoke(app, ["maintenance", "list", "--json"]).stdout)["maintenance"]

    before_operations(reader)
    reader.rewrites = {r"a-b-\w+": first_window}


def before_onboarding(reader):
    reader.serve_ring("gold")
    Path("ducts.csv").write_text(next(page for page in PAGES if page.name == "onboarding").examples("csv")[1])
    reader.rewrites = {r"=\.\.\.": "=$(cat password)"}


def before_readings(reader):
    reader.serve_ring()
    device = reader.config.devices[0]
    address = f"{device.host} --port {device.port} --known-hosts known_hosts"
    reader.rewrites = {r"=\.\.\.": "=$(cat password)", "roadm-a.example.net --port 830": address}


def before_vibration(reader):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    reader.serve_ring(sensors=[{"name": "duct-7", "spans": ["A-B"]}], stokes={"port": port})
    reader.start("run")
    reader.rewrites = {"--sensor duct-7$": f"--sensor duct-7 --port {port} --speed 100"}


def before_forecast(reader):
    reader.rewrites = {r"--lightpaths \d+": "--lightpaths 14"}


def before_outlook(reader):
    reader.serve_ring()
    rows = (f"{time.time() - 3600 * hours},svc-1,{20 + hours / 500}\n" for hours in reversed(range(500)))
    Path("pm.csv").write_text("time,lightpath,osnr_db\n" + "".join(rows))


BEFORE = {
    "operations": before_operations,
    "api": before_api,
    "day-2": before_day_2,
    "history": before_history,
    "maintenance": before_maintenance,
    "onboarding": before_onboarding,
    "readings": before_readings,
    "vibration": before_vibration,
    "forecast": before_forecast,
    "outlook": before_outlook,
}


def runnable(page):
    return [line for line in page.commands() if not any(re.search(slow, line) for slow in ONLY_PARSED.values())]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page) or page.name in RUNS_ITS_PYTHON], ids=repr)
def test_the_page_can_be_followed(page, folder, monkeypatch, system_tool):
    if any(line.startswith("curl") for line in runnable(page)):
        system_tool("curl")
    with ExitStack() as resources:
        reader = Reader(resources, monkeypatch)
        if page.name in BEFORE:
            BEFORE[page.name](reader)
        for line in runnable(page):
            reader.type(line)
        if page.name in RUNS_ITS_PYTHON:
            if page.name == "onboarding":
                Path("forelight.yaml").unlink()
            exec(compile(page.examples("python")[0], str(page.path), "exec"), {})
