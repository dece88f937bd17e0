"""`forelight demo-routers`."""

import sys
from collections import Counter
from enum import StrEnum
from itertools import cycle, islice
from typing import Annotated

import typer

from forelight.cli.app import JsonOption, app
from forelight.cli.output import event_printer, print_rows
from forelight.cli.timeline import tell

IgpChoice = StrEnum("IgpChoice", ["isis", "ospf"])


@app.command()
def demo_routers(
    igp: Annotated[IgpChoice, typer.Option(help="The routers' protocol.")] = IgpChoice.isis,
    faults: Annotated[int, typer.Option(min=1, max=50, help="How many drifts and drills, in turn.")] = 2,
    speed: Annotated[float, typer.Option(min=1, max=10, help="Of the light's clock.")] = 4,
    as_json: JsonOption = False,
) -> None:
    """The demo on real FRR routers, with real packets. They run in network namespaces."""
    from forelight.emulator.frr.stream import PACKETS_A_SECOND
    from forelight.events import EventStream
    from forelight.studies.frr_demo import FAULTS, run_frr_demo

    print(
        f"Three FRR routers with BFD on the emulated ring, and {PACKETS_A_SECOND:,} packets a second each way between "
        f"two. The light's clock runs {speed:g}x faster than yours, and the routers do not.\n",
        file=sys.stderr,
    )
    events, times, sent, lost = (
        EventStream(event_printer(True) if as_json else tell),
        *(Counter[tuple[str, str]]() for _ in range(3)),
    )
    in_turn = list(islice(cycle(FAULTS), faults))
    for episode in run_frr_demo(
        "isis" if igp == "isis" else "ospf", in_turn, events, speed, ("bfd", "ber-threshold", "forelight")
    ):
        key, count = (episode.policy, episode.fault), episode.packets
        print(f"{episode.policy} met a {episode.fault}: {count.lost} of {count.sent} packets lost", file=sys.stderr)
        times[key], sent[key], lost[key] = times[key] + 1, sent[key] + count.sent, lost[key] + count.lost
    rows = (
        {"igp": igp.value, "met_by": key[0], "fault": key[1], "times": times[key], "sent": sent[key], "lost": lost[key]}
        for key in times
    )
    print_rows(rows, as_json, "Packets, both ways together")
