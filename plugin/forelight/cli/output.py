"""How commands print: results on standard output, for people or as JSON lines."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from forelight.clock import clock_text
from forelight.events import Event, Listener, json_lines, to_json


def event_printer(as_json: bool) -> Listener:
    return json_lines(sys.stdout) if as_json else _print_event


def print_rows(rows: Iterable[Mapping[str, Any]], as_json: bool, title: str | None = None) -> None:
    """Rows as a table whose columns are their keys. No rows print nothing, not even the title."""
    if as_json:
        sys.stdout.writelines(to_json(row) + "\n" for row in rows)
        return
    if not (rows := list(rows)):
        return
    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *([plain(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    if title:
        print(f"\n{plain(title)}")
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_timed_rows(rows: Iterable[Mapping[str, Any]], as_json: bool, title: str | None = None) -> None:
    """People get each row's `time` as on a clock."""
    print_rows(rows if as_json else ({**row, "time": clock_text(row["time"])} for row in rows), as_json, title)


def print_notes(notes: Sequence[str], as_json: bool) -> None:
    if as_json:
        print_rows(({"note": note} for note in notes), as_json)
    elif notes:
        print("", *(f"Note: {plain(note)}" for note in notes), sep="\n", flush=True)


def plain(value: object) -> str:
    """A value as short text. Control characters in users' and devices' text never reach the terminal."""
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    if isinstance(value, dict):
        return ", ".join(f"{plain(key)}={plain(inner)}" for key, inner in value.items())
    text = str(value)
    return text if text.isprintable() else "".join(one if one.isprintable() else " " for one in text)


def _print_event(event: Event) -> None:
    details = " ".join(
        f"{key}={plain(value)}" for key, value in event.items() if key not in ("event", "time", "subject")
    )
    sys.stdout.write(f"{clock_text(event['time'])}  {event['event']:<22} {plain(event['subject'])}  {details}\n")
    sys.stdout.flush()
