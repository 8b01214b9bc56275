"""The paths that large files take, against the line-by-line reader and plain dicts."""

import random
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.files import read_graph
from sapflow_protocols.formats.inputs.links import _repeats
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables import delimited, interning, numbering
from sapflow_protocols.formats.tables.numbering import factorize
from sapflow_protocols.formats.tables.texts import Texts, number_texts, typed
from tests.protocols.files.views import links

ODD_CELLS = [
    "007",
    "+7",
    "-0",
    "-3",
    "7.0",
    "1.50",
    "1e3",
    "",
    " ",
    "NA",
    "inf",
    "x",
    "#x",
    "True",
    "é",
    "2,5",
]
ODD_CELLS += ['"5"', '"a,b"', '"open', " 4 ", "9" * 19, "9" * 25, '"two\nlines"', "\xa0"]
ODD_ROWS = ["", "  ", "# a remark", "#x", "% 1 2", ",,", "1", "1,2,3,4", "source,target,weight"]


@pytest.fixture(autouse=True)
def every_table_has_many_rows(monkeypatch):
    monkeypatch.setattr(numbering, "MANY_CELLS", 0)


def messy_file(rng):
    prefix, width = rng.choice(["", "", "v"]), rng.choice([2, 3])
    rows = [
        [f"{prefix}{rng.randrange(9)}" for _ in range(2)] + [rng.choice(["1", "0.5", "2", "1e-05"])]
        for _ in range(12)
    ]
    for _ in range(rng.choice([0, 1, 1, 2])):
        rng.choice(rows)[rng.randrange(width)] = rng.choice(ODD_CELLS)
    lines = [",".join(row[:width]) for row in rows]
    if rng.random() < 0.3:
        lines.insert(rng.randrange(13), rng.choice(ODD_ROWS))
    if rng.random() < 0.5:
        lines.insert(0, ",".join(["source", "target", "weight"][:width]))
    return "\n".join(lines).replace(",", rng.choice(",,;\t ")) + rng.choice(["", "\n", "\n\n"])


def outcome(path):
    try:
        graph = read_graph(path)
    except InputError as error:
        return str(error)
    return graph.names, links(graph), graph.report


@pytest.mark.parametrize("part_bytes", [16, 45])
def test_arrow_agrees_with_the_line_reader(write, monkeypatch, part_bytes):
    rng, parse, by_arrow = random.Random(0), delimited._parse, []

    def counted_parse(*arguments):
        by_arrow.append(parse(*arguments))
        return by_arrow[-1]

    for _ in range(500):
        path = write(messy_file(rng))
        expected = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(delimited, "BLOCK_BYTES", part_bytes)
            patch.setattr(delimited, "_parse", counted_parse)
            assert outcome(path) == expected, path.read_text()
    assert sum(columns is not None for columns in by_arrow) > 200


@pytest.mark.parametrize(("rule", "merge"), [("last", lambda w: w[-1]), ("sum", sum), ("max", max)])
def test_repeats_merge_as_in_a_dict(write, rule, merge):
    rows = np.random.default_rng(0).integers(1, 15, (300, 3)).tolist()
    plain = {}
    for a, b, weight in rows:
        if a != b:
            plain.setdefault(frozenset((a, b)), (a, b, []))[2].append(weight)
    graph = read_graph(write("".join(f"{a} {b} {w}\n" for a, b, w in rows)), Reading(repeats=rule))
    assert links(graph) == [(a, b, merge(weights)) for a, b, weights in plain.values()]


@pytest.mark.parametrize(("scale", "count"), [(1, 70_000), (2**56, 500), (2**56, 1_000_001)])
def test_numbering_holds_for_small_and_huge_keys(scale, count):
    keys = np.random.default_rng(0).integers(0, 100, count) * scale
    distinct, codes = factorize(keys)
    assert distinct.tolist() == list(dict.fromkeys(keys.tolist()))
    assert (distinct[codes] == keys).all()


@pytest.mark.parametrize("vertices", [300, 2**23, 2**30])
def test_repeats_are_found_whether_or_not_keys_pack(vertices):
    sources, targets = vertices - 1 - np.random.default_rng(0).integers(0, 300, (2, 70_000))
    seen = {}
    firsts = [
        seen.setdefault(frozenset(pair), row) for row, pair in enumerate(zip(sources, targets, strict=True))
    ]
    again, first = _repeats(sources, targets, vertices)
    assert dict(zip(again, first, strict=True)) == {row: f for row, f in enumerate(firsts) if row != f}


def test_a_long_name_past_the_sampled_rows_is_not_cut(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8)
    rows = [(f"é{i}", f"é{i + 1}") for i in range(300)] + [("é0", "long" * 20), ("é1", "long" * 21)]
    graph = read_graph(write("".join(f"{a},{b}\n" for a, b in rows)))
    assert links(graph) == [(a, b, 1) for a, b in rows]


def test_names_that_share_a_hash_stay_apart(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8)
    pack = interning._pack
    monkeypatch.setattr(interning, "_pack", lambda *arrays: pack(*arrays) or arrays[-1].fill(7))
    assert read_graph(write("a,b\nb,c\n")).names == ["a", "b", "c"]


def test_a_small_table_needs_no_heavy_import(write):
    script = (
        "import sys; from sapflow_protocols.formats.files import read_inputs; read_inputs(*sys.argv[1:]);"
        "print(sorted({'pandas', 'scipy', 'networkx', 'numba', 'pyarrow'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", script, write("1,2\n", "graph.csv"), write("1,a\n")]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"


@pytest.mark.parametrize("seed", range(3))
def test_texts_are_numbered_as_by_a_dict(seed):
    rng = random.Random(seed)
    pool = ["".join(rng.choices("ab\0é", k=rng.randrange(20))) for _ in range(3000)]
    columns = [rng.choices(pool, k=5000) for _ in range(2)]
    chunked = [
        pa.chunked_array([cells[:cut], cells[cut:]]) for cells, cut in zip(columns, (9, 700), strict=True)
    ]
    distinct, codes = number_texts(list(map(Texts, chunked)))
    rows = list(zip(*columns, strict=True))
    assert distinct.tolist() == list(dict.fromkeys(cell for row in rows for cell in row))
    assert list(map(tuple, distinct[codes])) == rows


@given(st.one_of(st.text("-+0129 x", max_size=4), st.integers(-(10**20), 10**20).map(str)))
@example(str(2**63 - 1))
@example(str(2**63))
@example("9" * 19)
def test_only_a_plain_spelling_is_an_integer(text):
    is_plain = re.fullmatch("0|-?[1-9][0-9]*", text) and abs(int(text)) < 2**63
    assert typed(pa.chunked_array([["1", text]]))[:].tolist() == ([1, int(text)] if is_plain else ["1", text])


def test_totals_are_skipped_under_a_large_table(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 8)
    graph = read_graph(write("source,target,weight\na,1,1.5\nb,2,2\nTotal,,3.5\n"))
    assert links(graph) == [("a", 1, 1.5), ("b", 2, 2)]
