import json
import sys

import pytest

from forelight.config import Config
from forelight.drivers.terraform.options import backend_block, find_executable, read_options
from forelight.drivers.terraform.program import Program, TerraformError
from forelight.errors import InputError, UnreachableError


def config_with(folder, store="sqlite", **options):
    driver = {"name": "terraform", **options}
    return Config(network="network.json", database=folder / "forelight.db", store=store, driver=driver, folder=folder)


def stand_in(folder, body):
    script = folder / "stand-in"
    script.write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o755)
    return script


def test_a_missing_program_is_named(tmp_path):
    config = config_with(tmp_path, executable="bin/tofu")
    with pytest.raises(InputError, match="cannot find bin/tofu"):
        find_executable(read_options(config), config)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tofu").symlink_to(sys.executable)
    assert find_executable(read_options(config), config) == tmp_path / "bin/tofu"


def test_local_states_lie_beside_the_database(tmp_path):
    config = config_with(tmp_path)
    assert backend_block(read_options(config), config)["local"]["workspace_dir"] == f"{tmp_path}/forelight.terraform"


def test_in_a_cluster_states_lie_in_the_namespace_of_the_store(tmp_path):
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "contexts": [{"name": name, "context": {"cluster": "c", "namespace": name}} for name in ("lab", "optical")],
        "current-context": "lab",
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    config = config_with(tmp_path, {"name": "kubernetes", "kubeconfig": "kubeconfig", "context": "optical"})
    backend = backend_block(read_options(config), config)["kubernetes"]
    assert (backend["namespace"], backend["config_context"]) == ("optical", "optical")
    assert backend["config_paths"] == [f"{tmp_path}/kubeconfig"]


def test_a_command_has_a_deadline(tmp_path):
    with pytest.raises(UnreachableError, match=r"did not end within 0\.1 s"):
        Program(stand_in(tmp_path, "exec sleep 30"), tmp_path, {}, 0.1).plan()


def test_a_prompt_gets_no_answer_to_wait_for(tmp_path):
    with pytest.raises(TerraformError, match="no answer"):
        Program(stand_in(tmp_path, "read answer || { echo no answer; exit 1; }"), tmp_path, {}, 60).cmd("apply")


def test_the_environment_adds_no_arguments(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CLI_ARGS_plan", "-destroy")
    _, output, _ = Program(stand_in(tmp_path, "env"), tmp_path, {}, 60).cmd("plan")
    assert "TF_CLI_ARGS" not in output
    assert "CHECKPOINT_DISABLE=1" in output


def test_a_plan_leaves_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    program = stand_in(tmp_path, "exit 0")
    Program(program, tmp_path, {}, 10).plan(var_file="given.json")
    assert list(tmp_path.iterdir()) == [program]
