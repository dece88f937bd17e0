"""Writes docs/commands.md from the Typer commands, and docs/configuration.md from the config's pydantic models."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import EnumType
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from forelight.cli import app
from forelight.cli.app import SECTIONS
from forelight.config import Config
from forelight.drivers.controller.restconf import ControllerLogin, ControllerOptions
from forelight.drivers.tapi.requests import TapiOptions
from forelight.drivers.terraform.options import TerraformOptions
from forelight.host.plugins import Plugin
from forelight.network.inventory import Channel, Device
from forelight.network.modes import BUILT_IN_MODES
from forelight.network.timing import PROFILES, Timing
from forelight.stores.kubernetes import StoreOptions

DOCS = Path(__file__).parents[1] / "docs"
WIDTH = 116
Row = Sequence[str]

COMMANDS_START = """\
# Commands

`make reference` generates this page from each command's `--help`. Arguments in brackets are optional.

## Output and exit codes

Results go to standard output, and errors and the log go to standard error. The exit code is 0 for success, 1 for a job
that failed, and 2 for bad input. `forelight --version` prints the version.

## Shared options

A command's line `Shared` says which of these it takes."""

CONFIGURATION_START = """\
# Configuration

`make reference` generates this page. Each line gives a key of `forelight.yaml`, any default, and its meaning. A `*`
marks a required key, and `_s` means seconds.

Unknown and repeated keys are refused. Relative paths start at the file's folder. A plugin, such as `driver`, is a name
or a mapping of `name` and its options. A running loop [takes up most edits](day-2.md).

## Top level"""

PLUGIN_OPTIONS: dict[str, dict[type[BaseModel], str]] = {
    "Controller drivers": {
        ControllerOptions: "The `transportpce` and `tapi` drivers take these options.",
        TapiOptions: "The `tapi` driver also takes these.",
    },
    "Terraform driver": {TerraformOptions: ""},
    "Kubernetes store": {StoreOptions: ""},
}
# The description of the key that holds such a model names its keys.
DESCRIBED_IN_WORDS = (Channel, ControllerLogin)


def columns(rows: Sequence[Row]) -> str:
    """Aligned as in `--help`, with the last column wrapped."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)][:-1]
    lines = []
    for *cells, text in rows:
        start = "    " + "".join(cell.ljust(width + 2) for cell, width in zip(cells, widths, strict=True) if width)
        indents = {"initial_indent": start, "subsequent_indent": " " * len(start)}
        lines.append(textwrap.fill(text, WIDTH, **indents, break_on_hyphens=False))
    return "\n".join(lines)


def leaves(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from leaves(inner, f"{name} {word}")
    else:
        yield name, command


def parameter_row(parameter: Any) -> Row:
    if not parameter.help:
        raise ValueError(f"the parameter {parameter.name} needs a help text")
    text = parameter.help
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs == -1)
        name = name if parameter.required or name.startswith("[") else f"[{name}]"
    else:
        name = "/".join((*parameter.opts, *parameter.secondary_opts)) + f" {parameter.metavar or ''}".rstrip()
        text += " Required." * parameter.required
    annotation = parameter.type_descriptor.annotation
    if choices := next((one for one in (annotation, *get_args(annotation)) if isinstance(one, EnumType)), None):
        text += f" Choices: {', '.join(map(str, choices))}."
    if parameter.default is not False and (default := default_text(parameter.default)):
        text += f" Default: {parameter.opts[0] if parameter.default is True else default}."
    return name, text + (f" Environment: {parameter.envvar}." if parameter.envvar else "")


def commands_page() -> str:
    root: Any = typer.main.get_command(app)
    sections = {
        title: [leaf for name in names.split() for leaf in leaves(root.commands[name], name)]
        for title, names in SECTIONS.items()
    }
    uses = Counter(parameter_row(one) for _, command in leaves(root, "") for one in command.params)
    shared: dict[str, Row] = {}
    for row, count in uses.most_common():
        if count > 1 and row[0].startswith("--"):
            shared.setdefault(row[0], row)
    parts = [COMMANDS_START, columns(sorted(shared.values()))]
    for title, commands in sections.items():
        parts.append(f"## {title}")
        for name, command in commands:
            rows = {parameter_row(one): one.opts[0] for one in command.params}
            own = [row for row in rows if row not in shared.values()]
            if also := [option for row, option in rows.items() if row in shared.values()]:
                own.append(("Shared", ", ".join(also)))
            parts += [f"### {name}", command.get_short_help_str(WIDTH), columns(own)]
    return "\n\n".join(parts) + "\n"


def inner_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return None if annotation is Plugin else annotation
    return next(filter(None, map(inner_model, get_args(annotation))), None)


def meaning(model: type[BaseModel], key: str) -> str:
    """A model that only changes a default keeps its parent's description."""
    for owner in model.__mro__:
        if (field := getattr(owner, "model_fields", {}).get(key)) and field.description:
            return str(field.description)
    raise ValueError(f"{model.__name__}.{key} needs a description")


