"""What docs/benchmarks.md says: each section's method, and the tables that it makes of its benchmarks' rows.

In a method, `{name[option]}` stands for that option's value in the benchmark's command.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple


class Table(NamedTuple):
    columns: list[str]
    sources: list[tuple[str, Callable]]
    """A benchmark's name, and what turns its rows into the table's."""


class Section(NamedTuple):
    title: str
    method: str
    tables: list[Table]

    @property
    def benchmarks(self):
        return list(dict.fromkeys(name for table in self.tables for name, _ in table.sources))


def having(rows, key):
    return [row for row in rows if key in row]


def one(rows, **wanted):
    (row,) = (row for row in rows if wanted.items() <= row.items())
    return row


def percent(share):
    return f"{100 * share:.1f}"


def told(*lines, **wanted):
    """Rows of text, filled in from the one row that has the wanted values."""
    return lambda rows: [[text.format_map(one(rows, **wanted)) for text in line] for line in lines]


def latency(rows, suffix=""):
    (dark,) = having(rows, "lit")
    names = {"embedded": "Forelight, embedded", "cluster": "Forelight with Kubernetes and Terraform"}
    for key, name in (names | {"stock": "Stock parts", "warm": "Warm script"}).items():
        if key in dark:
            yield name + suffix, dark[key]["runs"], dark["lit"][key]["p95_ms"], dark[key]["p95_ms"]


def packets(rows):
    for key, name in {"forelight": "Forelight", "bfd": "BFD alone", "ber-threshold": "BER threshold"}.items():
        own = [one(rows, met_by=key, fault=fault) for fault in ("drift", "drill")]
        igp = {"isis": "IS-IS", "ospf": "OSPF"}[own[0]["igp"]]
        yield f"{name}, {igp}", *(sum(row[key] for row in own) for key in ("times", "sent")), *(r["lost"] for r in own)


def set_up(rows):
    return [(f"`{row['profile']}`", row["controller_alone_s"], row["lit_s"], row["verified_s"]) for row in rows]


def polling(rows):
    for row in having(rows, "late_polls"):
        case = {
            "steady": f"{row['devices']} devices, {2 * row['lightpaths']:,} receivers",
            "edit": "The same, during edits",
            "hung": f"The same, {row['hung_devices']} devices hung",
        }[row["case"]]
        yield case, round(row["cores_used"], 2), row["rss_mb"], f"{row['late_polls']:,} of {row['polls_due']:,}"


def protocols(rows):
    names = {"netconf": "NETCONF", "subscribe": "gNMI stream"}
    for row in rows:
        made = percent(min(row["share_of_polls_made"], 1))
        yield names[row["way"]], round(row["cores_used"], 2), row["cpu_us_per_reading"], made


def other_protocols(rows):
    names = {
        "subscribe-json": "gNMI stream in JSON",
        "get": "gNMI Get",
        "subscribe-unbundled": "gNMI stream with three notifications for each optic",
    }
    return [(name, f"{one(rows, way=way)['cpu_ratio']:.1f} times NETCONF's CPU") for way, name in names.items()]


def history_cost(rows):
    row = one(rows, case="history")
    more = row["cores_with"] / row["cores_without"] - 1
    yield (
        f"The loop's CPU with and without history, {row['seconds']:.0f} s each",
        f"{row['cores_with']:.3f} and {row['cores_without']:.3f} cores ({more:+.0%})",
    )


def console_speed(rows):
    for key, name in {"first_view": "First view", "filter": "Filter", "year_chart": "A year's chart"}.items():
        yield name, round(rows[0][f"{key}_ms"]), round(rows[0][f"{key}_worst_ms"])


def forecast_errors(rows):
    for name in dict.fromkeys(row["set"] for row in rows):
        own = [one(rows, set=name, method=method) for method in ("Forelight", "boosted trends", "published forest")]
        yield f"`{name}`", *(round(row["mae_near_s"], 1) for row in own), round(own[0]["gain_near"], 1)


def forecast_alarms(rows):
    leads = [one(rows, receiver="osnr", period_s=period_s) for period_s in (1, 5, 15)]
    yield (
        f"Of {leads[0]['failures']:,} gradual failures, confirmed 30 s ahead at polls of 1, 5 and 15 s",
        ", ".join(f"{row['confirmed_ahead']:.1%}" for row in leads),
    )
    healthy, plateau = having(rows, "hours")
    cases = {
        f"{healthy['hours']:,.0f} healthy lightpath-hours": healthy,
        f"{plateau['lightpaths'].split()[0]} falls that level off": plateau,
    }
    for case, row in cases.items():
        yield f"False alarms in {case}", f"{row['warnings']} warnings, {row['confirmed']} confirmed"


def forecast_speed(rows):
    (row,) = having(rows, "published_ms")
    yield "CPU for one forecast", f"{row['ms']:.2f} ms (forest: {row['published_ms']:.1f} ms)"


def outlook_errors(rows):
    keys = ("median_error", "mean_error", "line_median_error", "range_holds", "level_flagged")
    for name in ("plain", "three weeks", "physical", "seasons"):
        yield f"`{name}`", *(one(rows, generator=name)[f"{key}_percent"] for key in keys)


def vibration_levels(rows):
    row = one(rows, part="accuracy")
    yield "Recordings given the right level", f"{row['accuracy']:.1%}"
    yield "False and missed red levels", f"{row['false_red_rate']:.1%} and {row['missed_red_rate']:.1%}"
    yield "Median time from digging to red", f"{one(rows, rates_hz='250 and more')['median_s']:.1f} s"
    yield from told(["Warnings in {fibre_hours} ordinary fibre-hours", "{warnings}"], part="background")(rows)
    shipped, trained = (one(rows, part="other", model=model)["accuracy"] for model in ("shipped", "trained on 400"))
    yield "Right levels on another generator", f"{shipped:.1%}; {trained:.1%} after training on it"


def vibration_weather(rows):
    groups = {
        "loud wind, galloping, trains and traffic": ("wind", "galloping", "train", "traffic"),
        "digging": ("drill", "hammer", "scraping", "drill_in_wind"),
    }
    for name, kinds in groups.items():
        count, warned, confirmed = (
            sum(one(rows, kind=kind)[key] for kind in kinds) for key in ("n", "warning", "confirmed")
        )
        yield f"{count:,} recordings of {name}", f"{warned / count:.1%} warned, {confirmed / count:.1%} confirmed"


def diagnoses(rows, case):
    (row,) = having(rows, "right_share")
    right, moves = round(row["right_share"] * row["faults"]), f"{row['moves_onto_the_fault']} of {row['moves']}"
    yield case, row["faults"], right, row["sure_and_wrong"], moves


def classified(data, ours, forest):
    shares = ours["accuracy"], forest["accuracy"], ours["coverage"], ours["sure_accuracy"]
    return [[data, ours["n"], *map(percent, shares)]]


def kddi(rows):
    return classified("KDDI", rows[0], one(rows, method="published forest"))


def pm1000(rows):
    return classified(
        "Polarimeter", *(one(rows, method=f"{by}, all folds") for by in ("forelight", "published forest"))
    )


def service_classes(rows):
    (ours,) = (row for row in having(rows, "coverage") if row["power_spread_db"] == 2)
    return classified("Service classes", ours, one(rows, power_spread_db=2, method="published forest"))


def replays(rows):
    return [(f"`replay`, {row['rows']:,} rows", row["cpu_s"], row["peak_mb"]) for row in rows]


def training(rows):
    (row,) = (row for row in rows if row["what"].startswith("train"))
    yield row["what"].replace("train", "`train forecast`"), row["ms"] / 1000, row["peak_mb"]


def widest(rows):
    calls = having(rows, "ratio")
    for row in sorted(calls, key=lambda row: -row["ratio"])[:3]:
        yield f"`{row['call']}`", 1000 * row["usual_s"], 1000 * row["tenfold_s"], round(row["ratio"], 1)


def start_up(rows):
    return [(f"`{row['starts']}`", round(row["wall_s"], 2)) for row in having(rows, "starts")]


FIGURES = ["What", "Result"]
TRAFFIC_LOST = "{traffic_lost_ms:,.0f} ms (reactive: {reactive_traffic_lost_ms:,.0f} ms)"

INTRODUCTION = """All optical devices are emulated. `make bench` measures everything and writes this page, and
`python benchmarks/run_all.py --only NAME` repeats one benchmark. Each script's `--help` gives its method in full.
Speeds are measured one at a time, while benchmarks that mostly wait or only measure accuracy run side by side."""

SECTIONS = [
    Section(
        "Restoration",
        """A move is timed from the reading that confirms an alarm until traffic is on the standby, without the
        selector's 10 ms and the time that light takes to settle. The stock parts are the published pipeline of
        Kubernetes, Terraform and ncclient (doi 10.1038/s41598-026-52186-3), and the warm script waits with its sessions
        open. The mass restoration cuts one link among 5,000 lightpaths with dark standbys, once. The soak injects a
        fault and drops a session every 6 s.""",
        [
            Table(
                ["Pipeline", "Moves", "Lit standby, p95 (ms)", "Dark standby, p95 (ms)"],
                [("latency", latency), ("latency-distant", partial(latency, suffix=", devices 200 ms away"))],
            ),
            Table(
                FIGURES,
                [
                    ("demo", told(["Traffic lost to the demo's drifting amplifier", TRAFFIC_LOST])),
                    ("mass-restoration", told(["Last of {services} cut services restored", "{last_restored_s:.1f} s"])),
                    (
                        "soak",
                        told(
                            [
                                "Growth over {minutes:g} minutes of faults",
                                "{rss_mb_growth:g} MB, {threads_growth:g} threads, {sockets_growth:g} sockets",
                            ]
                        ),
                    ),
                ],
            ),
        ],
    ),
    Section(
        "Routers",
        """Three real FRR routers with BFD carry 1,000 packets a second each way over emulated light, whose clock runs
        four times as fast. On each protocol Forelight meets {isis[faults]} faults in a row, amplifier drifts and drills
        in turn, and moves the link home between them. The baselines meet each fault once, with BFD alone or by
        shutting the link at half the FEC limit's BER.
        The drain lead is simulated, on failures of 2 to 20 minutes and optics that give a sample without OSNR every
        10 s.""",
        [
            Table(
                ["Protection", "Faults", "Packets sent", "Lost to drifts", "Lost to drills"],
                [("isis", packets), ("ospf", packets)],
            ),
            Table(
                FIGURES,
                [
                    (
                        "drain-lead",
                        told(
                            ["Links drained before they failed", "{drained_in_time} of {n}"],
                            ["Least and median lead", "{least_lead_s} s and {median_lead_s} s"],
                            fault="all",
                        ),
                    )
                ],
            ),
        ],
    ),
    Section(
        "Controllers",
        """A path of two hops is lit once for each timing profile, through Forelight's emulation of TransportPCE. The
        baseline is that controller's own time, which consists mostly of its timers. Forelight then verifies the signal,
        which the controller does not do.""",
        [
            Table(
                ["Profile", "Controller alone (s)", "Lit through Forelight (s)", "Verified (s)"],
                [("controller", set_up)],
            )
        ],
    ),
    Section(
        "Scale",
        """The whole loop polls and scores an emulated mesh over SSH every second, and a poll is late unless it is
        scored before the next is due. The edits remove one service from the config and add it again. The protocols are
        compared on {gnmi[receivers]} router optics that replay recorded samples every second, as the median of
        {gnmi[rounds]} turns of {gnmi[seconds]} s, and gNMI's other forms on {gnmi-others[receivers]}. The NETCONF
        clients take turns on one device with 40 receivers.""",
        [
            Table(
                ["Network", "CPU (cores)", "Peak memory (MB)", "Late polls"],
                [("scale", polling), ("scale-double", polling)],
            ),
            Table(["Protocol", "CPU (cores)", "CPU for a reading (µs)", "Polls made (%)"], [("gnmi", protocols)]),
            Table(
                FIGURES,
                [
                    (
                        "scale",
                        told(
                            ["Time until a removal takes effect", "{removed_s:.1f} s"],
                            ["Time until an addition takes effect", "{added_s:.1f} s"],
                            ["Other receivers' trends lost", "{trends_lost}"],
                            case="edit",
                        ),
                    ),
                    ("gnmi-others", other_protocols),
                    (
                        "netconf",
                        told(
                            [
                                "A poll's CPU, relative to ncclient and netconf-client",
                                "{cpu_ratio_vs_stock:.2f} and {cpu_ratio_vs_netconf_client:.2f}",
                            ],
                            release="18.0",
                            receivers=40,
                        ),
                    ),
                ],
            ),
        ],
    ),
    Section(
        "History",
        """A year of simulated readings is written to SQLite for {history[receivers]} receivers, and its size is
        extrapolated, without the latest readings that are kept in full. Memory is that of a loop with these receivers,
        after an outlook and a chart. The loop's CPU is measured on the 10,000 receivers of the [scale](#scale)
        benchmark, and leaves out the periodic binning.""",
        [
            Table(
                FIGURES,
                [
                    (
                        "history",
                        told(
                            ["A year of 10,000 receivers on disk, extrapolated", "{year_gb:.1f} GB"],
                            ["Reading one receiver's year, median", "{one_year_read_ms:.0f} ms"],
                            [
                                "Peak memory with {weeks} weeks and a year",
                                "{weeks_peak_mb:.0f} MB and {year_peak_mb:.0f} MB",
                            ],
                            ["Binning 10,000 receivers", "{binning_cores:.3f} cores"],
                        ),
                    ),
                    ("scale", history_cost),
                ],
            )
        ],
    ),
    Section(
        "Console",
        """Chromium opens the console {console[rounds]} times with an empty cache, on {console[services]} emulated
        services that are polled every second. The console's cost compares {console-cost[pairs]} pairs of moves, made
        with the console open and closed, among 300 services on the CORONET network.""",
        [
            Table(["Action", "Median (ms)", "Worst (ms)"], [("console", console_speed)]),
            Table(
                FIGURES,
                [
                    (
                        "console-cost",
                        told(
                            [
                                "A move's time, open relative to closed",
                                "{ratio:.2f} (95% interval {ratio_95_low:.2f} to {ratio_95_high:.2f})",
                            ]
                        ),
                    )
                ],
            ),
        ],
    ),
    Section(
        "Forecast",
        """Each method learns from the same simulated lightpaths and is scored on {forecast[scored]} others, with one
        seed for each generator; Forelight refines its shipped model. The errors are the mean absolute errors of the
        time to failure in the last two minutes. The baselines are the random forest of the published
        [pipeline](#restoration) and gradient boosting on trends. The alarms are those of the shipped model with
        default settings, on its own simulator.""",
        [
            Table(
                ["Generator", "Forelight (s)", "Boosting (s)", "Forest (s)", "Forest's error over Forelight's"],
                [("forecast", forecast_errors)],
            ),
            Table(FIGURES, [("forecast-alarms", forecast_alarms), ("forecast-speed", forecast_speed)]),
        ],
    ),
    Section(
        "Outlook",
        """Each generator simulates {outlook[lightpaths]} lightpaths, of which half are level and half run out of
        margin. The error is that of the days left, and the baseline is a straight line through the readings. The method
        was developed on `plain` and `three weeks`, and revised after `physical`, so only `seasons` is an
        independent test.""",
        [
            Table(
                [
                    "Generator",
                    "Median error (%)",
                    "Mean error (%)",
                    "Line's median error (%)",
                    "Within the 90% range (%)",
                    "Level paths given an end (%)",
                ],
                [("outlook", outlook_errors)],
            ),
            Table(
                FIGURES,
                [
                    (
                        "outlook-speed",
                        told(["CPU for the outlook of {receivers:,} receivers, from disk", "{cpu_s:.1f} s"]),
                    )
                ],
            ),
        ],
    ),
    Section(
        "Vibration",
        """All recordings are simulated, so nothing here measures real digging. The shipped model rates
        {vibration[recordings]} noisy recordings of fibres that it has not seen. The loud recordings come from a
        generator that it was not trained on, though other seeds of it guided the design.""",
        [
            Table(
                FIGURES,
                [
                    ("vibration", vibration_levels),
                    ("vibration-weather", vibration_weather),
                    (
                        "vibration-speed",
                        told(
                            [
                                "Receiving and scoring 200 fibres",
                                "{listening_core_share:.2f} and {scoring_core_share:.2f} cores",
                            ],
                            fibres=200,
                        ),
                    ),
                    (
                        "vibration-lstm",
                        told(
                            ["Right levels by the published LSTM", "{accuracy:.1%}"], model="lstm, fine-tuned, seed 0"
                        ),
                    ),
                ],
            )
        ],
    ),
    Section(
        "Diagnosis",
        """Each trial puts one random fault on GNPy's Sweden network, which the model was not trained on, and runs the
        whole loop. It is right if it makes one incident with the true cause and place. The same emulator made the
        training examples, so expect more unsure answers on real equipment.""",
        [
            Table(
                ["Other channels", "Faults", "Right", "Sure but wrong", "Moves onto the fault"],
                [
                    ("diagnosis", partial(diagnoses, case="None")),
                    ("diagnosis-others", partial(diagnoses, case="Coming and going")),
                ],
            )
        ],
    ),
    Section(
        "Classifier",
        """The KDDI data are faults measured in an IP core (Kawasaki, Mouri and Suzuki, tabulated by team naist-lsm),
        with one week for training and one for scoring. The polarimeter windows were measured by dassd-adapt and are
        scored in five folds; features were developed on them, so they are no independent test. The service classes are
        simulated, and the baseline is a random forest with its default settings.""",
        [
            Table(
                ["Data", "Cases", "Right (%)", "Forest right (%)", "Sure (%)", "Right when sure (%)"],
                [("classifier-kddi", kddi), ("classifier-pm1000", pm1000), ("classifier-study", service_classes)],
            ),
            Table(
                FIGURES,
                [
                    (
                        "classifier-speed",
                        told(
                            ["CPU to classify one row", "{forelight_ms:.2f} ms (scikit-learn: {library_ms:.1f} ms)"],
                            job="classify one row",
                        ),
                    )
                ],
            ),
        ],
    ),
    Section(
        "Files",
        """The large files hold simulated readings. The width benchmark calls every command and API route, except the
        demos and the event stream, on a usual input and on ten times that. Its table shows the three calls whose CPU
        time grew most, without start-up. Start-up is the median of five whole runs on a small input.""",
        [
            Table(["Command", "CPU (s)", "Peak memory (MB)"], [("replay", replays), ("forecast-speed", training)]),
            Table(["Call", "Usual (ms)", "Tenfold (ms)", "Ratio"], [("width", widest)]),
            Table(["Command", "Start-up (s)"], [("width", start_up)]),
        ],
    ),
]
