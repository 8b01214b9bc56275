"""The times in users' files, and the commands' options of time and types."""

import json

import pytest

from sapflow_protocols import load

PAYMENTS = """card,terminal,date
927,927,2025-03-20
1,927,2025-01-01
927,927,2025-01-05
2,5,2025-03-01
"""
LABELS = "vertex,label,date\ncard:1,bad,2025-01-02\ncard:2,ok,2025-03-02\nterminal:927,bad,2025-03-21\n"
FILES = "--graph payments.csv --labels labels.csv --keep-apart"
WINDOWS = "--typed --keep-links 30d --keep-labels 30d"


@pytest.fixture(autouse=True)
def files(write):
    write(PAYMENTS, "payments.csv")
    write(LABELS, "labels.csv")


def events_in(text):
    return [json.loads(line) for line in text.splitlines()]


def test_files_and_their_converted_log_leave_the_same_facts(cli):
    assert cli(f"replay {FILES} {WINDOWS} --state loaded")[0] == 0
    assert cli(f"convert {FILES} --out log.jsonl")[0] == 0
    status, text, _ = cli(f"replay log.jsonl {WINDOWS} --state replayed")
    assert (status, "Warning" in text) == (0, False)
    assert "Clock: 2025-03-21T00:00:00Z; expired: 2 links, 1 labels, 3 vertices" in text
    assert ["terminal", "2", "1", "1"] in [line.split() for line in text.splitlines()]
    exported = [cli(f"export --state {state} --out -")[1:] for state in ("loaded", "replayed")]
    assert exported[0] == exported[1]
    assert f"The state has {WINDOWS}." in exported[0][1]
    links = [(*e["edge"], e["role"], e["time"]) for e in events_in(exported[0][0]) if e["op"] == "link"]
    assert links == [
        ("card:2", "terminal:5", "terminal", 1740787200),
        ("card:927", "terminal:927", "terminal", 1742428800),
    ]


@pytest.mark.parametrize(("flags", "weights"), [("", [1, 1, 1, 1]), ("--repeats sum", [1, 1, 1, 2])])
def test_convert_writes_each_row_at_its_time_and_a_tick_across_a_long_gap(cli, flags, weights):
    events = events_in(cli(f"convert --graph payments.csv --keep-apart {flags} --out -")[1])
    assert [event["op"] for event in events] == ["link", "link", "tick", "link", "link"]
    assert [event.get("weight", 1) for event in events if event["op"] == "link"] == weights
    assert cli(f"convert {FILES} --max-leap 2w --out -")[1].count("tick") == 2
    assert "time" not in cli(f"convert {FILES} --time-column none --label-column label --out -")[1]


def test_one_stray_date_gets_no_tick(cli, write):
    write(
        "source,target,time\n"
        + "".join(f"{n},{n + 1},2025-01-{n:02}\n" for n in range(1, 29))
        + "a,b,2205-01-09\n",
        "e.csv",
    )
    cli("convert --graph e.csv --out log.jsonl")
    for source in ("log.jsonl", "--graph e.csv"):
        summary = json.loads(cli(f"replay {source} --keep-links 90d --json")[1])
        assert (summary["graph"]["links"], summary["leaps"]) == (29, 1)


@pytest.mark.parametrize(
    ("dates", "note", "status"),
    [
        (("01/02/2025", "03/04/2025"), "left the links without times", 2),
        (("2025-01-02", "soon"), "left 1 link without a time; in line 3", 1),
        (("2025-01-02", "9999-12-31"), "left 1 link without a time; in line 3", 1),
    ],
)
def test_times_that_cannot_be_read_stop_only_an_engine_that_needs_them(cli, write, dates, note, status):
    write("source,target,date\na,b,{}\nb,c,{}\n".format(*dates), "e.csv")
    code, out, errors = cli("convert --graph e.csv --out -")
    assert (code, len(events_in(out)), note in errors) == (0, 2, True)
    assert cli("replay --graph e.csv")[::2] == (0, "")
    code, _, errors = cli("replay --graph e.csv --keep-links 1d")
    assert (code, "e.csv:" in errors) == (status, True)


def test_summed_links_count_a_files_repeated_rows(cli):
    cli(f"replay {FILES} --sum-links --state state")
    assert ("card:927", "terminal:927", 2) in load("state").forest()


def test_predict_takes_the_files_as_they_stand_at_their_last_time(cli):
    rows = cli(f"predict {FILES} {WINDOWS}")[1].splitlines()[1:]
    assert {row.split(",")[0]: row.split(",")[3] for row in rows} == {
        "card:927": "evidence",
        "card:1": "prior",
        "terminal:5": "evidence",
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            f"replay {FILES} --state state --keep-links 90",
            "--keep-links (keep_links in Python) must be a number above 0 and a unit",
        ),
        (f"replay {FILES} --state state --assume ok", "as in --assume ok --assume-after 30d"),
        ("serve --state state --http 0 --keep-labels 3months", "such as 90d"),
        (f"predict {FILES} --assume ok --assume-after 1d", "it is for replay and serve"),
        (f"predict {FILES} --keep-links 1d --time-column none --label-column label", "the files have none"),
        (f"evaluate {FILES} --keep-links 1d", "give these options to `sapflow replay`"),
        (f"convert {FILES} --out state --max-leap 7", "such as 90d"),
    ],
)
def test_a_bad_option_says_what_to_write_and_changes_nothing(cli, tmp_path, line, message):
    status, _, errors = cli(line)
    assert (status, message in errors, (tmp_path / "state").exists()) == (2, True, False)


def test_the_assumed_label_has_the_type_that_it_spells(cli):
    cli(f"replay {FILES} --assume 0 --assume-after 1d --state state")
    assert load("state").options.assume == 0
    assert cli("replay --state state --assume-after 2d")[0] == 2
