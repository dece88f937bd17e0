import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from forelight.errors import InputError
from forelight.tables import Column, Table, parse_map, read_table, reader, write_csv

COLUMNS = [
    Column("time", ("timestamp", "time stamp", "date"), "time", required=True),
    Column("lightpath", ("id",), "text"),
    Column("osnr_db", ("osnr",)),
]
CLEAN = "time,lightpath,osnr_db\n1,a b,20.5\n2,007,-3.25\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        "OSNR over time, by lightpath; draft\nExported,today,\n\n" + CLEAN,
        'types: 0 none, 1 laser\n"Time stamp" "ID" "OSNR (dB)"\n1  "a b" 20.5\n 2 007 -3.25 \n',
        "OSNR [dB],note,ID,TIMESTAMP\n20.5,x,a b,1\n-3.25,y,007,2",
        "time,id,osnr\nms,,dB\n1000,a b,20.5\n2000,007,-3.25\n",
    ],
)
def test_every_way_of_saving_gives_the_same_rows(saved, text):
    assert read_table(saved(text), COLUMNS).to_numpy().tolist() == [[1, "a b", 20.5], [2, "007", -3.25]]


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".XZ", lzma)])
def test_compressed_files_are_read_and_cut_ones_refused(saved, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert len(read_table(saved(packed, "t" + suffix), COLUMNS)) == 2
    with pytest.raises(InputError, match="cannot be read"):
        read_table(saved(packed[:-12], "t" + suffix), COLUMNS)


def test_a_zip_of_one_table_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert len(read_table(tmp_path / "t.zip", COLUMNS)) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("time,osnr\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("when,osnr\n1,2\n", "no column 'time'"),
        ("time,osnr\n1,2\n\n3,oops\n", "line 4, column 'osnr': 'oops' is not a number"),
        ("time,osnr\n1,2\n2,3\n3,4\n4,20,5\n", "line 5.*past the header"),
        ("time;osnr\n1;1,234\n", "decimal or a thousands"),
        ("time;osnr\n1;1,5\n2;1.234\n", "decimal or a thousands"),
        ("time,OSNR (a),OSNR (b)\n1,2,3\n", "both"),
        ("time x osnr\n1 2 3\n2 2 3\n3 2 3\n4 3\n", "line 5 has fewer cells"),
        ('time,id\n1,"a\n2,b\n', "quote"),
        ("time,osnr\n,2\n", "every row needs a time"),
        ("time,osnr\n01/02/2024,2\n", "day or the month"),
        ("time,osnr\n45293.4166666667,2\n", "spreadsheet"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        pytest.param("x" * 1_000_001, "limit", id="long-line"),
    ],
)
def test_bad_tables_get_an_error_that_names_the_cause(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_table(saved(content), COLUMNS)


@pytest.mark.parametrize("cell", ['"1,234.5"', '"1.234,5"', '"1\xa0234,5"', "1.2345E3"])
def test_numbers_whose_grouping_is_beyond_doubt_are_read(saved, cell):
    assert read_table(saved(f"time,osnr\n1,{cell}\n"), COLUMNS)["osnr_db"].tolist() == [1234.5]


@pytest.mark.parametrize(
    ("spelling", "fraction_s"),
    [
        ("2019-10-29T08:18:43Z", 0),
        ("2019-10-29 10:18:43+02:00", 0),
        ("2019/10/29 08:18:43 250", 0.25),
        ("2019/10/29 08:18:43 90", 0.09),
        ("29.10.2019 08:18:43,5", 0.5),
        ("10/29/2019 8:18:43 AM", 0),
        ("29 Oct 2019 08:18:43", 0),
        ("1572337123250", 0.25),
    ],
)
def test_times_as_people_spell_them(saved, spelling, fraction_s):
    frame = read_table(saved(f"time;osnr\n{spelling};1\n"), COLUMNS)
    assert frame["time"].iloc[0] - 1_572_337_123 == pytest.approx(fraction_s, abs=1e-6)


def test_chunks_keep_lines_quotes_and_the_order_of_day_and_month(saved, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 20)
    rows = "".join(f'{day:02}/02/2024,"a\nb",{day}\n' for day in range(1, 15))
    chunks = list(Table(saved("time,id,osnr\n" + rows), COLUMNS).chunks())
    frame = pd.concat(chunks)
    assert len(chunks) > 5
    assert set(np.diff(frame["time"])) == {86_400}
    assert set(frame["lightpath"]) == {"a\nb"}
    assert chunks[-1].index[0] == 2 * chunks[-1]["osnr_db"].iloc[0]


def test_map_names_a_header(saved):
    path = saved("t,osnr,Rx quality\n1,2,3\n")
    assert read_table(path, COLUMNS, parse_map(["time=t", "osnr_db=rx Quality"])).to_numpy().tolist() == [[1, 3]]
    with pytest.raises(InputError, match="COLUMN=HEADER"):
        parse_map(["time"])
    with pytest.raises(InputError, match="but the columns are"):
        Table(path, COLUMNS, {"colour": "t"})


def test_a_table_of_text_alone_keeps_its_first_row(saved):
    frame = read_table(saved("Ducts\n\ngroup;span\nNA;A-B\nriver;B-C\n"), others="text")
    assert frame.to_dict("list") == {"group": ["NA", "river"], "span": ["A-B", "B-C"]}


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    out = io.StringIO()
    write_csv(out, {"name": ["=1+1", "@x"], "value": [-1.5, np.nan]})
    assert out.getvalue() == "name,value\n'=1+1,-1.5\n'@x,\n"


@given(
    st.lists(
        st.tuples(st.text('ab=-+@,;"| \né', max_size=6).map(str.strip), st.floats(-1e9, 1e9)), min_size=1, max_size=8
    )
)
def test_what_is_written_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    names, values = zip(*rows, strict=True)
    with path.open("w", encoding="utf-8") as out:
        write_csv(out, {"time": range(len(rows)), "id": list(names), "osnr": list(values)})
    frame = read_table(path, COLUMNS)
    assert tuple(frame["lightpath"]) == names
    assert tuple(frame["osnr_db"]) == pytest.approx(values)


@given(st.text('time,osnr;\t "\n12.-/:', max_size=40))
def test_any_text_gives_rows_or_an_input_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("time,osnr\n" + text)
    try:
        times_s = read_table(path, COLUMNS)["time"]
    except InputError:
        return
    assert np.isfinite(times_s).all()


@pytest.mark.parametrize(
    ("name", "rows", "first_s"),
    [
        ("santanna/HardFailure_dataset.csv.xz", 65_733, 1_623_394_635),
        ("polimi/A_lpth_2_1.dat.xz", 21_600, 1_570_609_123.25),
        ("alibaba/performance_elec.csv.xz", 28_900, 946_684_800),
        ("pax1000/PAX_1345_initial_reading_2.csv.xz", 6454, 1_689_858_608.33),
    ],
)
def test_measured_files(reference, name, rows, first_s):
    frame = read_table(reference / "data" / name, COLUMNS)
    assert (len(frame), frame["time"].iloc[0]) == (rows, first_s)


def test_a_text_is_the_same_however_unicode_stores_it(saved, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 1)
    one, two = "Malmö", "Malmo\N{COMBINING DIAERESIS}"
    frame = read_table(saved(f"time,{two}\n1,{two}\n2,{one}\n"), COLUMNS, {"lightpath": one})
    assert frame["lightpath"].tolist() == [two, two]
    assert set(read_table(saved("time,id\n1,a b\n2,a\N{NO-BREAK SPACE}b\n"), COLUMNS)["lightpath"]) == {"a b"}


@pytest.mark.parametrize("separator", [",", " "])
def test_line_numbers_hold_from_block_to_block(saved, monkeypatch, separator):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 12)
    text = 'time,id\n1,a\n\n  \n2,b\n\n\n\n\n\n\n3,c\n \n4,d\n5,"e"\n\n6,f'
    assert read_table(saved(text.replace(",", separator)), COLUMNS).index.tolist() == [2, 5, 12, 14, 15, 17]
