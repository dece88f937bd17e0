"""Faults on emulated rings, as the diagnosis sees them. `python -m` this module to rebuild the shipped model."""

import math
import random
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from forelight.clock import VirtualClock
from forelight.config.plant import load_plant
from forelight.diagnosis.findings import SHIPPED
from forelight.diagnosis.symptoms import Examiner
from forelight.emulator import faults
from forelight.emulator.lab import Lab
from forelight.models.classifier.training import train
from forelight.netconf.fleet import Fleet
from forelight.network.gnpy_network import import_network
from forelight.network.inventory import receiver
from forelight.network.lightpath import Lightpath
from forelight.network.plant import Plant
from forelight.network.ring import ring_network
from forelight.telemetry.netconf_source import NetconfSource
from forelight.telemetry.reading import Reading

CAUSES = ("laser", "amplifier", "nonlinear", "filter", "span-loss", "cut")
POLL_S = 15.0
NETWORKS = 90
FAULTS_PER_NETWORK = 42


def draw_fault(chance: random.Random, cause: str, plant: Plant, path: Lightpath, over_s: float) -> tuple[Any, str]:
    """A fault on `path` that ends in its failure, and its true place. An unknown cause shows in no power reading."""
    link = plant.topology.links[chance.choice(path.route)]
    span = chance.choice(link.spans).name
    line: dict[str, Any] = {"place": span, "towards": chance.choice([None, link.a, link.z])}
    if cause == "laser":
        port = chance.choice(path.ports).subject
        return faults.LaserAgeing(port=port, over_s=over_s / 2, current_rise=chance.uniform(0.2, 0.8)), port
    if cause == "filter":
        site = chance.choice([link.a, link.z])
        return faults.FilterDrift(site=site, link=link.name, over_s=over_s), plant.roadm_at[site].name
    if cause == "cut":
        return faults.FibreCut(**line), span
    if cause == "nonlinear":
        return faults.NonlinearInterference(**line, db=30, over_s=over_s), span
    ramp = {"amplifier": faults.AmplifierDrift, "span-loss": faults.SpanLoss}.get(cause, faults.HiddenLoss)
    return ramp(**line, db=26, over_s=over_s), span


def set_load_of_others(lab: Lab, link: str, channels: int, sites: Iterable[str] = ()) -> None:
    """Channels that Forelight knows nothing of: both ways, or only from `sites`."""
    ends = lab.topology.links[link]
    for fibre in (lab.fibres[link, site] for site in sites or (ends.a, ends.z)):
        own = [channel for channel in fibre.channels if not isinstance(channel, partial)]
        fibre.channels = dict.fromkeys(own + [partial(lambda: None) for _ in range(channels)])
        fibre.load_changed()


def examples(seed: int = 0) -> pd.DataFrame:
    return pd.DataFrame([row for network in range(NETWORKS) for row in _examples_of(seed * NETWORKS + network)])


def _examples_of(seed: int) -> Iterator[dict[str, Any]]:
    chance, clock = random.Random(seed), VirtualClock()
    short_spans = chance.randint(3, 6), chance.randint(1, 3), chance.uniform(45, 95)
    long_spans = 3, chance.randint(1, 2), chance.uniform(100, 130)
    topology = import_network(ring_network(*(short_spans if seed % 3 else long_spans)))
    release = chance.choice(["18.0", "7.1", "mixed"])
    lab = Lab(topology, chance.randint(1, 6), clock=clock, seed=seed, release=release)
    plant = load_plant(lab.config(), topology)
    services = plant.services.values()
    paths = [plant.found_lightpath(service, service, 0) for service in services]
    modes = {receiver(end.device, end.ports[0]): plant.modes[str(one.mode)] for one in services for end in one.ends}
    source = NetconfSource(Fleet(plant.devices.values(), lab.connect, clock, 1), clock, modes)
    latest: dict[str, Reading] = {}
    examiner = Examiner(plant, latest, lambda device: False)

    def poll(after_s: float) -> None:
        clock.advance_to(clock.now_s() + after_s)
        latest.update((reading.subject, reading) for device in plant.devices for reading in source.read(device))

    def learn_normal(polls: int) -> None:
        for _ in range(polls):
            poll(POLL_S)
            examiner.remember(paths)
            examiner.line.remember(lambda link, since_s: False)

    def over(link: str) -> list[Lightpath]:
        return [path for path in paths if link in path.route]

    learn_normal(5)
    for number in range(FAULTS_PER_NETWORK):
        cause, path = (*CAUSES, "unknown")[number % 7], chance.choice(paths)
        fault, _ = draw_fault(chance, cause, plant, path, over_s=300)
        lab.inject(fault)
        age_s = 20 + 270 * chance.random() ** 1.5  # Most faults are diagnosed early.
        steps = math.ceil(age_s / POLL_S)
        for _ in range(steps):
            poll(age_s / steps)
            examiner.line.remember(lambda link, since_s: examiner.is_harmed(over(link), since_s))
        poll(1)
        features = examiner.symptoms(path).features()
        # A loss that leaves no light is what a cut is.
        cause = "cut" if cause == "span-loss" and features["span_dark"] else cause
        yield {"network": f"ring-{seed}", "cause": cause, **features}
        lab.repair(fault)
        learn_normal(2)
        if seed % 2:
            set_load_of_others(lab, chance.choice(list(topology.links)), chance.randint(0, 20))
            learn_normal(2)
        learn_normal(2)


if __name__ == "__main__":
    table = examples()
    training = train(table, "cause", group=["network"], keep=list(table.columns[2:]), methods=["boosting"])
    training.classifier.save(SHIPPED)
    print(training.comparison())
