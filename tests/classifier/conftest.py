import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def fault_log():
    """Makes a log in which a cut takes 20 dB from one place, and a hot amplifier adds 8 degrees at one."""

    def make(events=40, places="abc", faulty="abc", seed=0):
        random = np.random.default_rng(seed)
        columns = [f"{family}:{place}" for family in ("power", "heat") for place in places]
        rows = []
        for event in range(events):
            level = dict(zip(columns, random.normal(0, 30, len(columns)), strict=True))
            label, family, change = [("cut", "power", -20), ("hot", "heat", 8)][event % 2]
            hit = f"{family}:{random.choice(list(faulty))}"
            for state in ("ok", "ok", "ok", label, label):
                values = {name: value + random.normal(0, 0.3) for name, value in level.items()}
                values[hit] += change * (state != "ok")
                rows.append({"time": 60.0 * len(rows), "state": state, **values})
        return pd.DataFrame(rows)

    return make
