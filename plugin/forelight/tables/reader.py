"""Reads a table in blocks of lines, each parsed by pandas."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forelight.errors import InputError
from forelight.schema import canonical
from forelight.tables.columns import Column, Kind, header_unit, match_columns
from forelight.tables.files import naming, open_bytes
from forelight.tables.layout import MAX_LINES_ABOVE_HEADER, SPACES, find_layout
from forelight.tables.numbers import MISSING, is_mostly_text, refuse_first, to_numbers
from forelight.tables.times import DayOrder, find_day_first, refuse_spreadsheet_days, to_seconds

MAX_LINE_CHARACTERS = 1_000_000
MAX_CELLS_IN_MEMORY = 200_000_000
BLOCK_CHARACTERS = 2_000_000

_SAMPLE_LINES = 2 * MAX_LINES_ABOVE_HEADER + 50
_SAMPLE_CHARACTERS = 200_000
# Cells past the last header land here. pandas would drop them without a word, and they mean a shifted row.
_SPARE_COLUMNS = 2
_MARKED_AS_TEXT = re.compile(r"^'(?=[-=+@])")


class Table:
    """A file whose layout has been found. Nothing stays open, and it can be read more than once."""

    def __init__(
        self, path: Path | str, columns: Sequence[Column] = (), mapping: Mapping[str, str] | None = None
    ) -> None:
        self.path = Path(path)
        mapping = mapping or {}
        wanted = [(mapping[each.name],) if each.name in mapping else (each.name, *each.aliases) for each in columns]
        with naming(self.path), self._open() as text:
            self._layout = find_layout(_first_lines(text), wanted)
            self.headers = self._layout.headers
            self.found = match_columns(self.headers, columns, mapping)
            """The header of each wanted column that the file has."""
        self._kinds: dict[str, Kind] = {column.name: column.kind for column in columns}

    def unit(self, column: str) -> str:
        """The unit in a found column's header, in lower case: "db" for "BER (dB)"."""
        return header_unit(self.found[column])

    def read(self, others: Kind | None = None) -> pd.DataFrame:
        """The whole table. With `others`, also the columns not asked for, as that kind, under their headers."""
        chunks, cells = [], 0
        for chunk in self.chunks(others):
            chunks.append(chunk)
            cells += chunk.size
            if cells > MAX_CELLS_IN_MEMORY:
                raise InputError(f"{self.path}: more than {MAX_CELLS_IN_MEMORY:,} cells, the limit: split the file")
        return chunks[0] if len(chunks) == 1 else pd.concat(chunks)

    def chunks(self, others: Kind | None = None) -> Iterator[pd.DataFrame]:
        """The table in pieces of about 2 MB of text, none empty. A table without rows is an error."""
        with naming(self.path), self._open() as text:
            plan = self._plan(others)
            day_first = {position: cache(partial(self._day_first, position)) for position, _ in plan.values()}
            spellings: dict[str, str] = {}
            is_first = True
            for cells in self._cells(text, dict(plan.values())):
                converted = {
                    name: _texts(cells[position], spellings)
                    if kind == "text"
                    else self._convert(cells[position], position, kind, day_first[position], is_first)
                    for name, (position, kind) in plan.items()
                }
                is_first = False
                yield pd.DataFrame(converted, index=cells.index, copy=False)
            if is_first:
                raise InputError("there are no rows below the header")

    def text_headers(self) -> list[str]:
        """The headers under which the first rows hold mostly words or dates."""
        columns = zip_longest(*self._layout.sample, fillvalue="")
        return [header for header, cells in zip(self.headers, columns, strict=False) if is_mostly_text(cells)]

    def _plan(self, others: Kind | None) -> dict[str, tuple[int, Kind]]:
        positions = {header: position for position, header in enumerate(self.headers)}
        plan = {name: (positions[header], self._kinds[name]) for name, header in self.found.items()}
        taken = set(self.found.values())
        for position, header in enumerate(self.headers):
            if others and header not in taken:
                if header in plan:
                    raise InputError(f"two columns are named {header!r}")
                plan[header] = (position, others)
        return plan

    def _convert(self, cells: "pd.Series[Any]", position: int, kind: Kind, day_first: DayOrder, is_first: bool) -> Any:
        cells.name = self.headers[position]
        if kind == "number":
            return to_numbers(cells, self._layout.decimal_comma)
        seconds = to_seconds(cells, self._layout.decimal_comma, day_first)
        if is_first and cells.dtype.kind == "f":
            refuse_spreadsheet_days(cells, seconds)
        return seconds

    def _day_first(self, position: int) -> bool | None:
        with self._open() as text:
            blocks = self._cells(text, {position: "text"})
            return find_day_first(date for cells in blocks for date in cells[position].dropna().unique())

    def _cells(self, text: IO[str], kinds: Mapping[int, Kind]) -> Iterator[pd.DataFrame]:
        """Parsed blocks without blank rows, with columns by position."""
        layout, width = self._layout, len(self.headers)
        for _ in range(layout.lines_before_data):
            text.readline()
        line = layout.lines_before_data + 1
        names = range(width + _SPARE_COLUMNS)
        header = layout.separator.join(map(str, names)) + "\n"
        used = sorted({*kinds, *names[width - (layout.separator == SPACES) :]})
        while block := _next_block(text, line):
            try:
                cells = pd.read_csv(
                    io.BytesIO((header + block).encode()),
                    sep=r"\s+" if layout.separator == SPACES else layout.separator,
                    usecols=used,
                    index_col=False,
                    dtype={str(position): object for position, kind in kinds.items() if kind == "text"},
                    na_values={str(each): [""] if kinds.get(each) == "text" else list(MISSING) for each in used},
                    keep_default_na=False,
                    decimal="," if layout.decimal_comma else ".",
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                )
            except pd.errors.ParserError as error:
                raise InputError(f"a quote opens on or after line {line} and never closes") from error
            cells.columns = pd.Index(used)
            cells.index = pd.RangeIndex(line, line + len(cells), name="line")
            line += block.count("\n") if '"' in block else len(cells)  # Only a quoted cell can hold a line end.
            cells = self._whole_rows(cells, block)
            if len(cells):
                yield cells

    def _whole_rows(self, cells: pd.DataFrame, block: str) -> pd.DataFrame:
        width = len(self.headers)
        for spare in range(width, width + _SPARE_COLUMNS):
            extra = cells[spare].rename(f"#{spare + 1}")
            refuse_first(extra, extra.notna(), f"is past the header's {width} columns: is a separator unquoted?")
        empty = cells.isna().to_numpy()
        blank = np.asarray(empty.all(axis=1))
        if self._layout.separator == SPACES and (short := empty[:, -_SPARE_COLUMNS - 1] & ~blank).any():
            lines = block.split("\n")
            for row in np.flatnonzero(short).tolist():
                if len(lines[row].split()) < width:
                    raise InputError(f"line {cells.index[row]} has fewer cells than the header's {width}")
        if blank.any():
            # A row stays if it holds anything at all, such as "n/a" or a cell that was not asked for.
            lines = block.split("\n")
            if len(lines) - block.endswith("\n") == len(cells):
                filler = f'{self._layout.separator} \t"`'
                blank[blank] = [not lines[row].strip(filler) for row in np.flatnonzero(blank)]
            return cells.take(np.flatnonzero(~blank))
        return cells

    def _open(self) -> IO[str]:
        return io.TextIOWrapper(open_bytes(self.path), encoding="utf-8-sig")


