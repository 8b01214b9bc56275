"""`backtest` and `convert --table` as a user meets them, good input and bad."""

import json

import numpy as np
import pandas as pd
import pytest

from sapflow_protocols import backtest, load
from sapflow_protocols.formats.tables import delimited
from tests.protocols.backtest.tables import COLUMNS, DAY, FLAGS, NAMES, payments, probabilities, run

TABLE = payments(300)
DATED = f"{COLUMNS} --positive fraud --trees 2 --label-time-column known"


@pytest.fixture
def save(tmp_path):
    return lambda table=TABLE: table.to_csv(tmp_path / "t.csv", index=False)


@pytest.mark.parametrize("options", ["", "--keep-links 5d --keep-labels 5d --assume ok --assume-after 2d"])
def test_the_events_replay_to_the_same_scores_and_the_same_state(cli, save, tmp_path, options):
    table = TABLE.assign(time=TABLE["time"] + 40 * DAY * (TABLE.index > 150))
    save(
        table.assign(
            label=table["label"].mask(table.index % 5 == 0), card=table["card"].mask(table.index == 0)
        )
    )
    status, text, _ = cli(f"backtest t.csv {FLAGS} {options} --out s.csv --state one --json")
    assert status == 0 and json.loads(text)["warnings"] == []
    status, text, _ = cli(f"convert --table t.csv {FLAGS} {options} --out e.jsonl")
    assert status == 0 and f"--typed {options}".strip() in text
    events = [json.loads(line) for line in (tmp_path / "e.jsonl").read_text().splitlines()]
    assert [event["op"] for event in events[:4]] == ["schema", "row", "row", "row"]
    assert [events[1]["values"][key] for key in ("id", "card", "shop")] == ["1", None, str(table["shop"][0])]
    assert [event["op"] for event in events].count("tick") == 1
    assert cli(f"replay e.jsonl --trees 2 {options} --out a.jsonl --state other")[0] == 0
    answers = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert [a["probabilities"].get("fraud", 0) for a in answers] == probabilities("s.csv").tolist()
    more = [
        {"op": "update", "vertex": "row:300", "label": "fraud"},
        {"op": "link", "edge": ["row:new", "shop:5"]},
    ]
    one, other = (
        load(name).apply([*more, {"op": "predict", "vertex": "row:new"}]) for name in ("one", "other")
    )
    assert one == other and load("one").summary()["leaps"] == 0


def test_two_columns_of_one_type_keep_their_roles(cli, write, tmp_path):
    write("at,from,to,bad\n2025-03-01,a,b,no\n2025-03-02,b,a,yes\n", "t.csv")
    flags = (
        "--entity from=user --entity to=user --time-column at --label-column bad --positive yes --delay 1s"
    )
    assert cli(f"convert --table t.csv {flags} --out e.jsonl")[0] == 0
    assert cli("replay e.jsonl --state state")[0] == 0
    neighbours = load("state").vertex("row:2")["neighbours"]
    assert {each["vertex"]: each["roles"] for each in neighbours} == {"user:b": ["from"], "user:a": ["to"]}


def test_a_column_may_have_two_uses_and_more_categories_than_the_limit(cli, save):
    save()
    status, text, _ = cli(f"backtest t.csv {FLAGS} --feature card --max-features 20 --state state --json")
    assert status == 0 and "rare categories have given way" in json.loads(text)["warnings"][0]
    assert "card_feature" in load("state").schema["numbers"] + load("state").schema["categories"]


