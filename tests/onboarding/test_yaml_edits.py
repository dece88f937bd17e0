import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from forelight.discovery.differences import Edit
from forelight.errors import InputError
from forelight.onboarding.yaml_edits import edited
from forelight.schema import parse_yaml

KEPT = """\
# Malmö, the west ring
autonomy: act   # since March
services:
  # Our first customer.
  - name: 010
    route:   # as built
      - A-B
    slots: [1, 8]  # fixed by contract
    a: {device: X, ports: [p1, p2], selector: s}

  - {name: old, route: [B-C]}
  # The end of the list.
web: {port: 1}
"""


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_what_changes_is_touched(mark, newline):
    edits = [
        Edit(("services", "010", "route"), ["A-C", "B-C"]),
        Edit(("services", "010", "slots"), [9, 16]),
        Edit(("services", "010", "a", "selector")),
        Edit(("services", "old")),
        Edit(("services", "yes"), {"name": "yes", "a": {"device": "a: #b"}}),
    ]
    expected = (
        KEPT.replace("route:   # as built\n      - A-B\n", "route: [A-C, B-C]   # as built\n")
        .replace("[1, 8]", "[9, 16]")
        .replace(", selector: s", "")
        .replace("  - {name: old, route: [B-C]}\n", "  - name: 'yes'\n    a: {device: 'a: #b'}\n")
    )
    assert edited(mark + KEPT.replace("\n", newline), edits) == mark + expected.replace("\n", newline)


@pytest.mark.parametrize(
    "text", ["version: 1", "services: []  # none yet\n", "services:\nversion: 1\n", "{version: 1}"]
)
def test_the_first_entry_starts_its_list(text):
    result = edited(text, [Edit(("services", "new"), {"name": "new"})])
    assert parse_yaml(result)["services"] == [{"name": "new"}]
    assert result.count("#") == text.count("#")


def test_an_anchor_is_overridden_but_never_changed_under_its_aliases():
    text = "services:\n- &first {name: a, slots: [1, 8], z: &end {device: X}}\n- <<: *first\n  name: b\n"
    assert parse_yaml(edited(text, [Edit(("services", "b", "slots"), [9, 16])]))["services"][1]["slots"] == [9, 16]
    with pytest.raises(InputError, match="anchor"):
        edited(text, [Edit(("services", "a", "z", "device"), "Y")])


KEYS = st.sampled_from(["route", "slots", "a", "mode"])
TEXT = st.text("ab -:#'ö😀[,", min_size=1, max_size=4)
VALUES = TEXT | st.lists(TEXT, min_size=1, max_size=2) | st.dictionaries(KEYS, TEXT, min_size=1)
ENTRIES = st.dictionaries(TEXT, st.dictionaries(KEYS, VALUES), max_size=4)


@given(ENTRIES, ENTRIES, st.data(), st.sampled_from([None, True, False]), st.sampled_from([2, 4]))
def test_any_edit_gives_the_right_values_in_any_layout(old, added, data, flow, indent):
    wanted = {name: {**fields, "name": name} for name, fields in old.items()}
    document = {"services": list(wanted.values()), "version": 1}
    text = yaml.dump(document, default_flow_style=flow, indent=indent, allow_unicode=True, sort_keys=False, width=30)
    edits = []
    for name in old:
        if data.draw(st.booleans()):
            edits.append(Edit(("services", name)))
            del wanted[name]
        for key, value in data.draw(st.dictionaries(KEYS, st.none() | VALUES)).items() if name in wanted else ():
            edits.append(Edit(("services", name, key), value))
            wanted[name] = {k: v for k, v in (wanted[name] | {key: value}).items() if v is not None}
    for name in added.keys() - old.keys():
        wanted[name] = {"name": name} | added[name]
        edits.append(Edit(("services", name), wanted[name]))
    assert parse_yaml(edited(text, edits)) == {"services": list(wanted.values()), "version": 1}
