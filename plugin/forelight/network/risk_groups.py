"""Risk groups from a table: which links or spans share a duct, a bridge or a power feed."""

import re
from pathlib import Path

from forelight.errors import InputError
from forelight.schema import canonical
from forelight.tables import Column, read_table

_COLUMNS = (
    Column("group", ("risk group", "srlg", "srlg id", "shared risk link group", "duct", "name"), "text", required=True),
    Column("place", ("places", "span", "spans", "link", "links", "fibre", "fiber", "members"), "text", required=True),
)


def load_risk_groups(path: Path) -> dict[str, tuple[str, ...]]:
    """A row for each group and place. One cell may list several places, with `;` or `|` between them."""
    table = read_table(path, _COLUMNS)
    groups: dict[str, dict[str, None]] = {}
    spellings: dict[str, str] = {}
    for line, group, cell in zip(table.index, table["group"], table["place"], strict=True):
        places = [place.strip() for place in re.split(r"[;|\n]", cell) if place.strip()]
        if not group and not places:
            continue
        if not group or not places:
            raise InputError(f"{path}, line {line}: a row needs both a group and a link or span")
        # Two spellings of one duct would otherwise make its fibres look diverse.
        group = spellings.setdefault("".join(canonical(group).casefold().split()), " ".join(group.split()))
        groups.setdefault(group, {}).update(dict.fromkeys(places))
    return {group: tuple(places) for group, places in groups.items()}
