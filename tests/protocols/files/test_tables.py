"""Labels, signs, times and features."""

import csv
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats import files
from sapflow_protocols.formats.csv_out import guard, unguard, write_csv
from sapflow_protocols.formats.files import read_inputs, read_labels, read_signs
from sapflow_protocols.formats.inputs.features import require_numbers
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import times
from sapflow_protocols.formats.tables.table import Table, text_column
from sapflow_protocols.formats.tables.texts import Texts
from tests.protocols.files.views import notes, refused

LABEL_FORMS = {
    "plain": "vertex,label\n1,a\n2,b\n3,a\n4,a\n",
    "no header": "1 a\n2 b\n3 a\n4 a\n",
    "reversed": "Class;ID\na;1.0\nb;2.0\na;3.0\na;4.0\n",
    "unknown words": "paper,field\n1,a\n2,b\n3,a\n4,a\n",
    "gephi": "Id,Label,ideology\n1,One,a\n2,Two,b\n3,Three,a\n4,Four,a\n",
    "neo4j": "personId:ID,name,:LABEL\n1,One,a\n2,Two,b\n3,Three,a\n4,Four,a\n",
    "linqs": "1\t0\t1\ta\n2\t1\t0\tb\n3\t0\t0\ta\n4\t1\t1\ta\n",
    "musae": "id,name,ml_target\n1,One,a\n2,Two,b\n3,Three,a\n4,Four,a\n",
    "a misleading word": "group,kind\n1,a\n2,b\n3,a\n4,a\n",
    "a series": ",kind\n1,a\n2,b\n3,a\n4,a\n",
    "with times": "1,a,1700000001\n2,b,1700000002\n3,a,1700000003\n4,a,1700000004\n",
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_the_class_column_is_found(write, form):
    assert read_labels(write(LABEL_FORMS[form])).as_dict() == {1: "a", 2: "b", 3: "a", 4: "a"}


def test_an_unclear_class_column_stops_and_names_the_option(write):
    path = write("id,gender,party\n1,f,red\n2,m,red\n3,f,blue\n")
    with pytest.raises(InputError, match=r"--label-column names one of 'gender' \(2 values\), 'party'"):
        read_labels(path)
    for column in ("Party", "3", "last"):
        assert read_labels(path, Reading(label_column=column)).labels == ["red", "red", "blue"]


def test_a_few_rows_of_our_own_predictions_read_back(write):
    path = write("vertex,label,probability,basis\n1,x,0.5,prior\n2,y,0.5,prior\n3,z,0.5,prior\n")
    assert read_labels(path).labels == ["x", "y", "z"]


def test_the_graph_settles_a_doubtful_header(write):
    inputs = read_inputs(
        write("ann,bob\nbob,cy\n", "graph"), write("person,party\nann,red\nbob,blue\ncy,red\n")
    )
    assert inputs.labels.as_dict() == {"ann": "red", "bob": "blue", "cy": "red"}


def test_one_column_labels_the_rows_from_zero(write):
    assert read_labels(write("4\nnan\n\n0.0\n")).as_dict() == {0: 4, 3: 0}


def test_missing_labels_are_counted_or_kept(write):
    path = write("vertex,label\nu,NA\nv,\nw,NaN\nx,-\ny,1.0\nz,true\n")
    labels = read_labels(path)
    assert [(label, type(label)) for label in labels.labels] == [(1, int), (True, bool)]
    assert (labels.report.facts["missing_labels"], labels.listed) == (4, list("uvwxyz"))
    assert "--keep-missing" in notes(labels)
    assert read_labels(path, Reading(keep_missing=True)).labels == ["NA", "NaN", "-", 1, True]


def test_the_last_label_in_time_stands(write):
    labels = read_labels(write("vertex,label,date\nv,new,2024-05-01\nv,old,2024-01-01\n"))
    assert (labels.labels, labels.as_dict()) == (["old", "new"], {"v": "new"})
    assert labels.report.facts["relabelled"] == 1


def test_labels_for_vertices_that_the_graph_lacks(write):
    graph = write("1,2\n2,3\n", "graph.csv")
    inputs = read_inputs(graph, write("1,a\n2,b\n9,a\n"))
    assert (inputs.names(), inputs.labels.report.facts["not_in_graph"]) == ([1, 2, 3, 9], 1)
    assert "hardly any" not in notes(inputs.labels)
    assert "hardly any label matches" in notes(read_inputs(graph, write("id,label\nv1,a\nv2,b\n")).labels)


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d %b %Y %H:%M",
        "%B %d, %Y %H:%M",
        "%H:%M, %d %B %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%d%H%M%S",
        lambda moment: moment.timestamp(),
        lambda moment: int(moment.timestamp() * 1000),
        lambda moment: moment.timestamp() / 86400 + 25569,
    ],
)
def test_ratings_come_out_in_time_order_however_dates_are_spelled(write, spelling):
    moments = [datetime(2024, m, d, 15, 30, tzinfo=UTC) for m, d in ((3, 15), (1, 2), (2, 1))]
    spell = spelling if callable(spelling) else lambda moment: moment.strftime(spelling)
    rows = "".join(f'{i},9,{i - 0.5},"{spell(moment)}"\n' for i, moment in enumerate(moments))
    signs = read_signs(write("source,target,rating,date\n" + rows))
    assert list(signs.triples()) == [(1, 9, 1), (2, 9, 1), (0, 9, -1)]
    assert signs.times.tolist() == sorted(moment.timestamp() for moment in moments)


