import bz2
import gzip
import lzma

import pytest

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.files import read_graph, read_pairs
from sapflow_protocols.formats.opening import as_text
from sapflow_protocols.formats.reading import Reading, Report
from tests.protocols.files.views import links, notes, refused, zipped

CLEAN = "source,target,weight\nZoë,Bob,1.5\nBob,7,2\n7,Zoë,0.25\n"
LINKS = [("Zoë", "Bob", 1.5), ("Bob", 7, 2.0), (7, "Zoë", 0.25)]


SAVED = {
    "clean": CLEAN,
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows-1252 with hard spaces": CLEAN.replace(",", "\xa0,\xa0").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(edges=CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned spaces": CLEAN.replace(",", "    "),
    "tabs and spaces": "Zoë\tBob 1.5\nBob 7\t2\n7\t\tZoë 0.25\n",
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas between spaces": "Zoë Bob 1,5\nBob 7 2\n7 Zoë 0,25\n",
    "quoted decimal commas": 'source,target,weight\nZoë,Bob,"1,5"\nBob,7,2\n7,Zoë,"0,25"\n',
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quotes": '"source","target","weight"\n"Zoë", "Bob" ,"1.5"\n"Bob","7","2"\n"7","Zoë","0.25"\n',
    "single quotes": "'Zoë','Bob','1.5'\n'Bob',7,2\n7,'Zoë',0.25\n",
    "tight comments": "#Nodes: 3 all\n#Edges: 3 all\nZoë Bob 1.5\nBob 7 2\n7 Zoë 0.25\n",
    "stray spaces": CLEAN.replace(",", " ,\xa0").replace("\n", " \n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "title": "Who knows whom\n\n" + CLEAN,
    "padded title": "Who knows whom,,\n,,\n" + CLEAN,
    "title with commas": "Export, March 2024, by hand\n" + CLEAN,
    "title and no header": "Who knows whom here,,\n" + CLEAN.partition("\n")[2],
    "comments": "# made by us\n" + CLEAN + "% the end\n",
    "header in a comment": "# Weight\tFromNodeId\tToNodeId\n1.5\tZoë\tBob\n2\tBob\t7\n0.25\t7\tZoë\n",
    "header with a mark": "#" + CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "header again": CLEAN.replace("Bob,7", "source,target,weight\nBob,7"),
    "case and order": "WEIGHT,Target,SOURCE\n1.5,Bob,Zoë\n2,7,Bob\n0.25,Zoë,7\n",
    "other words": CLEAN.replace("source,target,weight", "Person 1,Person 2,Strength (1-5)"),
    "an index column": ",from,to,weight\n0,Zoë,Bob,1.5\n1,Bob,7,2\n2,7,Zoë,0.25\n",
    "row names": '"from" "to" "weight"\n"1" "Zoë" "Bob" 1.5\n"2" "Bob" "7" 2\n"3" "7" "Zoë" 0.25\n',
    "neo4j": ":START_ID(P),weight:float,:END_ID(P),:TYPE\nZoë,1.5,Bob,K\nBob,2,7,K\n7,0.25,Zoë,K\n",
    "gephi": "Source,Target,Type,Id,Label,Weight\nZoë,Bob,U,0,,1.5\nBob,7,U,1,,2\n7,Zoë,U,2,,0.25\n",
    "whole floats": CLEAN.replace("Bob,7", "Bob,7.0").replace("\n7,", "\n7.000000000000000000e+00,"),
    "networkx": "Zoë Bob {'weight': 1.5, 'x': ' '}\nBob 7 {'weight': np.int8(2)}\n7 Zoë {'weight': 0.25}\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(write, form):
    graph = read_graph(write(SAVED[form]))
    assert (links(graph), refused(graph)) == (LINKS, {})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_text_may_come_in_pieces_of_any_size(encoding):
    data = CLEAN.replace("\n", "\r\n").encode(encoding)
    for size in range(6, len(data)):
        pieces = (data[start : start + size] for start in range(0, len(data), size))
        assert b"".join(as_text(pieces, Reading(), Report(""))).decode() == CLEAN


def test_names_keep_what_sets_them_apart(write):
    graph = read_graph(write('source,target\n007,7\n"Doe, J.",NA\n"two\nlines",1001.0010\nx,O"Neil\n'))
    assert graph.names == ["007", 7, "Doe, J.", "NA", "two\nlines", "1001.0010", "x", 'O"Neil']


def test_hashtags_are_names_unless_declared_comments(write):
    path = write("#a,#b\n#b,c\n# a remark\n#aside\nc,d\n")
    assert links(read_graph(path)) == [("#a", "#b", 1), ("#b", "c", 1), ("c", "d", 1)]
    assert "--comments" in notes(read_graph(path))
    assert links(read_graph(path, Reading(comments="#", header="no"))) == [("c", "d", 1)]


def test_a_doubtful_first_row_names_the_option(write):
    path = write("ann,bob\ncat,dan\n")
    assert len(links(read_graph(path))) == 2
    assert "--header graph=yes" in notes(read_graph(path))
    assert links(read_graph(path, Reading(header="graph=yes,labels=no"))) == [("cat", "dan", 1)]
    assert len(links(read_graph(write("node1,node2\nnode2,node3\n")))) == 2


def test_vertices_may_be_called_source_and_target(write):
    assert read_graph(write("source,target\nsource,x\nx,target\n")).names == ["source", "x", "target"]


def test_a_relation_between_the_ends_is_no_vertex(write):
    assert links(read_graph(write("a -> b\nb -> c\n"))) == [("a", "b", 1), ("b", "c", 1)]


def test_a_square_table_is_an_adjacency_matrix(write):
    titled = read_graph(write(";a;b;c\na;0;2,5;0\nb;2,5;0;0\nc;0;;0\n"))
    assert (titled.names, links(titled)) == (["a", "b", "c"], [("a", "b", 2.5)])
    assert links(read_graph(write("0 0 0 0 1\n" + "0 0 0 0 0\n" * 4))) == [(0, 4, 1)]


def test_thousands_marks_in_numbered_vertices_are_left_out(write):
    assert links(read_graph(write("35\t1,033\n35\t1,050,679\n"))) == [(35, 1033, 1), (35, 1050679, 1)]


def test_an_unclear_decimal_mark_stops_and_names_the_option(write):
    path = write("a\tb\t1,234\nb\tc\t7\n")
    with pytest.raises(InputError, match=r":1: '1,234'.*--decimal"):
        read_graph(path)
    assert links(read_graph(path, Reading(decimal="comma")))[0][2] == 1.234
    assert links(read_graph(path, Reading(decimal="point")))[0][2] == 1234
    assert links(read_graph(write("a;b;1.234\nb;c;1.200,5\n"))) == [("a", "b", 1234), ("b", "c", 1200.5)]


@pytest.mark.parametrize(("rule", "weight"), [("last", 2), ("sum", 8), ("max", 5)])
def test_a_repeated_pair_is_one_link(write, rule, weight):
    graph = read_graph(write("a b 1\nb c 4\nb a 5\nd d 1\na b 2\n"), Reading(repeats=rule))
    assert links(graph) == [("a", "b", weight), ("b", "c", 4)]
    assert graph.names == ["a", "b", "c", "d"]
    assert (graph.report.facts["repeated_pairs"], graph.report.facts["self_loops"]) == (2, 1)


def test_zero_tiny_and_missing_weights_are_reported(write):
    path = write("source,target,weight\na,b,0\nb,c,1e-20\nc,d,\n")
    graph = read_graph(path)
    assert links(graph) == [("a", "b", 1e-12), ("b", "c", 1e-12), ("c", "d", 1)]
    assert [graph.report.facts[f"{fact}_weights"] for fact in ("zero", "raised", "missing")] == [1, 1, 1]
    dropped = read_graph(path, Reading(drop_zero_weights=True))
    assert (len(links(dropped)), len(dropped.names)) == (2, 4)


def test_negative_weights_point_to_signs(write):
    assert "--signs" in refused(read_graph(write("1 2 3\n2 3 -1\n")))[2]
    many = write("".join(f"{i} {i + 1} -1\n" for i in range(200)))
    with pytest.raises(InputError, match=r"200 weights are negative.*--signs"):
        read_graph(many)
    assert len(links(read_graph(many, Reading(weight_column="none")))) == 200


def test_times_and_unknown_columns_are_not_taken_for_weights(write):
    for text in ("1 2 1289241911\n2 3 1289241950\n", "source,target,year\n1,2,1999\n2,3,2004\n"):
        graph = read_graph(write(text))
        assert graph.weights is None
        assert "--weight-column" in notes(graph)


def test_the_two_sides_of_a_konect_bipartite_graph_stay_apart(write):
    graph = read_graph(write("% bip unweighted\n% 2 1 2\n1 1\n1 2\n"))
    assert (links(graph), graph.names) == ([(1, "b1", 1), (1, "b2", 1)], [1, "b1", "b2"])


def test_bad_rows_are_named_by_line_and_leave_no_trace(write):
    rows = [
        "source,target,weight",
        "1,2,1",
        "",
        "3",
        "4,5,heavy",
        "6,7,1,1",
        '8,"9,1',
        "10,11,inf",
        "NaN,2,1",
    ]
    graph = read_graph(write("\n".join([*rows, f"{'x' * 2000},1,1", "12,13,1e13", "2,14,3"])))
    assert (links(graph), graph.names) == ([(1, 2, 1), (2, 14, 3)], [1, 2, 14])
    causes = ["empty", "'heavy'", "4 cells", "quote", "'inf'", "missing", "longer", "above"]
    assert list(refused(graph)) == list(range(4, 12))
    assert all(cause in found for cause, found in zip(causes, refused(graph).values(), strict=True))


def test_pairs_keep_their_repeats(write):
    pairs = read_pairs(write("source,target,rating\na,b,-1\nb,a,x\na,a,0\na,b,1\n"))
    assert (pairs.names, pairs.sources.tolist(), pairs.targets.tolist()) == (
        ["a", "b"],
        [0, 1, 0, 0],
        [1, 0, 0, 1],
    )


UNREADABLE = {
    "empty": (b"", "empty"),
    "blank": (b"\xef\xbb\xbf \r\n", "empty"),
    "header only": (b"source,target\n", "no rows"),
    "comments only": (b"# nothing\n", "no rows"),
    "binary": (bytes(range(256)) * 4, "binary"),
    "an image": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0", "binary"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-9], "truncated"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "truncated"),
    "cut utf-8": (CLEAN.encode()[: CLEAN.encode().rindex("ë".encode()) + 1], "truncated"),
    "workbook": (zipped(**{"[Content_Types].xml": "", "xl": ""}), "save it as CSV"),
    "archive": (zipped(a="", b=""), "2 files"),
    "one column": (b"1\n2\n", "one column"),
    "one end": (b"target,weight\na,1.5\n", "only one end"),
    "a label file": (b"vertex,label\n1,a\n", "--labels"),
    "an event log": (b'{"op":"link"}\n{"op":"link"}\n', "replay"),
    "dot": (b"digraph G { a -> b; }", "DOT"),
    "a web page": (b"<!DOCTYPE html>\n<html></html>", "not GraphML"),
    "no good row": (b"source,target,weight\na,b,x\n", "no row of the file"),
}


@pytest.mark.parametrize("form", UNREADABLE)
def test_an_unreadable_file_gets_one_line_with_its_name_and_the_cause(write, form):
    content, cause = UNREADABLE[form]
    path = write(content)
    with pytest.raises(InputError) as caught:
        read_graph(path)
    place, _, rest = str(caught.value).partition(": ")
    assert place.startswith(str(path))
    assert cause in rest
    assert "\n" not in rest


def test_a_missing_file_and_a_directory_are_named(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match=path.name):
            read_graph(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lambda data: zipped(a=data)])
def test_a_file_past_the_size_limit_is_refused(write, pack):
    with pytest.raises(InputError, match="more than 1 MB; --max-megabytes"):
        read_graph(write(pack(b"1 2\n" * 270_000)), Reading(max_megabytes=1))


@pytest.mark.parametrize(
    "option",
    [{"header": "maybe"}, {"decimal": "dot"}, {"delimiter": "::"}, {"encoding": "x"}, {"repeats": "mean"}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))}"):
        Reading(**option)
