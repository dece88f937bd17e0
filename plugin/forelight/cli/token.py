"""`forelight token`: named tokens for the API and the console."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.output import print_rows

tokens = typer.Typer(help="Add, list and remove tokens for the API and the console.", no_args_is_help=True)
app.add_typer(tokens, name="token")

NameArgument = Annotated[str, typer.Argument(help="The token's owner, as recorded in approvals.")]
FileOption = Annotated[Path | None, typer.Option("--file", help="The file of tokens. Default: the config's.")]


class RoleChoice(StrEnum):
    READ_ONLY = "read-only"
    OPERATOR = "operator"


@tokens.command()
def add(
    name: NameArgument,
    role: Annotated[RoleChoice, typer.Option(help="What the token may do.")] = RoleChoice.READ_ONLY,
    file: FileOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Make a token, and print it."""
    from forelight.web.tokens import add_token

    path = _path(file, config)
    print(add_token(path, name, role.value))
    print(f"This {role} token is not shown again: {path} holds only its hash.", file=sys.stderr)


@tokens.command("list")
def list_(file: FileOption = None, config: ConfigOption = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """List the tokens' names and roles."""
    from forelight.web.tokens import list_tokens

    print_rows(({"name": token.name, "role": token.role} for token in list_tokens(_path(file, config))), as_json)


@tokens.command()
def remove(name: NameArgument, file: FileOption = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Revoke a token."""
    from forelight.web.tokens import remove_token

    remove_token(_path(file, config), name)
    print(f"removed {name}")


def _path(file: Path | None, config: Path) -> Path:
    from forelight.config import load_config
    from forelight.web.tokens import named_tokens_path

    return file or named_tokens_path(load_config(config))
