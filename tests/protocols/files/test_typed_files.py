"""Parquet files and workbooks."""

import gzip
import io
import json
import re
import uuid
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats import files
from sapflow_protocols.formats.files import read_graph, read_inputs, read_labels, read_signs
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables import numbering
from sapflow_protocols.formats.tables.parquet import write_parquet
from tests.protocols.files.views import links, notes, refused, zipped

EDGES = pd.DataFrame({"source": [1, 2, 3], "target": ["Zoë", "007", "1"], "weight": [1.234, 2, 0.1]})
LINKS = [(1, "Zoë", 1.234), (2, "007", 2), (3, 1, 0.1)]
ROWS = [list(EDGES), *EDGES.to_numpy().tolist()]


def stored(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def arrow(**columns):
    return stored(lambda stream: parquet.write_table(pa.table(columns), stream))


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    return stored(book.save)


SAVED = {
    "pandas": lambda: EDGES.to_parquet(),
    "polars": lambda: stored(pl.from_pandas(EDGES).write_parquet),
    "small types": lambda: EDGES.astype(
        {"source": "uint8", "target": "category", "weight": "float32"}
    ).to_parquet(),
    "whole floats": lambda: EDGES.astype({"source": float}).to_parquet(),
    "row groups": lambda: EDGES.to_parquet(row_group_size=1),
    "an index": lambda: EDGES.set_index("source").to_parquet(),
    "a filtered index": lambda: EDGES.set_axis([5, 9, 7]).to_parquet(),
    "no titles": lambda: EDGES.set_axis(list("012"), axis=1).to_parquet(),
    "decimals": lambda: arrow(
        source=[Decimal(i) for i in (1, 2, 3)],
        target=list(EDGES.target),
        weight=[Decimal(str(w)) for w in EDGES.weight],
        tags=[[1], [], None],
    ),
    "packed parquet": lambda: gzip.compress(EDGES.to_parquet()),
    "a sheet": lambda: workbook(Sheet1=ROWS),
    "numbers as text": lambda: workbook(Sheet1=[[str(row[0]), *row[1:]] for row in ROWS]),
    "a title and a margin": lambda: workbook(
        Sheet1=[["Who paid"], [], *([None, None, *row] for row in ROWS)]
    ),
    "a margin and no header": lambda: workbook(Sheet1=[[], *([None, *row] for row in ROWS[1:])]),
    "a total": lambda: workbook(Sheet1=[*ROWS, [], ["Total", None, 3.334]]),
    "notes first": lambda: workbook(Notes=[["Made by hand"], ["In March"]], Data=ROWS),
    "facts first": lambda: workbook(About=[["made", "today"], ["by", "us"]], Data=ROWS),
    "a hidden sheet": lambda: workbook(
        lambda book: setattr(book["Old"], "sheet_state", "hidden"), New=ROWS, Old=ROWS[:2]
    ),
    "zipped workbook": lambda: zipped(a=workbook(Sheet1=ROWS)),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_typed_file_gives_what_its_csv_would(write, form, decimal):
    graph = read_graph(write(SAVED[form]()), Reading(decimal=decimal))
    assert (links(graph), refused(graph)) == (LINKS, {})


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, lambda frame: stored(frame.to_excel)])
def test_every_kind_of_table_may_be_typed(write, save):
    frame = pd.DataFrame({"vertex": [1, 2, 3], "label": [True, None, False], "size": [1.5, None, 3]})
    path = write(save(frame))
    assert (read_labels(path).as_dict(), read_labels(path).listed) == ({1: True, 3: False}, [1, 2, 3])
    assert files.read_features(path).numbers[::2, -1].tolist() == [1.5, 3]
    when = [datetime(2025, 3, 2, 12), datetime(2025, 2, 3)]
    path = write(save(pd.DataFrame({"src": ["a", "b"], "dst": ["b", "c"], "rating": [-2.5, 4], "at": when})))
    signs = read_signs(path)
    assert list(signs.triples()) == [("b", "c", 1), ("a", "b", -1)]
    assert signs.times.tolist() == sorted(moment.replace(tzinfo=UTC).timestamp() for moment in when)
    assert len(files.read_pairs(path).sources) == 2


