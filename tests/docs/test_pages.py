"""What can be told of the manual without running it: commands parse, examples load, and links lead somewhere."""

import argparse
import ast
import json
import re
import runpy
import sys
from functools import reduce
from importlib.util import find_spec

import pytest
import typer
import yaml
from typer.testing import CliRunner

from forelight.alarms.settings import AlarmSettings
from forelight.cli import app
from forelight.config import Config
from forelight.drivers.transportpce import ControllerOptions
from forelight.emulator.scenario import Scenario, shipped_scenarios
from forelight.network.modes import Mode
from forelight.playbooks.schema import Playbook
from forelight.studies.simulation.assumptions import Assumptions
from manual import PAGES, ROOT, Page, calls

COMMAND_LINE = typer.main.get_command(app)
each_page = pytest.mark.parametrize("page", PAGES, ids=repr)


def leaves(command, path=()):
    for name, inner in command.commands.items():
        yield from leaves(inner, (*path, name)) if hasattr(inner, "commands") else [(*path, name)]


def check_forelight(words, is_whole):
    command = COMMAND_LINE
    while hasattr(command, "commands") and words and not words[0].startswith("--"):
        command, words = command.commands[words[0]], words[1:]
    options = {"--help", *(name for one in command.params for name in (*one.opts, *one.secondary_opts))}
    assert set(re.findall(r"--[\w-]+", " ".join(words))) <= options
    if "--scenario" in words[:-1]:
        assert words[words.index("--scenario") + 1] in shipped_scenarios()
    if is_whole and "--help" not in words:
        command.make_context("forelight", words)


class _ParsedError(Exception):
    pass


def check_script(words, monkeypatch):
    """Runs a script up to the end of its argument parsing."""
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser)
        raise _ParsedError

    script = ROOT / words[0]
    assert "parse_args()" in script.read_text()
    with monkeypatch.context() as patch:
        patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
        patch.setattr(sys, "argv", words)
        patch.syspath_prepend(script.parent)
        with pytest.raises(_ParsedError):
            runpy.run_path(str(script), run_name="__main__")


@each_page
def test_commands_are_understood(page, monkeypatch):
    for line in (*page.commands(), *page.mentions()):
        print(line)
        for program, *words in calls(line):
            for word in words:
                assert not re.match(r"(benchmarks|deploy|examples|terraform|tests)/", word) or (ROOT / word).exists()
            if program == "forelight":
                check_forelight(words, is_whole=line in page.commands())
            elif program == "make":
                assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
            elif program == "python" and words[0] == "-m":
                assert find_spec(words[1])
            elif program == "python" and not any(word.isupper() for word in words):
                check_script(words, monkeypatch)


def test_a_wrong_option_or_a_missing_argument_would_be_caught(monkeypatch):
    with pytest.raises(AssertionError):
        check_forelight(["train", "forecast", "--output"], is_whole=False)
    with pytest.raises(Exception, match="name"):
        check_forelight(["approve"], is_whole=True)
    with pytest.raises(SystemExit):
        check_script(["benchmarks/run_all.py", "--quickly"], monkeypatch)


@each_page
def test_yaml_and_json_examples_load(page):
    for text in page.examples("json"):
        assert json.loads(text)
    for example in map(yaml.safe_load, page.examples("yaml")):
        kinds = (Config, Playbook, Scenario, Assumptions, Mode)
        kind = next(kind for kind in kinds if example.keys() <= kind.model_fields.keys())
        if kind is Config:
            example = {"network": "network.json"} | example
        config = kind.model_validate(example)
        if kind is Config and config.driver.name in ("transportpce", "tapi"):
            config.driver.options(ControllerOptions)


@each_page
def test_python_examples_import_what_exists(page):
    for text in page.examples("python"):
        imports = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        exec(compile(ast.Module(imports, []), str(page.path), "exec"), {})


@each_page
def test_links_lead_somewhere(page):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        return target.exists() and (not anchor or anchor in Page(target).anchors())

    broken = [link for link in page.links() if "://" not in link and not leads_somewhere(link)]
    assert not broken, " ".join(broken)


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert {f"docs/{page.name}.md" for page in others} <= set(readme.links())


@pytest.mark.parametrize("name", ["commands.md", "configuration.md"])
def test_the_generated_page_is_up_to_date(name):
    generate = runpy.run_path(str(ROOT / "scripts/reference.py"))["PAGES"][name]
    assert (ROOT / "docs" / name).read_text() == generate(), "run: make reference"


def test_the_commands_page_has_every_command_and_option():
    sections = dict(re.findall(r"^### (.*)\n([^#]*)", (ROOT / "docs/commands.md").read_text(), re.MULTILINE))
    assert sections.keys() == {" ".join(path) for path in leaves(COMMAND_LINE)}
    for name, text in sections.items():
        command = reduce(lambda group, word: group.commands[word], name.split(), COMMAND_LINE)
        options = {one.opts[0] for one in command.params if one.opts[0].startswith("--")}
        assert options <= set(re.findall(r"--[\w-]+", text)), name


def test_the_configuration_page_has_every_key():
    listed = set(re.findall(r"^(?:## `| {4,10})(\w+)", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE))
    schema = Config.model_json_schema(mode="serialization")
    assert {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())} <= listed


def test_the_alarm_settings_shown_as_defaults_are_the_defaults():
    (example,) = Page(ROOT / "docs/alarms.md").examples("yaml")
    assert AlarmSettings.model_validate(yaml.safe_load(example)["alarms"]) == AlarmSettings()


def test_the_help_lists_every_command_on_one_whole_line():
    for group in {path[:-1] for path in leaves(COMMAND_LINE)}:
        listing = CliRunner().invoke(app, [*group, "--help"], terminal_width=78).output
        summaries = dict(re.findall(r"^  ([a-z][\w-]*)  +(.*)", listing, re.MULTILINE))
        assert summaries.keys() == {path[len(group)] for path in leaves(COMMAND_LINE) if path[: len(group)] == group}
        assert [text for text in summaries.values() if not re.search(r"[^.]\.$", text)] == []
