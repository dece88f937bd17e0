import os
from importlib.metadata import version

import pytest


@pytest.mark.parametrize(
    "command",
    [
        "evaluate some.model precious.csv --report precious.csv",
        "evaluate precious.csv other.csv --report precious.csv",
        "train classifier precious.csv --label class --out precious.csv",
        "train vibration . --out green/precious.csv",
        "simulate --config precious.csv --report precious.csv",
    ],
)
def test_no_command_writes_over_what_it_reads(forelight, tmp_path, command):
    (tmp_path / "green").mkdir()
    files = [tmp_path / "precious.csv", tmp_path / "green/precious.csv"]
    for file in files:
        file.write_text("kept")
    assert "would overwrite" in forelight(*command.split(), cwd=tmp_path, code=2).stderr
    assert [file.read_text() for file in files] == ["kept", "kept"]


def test_a_terminal_in_another_encoding_can_still_pause(forelight, tmp_path):
    (tmp_path / "forelight.yaml").write_text("network: network.json")
    latin_1 = os.fsdecode("café".encode("latin-1"))
    forelight("pause", "--reason", latin_1, cwd=tmp_path)
    assert ": caf" in forelight("status", cwd=tmp_path).stdout
    assert "is not UTF-8 text" in forelight("export", latin_1, cwd=tmp_path, code=2).stderr


def test_the_version_is_the_packages(forelight):
    assert forelight("--version").stdout == f"forelight {version('forelight')}\n"


def test_the_quick_commands_load_no_heavy_library(forelight, tmp_path):
    (tmp_path / "forelight.yaml").write_text("network: network.json")
    heavy = {"numpy", "pandas", "networkx", "gnpy", "structlog", "rich", "lxml", "paramiko", "httpx"}
    for command in ("--help", "status"):
        told = forelight(command, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        loaded = {line.rpartition("|")[2].strip() for line in told.splitlines()}
        assert ("typer" in loaded, loaded & heavy) == (True, set())
