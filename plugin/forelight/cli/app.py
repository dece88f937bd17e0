"""The root command, and the options that several commands share."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

SECTIONS = {
    "Try it": "demo demo-cluster demo-routers emulate inject simulate",
    "Set it up": "init check sync adopt retire poll playbook token terraform",
    "Run it": "run status pause resume approve reject reroute revert maintenance backup send-stokes",
    "See what happened": "incidents outages margins alarms explain verdict verdicts report export history",
    "Recordings and models": "replay import-history forecast outlook vibration classify train evaluate generate",
}
_SUMMARY_WIDTH = 60


class _Sections(TyperGroup):
    """Lists the commands by what they are for. A command's summary is the first sentence of its docstring."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(one.ljust(width), self.commands[one].get_short_help_str(_SUMMARY_WIDTH)) for one in names.split()]
                )


app = typer.Typer(
    cls=_Sections,
    help="Sees an optical failure coming, lights a safe path, and moves the traffic before it is lost.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"forelight {version('forelight')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version and exit.")] = False,
) -> None:
    pass


train = typer.Typer(help="Train a model on your own data.", no_args_is_help=True)
app.add_typer(train, name="train")

DEFAULT_CONFIG = Path("forelight.yaml")

AutonomyChoice = StrEnum("AutonomyChoice", ["observe", "approve", "prepare", "act"])
ControllerChoice = StrEnum("ControllerChoice", ["transportpce", "tapi"])
ProfileChoice = StrEnum("ProfileChoice", ["instant", "lab", "field"])

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
ConfigOption = Annotated[Path, typer.Option("--config", "-c", envvar="FORELIGHT_CONFIG", help="The config file.")]
ModelOption = Annotated[Path | None, typer.Option("--model", help="A model file. Default: the shipped model.")]
OutOption = Annotated[Path, typer.Option("--out", help="Where to write the model file.")]
RoutersOption = Annotated[
    bool, typer.Option("--routers", help="Make each service an IP link, with one port at each end.")
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The random seed.")]
ReportOption = Annotated[Path | None, typer.Option("--report", help="Also write an HTML report here.")]
MapOption = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="COLUMN=HEADER", help="Say which header of the file holds a column."),
]


def command_line(command: str, config: Path) -> str:
    """What to type next."""
    return f"forelight {command}" + ("" if config == DEFAULT_CONFIG else f" --config {shlex.quote(str(config))}")
