"""`forelight adopt`: take over services that someone else built, or give them back."""

import getpass
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.operate import AllOption, ServicesArgument, UrlOption, YesOption, chosen, control_of, require_consent
from forelight.cli.output import plain, print_rows
from forelight.errors import ForelightError


@app.command()
def adopt(
    services: ServicesArgument = None,
    link: Annotated[
        str | None, typer.Option(help="Choose all services on this link, span, site or risk group.")
    ] = None,
    every: AllOption = False,
    release: Annotated[bool, typer.Option("--release", help="Undo the adoption.")] = False,
    yes: YesOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    url: UrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Let Forelight remove services' paths after a move."""
    shown, problems = {}, list[ForelightError]()
    with control_of(config, url) as control:
        names, _ = chosen(
            control,
            services,
            link,
            every,
            lambda row: row["runs_there"] and row["releasable" if release else "adoptable"],
        )
        with nullcontext() if url else control.staying_attached():
            for name in names:
                with _noting(problems):
                    shown[name] = control.releasable(name) if release else control.adoptable(name)
            objects = {
                name: [one.model_dump() for path in paths.values() for one in path] for name, paths in shown.items()
            }
            print_rows((one | {"service": name} for name, own in objects.items() for one in own), as_json)
            if shown:
                question = (
                    "Forelight will leave these alone." if release else "Forelight may delete these after a move."
                )
                require_consent(question, yes)
            for name, paths in shown.items():
                with _noting(problems):
                    control.release(name, getpass.getuser()) if release else control.adopt(
                        name, paths, getpass.getuser()
                    )
                    print(
                        plain(f"{'Released' if release else 'Adopted'} {name}: {len(objects[name])} objects"),
                        file=sys.stderr,
                    )
    if problems:
        raise type(problems[0])("\n".join(map(plain, problems)))


@contextmanager
def _noting(problems: list[ForelightError]) -> Iterator[None]:
    """Trouble with one service does not keep the others from being done."""
    try:
        yield
    except ForelightError as error:
        problems.append(error)
