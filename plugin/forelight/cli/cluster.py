"""`forelight demo-cluster`."""

import sys
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, app
from forelight.cli.demo import print_outcome
from forelight.cli.output import event_printer
from forelight.cli.timeline import tell


@app.command()
def demo_cluster(
    scenario: Annotated[str, typer.Option(help="A shipped scenario or a file.")] = "amplifier-drift",
    speed: Annotated[float, typer.Option(min=0.1, max=50, help="The clock's speed-up.")] = 4,
    as_json: JsonOption = False,
) -> None:
    """Run the demo through real Kubernetes and Terraform."""
    from forelight.emulator.lab import load_scenario
    from forelight.events import EventStream
    from forelight.studies.cluster_demo import run_cluster_demo

    played = load_scenario(scenario)
    print(
        f"{played.description}\nEmulated ring A-B-C, lab timing; real kube-apiserver, etcd, OpenTofu and NETCONF over "
        f"SSH. The scenario's clock runs {speed:g}x faster than yours; software and device times are real.\n",
        file=sys.stderr,
    )
    outcome, kubectl = run_cluster_demo(played, EventStream(event_printer(True) if as_json else tell), speed)
    for command, output in kubectl.items():
        if output:
            print(f"\n$ kubectl {command}\n{output}", end="", file=sys.stderr if as_json else sys.stdout)
    print_outcome(outcome, as_json)
