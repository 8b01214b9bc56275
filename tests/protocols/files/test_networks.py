import contextlib
import json
import random

import networkx as nx
import pytest
from scipy import io as scipy_io

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.files import read_graph, read_inputs, read_signs
from sapflow_protocols.formats.reading import Reading
from tests.protocols.files.views import links, notes, refused

CLUB = Reading(label_attribute="club")
WRITERS = {
    "gml": nx.write_gml,
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "pajek": nx.write_pajek,
    "node-link": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
    "adjacency": lambda graph, path: path.write_text(json.dumps(nx.adjacency_data(graph))),
    "cytoscape": lambda graph, path: path.write_text(json.dumps(nx.cytoscape_data(graph))),
}


def club():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda v: f"Zoë & {v}")
    graph.add_node("alone", club="Officer")
    return graph


def unordered(edges):
    return {frozenset((a, b)): weight for a, b, weight in edges}


@pytest.mark.parametrize("form", WRITERS)
def test_what_networkx_writes_comes_back(tmp_path, form):
    WRITERS[form](club(), tmp_path / "graph")
    inputs = read_inputs(tmp_path / "graph", reading=CLUB)
    assert inputs.graph.names == list(club())
    assert unordered(links(inputs.graph)) == unordered(club().edges(data="weight"))
    assert inputs.labels.as_dict() == dict(club().nodes(data="club"))


@pytest.mark.parametrize("dense", [False, True])
def test_what_scipy_writes_comes_back(tmp_path, dense):
    graph = nx.convert_node_labels_to_integers(club(), first_label=1)
    matrix = nx.to_scipy_sparse_array(graph)
    scipy_io.mmwrite(tmp_path / "graph.mtx", matrix.toarray() if dense else matrix)
    found = read_graph(tmp_path / "graph.mtx")
    assert (found.names, unordered(links(found))) == (list(graph), unordered(graph.edges(data="weight")))


