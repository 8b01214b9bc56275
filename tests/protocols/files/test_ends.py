"""Which columns are the ends, in a file and in a frame alike; and tables that list no edges."""

import io
import logging

import pandas as pd
import pytest

from sapflow import Engine
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.files import read_graph, read_pairs, read_signs
from sapflow_protocols.formats.reading import Reading
from tests.protocols.files.views import links, notes, refused


def table(header, row, count=30):
    return header + "\n" + "".join(",".join(map(str, row(i))) + "\n" for i in range(count))


def day(i):
    return f"2025-03-{i % 28 + 1:02}"


def name(i):
    return f"p{i * 7 % 23}"


CLEAR = {
    "a date first": (table("when,src,dst", lambda i: (day(i), name(i), name(i + 1))), ("src", "dst")),
    "ratings": (
        table("user,item,rating,timestamp", lambda i: (i // 10, i * 3 % 11 + 50, i % 5 + 1, 881250949 + i)),
        ("user", "item"),
    ),
    "a star": (table("ego,alter,weight", lambda i: ("me", name(i), i + 1)), ("ego", "alter")),
    "clubs": (table("person,society", lambda i: (f"p{i}", "abc"[i % 3])), ("person", "society")),
    "few states": (
        table("was,became,order", lambda i: ("abc"[i % 3], "abc"[(i + 1) % 3], f"t{i}")),
        ("was", "became"),
    ),
    "addresses": (table("a,b", lambda i: (f"10.0.{i}.1", f"10.1.2.{i}")), ("a", "b")),
    "a road": (table("start,end,length", lambda i: (i, i + 1, i / 4)), ("start", "end")),
    "spells": (
        table("user,item,start,end", lambda i: (name(i), f"i{i % 13}", day(i), day(i + 1))),
        ("user", "item"),
    ),
    "a tree": (table("id,parent_id,title", lambda i: (i + 1, i // 2, f"t{i}")), ("parent_id", "id")),
    "an id and its friend": (table("id,friend,note", lambda i: (i, i + 1, f"n{i}")), ("id", "friend")),
    "a row's id": (table("id,user,title", lambda i: (i, i % 11, f"t{i % 13}")), ("user", "title")),
    "a mapping": (table("key,value,note", lambda i: (i // 2, i + 1, f"n{i}")), ("key", "value")),
    "steps": (table("step,next", lambda i: (i, i + 1)), ("step", "next")),
    "long ids": (table("a,b,c", lambda i: (1500000000 + i, 1600000000 + 3 * i, i)), ("a", "b")),
    "orders": (table("order_id,product_id,amount", lambda i: (i, i % 13, 2.5)), ("order_id", "product_id")),
}
DOUBTFUL = {
    "instants": table(
        "ref_no,holder,payee,sum,start,end", lambda i: (i, 100 + i % 9, 200 + i % 7, 1.5, i, i)
    ),
    "spans": table("call_id,caller,callee,start,end", lambda i: (i, name(i), name(i + 2), 5 * i, 5 * i + 9)),
    "dated spans": table("employee,from,to", lambda i: (name(i), day(i), day(i + 3))),
    "steps and kinds": table("step,type,nameOrig,nameDest", lambda i: (1, "CASH", f"C{i}", f"M{i}"), 3),
    "an unknown word for a date": table("booked,payer,payee", lambda i: (day(i), name(i), name(i + 1))),
    "an unknown word for a time": table("seen,one,other", lambda i: (1700000000 + 60 * i, i, i + 1)),
    "contacts": table("t,i,j", lambda i: (20 * i, i % 11, i % 13)),
    "money": table("buyer,paid,seller", lambda i: (name(i), f"{i}.25", name(i + 1))),
    "currency": table("buyer,paid,seller", lambda i: (name(i), f"${i}", name(i + 1))),
    "whole amounts": table("buyer,amount,seller", lambda i: (name(i), 10 * i, name(i + 1))),
    "categories": table("way,payer,other", lambda i: (("web", "app")[i % 2], name(i), name(i + 1))),
    "only categories": table(
        "class,category", lambda i: (("dark", "fair")[i % 2], ("blue", "grey")[i % 3 > 0])
    ),
    "own ids": table("txn_id,card,terminal", lambda i: (i, 100 + i % 9, 200 + i % 7)),
    "ports": table("src_ip,src_port,dst_ip,dst_port", lambda i: (f"10.0.0.{i}", 4000 + i, f"10.0.1.{i}", 80)),
    "a caption between": table("author,remark,other", lambda i: (name(i), f"r{i}", name(i + 1))),
    "an unknown word first": table("segment,customer,merchant", lambda i: (f"s{i}", i, 100 + i), 4),
    "points": table("x1,x2,x3", lambda i: (i / 7, i / 3 + 0.1, i / 9)),
    "a series": table("day,visits", lambda i: (day(i), 5 * i)),
    "no links": table("one,other", lambda i: (i, i)),
}


def frame_of(text):
    return pd.read_csv(io.StringIO(text))


@pytest.mark.parametrize("case", CLEAR)
def test_a_file_and_a_frame_give_the_same_plausible_ends(write, case):
    text, (source, target) = CLEAR[case]
    frame = frame_of(text)
    wanted = {
        frozenset(pair) for pair in zip(frame[source], frame[target], strict=True) if len(set(pair)) > 1
    }
    graph = read_graph(write(text))
    assert [graph.report.facts["columns"][end] for end in ("source", "target")] == [source, target]
    assert {frozenset(link[:2]) for link in links(graph)} == wanted
    assert {frozenset(link.edge) for link in Engine.from_edges(frame).facts() if link.edge} == wanted


@pytest.mark.parametrize("case", DOUBTFUL)
def test_an_implausible_guess_stops_and_names_the_options(write, case):
    path, frame = write(DOUBTFUL[case]), frame_of(DOUBTFUL[case])
    for read in (read_graph, read_pairs, read_signs):
        with pytest.raises(InputError, match="--source-column and --target-column"):
            read(path)
    with pytest.raises(ValueError, match="source= and target="):
        Engine.from_edges(frame)
    assert len(read_pairs(path, Reading(source_column="1", target_column="2")).sources) == len(frame)


@pytest.mark.parametrize("text", ["2025-01-02,a,b\n2025-01-03,b,c\n", "1,ann,bob\n2,bob,cy\n3,cy,ann\n"])
def test_a_guess_is_checked_without_a_header_too(write, text):
    with pytest.raises(InputError, match="--target-column name them, perhaps 2 and 3"):
        read_graph(write(text))


def test_names_that_look_like_amounts_are_names(write):
    assert read_graph(write("1001.0010 1002.1234\n1103.5678 1204.0001\n")).names[0] == "1001.0010"


def test_a_sorted_table_is_judged_by_its_whole_length(write):
    text = table("author,paper,remark", lambda i: (f"a{i // 300}", f"b{i}", f"r{i}"), 12_000)
    assert len(links(read_graph(write(text)))) == 12_000


def test_ends_of_two_kinds_that_share_ids_get_a_note_and_a_way_out(write, caplog):
    text = "shop,device\n5,6\n6,6\n7,8\n"
    assert "'shop' and 'device' share ids (1, such as 6)" in notes(read_graph(write(text)))
    assert "--keep-apart" in notes(read_graph(write(text)))
    apart = read_graph(write(text), Reading(keep_apart=True))
    assert links(apart) == [("shop:5", "device:6", 1), ("shop:6", "device:6", 1), ("shop:7", "device:8", 1)]
    assert (len(apart.names), notes(apart)) == (5, "")
    with caplog.at_level(logging.WARNING):
        Engine.from_edges(frame_of(text))
    assert "share ids" in caplog.text


@pytest.mark.parametrize("header", ["source,target", "from,to", "user1,user2", "src_ip,dst_ip", "u,v"])
def test_ends_of_one_kind_get_no_such_note(write, header):
    assert "share ids" not in notes(read_graph(write(header + "\n1,2\n2,3\n")))


UNREAD = {
    "adjacency list": [
        "kim;lee\nlee;max;noa\noli\npat;kim;max;quin\n",
        "1 2 3 4\n2 1\n3 1 4\n4 1 3\n5\n",
        "1 2 3\n2 1 4\n3 1 4\n4 2 3\n",
        "kim,lee,max\nlee,max,kim\nmax,kim\n",
        "#-c\n# GMT Mon Mar  3 10:00:00 2025\n# \n0 1\n1 2\n2\n",
        "0 1 2\n1\n2\n",
        "kim: lee max\nlee: max\n",
        "1: 2, 3\n2: 3\n",
        'node,neighbours\nkim,"lee,max"\nlee,max\n',
        "kim\tlee max\nlee\tmax kim\nmax\tkim\n",
        'node,others\n1,"[2, 3]"\n2,"[3]"\n',
        "node,n1,n2,n3\nkim,lee,max,\nlee,max,,\nmax,kim,lee,noa\n",
        '{"kim": ["lee", "max"], "lee": ["max"]}',
    ],
    "UCINET DL": ["dl n=3 format=edgelist1\ndata:\n1 2\n", "DL\nNR = 2, NC = 2\nDATA:\n1 0\n0 1\n"],
    "LGL": ["# kim\nlee\nmax\n# lee\nmax\n", "# kim\nlee 2\nmax 1\n# lee\nmax 3\n", "# 0\n1 0.5\n# 2\n3 1\n"],
    "DIMACS": ["c a graph\np edge 3 2\ne 1 2\ne 2 3\n"],
    "TGF": ["1 Kim\n2 Lee\n#\n1 2\n"],
    "GDF": ["nodedef>name VARCHAR\na\nedgedef>node1 VARCHAR,node2 VARCHAR\na,b\n"],
    "VNA": ["*Tie data\nfrom to\na b\n"],
    "DOT": ["// made by hand\ngraph {\na -- b\n}\n"],
}


@pytest.mark.parametrize(("form", "text"), [(form, text) for form in UNREAD for text in UNREAD[form]])
def test_a_format_that_is_not_read_is_refused_by_name(write, form, text):
    with pytest.raises(InputError, match=form):
        read_graph(write(text))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("1 2\n2 3 5\n3 4\n", 3),
        ("1 2 3\n2 3 1\n3 4 2\n", 3),
        ("# edges\n1 2\n2 3\n# more\n3 4\n", 3),
        ("a,b,likes\nb,c,knows\nc,d,likes\n", 3),
        ("Kim Lee,Max Lee\nMax Lee,Noa Kim\n", 2),
        (",a,b\n0,0,1\n1,0,2\n2,0,3\n", 3),
        ("leaf,hub,flag\n" + "".join(f"{i},0,{i % 2}\n" for i in range(1, 7)), 6),
        ("dl,n\nn,x\n", 2),
    ],
)
def test_edge_lists_that_resemble_those_formats_are_read(write, text, count):
    assert len(links(read_graph(write(text)))) == count


TWO_MODE = {
    "flags": ",chess,choir,rowing\nkim,1,0,1\nlee,0,1,1\n",
    "a titled corner": "member;chess;choir;rowing\nkim;1;0;1\nlee;0;1;1\n",
    "no corner": '"chess" "choir" "rowing"\n"kim" 1 0 1\n"lee" 0 1 1\n"max" 0 0 0\n',
    "floats": ",chess,choir,rowing\nkim,1.0,0.0,1.00E+00\nlee,0.000e+00,1,1\n",
    "crosses": ",chess,choir,rowing\nkim,x,,X\nlee,,x,x\n",
    "totals": ",chess,choir,rowing,Total\nkim,1,0,1,2\nlee,0,1,1,2\nTotal,1,1,2,4\n",
    "square": ",chess,choir,rowing\nkim,1,0,1\nlee,0,1,1\nmax,0,0,0\n",
}


@pytest.mark.parametrize("form", TWO_MODE)
def test_a_two_mode_table_links_its_rows_to_its_columns(write, form):
    graph = read_graph(write(TWO_MODE[form]))
    pairs = [("kim", "chess"), ("kim", "rowing"), ("lee", "choir"), ("lee", "rowing")]
    assert (links(graph), refused(graph)) == ([(a, b, 1) for a, b in pairs], {})


def test_a_bad_cell_in_a_two_mode_table_costs_its_row(write):
    graph = read_graph(write(",a,b,c,d\nkim,1,0,1,?\nlee,0,1,0,0\nmax,0,0,0,1\n"))
    assert (links(graph), list(refused(graph))) == ([("lee", "b", 1), ("max", "d", 1)], [2])


def test_counts_are_weights_and_numbered_sides_stay_apart(write):
    graph = read_graph(write(",1,2,3\n1,0,4,0\n2,2,0,0\n"))
    assert (links(graph), len(graph.names)) == ([(1, "b2", 4), (2, "b1", 2)], 5)


def test_a_square_table_may_list_its_rows_in_another_order(write):
    assert links(read_graph(write(",a,b,c\nc,0,5,0\na,0,0,0\nb,0,0,0\n"))) == [("c", "b", 5)]
