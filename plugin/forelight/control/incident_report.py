"""One incident on one page."""

import math
from typing import TYPE_CHECKING

from forelight.clock import clock_text

if TYPE_CHECKING:
    from forelight.control.stories import Story
    from forelight.reports import Report

ROWS_SHOWN = 20


def incident_report(story: "Story") -> "Report":
    from forelight.reports import Report, new_figure

    incident, timeline = story["incident"], story["timeline"]
    tolls = sorted(story["tolls"], key=lambda toll: -toll["down_s"])
    cause = incident.cause.capitalize() if incident.cause != "unsure" else "A fault of unknown cause"
    report = Report(
        f"{cause} at {incident.place}" if incident.place else cause,
        f"{incident.name}, from {clock_text(incident.opened_s).strip()}. Dates are in UTC.",
    )
    report.headline(
        {
            "State": incident.state,
            "Services": len(tolls),
            "Down, all together": _duration(sum(toll["down_s"] for toll in tolls)),
            "Without Forelight (estimate)": _duration(sum(toll["estimated_s"] for toll in tolls)),
        }
    )
    where = (
        f"It lies on {', '.join(incident.spans)}." if incident.sure else f"It may lie on {', '.join(incident.spans)}."
    )
    report.section("Place", f"The evidence: {incident.reason}. {where if incident.spans else ''}")
    if margins_db := {name: points for name, points in story["margins_db"].items() if points}:
        figure, axes = new_figure(height_in=2.6)
        for name, points in margins_db.items():
            minutes = [(time_s - incident.opened_s) / 60 for time_s, _ in points]
            axes.plot(minutes, [math.nan if db is None else db for _, db in points], ".-", markersize=2, label=name)
        axes.axhline(0, color="#d55e00", linewidth=1)
        axes.axvline(0, color="#555555", linewidth=1, linestyle=":")
        axes.set(xlabel="minutes from the first alarm", ylabel="margin (dB)")
        axes.legend(fontsize=8, frameon=False)
        report.figure(figure, "A line ends where its receiver had no light, or went out of use.")
    report.section(
        "Who was down",
        "The estimate takes each service to stay on its path until the incident's end. It is no measurement.",
    )
    rows = (
        {
            "service": toll["service"],
            "down": _duration(toll["down_s"]),
            "without Forelight (estimate)": _duration(toll["estimated_s"]),
            "basis": toll["basis"],
        }
        for toll in tolls[:ROWS_SHOWN]
    )
    report.table(rows, _left_out(len(tolls)))
    report.section("Timeline")
    shown = timeline if len(timeline) <= ROWS_SHOWN else [*timeline[: ROWS_SHOWN - 5], *timeline[-5:]]
    report.table(({**moment, "time": clock_text(moment["time"])} for moment in shown), _left_out(len(timeline)))
    return report


def _left_out(rows: int) -> str:
    return f"{rows - ROWS_SHOWN} more are left out. `forelight incidents NAME` prints all." if rows > ROWS_SHOWN else ""


def _duration(seconds: float) -> str:
    units = (("days", 86_400), ("h", 3600), ("min", 60))
    return next(
        (f"{seconds / size_s:.1f} {unit}" for unit, size_s in units if seconds >= 2 * size_s), f"{seconds:.1f} s"
    )