@pytest.mark.parametrize("form", ["gml", "graphml", "gexf", "node-link"])
def test_a_truncated_file_says_so(tmp_path, write, form):
    WRITERS[form](club(), tmp_path / "graph")
    whole = (tmp_path / "graph").read_bytes()
    for length in range(len(whole) // 2, len(whole) - 3, 97):
        with pytest.raises(InputError, match="truncated"):
            read_graph(write(whole[:length]))


@pytest.mark.parametrize("form", [*WRITERS, "csv", "mtx"])
def test_damage_anywhere_gives_a_result_or_an_input_error(tmp_path, write, form):
    graph, path = club().subgraph(list(club())[:4]).copy(), tmp_path / "graph"
    texts = {
        "csv": "source,target,weight,time\n1,2,1,2024-03-15\n2,3,0.5,15/03/2024\n3,1,2,1 May 2024\n",
        "mtx": "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 1.5\n2 3 1\n",
    }
    path.write_text(texts[form]) if form in texts else WRITERS[form](graph, path)
    whole, rng, read = path.read_bytes(), random.Random(0), 0
    for _ in range(120):
        at = rng.randrange(len(whole))
        patch = rng.choice(
            [b"", b"\n", b'"', b"[", b"]", b"{", b"0", b"-", b" ", b",", b"*", b"\xff", b"null"]
        )
        damaged = write(whole[:at] + patch + whole[at + rng.choice([0, 1, 8, 10**6]) :])
        for files in ({"graph": damaged}, {"signs": damaged}, {"labels": damaged}):
            with contextlib.suppress(InputError):
                read += (
                    read_inputs(**files, reading=Reading() if form in texts else CLUB).counts()["vertices"]
                    > 0
                )
    assert read > 5


def test_matrix_market_sizes_are_not_edges(write):
    for head in (
        "%%MatrixMarket matrix coordinate pattern symmetric\n% 1 2 3\n4 4 2",
        "%MatrixMarket pattern\n% 4 4 2",
    ):
        graph = read_graph(write(f"{head}\n2 1\n3 1\n"))
        assert (links(graph), graph.names) == ([(2, 1, 1), (3, 1, 1)], [1, 2, 3, 4])


def test_matrix_market_holds_what_it_declares(write):
    banner = "%%MatrixMarket matrix coordinate pattern general\n"
    with pytest.raises(InputError, match="truncated: it declares 3 entries and holds 1"):
        read_graph(write(banner + "4 4 3\n2 1\n"))
    with pytest.raises(InputError, match="declares more than"):
        read_graph(write(banner + "4000000000 4000000000 1\n2 1\n"))
    assert list(refused(read_graph(write(banner + "4 4 2\n2 1\n5 1\n")))) == [4]


GML = """Creator "us"
graph
[
  node [ id 0 label "Tom &amp; Jo" value 0 graphics [ id 9 ] ]
  node [ id 1 label "Zoë" value 1 ]
  edge [ source 0 target 1 ]
  edge [ source 1 target 0 ]
  edge [ source 1 target 5 ]
]"""


def test_gml_takes_repeated_edges_and_names_a_bad_one(write):
    inputs = read_inputs(write(GML), reading=Reading(label_attribute="VALUE"))
    assert links(inputs.graph) == [("Tom & Jo", "Zoë", 1)]
    assert inputs.labels.as_dict() == {"Tom & Jo": 0, "Zoë": 1}
    assert list(refused(inputs.graph)) == [8]


def test_attributes_are_offered_and_never_guessed(write):
    inputs = read_inputs(write(GML))
    assert inputs.labels is None
    assert "--label-attribute" in notes(inputs.graph)
    with pytest.raises(
        InputError, match="no column 'club' for --label-attribute; it has 'id', 'label', 'value'"
    ):
        read_inputs(write(GML), reading=CLUB)


def test_a_label_file_may_use_ids_or_names(write):
    for text, names in (("id,class\n0,a\n1,b\n", [0, 1]), ("name,class\nZoë,b\n", ["Tom & Jo", "Zoë"])):
        assert read_inputs(write(GML, "graph.gml"), write(text)).names() == names


def test_old_gexf_has_float_ids_titles_and_defaults(write):
    path = write("""<gexf xmlns="http://www.gexf.net/1.1draft"><graph>
      <attributes class="node"><attribute id="m" title="Modularity Class">
      <default>0</default></attribute></attributes>
      <nodes><node id="0.0" label="A"/>
      <node id="1.0"><attvalues><attvalue for="m" value="3"/></attvalues></node></nodes>
      <edges><edge source="1.0" target="0.0" weight="8.0"/></edges></graph></gexf>""")
    inputs = read_inputs(path, reading=Reading(label_attribute="modularity_class"))
    assert (links(inputs.graph), inputs.labels.as_dict()) == ([(1, 0, 8)], {0: 0, 1: 3})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("entity", ['"inside"', 'SYSTEM "other.txt"'])
def test_xml_entities_are_not_expanded(write, entity, encoding):
    text = f'<!DOCTYPE graphml [<!ENTITY e {entity}>]><graphml><node id="&e;"/></graphml>'
    with pytest.raises(InputError, match="entities are not expanded"):
        read_graph(write(text.encode(encoding)))


@pytest.mark.parametrize("saved_as", ["iso-8859-2", "utf-8"])
def test_xml_has_the_encoding_that_it_declares_unless_it_is_unicode(write, saved_as):
    edge = '<graphml><graph><edge source="Łódź" target="b"/></graph></graphml>'
    text = f'<?xml version="1.0" encoding="ISO-8859-2"?>{edge}'
    assert read_graph(write(text.encode(saved_as))).names == ["Łódź", "b"]


def test_pajek_sections(write):
    head = '*network x\n% remark\n*Vertices 4\n1 "A a"\n2 "B"\n3 "C"\n4 "D"\n'
    graph = read_graph(write(head + "*Arcslist\n1 2 3\n*Edges\n2 3 2.5 c Blue\n3 4 c Red"))
    assert links(graph) == [("A a", "B", 1), ("A a", "C", 1), ("B", "C", 2.5), ("C", "D", 1)]
    assert list(read_signs(write(head + "*Arcs\n1 2 -1\n2 1 1")).triples()) == [
        ("A a", "B", -1),
        ("B", "A a", 1),
    ]
    project = write("*Vertices 2\n*Matrix\n0 3\n0 0\n*Partition club\n*Vertices 2\n5\n6\n")
    inputs = read_inputs(project, reading=CLUB)
    assert (links(inputs.graph), inputs.labels.as_dict()) == ([(1, 2, 3)], {1: 5, 2: 6})


def test_d3_links_may_refer_to_positions(write):
    nodes = [{"name": "A"}, {"name": "B"}, {"name": "C"}]
    for source, target in ((1, 0), ("B", "A")):
        document = {"nodes": nodes, "links": [{"source": source, "target": target, "value": 4}]}
        graph = read_graph(write(json.dumps(document)))
        assert (graph.names, links(graph)) == (["A", "B", "C"], [("B", "A", 4)])


def test_every_public_sample_gives_its_counts(samples):
    for name, expected in json.loads((samples / "expected.json").read_text())["files"].items():
        kind = "signs" if "negative_rows" in expected else "graph" if expected["edge_rows"] else "labels"
        attribute = expected.get("label_attribute", "(")
        reading = Reading(label_attribute=None if attribute.startswith("(") else attribute)
        inputs = read_inputs(**{kind: samples / name}, reading=reading)
        counts, facts = inputs.counts(undirected=True), inputs.reports[0].facts
        found = counts | {
            "distinct_undirected_edges": counts["links"] + counts["labelled_edges"],
            "edge_rows": facts.get("rows", 0),
            "self_loops": facts.get("self_loops", 0),
            "positive_rows": facts.get("positive"),
            "negative_rows": facts.get("negative"),
        }
        shared = found.keys() & expected.keys()
        assert len(shared) >= 6
        assert {key: found[key] for key in shared} == {key: expected[key] for key in shared}, name
        assert not inputs.reports[0].rejected, name
