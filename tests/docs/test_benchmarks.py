"""`make bench`: its commands parse, it survives a benchmark that fails or hangs, and its page says what was run."""

import argparse
import json
import re
import runpy
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest
import typer

from forelight.cli import app
from forelight.control.operation import OPERATIONS
from manual import ROOT

COMMAND_LINE = typer.main.get_command(app)
HEADINGS = "Restoration Routers Controllers Scale History Console Forecast Outlook Vibration Diagnosis Classifier Files"
MEASURED = {"commit": "abc1234", "date": "2030-01-02", "machine": "a laptop", "problem": None}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


class _ParsedError(Exception):
    pass


def test_every_script_is_run_with_options_that_it_has(script, monkeypatch):
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser)
        raise _ParsedError

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    benchmarks = script("run_list").BENCHMARKS.values()
    for words in (one.arguments(is_quick) for one in benchmarks for is_quick in (False, True)):
        if words[:2] == ["-m", "forelight"]:
            COMMAND_LINE.commands[words[2]].make_context("forelight", words[3:])
            continue
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(_ParsedError):
            runpy.run_path(str(ROOT / words[0]), run_name="__main__")
    scripts = {path.name for path in (ROOT / "benchmarks").glob("*.py") if "parse_args()" in path.read_text()}
    assert scripts - {one.words.split()[0] for one in benchmarks} == {"run_all.py"}


def test_every_benchmark_has_a_table_under_the_headings_that_other_pages_link_to(script):
    shown = {name for section in script("run_sections").SECTIONS for name in section.benchmarks}
    assert shown == set(script("run_list").BENCHMARKS)
    for page in (script("run_page").render({})[0], (ROOT / "docs/benchmarks.md").read_text()):
        assert re.findall(r"^## (.*)", page, re.MULTILINE) == HEADINGS.split()


def test_width_calls_every_command_and_operation(script):
    calls = [call.strip() + " " for line in script("width").CALLS for call in line.split(";")]
    wanted = [f"{verb} {name}" for name, verb in OPERATIONS.items()]
    for name, command in COMMAND_LINE.commands.items():
        wanted += [f"{name} {inner}" for inner in command.commands] if hasattr(command, "commands") else [name]
    missing = {one for one in wanted if not any(call.startswith(f"{one} ") for call in calls)}
    assert missing == {"demo", "demo-cluster", "demo-routers"}


def test_a_failure_or_a_hang_keeps_its_rows_and_stops_no_other_benchmark(script, tmp_path):
    class Snippet(script("run_list").Benchmark):
        deadline_s = 3

        def arguments(self, is_quick=False):
            return ["-c", self.words]

    hangs = (
        "import subprocess; child = subprocess.Popen(['sleep', '60']); print('{\"pid\": %d}' % child.pid); child.wait()"
    )
    benchmarks = {
        "fails": Snippet("timed", 1, "print('{\"n\": 1}'); raise SystemExit(3)"),
        "hangs": Snippet("waiting", 1, hangs),
        "works": Snippet("computing", 1, 'print(\'{"event": "alarm.warning"}\\n{"n": 2}\')'),
    }
    script("run_all").run(benchmarks, tmp_path)
    fails, hung, works = (json.loads((tmp_path / f"{name}.json").read_text()) for name in benchmarks)
    assert (fails["problem"], fails["rows"]) == ("failed with exit code 3", [{"n": 1}])
    assert (works["problem"], works["rows"]) == (None, [{"n": 2}])
    assert hung["problem"].startswith("was stopped after")
    time.sleep(0.5)
    command_line = Path(f"/proc/{hung['rows'][0]['pid']}/cmdline")
    assert not (command_line.exists() and command_line.read_text())


def test_the_page_gives_the_sizes_and_commits_that_were_run_and_names_what_is_missing(script):
    results = {
        "outlook-speed": MEASURED | {"rows": [{"receivers": 1234, "cpu_s": 5.67}]},
        "outlook": MEASURED | {"rows": [{"other": 1}], "command": "python outlook_accuracy.py --lightpaths 4321"},
        "soak": MEASURED | {"commit": "def5678", "rows": [], "problem": "failed with exit code 1"},
        "vibration-lstm": {"skipped": "it needs torch"},
    }
    page, problems = script("run_page").render(results)
    text = " ".join(page.split())
    assert "| CPU for the outlook of 1,234 receivers, from disk | 5.7 s |" in text
    assert "simulates 4,321 lightpaths" in text
    assert "on 2030-01-02 at commit abc1234, on a laptop. Those of `soak` are from commit def5678." in text
    assert "`vibration-lstm` was skipped, because it needs torch." in text
    assert "`width` has not been run." in text
    assert [problem.split()[0] for problem in problems if problem in text] == ["`soak`", "`outlook`"]
