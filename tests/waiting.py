"""Waiting for what another thread or process does, for as long as a slow machine needs."""

import time


def eventually(check, within_s=60):
    """Returns what `check` does, once that is true."""
    deadline_s = time.monotonic() + within_s
    while not (result := check()):
        assert time.monotonic() < deadline_s, "it did not come to pass"
        time.sleep(0.02)
    return result
