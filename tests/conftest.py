import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Tests run side by side, so a thread pool for each would only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A worker's heap grows large, and Python's default would walk it too often.
gc.set_threshold(50_000, 10, 10)


@pytest.fixture(scope="session")
def reference():
    """The folder of published schemas, samples and measured data."""
    if "FORELIGHT_REFERENCE" not in os.environ:
        pytest.skip("FORELIGHT_REFERENCE is not set")
    return Path(os.environ["FORELIGHT_REFERENCE"]).resolve()


@pytest.fixture(scope="session")
def system_tool():
    """Finds a program on PATH. Where it is missing, CI fails and other machines skip."""

    def find(name):
        path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture(scope="session")
def forelight():
    """Runs the command as a user does, and checks its exit code."""

    def run(*arguments, code=0, env=None, cwd=None):
        command = [sys.executable, "-m", "forelight", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == code, result.stderr
        return result

    return run
