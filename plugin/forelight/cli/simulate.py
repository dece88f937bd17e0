"""`forelight simulate`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from forelight.cli.app import DEFAULT_CONFIG, ConfigOption, JsonOption, ProfileChoice, ReportOption, SeedOption, app
from forelight.cli.output import print_rows
from forelight.cli.targets import check_targets
from forelight.errors import InputError

_SERVICES = 30


@app.command()
def simulate(
    network: Annotated[
        str | None,
        typer.Argument(help="A GNPy file or example, or a ring's size. Default: the config's network."),
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    services: Annotated[
        int | None, typer.Option(min=1, help=f"Generate this many services. Default: {_SERVICES}.")
    ] = None,
    equipment: Annotated[Path | None, typer.Option(help="The network's GNPy equipment library.")] = None,
    profile: Annotated[
        ProfileChoice | None, typer.Option(help="How long light takes to settle. Default: the config's, or field.")
    ] = None,
    assumptions: Annotated[Path | None, typer.Option(help="A YAML file of fault rates and repair times.")] = None,
    episodes: Annotated[int, typer.Option(min=1, max=1000, help="Runs for each kind of fault.")] = 4,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, help="Worker processes. Default: one per core, up to 8.")
    ] = None,
    seed: SeedOption = 0,
    report: ReportOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a year of faults. It compares reactive restoration, permanent 1+1 and Forelight."""
    if network is None and (services or equipment):
        raise InputError("--services and --equipment go with a NETWORK; a config has its own")
    if network is None and not config.exists():
        raise InputError(f"there is no {config}; give a config, or name a network, as in `forelight simulate sweden`")
    check_targets([report], [Path(network) if network else config, equipment, assumptions])

    from rich.console import Console
    from rich.progress import Progress

    from forelight.config import load_config
    from forelight.studies import simulation
    from forelight.studies.simulation.report import assumed

    rates = simulation.load_assumptions(assumptions)
    if network is None:
        studied = simulation.StudiedNetwork.configured(load_config(config))
    else:
        studied = simulation.StudiedNetwork.generated(network, services or _SERVICES, seed, equipment)
    if profile:
        studied = studied.with_settings(timing=profile.value)
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task, jobs = bar.add_task("simulating", total=1), jobs or min(os.cpu_count() or 1, 8)
        study = simulation.simulate(studied, rates, episodes, seed, jobs, lambda done: bar.update(task, completed=done))

    if as_json:
        print_rows([*study.episode_rows(), *study.losses(), *study.costs(), study.headline()], as_json)
    else:
        print_rows(study.losses(), as_json, "Traffic lost a year, summed over the services (simulated)")
        print_rows(study.costs(), as_json, "Each policy's year")
        print_rows(({"figure": key, "value": value} for key, value in study.headline().items()), as_json, "In short")
    print("\nAssumed:", *assumed(study), sep="\n- ", file=sys.stderr)
    if report:
        simulation.write_report(study, report)
