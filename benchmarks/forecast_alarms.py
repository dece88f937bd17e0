"""The shipped model's alarms on simulated lightpaths: lead times, false alarms, and how often its range holds.

The alarms have their default settings. Gradual failures take 2.5 to 40 minutes, and count if confirmed at least
30 s ahead. Bounds are one-sided, at 95%. Simulated spikes last up to 5 s, and start at least 10 s apart. A fall that
levels off uses up to 75% of the margin, and looks like a failure until it stops.

To measure another version on the same failures and steps, put its `plugin` folder on PYTHONPATH.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from forecast_generators import GENERATORS, Fault, lasting

from forecast.stepping import brink_record, step_record
from forelight.alarms.scoring import alarm_record
from forelight.alarms.settings import AlarmSettings
from forelight.cli.output import print_rows
from forelight.models.forecast.faults import GRADUAL
from forelight.models.forecast.model import open_model
from forelight.models.forecast.offline import forecast
from forelight.models.forecast.scoring import LEAD_S, UNPREDICTABLE, Truth, count_bound, share_bound
from forelight.models.forecast.simulation import Population, simulate

BATCH = 200


def leads(receiver, period_s, lightpaths, seed):
    faults = dict.fromkeys(GRADUAL, 1.0)
    population = Population(faults, (receiver,), (period_s, period_s), healthy_readings=(40, 600), fault_s=(150, 2400))
    recording = simulate(population, lightpaths, (seed, len(receiver)))
    known = Truth.of(recording)
    leads_s = np.array(list(alarm_record(known, open_model(None), AlarmSettings()).leads_s.values()))
    ahead = int((leads_s >= LEAD_S).sum())
    return {
        "receiver": receiver,
        "period_s": period_s,
        "failures": len(leads_s),
        "confirmed_ahead": ahead / len(leads_s),
        "at_least": share_bound(ahead, len(leads_s)),
        "median_lead_s": float(np.median(leads_s)),
        "range_holds": known.coverage(forecast(recording)),
    }


def other_generators(seed):
    """Generators that share no code with the model's own."""
    leads_s = []
    for generator in GENERATORS.values():
        recording = generator.test(BATCH, seed)
        record = alarm_record(Truth.of(recording), open_model(None), AlarmSettings())
        leads_s += [lead_s for path, lead_s in record.leads_s.items() if recording.faults[path] != UNPREDICTABLE]
    yield {"lightpaths": "other generators", "n": len(leads_s), "confirmed": sum(each >= LEAD_S for each in leads_s)}
    levels_off = lasting(150, 900, lambda x, shape: np.minimum(x, 1) * (0.3 + 0.4 * shape))
    for name, swing_db in (("harmless falls", (0, 0)), ("the same, swinging", (0.2, 0.6))):
        faults = {"plateau": Fault(levels_off, swing_db, swing_s=(25, 250))}
        recording = replace(GENERATORS["fixed-shapes"], faults=faults).test(2 * BATCH, seed)
        record = alarm_record(Truth.of(recording), open_model(None), AlarmSettings())
        yield {"lightpaths": name, "n": 2 * BATCH, "confirmed": record.confirmed}


def false_alarms(fault, hours, seed):
    population = Population({fault: 1.0}, healthy_readings=(7200, 14_400) if fault == "healthy" else (60, 600))
    totals, lightpaths = np.zeros(4), 0
    while totals[0] < hours:
        known = Truth.of(simulate(population, BATCH, (seed, lightpaths)))
        totals += alarm_record(known, open_model(None), AlarmSettings())[1:]
        lightpaths += BATCH
    row = {"lightpaths": f"{lightpaths} {fault}", "hours": totals[0]}
    for name, count in zip(("warnings", "confirmed", "unfiltered"), totals[1:].astype(int).tolist(), strict=True):
        row |= {name: count, f"{name}_at_most": count_bound(count)}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=float, default=10_000, help="of healthy lightpaths, polled each second")
    parser.add_argument("--failures", type=int, default=700, help="for each kind of receiver")
    parser.add_argument("--seed", type=int, default=9101)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    cases = (("osnr", 1), ("counters", 1), ("osnr", 5), ("osnr", 15))
    print_rows([leads(*case, options.failures, options.seed) for case in cases], options.json)
    print_rows(other_generators(options.seed), options.json)
    sys.stdout.flush()
    hours = {"healthy": options.hours, "plateau": options.hours / 40}
    print_rows([false_alarms(fault, hours[fault], options.seed) for fault in hours], options.json)
    steps = {"2.5-12 dB": step_record(1000, options.seed), "5-12 dB, to the brink": brink_record(500, options.seed)}
    print_rows([{"sizes": name, **record} for name, record in steps.items()], options.json)


if __name__ == "__main__":
    main()