def default_text(value: Any) -> str:
    match value:
        case Plugin(name=name):
            return name
        case tuple([only]):
            return f"[{default_text(only)}]"
        case None | BaseModel() | dict() | tuple():
            return ""
        case Path(parts=()):
            return "this folder"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:g}"
    return str(value)


def key_rows(model: type[BaseModel], listed: set[type[BaseModel]], indent: str = "") -> Iterator[Row]:
    """Leaves out the keys that a parent in `listed` has already, and indents those of nested models."""
    known = next((parent.model_fields for parent in model.__mro__[1:] if parent in listed), {})
    listed.add(model)
    for key, field in sorted(model.model_fields.items(), key=lambda item: item[0] != "name"):
        if field.exclude or (key in known and known[key].default == field.default):
            continue
        text = meaning(model, key)
        if isinstance(field.default, tuple) and len(field.default) > 1:
            text += f"; by default {', '.join(field.default)}"
        yield (
            (f"{indent}{key}*", "", text) if field.is_required() else (indent + key, default_text(field.default), text)
        )
        if (inner := inner_model(field.annotation)) and inner not in listed and inner not in DESCRIBED_IN_WORDS:
            yield from key_rows(inner, listed, indent + "  ")


def built_in(key: str) -> list[str]:
    if key == "timing":
        waits = [(name, *map(default_text, dict(one).values())) for name, one in PROFILES.items()]
        return ["The default profile is `field`.", columns([("profile", *Timing.model_fields), *waits])]
    if key == "modes":
        limits = [(name, f"{mode.osnr_limit_db:g}", str(mode.slots)) for name, mode in BUILT_IN_MODES.items()]
        return [
            "The built-in modes follow the OpenROADM mode catalogue, OIF-400ZR-01.0 and the OpenZR+ MSA 3.0.",
            columns([("name", "osnr_limit_db", "slots"), *limits]),
        ]
    return []


def configuration_page() -> str:
    fields: dict[str, FieldInfo] = Config.model_fields | {"gnmi": Device.model_fields["gnmi"]}
    first = ("login", "call_home", "devices", "gnmi", "services", "receivers", "modes")
    sections = {key: model for key in (*first, *fields) if (model := inner_model(fields[key].annotation))}
    listed = set(sections.values())
    parts = [CONFIGURATION_START, columns([row for row in key_rows(Config, listed) if row[0] not in sections])]
    for key, model in sections.items():
        summary = str(fields[key].description)
        parts += [f"## `{key}`", f"{summary[0].upper()}{summary[1:]}.", columns(list(key_rows(model, listed)))]
        parts += built_in(key)
    for title, models in PLUGIN_OPTIONS.items():
        parts.append(f"## {title}")
        for model, introduction in models.items():
            parts += filter(None, (introduction, columns(list(key_rows(model, listed)))))
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (DOCS / file_name).write_text(page())
