"""The benchmarks of `make bench`, at sizes with which all of them take about an hour on two cores."""

import os
from importlib.util import find_spec
from typing import Literal, NamedTuple


class Benchmark(NamedTuple):
    kind: Literal["timed", "waiting", "computing"]
    """A timed one runs alone. A waiting one follows a real clock, and a computing one only measures accuracy."""
    expected_s: float
    words: str
    """A script in this folder, or `forelight`, with its options."""
    quick: str = ""
    """Options that make it tiny."""
    needs: Literal["", "reference", "torch"] = ""

    @property
    def deadline_s(self):
        # Those that compute get only the time that the waiting ones leave.
        return (12 if self.kind == "computing" else 2) * self.expected_s + 60

    def command(self, is_quick=False):
        """As a person would type it."""
        words = f"{self.words} {self.quick * is_quick}".strip()
        return words if words.startswith("forelight ") else f"python benchmarks/{words}"

    def arguments(self, is_quick=False):
        """For the Python interpreter."""
        program, *words = self.command(is_quick).split()
        return [*(["-m", program] if program == "forelight" else []), *words, "--json"]

    def obstacle(self):
        if self.needs == "reference" and "FORELIGHT_REFERENCE" not in os.environ:
            return "it needs the measured data in the folder that FORELIGHT_REFERENCE names"
        if self.needs == "torch" and not find_spec("torch"):
            return "it needs torch"
        return None


TINY_MESH = "--devices 30 --lightpaths 100 --seconds 3"
TINY_GNMI = "--receivers 100 --seconds 3 --rounds 1"
BENCHMARKS = {
    "width": Benchmark("timed", 310, "width.py", "--scale 0.1"),
    "scale": Benchmark("timed", 290, "scale.py --history --edit --hung 0.1", TINY_MESH),
    "scale-double": Benchmark("timed", 100, "scale.py --devices 500 --lightpaths 10000", TINY_MESH),
    "gnmi": Benchmark(
        "timed", 290, "gnmi_scale.py --receivers 10000 --seconds 20 --rounds 3 --ways subscribe", TINY_GNMI
    ),
    "gnmi-others": Benchmark(
        "timed",
        130,
        "gnmi_scale.py --receivers 1000 --seconds 8 --ways subscribe-json get subscribe-unbundled",
        TINY_GNMI,
    ),
    "netconf": Benchmark("timed", 20, "netconf.py", "--rounds 2"),
    "latency": Benchmark("timed", 200, "latency.py --runs 20 --stock-runs 3", "--runs 1 --stock-runs 1"),
    "latency-distant": Benchmark(
        "timed", 170, "latency.py --delay-ms 200 --only embedded --only warm --runs 5", "--runs 1"
    ),
    "mass-restoration": Benchmark("timed", 100, "mass_restoration.py --national --runs 1"),
    "history": Benchmark("timed", 50, "history.py --receivers 40", "--receivers 4"),
    "console": Benchmark("timed", 90, "console.py speed --services 5000 --rounds 5", "--services 100 --rounds 1"),
    "console-cost": Benchmark("timed", 80, "console.py cost --pairs 8", "--network sweden --services 10 --pairs 2"),
    "outlook-speed": Benchmark("timed", 60, "outlook_speed.py", "--receivers 200"),
    "forecast-speed": Benchmark("timed", 40, "forecast_speed.py --rows 200000", "--rows 20000"),
    "vibration-speed": Benchmark("timed", 10, "vibration_levels.py live"),
    "classifier-speed": Benchmark("timed", 10, "classifier.py speed"),
    "replay": Benchmark("timed", 25, "large_replay.py --only national", "--rows 100000"),
    "isis": Benchmark("waiting", 1150, "forelight demo-routers --igp isis --faults 20", "--faults 2"),
    "ospf": Benchmark("waiting", 1150, "forelight demo-routers --igp ospf --faults 20", "--faults 2"),
    "controller": Benchmark("waiting", 350, "controller.py --runs 1", "--profile lab"),
    "soak": Benchmark("waiting", 370, "soak.py --minutes 6", "--minutes 0.6"),
    "demo": Benchmark("waiting", 40, "forelight demo"),
    "forecast": Benchmark(
        "computing", 350, "forecast_accuracy.py --share 0.5 --scored 150 --seeds 1", "--share 0.1 --scored 20"
    ),
    "forecast-alarms": Benchmark("computing", 70, "forecast_alarms.py --hours 2000", "--hours 1 --failures 20"),
    "outlook": Benchmark("computing", 25, "outlook_accuracy.py --lightpaths 2000", "--lightpaths 60"),
    "drain-lead": Benchmark("computing", 80, "drain_lead.py --faults 100", "--faults 5"),
    "vibration": Benchmark(
        "computing",
        80,
        "vibration_levels.py accuracy other delay background --recordings 2000 --hours 10",
        "--recordings 40 --hours 1",
    ),
    "vibration-weather": Benchmark("computing", 35, "vibration_weather.py --recordings 200", "--recordings 5"),
    "vibration-lstm": Benchmark("computing", 1800, "vibration_levels.py lstm", "--recordings 100", "torch"),
    "diagnosis": Benchmark("computing", 70, "diagnosis.py --faults 48", "--faults 2"),
    "diagnosis-others": Benchmark("computing", 50, "diagnosis.py --faults 30 --seed 842100 --others", "--faults 2"),
    "classifier-kddi": Benchmark("computing", 10, "classifier.py kddi", needs="reference"),
    "classifier-pm1000": Benchmark("computing", 40, "classifier.py pm1000", needs="reference"),
    "classifier-study": Benchmark("computing", 20, "classifier.py study"),
}
