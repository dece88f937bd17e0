"""Random single faults on GNPy's Sweden network, through the whole loop on a virtual clock.

The shipped diagnosis model was trained on rings only. A fault counts as right if its first restoration names both the
true cause and the true place, and it makes exactly one incident. It counts as sure and wrong if any incident was ever
announced as sure with another cause or place.

The network has six services. With `--others`, each link has up to 12 channels of other people, and one link's load
changes every 20 s on average. `--release mixed` has both OpenROADM and OpenConfig devices.
"""

import argparse
import json
import random
from collections import Counter
from functools import partial

from forelight.clock import VirtualClock
from forelight.emulator.lab import Lab
from forelight.studies.diagnosis_examples import CAUSES, draw_fault, set_load_of_others
from forelight.studies.rehearsal import Rehearsal

OTHERS_EVERY_S = 20.0


def change_load(lab: Lab, chance: random.Random) -> float:
    """Someone else adds or removes channels on one link."""
    set_load_of_others(lab, chance.choice(list(lab.topology.links)), chance.randint(0, 12))
    return chance.expovariate(1 / OTHERS_EVERY_S)


def trial(seed: int, release: str, poll_s: float = 10.0, others: bool = False) -> dict[str, object]:
    chance, cause = random.Random(seed), CAUSES[seed % len(CAUSES)]
    lab = Lab.from_network("sweden_openroadmv5", 6, clock=VirtualClock(), profile="lab", release=release, seed=seed)
    with Rehearsal(lab, poll_period_s=poll_s) as rehearsal:
        loop = rehearsal.loop
        if others:
            rehearsal.scheduler.run("others", partial(change_load, lab, random.Random(f"others {seed}")))
        rehearsal.run_for(8 * poll_s + chance.uniform(0, poll_s))
        victim = chance.choice(list(loop.records.services.values())).working
        over_s = chance.uniform(600, 1500)
        fault, place = draw_fault(chance, cause, loop.plant, victim, over_s)
        lab.inject(fault)
        rehearsal.run_for(over_s + 60, until=lambda: loop.records.services[victim.service].working.name != victim.name)
        rehearsal.run_for(2 * poll_s)
        records = [record for record in loop.records.recent() if record.status.started_s]
        link = getattr(fault, "link", None) or place.partition("/")[0]
        said = [(record.request.trigger.cause, record.request.trigger.place) for record in records]
        announced = [event for event in rehearsal.events if event["event"].startswith("incident.")]
        claims = [(event["cause"], event["place"]) for event in announced if event["sure"]]
        return {
            "seed": seed,
            "cause": cause,
            "said": said[:1],
            "right": said[:1] == [(cause, place)] and len(loop.incidents()) == 1,
            "sure_and_wrong": sorted({one for one in claims if one != (cause, place)}),
            "moved": sum(record.status.switched_s is not None for record in records),
            "onto_the_fault": sum(
                link in record.status.new.route or place in [port.subject for port in record.status.new.ports]
                for record in records
                if record.status.switched_s is not None
            ),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=500)
    parser.add_argument("--seed", type=int, default=731400)
    parser.add_argument("--release", default="mixed")
    parser.add_argument("--poll", type=float, default=10.0, help="seconds")
    parser.add_argument("--others", action="store_true", help="others keep adding and removing channels")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    show = (lambda row: print(json.dumps(row), flush=True)) if options.json else print
    trials = []
    for seed in range(options.seed, options.seed + options.faults):
        trials.append(trial(seed, options.release, options.poll, options.others))
        if not trials[-1]["right"] or trials[-1]["sure_and_wrong"]:
            show(trials[-1])
    show(
        {
            "faults": len(trials),
            "right_share": sum(one["right"] for one in trials) / len(trials),
            "wrong_by_cause": Counter(one["cause"] for one in trials if not one["right"]),
            "sure_and_wrong": sum(bool(one["sure_and_wrong"]) for one in trials),
            "moves": sum(one["moved"] for one in trials),
            "moves_onto_the_fault": sum(one["onto_the_fault"] for one in trials),
        }
    )


if __name__ == "__main__":
    main()
