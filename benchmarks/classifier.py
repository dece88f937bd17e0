"""Accuracy and speed of the classifier workflow, beside the published methods with their libraries' defaults.

kddi    Faults measured in an IP core by KDDI (Kawasaki, Mouri and Suzuki), as tabulated by team naist-lsm. The model is
        chosen on the training week alone, and scored on the events of the evaluation week.
pm1000  Polarimeter windows measured by dassd-adapt. Five folds keep recordings whole, and the whole workflow runs again
        inside each. Forelight uses the light source as a feature, and the forest does not. Its ratio features, its
        extra-trees settings and the way of dealing folds were developed on this table, so it is no independent test.
study   Four simulated service classes, after "A QoS Classifier Based on Machine Learning for Next-Generation Optical
        Communication", whose data is not published. The simulation's powers and errors set these figures. The page of
        benchmarks shows the generator's default, a spread of 2 dB in received power.
speed   A forest of 100 trees against scikit-learn's, and the table reader against pandas, in turns on one core.

`kddi` and `pm1000` read their data from the folder that FORELIGHT_REFERENCE names.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from forelight.cli.output import print_rows
from forelight.models.classifier import service_classes
from forelight.models.classifier.baselines import published_estimator, score_baselines
from forelight.models.classifier.evaluation import score
from forelight.models.classifier.examples import as_rows, to_examples
from forelight.models.classifier.folds import assign_folds
from forelight.models.classifier.loading import load_for_training
from forelight.models.classifier.training import prepare, train
from forelight.tables import Column, read_table


def measured(name):
    return [Path(os.environ["FORELIGHT_REFERENCE"]) / "data" / name]


def kddi(options):
    known, asked = (load_for_training(measured(f"kddi/{week}.csv.xz"), "label") for week in ("train", "evaluation"))
    model = train(known, "label", normal="normal", seed=options.seed).classifier
    yield {"method": model.method, **score(model, asked)[0].summary()}
    events = (to_examples(as_rows(week, model.question), "normal", normal_rows=1) for week in (known, asked))
    yield from score_baselines(*events, [options.seed])


def pm1000(options):
    """Nested: the whole workflow, with its choice of features and method, runs inside each fold."""
    group = ["source", "event", "date", "replicate"]
    frame = load_for_training(measured("pm1000/features_windowed.csv.xz"), "event", group)
    _, examples, _ = prepare(frame, "event", group=group)
    splits = GroupKFold(5).split(frame, groups=examples.groups)
    tests = [assign_folds(examples, options.seed) == fold for fold in range(5)]
    if options.unbalanced:
        tests = [np.isin(np.arange(len(frame)), test) for _, test in splits]
    right, sure, plain = [], [], 0
    for test in tests:
        model = train(frame[~test], "event", group=group, seed=options.seed).classifier
        scores, _ = score(model, frame[test])
        right.extend(scores.predicted == scores.truth)
        sure.extend(scores.answers.sure)
        (forest,) = score_baselines(examples.only(~test), examples.only(test), [options.seed], ["forest"])
        plain += forest["accuracy"] * test.mean()
        yield {"method": model.method, **scores.summary()}
    yield {"method": "published forest, all folds", "n": len(frame), "accuracy": plain}
    yield {
        "method": "forelight, all folds",
        "n": len(frame),
        "accuracy": np.mean(right),
        "sure_accuracy": np.mean(right, where=sure),
        "coverage": np.mean(sure),
    }


def study(options):
    """Four service classes, 1,200 rows to learn from and 600 to judge by, at three spreads of received power."""
    for spread_db in (1, 2, 4):
        signals = service_classes.generate(1800, options.seed, (-17 - spread_db / 2, -17 + spread_db / 2))
        place = signals.groupby("class").cumcount()
        known, asked = signals[place < 300], signals[place >= 300]
        model = train(known, "class", seed=options.seed).classifier
        parts = (as_rows(part, model.question) for part in (known, asked))
        rows = score_baselines(*parts, [options.seed], ["tree", "forest"])
        rows.append({"method": model.method, **score(model, asked)[0].summary()})
        yield from ({"data": "simulated", "power_spread_db": spread_db, **row} for row in rows)


def speed(options):
    signals = service_classes.generate(1200, options.seed)
    model = train(signals, "class", methods=["forest"]).classifier
    forest = published_estimator("forest", 0).fit(signals.drop(columns="class").to_numpy(), signals["class"])
    asked = service_classes.generate(100_000, options.seed + 1).drop(columns="class")
    row, values = asked[:1].to_dict("records"), asked.to_numpy()
    yield race("classify one row", lambda: model.classify(row), lambda: forest.predict_proba(values[:1]), 200)
    yield race("classify 100,000 rows", lambda: model.answer(asked), lambda: forest.predict_proba(values), 10)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for copies in (1, 10):
            header, _, body = asked.round(8).to_csv(index=False).partition("\n")
            path.write_text(f"{header}\n{body * copies}")
            columns = [Column(name) for name in asked]
            name = f"read {copies * len(asked):,} rows"
            yield race(name, lambda columns=columns: read_table(path, columns), lambda: pd.read_csv(path), 3)


def race(job, ours, peer, repeats):
    """Medians, with the two taking turns."""

    def cpu_ms(work):
        started_s = time.process_time()
        work()
        return 1000 * (time.process_time() - started_s)

    with threadpool_limits(1):
        ours_ms, peer_ms = np.median([(cpu_ms(ours), cpu_ms(peer)) for _ in range(repeats)], axis=0).tolist()
    return {"job": job, "forelight_ms": ours_ms, "library_ms": peer_ms}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kddi, pm1000, study, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unbalanced", action="store_true", help="pm1000: deal recordings without regard to class")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    print_rows(parts[arguments.part](arguments), arguments.json)
