"""Turns the benchmarks' results into the page, in the layout of run_sections.py."""

import textwrap
from collections import Counter, defaultdict
from itertools import pairwise

from run_list import BENCHMARKS
from run_sections import INTRODUCTION, SECTIONS

WIDTH = 120


def render(results):
    """The page, and a line for each benchmark that failed or whose rows do not fit its table."""
    problems = {name: f"`{name}` {one['problem']}." for name, one in results.items() if one.get("problem")}
    commands = {name: results.get(name, {}).get("command") or one.command() for name, one in BENCHMARKS.items()}
    options = {name: options_of(command) for name, command in commands.items()}
    parts = ["# Benchmarks", wrapped(f"{circumstances(results)} {INTRODUCTION}")]
    for section in SECTIONS:
        ran = [name for name in section.benchmarks if "skipped" not in results.get(name, {})]
        parts += [f"## {section.title}", "\n".join(["```sh", *(commands[name] for name in ran), "```"])]
        parts.append(wrapped(section.method.format_map(options)))
        parts += filter(None, (table_text(table, results, problems) for table in section.tables))
        remarks = (problems.get(name) or remark(name, results) for name in section.benchmarks)
        parts += filter(None, [wrapped(" ".join(filter(None, remarks)))])
    return "\n\n".join(parts) + "\n", list(problems.values())


def options_of(command):
    """So that a method states the sizes of the command that was run."""
    pairs = pairwise(command.split())
    return {key[2:]: f"{int(value):,}" if value.isdigit() else value for key, value in pairs if key.startswith("--")}


def circumstances(results):
    names = defaultdict(list)
    for name, one in results.items():
        if "commit" in one:
            names[one["commit"], one["machine"]].append(name)
    if not names:
        return "Nothing has been measured yet."
    ((usual, _),) = Counter({key: len(own) for key, own in names.items()}).most_common(1)
    date = max(results[name]["date"] for name in names[usual])
    sentences = [f"These figures were measured on {date} at commit {usual[0]}, on {usual[1]}."]
    for (commit, machine), own in names.items():
        if (commit, machine) != usual:
            elsewhere = f", on {machine}" * (machine != usual[1])
            sentences.append(f"Those of `{'`, `'.join(own)}` are from commit {commit}{elsewhere}.")
    return " ".join(sentences)


def table_text(table, results, problems):
    rows = []
    for name, rows_of in table.sources:
        if "rows" in results.get(name, {}):
            try:
                rows += [[cell(value) for value in row] for row in rows_of(results[name]["rows"])]
            except Exception as error:  # The rest of the page is still worth having.
                problems.setdefault(name, f"`{name}` gave rows that do not fit its table ({error!r}).")
    lines = [f"| {' | '.join(cells)} |" for cells in (table.columns, *rows)]
    return rows and "\n".join([lines[0], "|---" * len(table.columns) + "|", *lines[1:]])


def remark(name, results):
    if name not in results:
        return results and f"`{name}` has not been run."
    return (reason := results[name].get("skipped")) and f"`{name}` was skipped, because {reason}."


def cell(value):
    if isinstance(value, int) or (isinstance(value, float) and abs(value) >= 100):
        return f"{value:,.0f}"
    return f"{value:.3g}" if isinstance(value, float) else value


def wrapped(text):
    return textwrap.fill(" ".join(text.split()), WIDTH, break_on_hyphens=False, break_long_words=False)