def test_times_read_all_at_once_are_those_read_one_by_one():
    days = [
        "1969-12-31",
        "2024-02-29",
        "2023-02-29",
        "2999-13-01",
        "0000-01-01",
        "2024-01-01\n2024-01-02",
        "",
    ]
    clocks = ["", "Z", " 07:30", "T23:59:59Z", " 24:00", "T10:00:60", "T01:02:03.456789", " 10:00+02:00"]
    at_once = 0
    for cells in ([day + clock, ""] for day in days for clock in clocks):
        columns = [Texts(pa.chunked_array([cells])), text_column(cells)]
        at_once += times.iso_seconds(columns[0]) is not None
        for day_end in (False, True):
            found, expected = (
                times.times_in(Table(Report(""), None, [c], np.arange(2)), 0, Reading(), day_end)
                for c in columns
            )
            np.testing.assert_array_equal(found, expected)
    assert at_once >= 9


@pytest.mark.parametrize("header", ["", "source target sign date time\n"])
def test_the_time_of_day_may_have_its_own_column(write, header):
    signs = read_signs(write(header + "1 2 1 2024-01-02 10:00:00\n1 3 -1 2024-01-02 09:00:00\n"))
    assert (signs.ratings.tolist(), signs.times.tolist()) == ([-1, 1], [1704186000, 1704189600])


def test_an_unclear_date_order_stops_and_names_the_option(write):
    path = write("a,b,1,01/02/2024\nb,c,1,02/01/2024\n")
    with pytest.raises(InputError, match=r":1: .*--date-order"):
        read_signs(path)
    assert read_signs(path, Reading(date_order="dmy")).sources.tolist() == [1, 0]
    assert read_signs(path, Reading(date_order="mdy")).sources.tolist() == [0, 1]


def test_bad_signs_and_times_are_named(write):
    rows = ["a,b,TRUE,2024-01-01", "b,c,0,2024-01-01", "c,d,x,", "d,e,-3,soon", "e,f,NA,", "f,g,−2,"]
    signs = read_signs(write("\n".join(["source,target,sign,time", *rows])))
    assert list(signs.triples()) == [("a", "b", 1), ("f", "g", -1)]
    assert list(refused(signs)) == [3, 4, 5]
    assert "--edge-labels" in refused(signs)[3]


def test_edge_labels_name_the_signs(write):
    signs = read_signs(write("a,b,0\nb,c,1.0\n"), Reading(edge_labels=(0, 1)))
    assert (signs.signs.tolist(), list(signs.triples((0, 1)))) == ([-1, 1], [("a", "b", 0), ("b", "c", 1)])


def test_features_are_numbers_and_categories_and_never_the_class(write):
    features = files.read_features(
        write("age;id;city;label\n1 200,5;a;Oslo;x\n;b;NA;y\n3;c;Rome;x\ninf;d;;x\n")
    )
    assert (features.names, features.titles) == (["a", "b", "c"], ["age"])
    assert features.categories == {"city": ["Oslo", None, "Rome"]}
    np.testing.assert_array_equal(features.numbers, [[1200.5], [np.nan], [3]])
    assert list(refused(features)) == [5]


def test_none_is_missing_among_numbers_and_a_category_among_words(write):
    features = files.read_features(write("id,size,cover\na,None,None\nb,None,full\nc,2.5,None\n"))
    np.testing.assert_array_equal(features.numbers, [[np.nan], [np.nan], [2.5]])
    assert features.categories == {"cover": ["None", "full", "None"]}


def test_points_need_every_number(write):
    assert require_numbers(files.read_features(write("0.5,1\n2,3\n"))).numbers.tolist() == [[0.5, 1], [2, 3]]
    with pytest.raises(InputError, match="point 1 has no value in column 2"):
        require_numbers(files.read_features(write("0.5,1\n2,\n3,4\n")))


def test_unnamed_feature_rows_follow_the_labels_file(write, tmp_path):
    inputs = read_inputs(write("a,b\nb,c\n", "graph.csv"), write("vertex,label\nc,x\na,\nb,y\n"))
    sparse.save_npz(tmp_path / "three.npz", sparse.eye(3, format="csr"))
    sparse.save_npz(tmp_path / "four.npz", sparse.eye(4, format="csr"))
    assert files.read_vertex_features(tmp_path / "three.npz", inputs).names == ["c", "a", "b"]
    with pytest.raises(InputError, match="--vertex-column"):
        files.read_vertex_features(tmp_path / "four.npz", inputs)


def test_a_table_that_holds_the_labels_too_does_not_leak_them(write):
    table = write("10\t0\t1\tx\n20\t1\t0\ty\n30\t1\t1\tx\n")
    features = files.read_vertex_features(table, read_inputs(write("10 20\n", "graph"), table))
    assert (features.names, features.numbers.shape, features.categories) == ([10, 20, 30], (3, 2), {})


def test_our_csv_is_safe_in_a_spreadsheet_and_reads_back_unchanged(tmp_path):
    texts = ["=1+1", "+1", "-x", "-", "@a", "'=b", "'c", "# d", "%e", 'f,"g"', "h;=i", "j\nk", "007", -5, 7]
    write_csv(tmp_path / "out.csv", ["vertex", "label"], zip(texts, texts, strict=True))
    assert read_labels(tmp_path / "out.csv").as_dict() == dict(zip(texts, texts, strict=True))
    with (tmp_path / "out.csv").open(newline="") as stream:
        assert [cell for row in csv.reader(stream) for cell in row if cell[0] in "=+-@"] == ["-5", "-5"]


@given(st.text("'=+-@ \t1a.", max_size=5))
def test_the_guard_has_an_inverse(text):
    assert unguard(guard(text)) == text
