"""How many gradual failures are drained in time, when the optics give no OSNR and a new sample only every 10 s.

The whole loop runs on a virtual clock, with emulated routers and the `field` profile. Five kinds of fault take turns.
The lead is the time from when the link carries no traffic until its light would have failed.
"""

import argparse
import json
import random
from statistics import median

from forelight.clock import VirtualClock
from forelight.emulator import faults
from forelight.emulator.lab import Lab, Routing, ServicePlan
from forelight.studies.rehearsal import Rehearsal

SAMPLE_S = 10
KINDS = (faults.AmplifierDrift, faults.SpanLoss, faults.FilterDrift, faults.NonlinearInterference, faults.LaserAgeing)


def new_lab(seed):
    plan, routing = (
        ServicePlan(name="link", a="A", z="B").between_routers(),
        Routing(other_links=(("A", "B", 100),), sample_s=SAMPLE_S),
    )
    return Lab.ring(3, [plan], clock=VirtualClock(), profile="field", seed=seed, routers=routing)


def fails_after_s(fault, seed):
    lab = new_lab(seed)
    lab.inject(fault)
    lab.clock.advance_to(10 * fault.over_s)
    return next((outage.start_s for outage in lab.witness.outages("link")), None)


def episode(seed):
    """A fault that takes from 2 to 20 minutes to fail, evenly on a log scale."""
    chance = random.Random(seed)
    kind, wanted_s, db = KINDS[seed % len(KINDS)], 120 * 10 ** chance.random(), chance.uniform(25, 29)
    depth = {} if kind is faults.LaserAgeing else {"db": db}
    fault = kind(**depth, over_s=1000 * wanted_s / fails_after_s(kind(**depth, over_s=1000), seed))
    lab, failure_s = new_lab(seed), fails_after_s(fault, seed)
    with Rehearsal(lab, poll_period_s=SAMPLE_S) as rehearsal:
        rehearsal.run_for(chance.uniform(300, 310))
        failure_s += lab.clock.now_s()
        lab.inject(fault)
        rehearsal.run_for(
            failure_s - lab.clock.now_s(), lambda: not any(port.offered_gbps for port in lab.ip.links["link"])
        )
        return fault.kind, failure_s - lab.clock.now_s()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000, help="of the first fault")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    leads_s = {}
    for kind, lead_s in map(episode, range(options.seed, options.seed + options.faults)):
        leads_s.setdefault(kind, []).append(lead_s)
    leads_s["all"] = [lead_s for own in leads_s.values() for lead_s in own]
    for kind, own in leads_s.items():
        row = {"fault": kind, "n": len(own), "drained_in_time": sum(lead_s > 1e-6 for lead_s in own)}
        row |= {"least_lead_s": round(min(own)), "median_lead_s": round(median(own))}
        print(json.dumps(row) if options.json else row)


if __name__ == "__main__":
    main()