@pytest.mark.parametrize(
    "times",
    [
        pa.array([86400_000, None], pa.timestamp("ms", "Asia/Tokyo")),
        pa.array([86400 * 10**9, None], pa.timestamp("ns")),
        pa.array([date(1970, 1, 2), None]),
    ],
)
def test_typed_times_are_unix_seconds(write, times):
    signs = read_signs(write(arrow(source=[1, 2], target=[2, 3], sign=[1, -1], time=times)))
    assert (signs.times[0], "without a time" in notes(signs)) == (86400, True)


@pytest.mark.parametrize("many", [0, numbering.MANY_CELLS])
def test_nulls_are_empty_cells_and_long_ids_keep_their_digits(write, monkeypatch, many):
    monkeypatch.setattr(numbering, "MANY_CELLS", many)
    big, weights = 2**62 + 1, [None, 1.0, float("inf")]
    graph = read_graph(write(arrow(source=[big, None, 3], target=[2, 2, 4], weight=weights)))
    assert (links(graph), list(refused(graph))) == ([(big, 2, 1)], [2, 3])


def test_one_workbook_may_hold_the_edges_and_the_labels(write):
    labels = [["id", "class"], [1, "x"], [2, "y"]]
    for sheets in ({"Nodes": labels, "Edges": ROWS}, {"A": labels, "B": ROWS}):
        path = write(workbook(**sheets))
        inputs = read_inputs(path, path)
        assert (links(inputs.graph), inputs.labels.as_dict()) == (LINKS, {1: "x", 2: "y"})
        assert "--sheet" in notes(inputs.graph)


def test_two_likely_sheets_need_the_option(write):
    path = write(workbook(March=ROWS, April=ROWS[:2]))
    with pytest.raises(InputError, match="--sheet names one of 'March', 'April'"):
        read_graph(path)
    for sheet in ("april", "2", "labels=March,graph=April"):
        assert links(read_graph(path, Reading(sheet=sheet))) == LINKS[:1]
    with pytest.raises(InputError, match="has no sheet 'May'"):
        read_graph(path, Reading(sheet="May"))


def test_an_error_in_a_cell_is_named_by_its_row(write):
    graph = read_graph(write(workbook(Sheet1=[[], *ROWS, [4, 5, "#DIV/0!"]])))
    assert (links(graph), list(refused(graph))) == (LINKS, [6])
    assert "#DIV/0!" in refused(graph)[6]


