"""Graph files as other programs and people's hands really write them."""

import json
import tracemalloc

import pytest

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.description import structure
from sapflow_protocols.formats.files import read_graph, read_inputs
from sapflow_protocols.formats.reading import Reading
from tests.protocols.files.views import links, notes, refused

PEOPLE = '*Vertices 3\n1 "kim"\n2 "lee"\n3 "max"\n'
PATH = {
    "a title": "Three people\nwho met in 2024\n\n" + PEOPLE + "*Edges\n1 2\n2 3\n",
    "named ends": PEOPLE + '*Edges\nkim lee 1\n"lee" 3 1\n',
    "padded ends": PEOPLE.replace("\n2 ", "\n02 ") + "*Edges\n01 2\n+2 003\n",
    "times": '*Vertices 3\n1 "kim" [1-5, 7]\n2 "lee" 0.1 0.2 [2-*]\n3 "max"\n*Edges\n1 2 [1-3]\n2 3 1 [4]\n',
    "relations": PEOPLE + '*Arcs :1 "likes"\n1 2\n*Arcs\n2: 2 3 1\n',
    "relations in a list": PEOPLE + "*Arcslist\n1: 1 2\n2: 2 3\n",
    "row totals": PEOPLE + "*Matrix\n0 1 0 1\n0 0 1 1\n0 0 0 0\n",
    "all totals": PEOPLE + "*Matrix\n0 1 0 1\n0 0 1 1\n0 0 0 0\n0 1 1 2\n",
    "row names": PEOPLE + "*Matrix\nkim 0 1 0\nlee 0 0 1\nmax 0 0 0\n",
    "padded gml": 'graph [ node [ id 01 label "kim" ] node [ id 2 label "lee" ] node [ id 3 label "max" ] '
    'edge [ source 1 target 002 ] edge [ source +2 target "max" ] ]',
}
ELEMENTS = [
    *({"data": {"id": name}} for name in ("kim", "lee", "max")),
    {"group": "edges", "data": {"id": "e", "source": "kim", "target": "lee"}},
    {"data": {"source": "lee", "target": "max"}},
]
PATH |= {"flat cytoscape": json.dumps({"elements": ELEMENTS}), "bare cytoscape": json.dumps(ELEMENTS)}


@pytest.mark.parametrize("form", PATH)
def test_a_dialect_gives_the_clean_result(write, form):
    graph = read_graph(write(PATH[form]))
    assert (graph.names, refused(graph)) == (["kim", "lee", "max"], {})
    assert links(graph) == [("kim", "lee", 1), ("lee", "max", 1)]


def test_an_extra_column_in_a_pajek_matrix_is_named(write):
    assert "extra column" in notes(read_graph(write(PATH["row totals"])))
    with pytest.raises(InputError, match=r":6: .*extra column"):
        read_graph(write(PEOPLE + "*Matrix\n0 1 0 7\n0 0 1 7\n0 0 0 7\n"))


def labels_in(path, attribute="team"):
    return read_inputs(path, reading=Reading(label_attribute=attribute)).labels.as_dict()


def test_the_data_of_a_port_or_a_nested_graph_is_not_the_nodes(write):
    text = """<graphml><key id="k" for="all" attr.name="team"/><graph><data key="k">top</data>
    <node id="outer"><data key="k">x</data><graph><data key="k">nested</data>
    <node id="inner"><data key="k">y</data><port name="p"><data key="k">port</data></port></node>
    </graph></node><edge source="outer" target="inner"/></graph></graphml>"""
    assert labels_in(write(text)) == {"outer": "x", "inner": "y"}


def drawn(number, caption):
    return (
        f'<node id="n{number}"><data key="d"><y:ShapeNode>\n<y:NodeLabel>{caption}<y:Model/></y:NodeLabel>'
        f'</y:ShapeNode></data><data key="c">{caption}@work</data></node>'
    )


