"""`forelight demo-routers`."""

import sys
from collections import defaultdict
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
    faults: Annotated[int, typer.Option(min=1, max=50, help="How many faults to inject.")] = 2,
    speed: Annotated[float, typer.Option(min=1, max=10, help="The optical clock's speed-up.")] = 4,
    as_json: JsonOption = False,
) -> None:
    """Run the demo on real FRR routers, with real packets."""
    from forelight.emulator.frr.stream import PACKETS_A_SECOND
    from forelight.events import EventStream
    from forelight.studies.frr_demo import FAULTS, Packets, run_frr_demo

    print(
        f"Three FRR routers with BFD on the emulated ring, and {PACKETS_A_SECOND:,} packets a second each way between "
        f"two. The light's clock runs {speed:g}x faster than yours, and the routers do not.\n",
        file=sys.stderr,
    )
    events, in_turn = EventStream(event_printer(True) if as_json else tell), list(islice(cycle(FAULTS), faults))
    counts = defaultdict[tuple[str, str], list[Packets]](list)
    for _, policy, fault, packets in run_frr_demo(
        "isis" if igp == "isis" else "ospf", in_turn, events, speed, ("bfd", "ber-threshold", "forelight")
    ):
        print(f"{policy} met a {fault}: {packets.lost} of {packets.sent} packets lost", file=sys.stderr)
        counts[policy, fault].append(packets)
    rows = (
        {
            "igp": igp.value,
            "met_by": policy,
            "fault": fault,
            "times": len(own),
            "sent": sum(one.sent for one in own),
            "lost": sum(one.lost for one in own),
            "least_lead_s": round(min(one.lead_s for one in own), 2),
            "witness_pause_ms": round(1000 * max(one.longest_pause_s for one in own)),
        }
        for (policy, fault), own in counts.items()
    )
    print_rows(rows, as_json, "Packets, both ways together")
