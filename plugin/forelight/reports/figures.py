"""Figures in one style. matplotlib loads only when the first is made."""

from pathlib import Path
from typing import TYPE_CHECKING

from forelight.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7a6a00", "#555555")
"""Told apart with any kind of colour blindness."""


def new_figure(width_in: float = 7.5, height_in: float = 3.6) -> "tuple[Figure, Axes]":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width_in, height_in), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#9aa5b1")
    axes.tick_params(color="#9aa5b1", labelsize=9)
    axes.grid(color="#e8ecf0")
    axes.set_axisbelow(True)
    return figure, axes


def write_figure(figure: "Figure", path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"{path} must end in .png or .svg")
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
