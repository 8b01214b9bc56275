"""What people put around a table and in its cells: titles, headers, units, totals, and amounts."""

import numpy as np
import pytest

from sapflow_protocols.formats.files import read_features, read_graph, read_labels
from sapflow_protocols.formats.reading import Reading
from tests.protocols.files.views import links, notes, refused

ROWS = "kim,30,10.5\nlee,41,2.25\nmax,25,4\n"
HEADER = "name,height,debt\n"
AROUND = {
    "a grouping row": "Person,Figures,\n" + HEADER + ROWS,
    "a grouping row of repeats": "Person,Figures,Figures\n" + HEADER + ROWS,
    "a header over two rows": "name,Figures,\n,height,debt\n" + ROWS,
    "pandas' levels": ",mean,mean\n,height,debt\nname,,\n" + ROWS,
    "units": HEADER + ",cm,EUR\n" + ROWS,
    "units in brackets": HEADER + "(text),(in),[k$]\n" + ROWS,
    "other units": HEADER + "-,hands,guineas\n" + ROWS,
    "a total": HEADER + ROWS + "Total,96,16.75\n",
    "a total of one column": HEADER + ROWS + "\nGrand total:,,16.75\n",
    "a sum and a mean": HEADER + ROWS + "Sum,96,16.75\nAverage,32,5.58\n",
}


@pytest.mark.parametrize("form", AROUND)
def test_rows_around_the_data_are_skipped_with_a_note(write, form):
    features = read_features(write(AROUND[form]))
    assert (features.names, features.titles) == (["kim", "lee", "max"], ["height", "debt"])
    assert (features.numbers.tolist(), refused(features)) == ([[30, 10.5], [41, 2.25], [25, 4]], {})
    assert "skipped line" in notes(features)


def test_totals_are_skipped_under_edges_and_labels_too(write):
    graph = read_graph(write("source,target,weight\n1,2,3\n2,3,4\nTotal,,7\n"))
    assert (links(graph), refused(graph)) == ([(1, 2, 3), (2, 3, 4)], {})
    assert read_labels(write("vertex,label\na,x\nb,y\nTotal,2\n")).listed == ["a", "b"]


def test_a_vertex_may_be_called_total(write):
    features = read_features(write(HEADER + ROWS + "Total,50,3\n"))
    assert (features.names[-1], "'Total' and was read as data" in notes(features)) == ("Total", True)
    assert links(read_graph(write("source,target\nShell,BP\nTotal,BP\n")))[-1] == ("Total", "BP", 1)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("(8.5)", -8.5),
        ("8.5-", -8.5),
        ('"(1,208.50)"', -1208.5),
        ("($8.50)", -8.5),
        ("-$8.50", -8.5),
        ("8.50 €", 8.5),
        ("８．５", 8.5),
        ("85%", 0.85),
        ("8.5D-01", 0.85),
    ],
)
def test_amounts_are_read_as_accounts_write_them(write, cell, value):
    for other in ("1.5", cell):
        features = read_features(write(f"name,debt\nkim,{cell}\nlee,{other}\n"))
        assert (features.numbers[0, 0], refused(features)) == (value, {})


@pytest.mark.parametrize("cell", ["(8.5", "-8.5-", "(-8.5)", "8.5)"])
def test_a_muddled_sign_is_refused(write, cell):
    assert list(refused(read_features(write(HEADER + ROWS + f"noa,1,{cell}\n")))) == [5]


def test_columns_with_one_title_stay_apart(write):
    features = read_features(write("name,size,size\nkim,1,2\nlee,3,4\n"))
    assert len(set(features.titles)) == 2
    np.testing.assert_array_equal(features.numbers, [[1, 2], [3, 4]])


@pytest.mark.parametrize("first", ["kim,lee,sister,2", "kim,lee,1,2,3"])
def test_a_first_row_with_too_many_cells_is_refused_by_its_line(write, first):
    graph = read_graph(write(first + "\nmax,noa,1\noli,pat,2\nquin,rae,3\n"))
    assert (list(refused(graph)), len(links(graph))) == ([1], 3)


def test_a_short_first_row_is_data_if_it_can_be(write):
    rows = "max noa 1\noli pat 2\nquin rae 3\n"
    assert links(read_graph(write("kim lee\n" + rows)))[0] == ("kim", "lee", 1)
    assert len(links(read_graph(write("Edge list\n" + rows)))) == 3


def test_data_above_a_header_is_kept(write):
    graph = read_graph(write("kim,lee,1\nsource,target,weight\nmax,noa,2\n"))
    assert links(graph) == [("kim", "lee", 1), ("max", "noa", 2)]


@pytest.mark.parametrize(
    "labels",
    [
        ["spam", "spam", "ham", "on hold"],
        ["not spam", "on hold", "not spam", "not spam"],
        ["a", "b c d", "a"],
    ],
)
@pytest.mark.parametrize("header", ["", "class\n"])
def test_a_label_in_one_column_may_have_spaces(write, header, labels):
    found = read_labels(write(header + "\n".join(labels)))
    assert (found.as_dict(), refused(found)) == (dict(enumerate(labels)), {})


def test_two_columns_between_spaces_are_still_two(write):
    assert read_labels(write("Labels\nkim spam\nlee ham\nmax\n")).as_dict() == {"kim": "spam", "lee": "ham"}
    assert read_labels(write("1 spam\n2\n3\n4\n")).as_dict() == {1: "spam"}


def test_numbered_vertices_as_other_locales_write_them(write):
    assert read_graph(write("１００１,2\n")).names == [1001, 2]
    path = write("source;target\n35;1.033\n35;1.050.679\n")
    assert (read_graph(path).names[1], "--decimal comma" in notes(read_graph(path))) == ("1.033", True)
    assert read_graph(path, Reading(decimal="comma")).names == [35, 1033, 1050679]


def test_a_spreadsheets_error_is_no_name_and_no_label(write):
    labels = read_labels(write("vertex,label\na,x\n#REF!,x\nc,#VALUE!\n"))
    assert (labels.as_dict(), list(refused(labels))) == ({"a": "x"}, [3, 4])


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("customer,merchant\nC1,M1\nC2,M2\n", "C1"),
        ("Bank of Somewhere,Acme\nGlobex,Initech\n", "Bank of Somewhere"),
        ("source,target\n(a),(b)\n(c),(d)\n", "(a)"),
    ],
)
def test_the_first_row_of_data_is_told_from_a_header(write, text, first):
    assert read_graph(write(text)).names[0] == first
