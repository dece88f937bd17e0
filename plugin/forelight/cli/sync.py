"""`forelight sync`: how the network differs from the config."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, app
from forelight.cli.init import NewKeysOption, consent
from forelight.cli.output import plain, print_notes, print_rows
from forelight.errors import ForelightError, InputError


@app.command()
def sync(
    subjects: Annotated[
        list[str] | None, typer.Argument(help="Compare only these services, links or devices.", show_default=False)
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Update the config file to match.")] = False,
    table: Annotated[Path | None, typer.Option("--from", help="Add the new devices in this table.")] = None,
    mode: Annotated[str | None, typer.Option(help="The transceiver mode, where devices report none.")] = None,
    accept_new_keys: NewKeysOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
    as_json: JsonOption = False,
) -> None:
    """Show how the network differs from the config."""
    from forelight.config import load_config
    from forelight.onboarding.attachment import attach
    from forelight.onboarding.sync import apply_differences, find_differences, read_newcomers
    from forelight.schema import canonical, read_document

    content = read_document(config)
    with attach(load_config(config)) as attached:
        newcomers = read_newcomers(attached, table, consent(accept_new_keys)) if table else None
        compared, plant = find_differences(attached, newcomers, mode), attached.loop.plant
    differences, unread = compared.differences, compared.unread
    if wanted := set(map(canonical, subjects or ())):
        differences = [one for one in differences if canonical(one.subject) in wanted]
        known = (*plant.services, *plant.receivers, *plant.devices, *plant.topology.links)
        if unknown := wanted.difference(map(canonical, (*known, *(one.subject for one in differences)))):
            raise InputError(f"there is no service, link or device {min(unknown)!r}, and no difference is about it")
    print_rows((one.row() | {"by_hand": not one.edits} for one in differences), as_json)
    notes = [f"not compared: {problem}" for problem in unread.values()]
    if compared.network:
        notes.append("--yes also adds the new sites and links to the network file, with lengths guessed as by `init`")
    print_notes(notes + [f"not compared, as it is being moved: {name}" for name in sorted(compared.moving)], as_json)
    sys.stdout.flush()
    applicable = [one for one in differences if one.edits]
    if yes and applicable:
        apply_differences(config, content, compared._replace(differences=applicable))
        print(plain(f"Changed {config}; differences applied: {len(applicable)}"), file=sys.stderr)
    elif applicable:
        print(f"Nothing was changed. With --yes, differences to apply: {len(applicable)}", file=sys.stderr)
    if unread or (yes and len(applicable) < len(differences)):
        by_hand = len(differences) - len(applicable)
        raise ForelightError(f"devices that were not read: {len(unread)}; differences to settle by hand: {by_hand}")
    if not differences:
        print(f"The config agrees with the network{' about these' * bool(wanted)}", file=sys.stderr)