def test_a_label_that_comes_just_as_its_row_expires_is_learned_from(cli, save):
    save(TABLE.assign(time=TABLE["time"] // DAY * DAY))
    status, text, _ = cli(f"backtest t.csv {COLUMNS} --positive fraud --delay 2d --keep-links 2d --json")
    assert (status, json.loads(text)["warnings"]) == (0, [])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (f"{FLAGS} --entity cart", "no column 'cart' for --entity; it has 'time', 'card', 'shop', 'amount'"),
        (FLAGS.replace("fraud", "frod"), "'frod' never occurs in 'label', which has "),
        (f"{FLAGS} --feature LABEL", "'label' is the label column, and cannot be a feature"),
        (f"{FLAGS} --entity 6", "cannot be an entity"),
        (f"{FLAGS} --entity card=row", "may not be 'row'"),
        (f"{DATED} --feature known", "was not known at the row's own"),
        (f"{FLAGS} --label-time-column known", "one of --delay"),
        (f"{COLUMNS} --positive fraud", "one of --delay"),
        ("--time-column time", "needs --entity, --label-column, --positive"),
        (f"{FLAGS} --delay 7", "--delay"),
        (f"{FLAGS} --budget 25", "such as 25/1d"),
        (f"{FLAGS} --from 03/04/2025", "--from must be a date"),
        (f"{FLAGS} --from 2031-01-01", "nothing to score; its rows run from 2025-03-01"),
        (f"{FLAGS} --keep-links 1d", "longer than --keep-links 1d"),
        (f"{DATED} --keep-links 1d", "t.csv:2: the label's delay is longer than --keep-links 1d"),
        (FLAGS.replace("column label", "column bad"), "say so with --assume"),
        (DATED.replace("known", "reported"), "--assume ok --assume-after"),
        (FLAGS.replace("column label", "column known"), "more than 256 different labels"),
        (f"{FLAGS} --write-schema t.csv", "is also an input"),
        (f"{FLAGS} --label-column=bad", "--label-column takes one value, and is given 'label', 'bad'"),
        (f"{FLAGS} --positive ok", "--positive takes one value"),
        (FLAGS.replace("2d", "40d"), "by --delay, no label comes before the table ends"),
        (f"{FLAGS} --number country", "most cells of 'country', such as "),
        (f"{FLAGS} --number amount --category amount", "one of the numbers, and of the categories"),
        (f"{FLAGS} --time-zone Mars/Olympus", "--time-zone must be like"),
        (f"{FLAGS} --time-format %Q", "--time-format like"),
        (f"{FLAGS} --time-unit 5", "--time-unit"),
        (f"{FLAGS} --join shops.csv", "such as shops.csv:shop"),
        (f"{FLAGS} --join t.csv:amount", "'amount' is not among the entities"),
        (f"{FLAGS} --report s.csv", "need different names"),
        (f"{FLAGS} --report nowhere/r.html", "cannot write there"),
    ],
)
def test_what_is_refused_is_named_and_leaves_nothing(cli, save, tmp_path, flags, cause):
    is_bad, known = TABLE["label"] == "fraud", TABLE["time"] + 2 * DAY
    save(TABLE.assign(known=known, bad=TABLE["label"].where(is_bad), reported=known.where(is_bad)))
    status, text, errors = cli(f"backtest t.csv --out s.csv --state state --json {flags}")
    assert (status, text) == (2, "") and cause in errors
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_state_is_never_replaced(cli, save):
    save()
    assert cli(f"backtest t.csv {FLAGS} --state state")[0] == 0
    status, _, errors = cli(f"backtest t.csv {FLAGS} --state state")
    assert status == 2 and "already holds a state" in errors


def test_the_flags_of_a_table_need_one(cli, save):
    save()
    assert "--delay goes with --table" in cli("convert --graph t.csv --delay 1d --out e.jsonl")[2]
    assert "does not go with" in cli(f"convert --graph t.csv --table t.csv {FLAGS} --out e.jsonl")[2]


@pytest.mark.parametrize("size", [1000, 10**6])
def test_bad_rows_are_named_by_their_lines_and_the_others_keep_their_numbers(cli, write, monkeypatch, size):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
    table = TABLE.assign(known=TABLE["time"] + DAY, id=TABLE.index).astype(object)
    faults = {
        10: ("time", "", "the row has no time"),
        50: ("time", "soon", "the time must be"),
        90: ("known", TABLE["time"][90] - 1, "the label is dated 2025-03-"),
        170: ("id", 3, "the id '3' is also on line 5"),
        210: ("id", "", "the row has no id"),
        250: ("card", "x" * 1022, "'card' is longer than"),
        280: ("country", "TOO WIDE", "the row has 9 cells"),
    }
    for row, (column, cell, _) in faults.items():
        table.loc[row, column] = cell
    write(table.to_csv(index=False).replace("TOO WIDE", "a,b"), "t.csv")
    status, text, errors = cli(f"backtest t.csv {DATED} --id-column id --out s.csv --json")
    assert status == 1 and json.loads(text)["rejected"] == len(faults)
    for line, (row, (_, _, cause)) in zip(
        errors.partition("column ")[0].splitlines(), faults.items(), strict=True
    ):
        assert line.startswith(f"t.csv:{row + 2}: {cause}")
    assert probabilities("s.csv").index.tolist() == [row + 1 for row in range(300) if row not in faults]
    assert cli(f"backtest t.csv {DATED} --strict --out strict.csv")[:2] == (1, "")


