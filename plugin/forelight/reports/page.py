"""A report: blocks in the order they were added, rendered as one page that fetches nothing."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forelight.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report:
    """All text is shown as text, whoever wrote it."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title = title
        self._subtitle = subtitle
        self._blocks: list[dict[str, Any]] = []

    def headline(self, figures: Mapping[str, object]) -> None:
        """A row of large figures, each with its name."""
        self._add("headline", figures={name: _cell(value) for name, value in figures.items()})

    def section(self, heading: str, *paragraphs: str) -> None:
        self._add("section", heading=heading)
        self.text(*paragraphs)

    def text(self, *paragraphs: str) -> None:
        self._add("text", paragraphs=paragraphs)

    def bullets(self, lines: Iterable[str]) -> None:
        self._add("bullets", lines=list(lines))

    def table(self, rows: Iterable[Mapping[str, Any]], caption: str = "", highlight: int | None = None) -> None:
        """Rows whose keys are the columns. `highlight` is the position of a row to stress."""
        rows = list(rows)
        names = list(dict.fromkeys(key for row in rows for key in row))
        self._add(
            "table",
            names=names,
            numeric=[any(_is_number(row.get(name)) for row in rows) for name in names],
            rows=[[_cell(row.get(name)) for name in names] for row in rows],
            caption=caption,
            highlight=highlight,
        )

    def figure(self, figure: "Figure", caption: str = "") -> None:
        from matplotlib import rc_context
        from matplotlib.text import Text

        for text in figure.findobj(Text):
            if "\\mathdefault" not in text.get_text() and "$" in text.get_text():
                text.set_parse_math(False)
        drawing = io.BytesIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "forelight"}), warnings.catch_warnings():
            # The browser draws the letters, so glyphs that matplotlib's font lacks do no harm.
            warnings.simplefilter("ignore", UserWarning)
            figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
        self._add("figure", svg=base64.b64encode(drawing.getvalue()).decode(), caption=caption)

    def html(self) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        loader = PackageLoader("forelight.reports", ".")
        pages = Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=StrictUndefined)
        return pages.get_template("page.html").render(title=self._title, subtitle=self._subtitle, blocks=self._blocks)

    def write(self, path: Path) -> None:
        try:
            path.write_text(self.html(), encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write the report {path}: {error.strerror}") from None

    def _add(self, kind: str, **content: object) -> None:
        self._blocks.append({"kind": kind, **content})


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _cell(value: Any) -> str:
    if value is None or (_is_number(value) and math.isnan(value)):
        return "\N{EN DASH}"
    if not _is_number(value):
        return str(value)
    if isinstance(value, Integral):
        return f"{value:,}"
    if 0 < abs(value) < 0.001 or abs(value) >= 1e9:
        return f"{value:.2e}"
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3f}"
