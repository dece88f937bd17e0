"""An alarm's history, forecast and reasons, drawn in the terminal or as a picture."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from forelight.alarms.evidence import Evidence, Explanation, duration_text
from forelight.telemetry.recording import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAR_WIDTH = 24


def draw_text(evidence: Evidence, explanation: Explanation, width: int = 64, height: int = 12) -> str:
    lines = [explanation.sentence, "", *_chart(evidence, width, height)]
    if explanation.contributions:
        lines += ["", "What brings the failure nearer (-) or puts it off (+), as SHAP values of log time:"]
        largest = max(map(abs, explanation.contributions.values())) or 1
        for cause, value in explanation.contributions.items():
            bar = ("█" if value < 0 else "░") * round(abs(value) / largest * _BAR_WIDTH)
            lines.append(f"  {cause:<16}{value:+6.2f} {bar}".rstrip())
    return "\n".join(lines)


def draw_figure(evidence: Evidence, explanation: Explanation) -> "Figure":
    import textwrap

    from matplotlib.figure import Figure

    from forelight.reports import COLOURS

    figure = Figure(figsize=(10, 4), layout="constrained")
    past, causes = figure.subplots(1, 2, width_ratios=(2, 1))
    figure.suptitle(textwrap.fill(f"{evidence.subject}: {explanation.sentence}", 120), fontsize=10, parse_math=False)
    _draw_past(past, evidence, COLOURS)
    values = dict(reversed(explanation.contributions.items()))
    causes.barh(list(values), list(values.values()), color=[COLOURS[3 if each < 0 else 2] for each in values.values()])
    causes.set_xlabel("SHAP value of log time (negative is sooner)", fontsize=9)
    causes.set_visible(bool(values))
    for axes in (past, causes):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def save_figure(evidence: Evidence, explanation: Explanation, path: Path) -> None:
    from forelight.reports.figures import write_figure

    write_figure(draw_figure(evidence, explanation), path)


def _series(evidence: Evidence) -> Floats:
    """Rows of time from the alarm, margin and laser current."""
    return np.asarray((np.array(evidence.history, float).reshape(-1, 3) - [evidence.time_s, 0, 0]).T)


def _draw_past(axes: "Axes", evidence: Evidence, colours: tuple[str, ...]) -> None:
    time_s, margin_db, current_ma = _series(evidence)
    axes.plot(time_s, margin_db, color=colours[0], label="margin")
    axes.axhline(0, color=colours[3], linewidth=1, label=f"limit ({evidence.limit_db:g} dB OSNR)")
    if evidence.usual_margin_db is not None:
        axes.axhline(evidence.usual_margin_db, color=colours[7], linestyle=":", linewidth=1, label="usual")
    if evidence.ttf_s and evidence.margin_db is not None:
        ends_s = [evidence.ttf_low_s or 0, evidence.ttf_high_s or 2 * evidence.ttf_s]
        label = "90% range" if evidence.ttf_high_s else "90% range (no late end)"
        axes.fill([0, *ends_s], [evidence.margin_db, 0, 0], color=colours[1], alpha=0.3, label=label)
        axes.plot([0, evidence.ttf_s], [evidence.margin_db, 0], "--", color=colours[1], label="forecast")
    axes.set(xlabel="seconds from the alarm", ylabel="margin (dB)")
    axes.legend(frameon=False, fontsize=8, loc="lower left")
    if np.isfinite(current_ma).any():
        laser = axes.twinx()
        laser.plot(time_s, current_ma, color=colours[4], linewidth=0.8)
        laser.set_ylabel("laser current (mA)", color=colours[4])


def _chart(evidence: Evidence, width: int, height: int) -> list[str]:
    time_s, margin_db, _ = _series(evidence)
    lit = np.isfinite(margin_db)
    if not lit.any():
        return []
    ahead_s = evidence.ttf_s or 0
    start_s, end_s = min(time_s[0], -1), min(evidence.ttf_high_s or 1.5 * ahead_s, 2 * ahead_s)
    top_db, bottom_db = max(margin_db[lit].max(), 1), min(margin_db[lit].min(), 0)
    grid = np.full((height, width), " ")

    def mark(times_s: Floats, levels_db: Floats | float, symbol: str) -> None:
        rows = np.rint((top_db - np.asarray(levels_db)) / (top_db - bottom_db) * (height - 1)).astype(int)
        grid[rows.clip(0, height - 1), np.rint((times_s - start_s) / (end_s - start_s) * (width - 1)).astype(int)] = (
            symbol
        )

    mark(np.linspace(start_s, end_s, width), 0, "─")
    if ahead_s:
        mark(np.linspace(min(evidence.ttf_low_s or 0, end_s), end_s, width), 0, "═")
        mark(np.linspace(0, ahead_s, width), np.linspace(evidence.margin_db or 0, 0, width), "·")
    mark(np.minimum(time_s[lit], 0), margin_db[lit], "•")
    mark(np.minimum(time_s[~lit], 0), bottom_db, "x")
    labels = {0: f"{top_db:.1f} dB", round(top_db / (top_db - bottom_db) * (height - 1)): "limit"}
    left, right = f"-{duration_text(-start_s)}", f"+{duration_text(end_s)}" if end_s else "alarm"
    return [
        *(f"{labels.get(row, ''):>8} │{''.join(cells)}".rstrip() for row, cells in enumerate(grid)),
        f"{'':10}{left}{right:>{width - len(left)}}",
        f"{'':10}• margin   x no light   · forecast   ═ 90% range",
    ]
