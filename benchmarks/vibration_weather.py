"""Alarms on loud wind and traffic, and on digging, from a generator that the shipped model is not trained on.

The recordings have 250 to 1,000 samples a second. Other seeds of this generator guided the model's design. Some of its
trains and lorries reach full strength within a second, and those are the hardest to tell from a bucket that scrapes.

To measure another version on the same recordings, put its `plugin` folder on PYTHONPATH.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from forelight.cli.output import print_rows
from vibration.weather import DIGGING, HARMLESS, tally


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recordings", type=int, default=400, help="of each kind")
    parser.add_argument("--seed", type=int, default=9103)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    count = options.recordings
    rows = ({"kind": kind, "n": count, **tally(kind, count, options.seed)} for kind in (*HARMLESS, *DIGGING))
    print_rows(rows, options.json)


if __name__ == "__main__":
    main()
