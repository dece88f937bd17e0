"""`forelight terraform`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import app


@app.command()
def terraform(folder: Annotated[Path, typer.Argument(help="Where to put them.")] = Path("forelight-terraform")) -> None:
    """Install the Terraform provider and module, to use by hand."""
    from forelight.drivers.terraform.mirror import install

    print(f"export TF_CLI_CONFIG_FILE={shlex.quote(str(install(folder)))}")