def calculated(data, **changes):
    """The workbook with these bytes of its XML replaced."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = {name: archive.read(name) for name in archive.namelist()}
    for old, new in changes.values():
        parts = {name: re.sub(old, new, part) for name, part in parts.items()}
    return zipped(**parts)


@pytest.mark.parametrize("result", [b"<v/>", b"<v>0</v>"])
def test_a_formula_that_was_never_calculated_stops_only_a_reader_of_its_column(write, result):
    path = write(calculated(workbook(Sheet1=[*ROWS, [4, 5, "=1+1"]]), result=(rb"<v ?/>|<v></v>", result)))
    with pytest.raises(InputError, match=":5: the formula here was never calculated"):
        read_graph(path)
    assert len(links(read_graph(path, Reading(weight_column="none")))) == 4


def test_a_formula_may_have_the_result_0(write):
    changes = {"result": (rb"<v ?/>|<v></v>", b"<v>0</v>"), "done": (b'fullCalcOnLoad="1"', b"")}
    path = write(calculated(workbook(Sheet1=[*ROWS, [4, 5, "=1-1"]]), **changes))
    assert links(read_graph(path))[-1] == (4, 5, 1e-12)


ROUNDED = {
    "a sheet": lambda: workbook(Sheet1=[*ROWS, [4.111111111111111e15, 5, 1]]),
    "a sheet's CSV": lambda: "source,target\n1,2\n1.23457E+11,2\n",
    "pandas' CSV": lambda: "source,target\n1,2\n1.5001234567890125e+18,2\n",
    "floats": lambda: arrow(source=[1.0, 1.5e18], target=[2, 2]),
    "short floats as targets": lambda: arrow(source=[2, 2], target=pa.array([1, 123456789.0], pa.float32())),
    "short floats": lambda: arrow(source=pa.array([1, 123456789.0], pa.float32()), target=[2, 2]),
}


@pytest.mark.parametrize("form", ROUNDED)
def test_names_that_were_rounded_are_refused(write, form):
    with pytest.raises(InputError, match="have been rounded"):
        read_graph(write(ROUNDED[form]()))


def test_long_integers_beside_short_floats_are_names(write):
    path = write(arrow(source=pa.array([1, 2], pa.float32()), target=[123456789, 3]))
    assert read_graph(path).names == [1, 123456789, 2, 3]


def test_text_may_begin_as_parquet_does(write):
    assert read_graph(write("PAR1-a,PAR2-b\nPAR2-b,PAR1-c\n")).names == ["PAR1-a", "PAR2-b", "PAR1-c"]


@pytest.mark.parametrize("scale", [0, 10])
def test_uuids_and_long_decimals_are_names(write, scale):
    ids = [uuid.UUID(int=n << 120) for n in (1, 2)]
    numbers = [4 * 10**18 + 1, 4 * 10**18 + 2]
    source = pa.array([each.bytes for each in ids], pa.binary(16)).cast(pa.uuid())
    target = pa.array(map(Decimal, numbers), pa.decimal128(38, scale))
    graph = read_graph(write(arrow(shop=["a", "b"], source=source, target=target)))
    assert links(graph) == [(str(a), b, 1) for a, b in zip(ids, numbers, strict=True)]


def test_int96_times_do_not_wrap_round(write):
    table = pa.table(
        {
            "source": [1, 2],
            "target": [2, 3],
            "sign": [1, 1],
            "time": [datetime(2500, 1, 1), datetime(9999, 12, 31)],
        }
    )
    signs = read_signs(
        write(stored(lambda s: parquet.write_table(table, s, use_deprecated_int96_timestamps=True)))
    )
    assert signs.times.tolist() == [datetime(2500, 1, 1, tzinfo=UTC).timestamp()]
    assert "between the years 1000 and 3000" in refused(signs)[2]


def test_a_merged_cell_belongs_to_each_of_its_rows(write):
    rows = [["class", "vertex"], ["x", "a"], [None, "b"], ["y", "c"]]
    path = write(workbook(lambda book: book["Sheet1"].merge_cells("A2:A3"), Sheet1=rows))
    assert read_labels(path).as_dict() == {"a": "x", "b": "x", "c": "y"}


UNREADABLE = {
    "truncated": lambda: EDGES.to_parquet()[:-20],
    "no rows": lambda: EDGES[:0].to_parquet(),
    "adjacency list": lambda: arrow(vertex=[1, 2], others=[[2, 3], [3]]),
    "more than 1 MB": lambda: arrow(source=pa.repeat(1, 10**6), target=pa.repeat(2, 10**6)),
    "1 MB; --max": lambda: arrow(source=pa.repeat("a" * 1000, 2000), target=pa.repeat(2, 2000)),
    "damaged or truncated": lambda: workbook(Sheet1=ROWS)[:-200],
    "workbook is empty": lambda: workbook(Sheet1=[]),
    "stray cell": lambda: workbook(lambda book: book["S"].cell(10**6, 16000, 1), S=ROWS),
    "save it as Parquet": lambda: stored(EDGES.to_feather),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_an_unreadable_typed_file_gets_one_line(write, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_graph(write(UNREADABLE[cause]()), Reading(max_megabytes=1))
    assert "\n" not in str(caught.value)


def test_written_parquet_has_plain_types_and_unguarded_text():
    rows = [(1, "=x", 0.5, True, 2**63), (2, 7, 0.25, None, 1)]
    data = stored(lambda stream: write_parquet(stream, list("abcde"), rows))
    columns = [[1, 2], ["=x", "7"], [0.5, 0.25], [True, None], [str(2**63), "1"]]
    assert json.dumps(list(parquet.read_table(io.BytesIO(data)).to_pydict().values())) == json.dumps(columns)