IS_BAD, NOISE = TABLE["label"] == "fraud", np.random.default_rng(0).random(300)


@pytest.mark.parametrize(
    ("cells", "warns"),
    [
        (IS_BAD, True),
        (NOISE - IS_BAD, True),
        ((NOISE + IS_BAD).mask(NOISE < 0.2), True),
        (pd.Series(NOISE).where(IS_BAD), True),
        (np.where(IS_BAD, 1, np.where(NOISE < 0.5, 0, 2)), True),
        (np.where(IS_BAD, "refunded", np.where(NOISE < 0.5, "paid", "open")), True),
        (NOISE + 0.9 * IS_BAD, False),
        ([f"note {row}" for row in range(300)], False),
    ],
)
def test_a_feature_that_gives_the_label_away_gets_a_warning(cli, save, cells, warns):
    save(TABLE.assign(status=cells))
    status, _, errors = cli(f"backtest t.csv {FLAGS} --feature status")
    assert status == 0 and ("'status' predicts the label perfectly" in errors) == warns


def test_python_warns_and_raises():
    table = TABLE.assign(case=TABLE["card"].where(IS_BAD), time=TABLE["time"].mask(TABLE.index == 4))
    with pytest.warns(UserWarning) as caught:
        run(table, entities={"card": None, "case": "case"})
    assert "the frame:5: the row has no time" in str(caught[0].message)
    assert "has the entity 'case' predicts the label perfectly" in str(caught[1].message)
    with pytest.raises(ValueError, match="has no rows"):
        backtest(TABLE[:0], **NAMES)
    with pytest.raises(TypeError, match="'dely'"):
        backtest(TABLE, **NAMES, dely="1d")


@pytest.mark.parametrize("stray", ["frauds", "okay"])
def test_a_stray_spelling_of_a_label_is_pointed_out(stray):
    with pytest.warns(UserWarning, match=f"only 'fraud' is positive, and not 'ok', '{stray}'"):
        run(TABLE.assign(label=TABLE["label"].mask(TABLE.index == 99, stray)))


def test_a_stray_date_is_pointed_out():
    with pytest.warns(UserWarning, match="no row from 1970-01-01T00:00:00Z to 2025-03-01"):
        run(TABLE.assign(time=TABLE["time"].mask(TABLE.index == 9, 0)))


def test_progress_counts_the_rows():
    shown = []
    run(TABLE, progress=lambda *step: shown.append(step))
    assert shown[-1] == (300, 300)


def test_the_page_opens_with_the_conclusion_keeps_names_as_text_and_changes_no_score(tmp_path, on_a_phone):
    nasty, table = "<img src=x>$\\frac$", payments(1500)
    table = table.assign(
        shop=table["shop"].map(f"{nasty}{{}}".format), id=[f"={nasty * 4}{n}" for n in table.index]
    )
    table.replace({"label": {"fraud": nasty}}).rename(columns={"shop": nasty}).to_csv(tmp_path / "<b>.csv")
    choices = {"entities": ["card", nasty], "positive": nasty, "id_column": "id", "budget": "4/1d"}
    result, scores = run(tmp_path / "<b>.csv", **choices, report=tmp_path / "r.html")
    assert scores.equals(run(tmp_path / "<b>.csv", **choices)[1])
    page = on_a_phone(tmp_path / "r.html")
    first, second = page.locator("p").all_inner_texts()[:2]
    assert first == result["conclusion"] and "<b>.csv" in second
    assert page.locator("figure img").count() == 4
    drivers, caught, missed = (
        page.locator(f"h2:text-is('{title}') + div tbody").inner_text()
        for title in ("What drove the scores", "Caught", "Missed")
    )
    assert drivers.startswith(f"the {nasty}'s past labels")
    assert f"were {nasty}" in caught and f"row:={nasty}" in missed


@pytest.mark.parametrize("days", [4, 400])
def test_a_stray_date_at_the_end_of_a_table_does_not_empty_the_state(cli, save, tmp_path, days):
    table = payments(900)
    save(table.assign(time=table["time"] + days * DAY * (table.index == 899)))
    cli(f"backtest t.csv {FLAGS} --keep-links 5d --keep-labels 5d --from 2025-03-10 --state state")
    summary = load(tmp_path / "state").summary()
    assert summary["clock"] <= table["time"].max() + 2 * DAY and summary["graph"]["links"] > 150
