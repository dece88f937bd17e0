"""Letting Terraform find the provider on this machine, and nowhere else."""

import json
import platform
import shlex
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from forelight.drivers.terraform import PROVIDER_ADDRESS
from forelight.errors import InputError

_MODULE = Path(__file__).with_name("module")
_CLI_CONFIG = """disable_checkpoint = true

provider_installation {
  filesystem_mirror {
    path = %s
  }
}
"""
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def write_cli_config(folder: Path) -> Path:
    """For `TF_CLI_CONFIG_FILE`. With it, Terraform asks no registry and no checkpoint service."""
    mirror = folder.absolute() / "providers"
    mirror.mkdir(parents=True, exist_ok=True)
    path = folder.absolute() / "cli.tfrc"
    where = json.dumps(str(mirror), ensure_ascii=False)
    path.write_text(_CLI_CONFIG % where, encoding="utf-8")
    return path


def install(folder: Path, provider: str = "forelight.drivers.terraform.provider") -> Path:
    """Write the module, and a mirror that starts the `provider` module with this Python. Returns the CLI config."""
    machine = platform.machine()
    target = f"{sys.platform}_{_ARCHITECTURES.get(machine, machine)}"
    script = folder / "providers" / PROVIDER_ADDRESS / version("forelight") / target / "terraform-provider-forelight"
    try:
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {provider}\n", encoding="utf-8")
        script.chmod(0o755)
        copy_module(folder / "forelight-module")
        return write_cli_config(folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def copy_module(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in _MODULE.glob("*.tf"):
        shutil.copyfile(file, folder / file.name)