@pytest.mark.parametrize("suffix", ["", "@work"])
def test_labels_may_call_vertices_by_any_attribute_that_is_their_own(write, suffix):
    nodes = "".join(map(drawn, range(3), ("kim", "lee", "max")))
    graph = write(
        '<graphml xmlns:y="y"><key id="d" for="node"/><key id="c" for="node" attr.name="mail"/>'
        f'<graph>{nodes}<edge source="n0" target="n1"/></graph></graphml>',
        "graph",
    )
    inputs = read_inputs(graph, write(f"vertex,label\nkim{suffix},x\nmax{suffix},y\n"))
    assert inputs.names() == [name + suffix for name in ("kim", "lee", "max")]
    assert "--name-attribute" in notes(read_inputs(graph, write("vertex,label\nnoa,x\n")).labels)


@pytest.mark.parametrize(
    "spells",
    [
        ('start="10" end="12"', 'start="9" end="10"'),
        ('start="2025-02-01"', 'start="2024-12-01" end="2025-01-31"'),
        ('timestamp="2"', 'timestamp="1"'),
        ('end="9"', 'end="4"'),
    ],
)
@pytest.mark.parametrize("key", ["weight", "w"])
def test_the_latest_of_a_dynamic_value_stands(write, spells, key):
    def values(key, new, old):
        pairs = zip((new, old), spells, strict=True)
        return "".join(f'<attvalue for="{key}" value="{value}" {spell}/>' for value, spell in pairs)

    path = write(
        '<gexf><graph><attributes class="node"><attribute id="0" title="team"/></attributes>'
        f'<attributes class="edge"><attribute id="{key}" title="Weight"/></attributes><nodes>'
        f'<node id="a"><attvalues>{values(0, "now", "then")}</attvalues></node></nodes><edges>'
        f'<edge source="a" target="b"><attvalues>{values(key, 5, 9)}</attvalues></edge>'
        '<edge source="b" target="c" weight="2"/></edges></graph></gexf>'
    )
    assert (labels_in(path), links(read_graph(path))) == ({"a": "now"}, [("a", "b", 5), ("b", "c", 2)])


def test_a_nodes_own_key_outranks_an_id_among_its_attributes(write):
    nodes = [{"key": key, "attributes": {"id": other, "team": key * 2}} for key, other in ("ab", "ba")]
    path = write(json.dumps({"nodes": nodes, "edges": [{"source": "a", "target": "b"}]}))
    assert labels_in(path) == {"a": "aa", "b": "bb"}


BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize(("shape", "entry"), [("2 4", "3 1"), ("2 4", "1 5"), ("2 4", "0 1"), ("2 2", "1 x")])
def test_an_entry_outside_the_matrix_is_refused(write, shape, entry):
    graph = read_graph(write(f"{BANNER}{shape} 2\n01 2 1\n{entry} 1\n"))
    assert (len(links(graph)), graph.names[0], len(graph.names), list(refused(graph))) == (1, 1, 2, [4])
    assert f"outside the {shape.replace(' ', ' by ')} matrix" in refused(graph)[4]


@pytest.mark.parametrize(
    "text", [BANNER + "2 2 1\n1 2 2.5D-01\n", BANNER.replace("coordinate", "array") + "2 2\n0\n0\n.25d0\n0\n"]
)
def test_fortrans_exponents_are_read(write, text):
    assert links(read_graph(write(text))) == [(1, 2, 0.25)]


@pytest.mark.parametrize("form", [BANNER + "{0} {0} 1\n1 {0} 1\n", "*Vertices {0}\n*Edges\n1 {0}\n"])
@pytest.mark.parametrize("count", [5, 20_000_000])
def test_vertices_that_are_only_declared_cost_nothing(write, form, count):
    paths = write(form.format(count), "graph"), write("vertex,label\n1,a\n3,b\nx,a\ny,\n")
    structure(read_inputs(write("1 2", "warm"), paths[1]))
    tracemalloc.start()
    inputs = read_inputs(*paths)
    counts, shape = inputs.counts(), structure(inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts["vertices"], links(inputs.graph), peak < 1 << 22) == (count + 2, [(1, count, 1)], True)
    wanted = {
        "components": count + 1,
        "isolated": count,
        "beyond_any_label": count - 2,
        "largest_component": 2,
    }
    assert wanted.items() <= shape.items()
