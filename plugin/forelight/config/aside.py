"""Reads the config in a process of its own. In the loop's, a large one would hold up every poll for over a second."""

import pickle
import subprocess
import sys
from pathlib import Path

from forelight.config import Config, load_config
from forelight.errors import InputError
from forelight.schema import printable


def load_config_aside(path: Path) -> Config:
    """Not by `multiprocessing`, which would run the host's main script again."""
    try:
        reader = subprocess.run([sys.executable, "-P", "-m", __name__, path], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(f"cannot read {path}: {printable(error)}") from None
    outcome: Config | str = pickle.loads(reader.stdout)
    if isinstance(outcome, str):
        raise InputError(outcome)
    return outcome


if __name__ == "__main__":
    try:
        pickle.dump(load_config(Path(sys.argv[1])), sys.stdout.buffer)
    except InputError as refusal:
        pickle.dump(str(refusal), sys.stdout.buffer)
