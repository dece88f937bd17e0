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
from waiting import eventually

# test_pages.py parses these, and the tests of their own areas run them.
ONLY_PARSED = {
    "needs a cluster, Docker or root": r"^(kubectl|docker|tofu|cp terraform|python3|useradd|install|systemctl)",
    "the tests already run in an environment": r"^\. \.venv/bin/activate",
    "needs a controller or a polarimeter": r"example\.net:8443|^my-polarimeter",
    "takes half a minute or more": r"^(make|python|pytest|forelight (demo|simulate))\b|^forelight evaluate .* --train ",
}
# Pages whose first Python example is a whole program that ends.
RUNS_ITS_PYTHON = {"alarms", "files", "onboarding", "vibration"}


class Reader:
    def __init__(self, resources, monkeypatch):
        self.resources, self.monkeypatch = resources, monkeypatch
        self.rewrites = {}
        """The reader's own addresses and sizes, in place of the page's."""
        self.meanwhile = {}
        """What the page's prose asks for, such as a wait or an edit, by the start of the command that follows it."""
        self.loop = None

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
            self.loop = process
        return process

    def type(self, line):
        for start in [start for start in self.meanwhile if line.startswith(start)]:
            self.meanwhile.pop(start)()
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


def example(page_name, language, number=0):
    return next(page for page in PAGES if page.name == page_name).examples(language)[number]


def edit_config(old, new):
    config = Path("forelight.yaml")
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))


def before_tutorial(reader):
    def wait_for_the_move():
        for event in ("alarm.warning", "alarm.confirmed", "restoration.completed"):
            reader.loop.wait_for(event)

    def go_to_an_own_network():
        reader.resources.close()
        Path("own").mkdir()
        reader.monkeypatch.chdir("own")
        reader.serve_ring()

    def raise_the_autonomy():
        edit_config("autonomy: observe\n", example("tutorial", "yaml"))
        reader.loop.wait_for("config.loaded", autonomy="approve")

    reader.rewrites = {r"=\.\.\.": "=$(cat password)"}
    reader.meanwhile = {
        "forelight inject amplifier-drift": lambda: time.sleep(30),
        "forelight explain": wait_for_the_move,
        "export FORELIGHT_PASSWORD": go_to_an_own_network,
        "forelight check": lambda: edit_config("timing: field", "timing: instant"),
        "forelight reroute": raise_the_autonomy,
    }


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
    """`sync` finds a service that the config lacks. Both services are then moved, and leave the config."""

    def keep_services(services):
        Path("forelight.yaml").write_text(reader.config.model_copy(update={"services": services}).to_yaml())

    def move_and_remove():
        reader.loop.told("service.added", subject="silver")
        reader.type("forelight reroute gold silver")
        keep_services(())
        for name in ("gold", "silver"):
            reader.loop.told("service.removed", subject=name)

    reader.serve_ring("gold", "silver")
    keep_services(reader.config.services[:1])
    reader.start("run")
    reader.meanwhile = {"forelight retire": move_and_remove}


def before_history(reader):
    reader.serve_ring()
    loop = reader.start("run")
    reader.lab.inject(FibreCut(place="A-B"))
    incident = loop.wait_for("incident.opened")["subject"]
    reader.rewrites = {r"incident-\w+": incident}
    loop.wait_for("restoration.completed")
    # A restoration goes before the history, so a quick one may end before its incident is written.
    eventually(lambda: incident in CliRunner().invoke(app, ["incidents", "--json"]).stdout)
    # The status follows a moment later, and the margin of a service that it shows as down cannot be reset.
    eventually(lambda: '"state": "healthy"' in CliRunner().invoke(app, ["status", "--json"]).stdout)
    rows = (f"{time.time() - 3600 * hours},svc-1,{20 + hours / 500}\n" for hours in reversed(range(500)))
    Path("pm.csv").write_text("time,lightpath,osnr_db\n" + "".join(rows))


def before_maintenance(reader):
    def first_window(_):
        return json.loads(CliRunner().invoke(app, ["maintenance", "list", "--json"]).stdout)["maintenance"]

    before_operations(reader)
    reader.rewrites = {r"a-b-\w+": first_window}


def before_onboarding(reader):
    reader.serve_ring("gold")
    Path("ducts.csv").write_text(example("onboarding", "csv", 1))
    reader.rewrites = {r"=\.\.\.": "=$(cat password)"}


def before_devices(reader):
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


def before_files(reader):
    reader.rewrites = {r"--lightpaths \d+": "--lightpaths 14"}


BEFORE = {
    "api": before_api,
    "day-2": before_day_2,
    "devices": before_devices,
    "files": before_files,
    "history": before_history,
    "maintenance": before_maintenance,
    "monitoring": Reader.serve_ring,
    "onboarding": before_onboarding,
    "operations": before_operations,
    "tutorial": before_tutorial,
    "vibration": before_vibration,
}


def runnable(page):
    return [line for line in page.commands() if not any(re.search(slow, line) for slow in ONLY_PARSED.values())]


def test_every_set_up_belongs_to_a_page():
    assert BEFORE.keys() | RUNS_ITS_PYTHON <= {page.name for page in PAGES}


@pytest.mark.timeout(480)  # The tutorial's amplifier drifts in real time.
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
        assert not reader.meanwhile, "the page lacks a command that its set-up expects"
        if page.name in RUNS_ITS_PYTHON:
            if page.name == "onboarding":
                Path("forelight.yaml").unlink()
            exec(compile(page.examples("python")[0], str(page.path), "exec"), {})