def read_table(
    path: Path | str,
    columns: Sequence[Column] = (),
    mapping: Mapping[str, str] | None = None,
    others: Kind | None = None,
) -> pd.DataFrame:
    """Those of `columns` that the file has. See Table for the headers, and for reading in constant memory."""
    return Table(path, columns, mapping).read(others)


def _texts(cells: "pd.Series[Any]", spellings: dict[str, str]) -> NDArray[np.object_]:
    """Of the ways in which Unicode can store one text, the file's first stands for all. `spellings` remembers it."""
    codes, values = pd.factorize(cells)
    stripped = (_MARKED_AS_TEXT.sub("", str(value).replace("\N{NO-BREAK SPACE}", " ").strip()) for value in values)
    texts = [text if text.isascii() else spellings.setdefault(canonical(text), text) for text in stripped]
    return np.array([*texts, ""], dtype=object)[codes]


def _first_lines(text: IO[str]) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or len(lines) < 10):
        if not (line := _read_line(text, len(lines) + 1)):
            break
        lines.append(line.rstrip("\n"))
        size += len(line)
    return lines


def _read_line(text: IO[str], near_line: int) -> str:
    line = text.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"a line from {near_line} on is longer than {MAX_LINE_CHARACTERS:,} characters, the limit")
    return line


def _next_block(text: IO[str], line: int) -> str:
    """Whole lines, not ending inside a quoted cell unless the quote stays open for longer than any line may be."""
    parts = [text.read(BLOCK_CHARACTERS) + _read_line(text, line)]
    if "\0" in parts[0]:
        raise InputError(f"line {line + parts[0].partition(chr(0))[0].count(chr(10))} holds a NUL byte")
    quotes, size = parts[0].count('"') if '"' in parts[0] else 0, 0  # To look is far quicker than to count.
    while quotes % 2 and size < MAX_LINE_CHARACTERS and (more := _read_line(text, line)):
        parts.append(more)
        quotes += more.count('"')
        size += len(more)
    return "".join(parts)
