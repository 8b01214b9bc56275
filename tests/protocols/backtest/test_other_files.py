"""Labels and attributes in files of their own, and the schema's file."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from sapflow_protocols import load
from sapflow_protocols.backtesting import spool
from sapflow_protocols.cli import console
from sapflow_protocols.errors import InputError
from tests.protocols.backtest.tables import DAY, FLAGS, START, events, payments, probabilities, read, run

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TABLE = payments(300).assign(id=[f"p{row}" for row in range(300)])
TABLE["known"] = TABLE["time"] + np.random.default_rng(0).integers(1, 5 * DAY, 300)
ROWS, LABELS = TABLE.drop(columns=["label", "known"]), TABLE[["id", "label", "known"]]
DATED = {"delay": None, "label_time_column": "known", "id_column": "id"}


@pytest.mark.parametrize("flags", [DATED, {"id_column": "id"}])
def test_labels_in_a_file_give_the_events_of_labels_in_the_table(write, blocked, flags):
    shuffled = LABELS[::2].sample(frac=1, random_state=0)
    strangers = pd.concat([shuffled, LABELS[:1].assign(id="other")])
    clean = events(TABLE.assign(label=TABLE["label"].where(TABLE.index % 2 == 0)), **flags)
    assert events(ROWS, label_file=write(strangers.to_csv(index=False)), **flags) == clean
    assert events(ROWS.sample(frac=1, random_state=0), label_file=shuffled, **flags) == clean
    notes = read(ROWS, label_file=strangers, **flags).label_file.report.notes
    assert notes == ["the frame: 1 label for no row, such as 'other': left out"]


def test_a_list_of_bad_rows_needs_no_column_of_labels():
    bad = TABLE["label"] == "fraud"
    flags = {"delay": None, "assume": "ok", "assume_after": "6d", "id_column": "id"}
    found = events(
        ROWS,
        label_file=LABELS[bad].rename(columns={"known": "date"})[["id", "date"]],
        label_column=None,
        **flags,
    )
    assert found == events(TABLE.assign(label=TABLE["label"].where(bad)), **flags | DATED)


@pytest.mark.parametrize(("after", "is_noted"), [("1h", False), ("6d", True)])
def test_figures_that_include_the_start_of_an_assuming_model_say_so(cli, write, after, is_noted):
    write(TABLE.assign(label=TABLE["label"].where(TABLE["label"] == "fraud")).to_csv(index=False), "t.csv")
    flags = "--entity card --time-column time --label-column label --positive fraud --delay 1h --assume ok"
    status, _, notes = cli(f"backtest t.csv {flags} --assume-after {after}")
    assert (status, "needs twice --assume-after" in notes) == (0, is_noted)


def test_a_guess_at_the_labels_time_names_the_flag_that_changes_it():
    labels = LABELS.assign(known=pd.to_datetime(LABELS["known"], unit="s")).rename(columns={"known": "heard"})
    notes = read(ROWS, label_file=labels, delay=None, id_column="id").label_file.report.notes
    assert notes == ["the frame: took column 'heard' as the time; --label-time-column names another"]


def test_a_corrected_label_comes_twice_and_the_last_is_the_truth(monkeypatch):
    monkeypatch.setattr(spool, "_PART_ROWS", 16)
    first = LABELS[:99].assign(label="ok", known=TABLE["time"][:99] + 1)
    labels = pd.concat([LABELS[:200], first])
    found = [e for e in events(ROWS, label_file=labels, **DATED) if e["op"] == "update"]
    told = [(f"row:{key}", label, time) for key, label, time in labels.sort_values("known").to_numpy()]
    assert sorted((e["vertex"], e["label"], e["time"]) for e in found) == sorted(told)
    assert [e["time"] for e in found] == sorted(labels["known"])
    assert (
        run(ROWS, label_file=labels, **DATED)[0]["positives"]
        == run(ROWS, label_file=LABELS[:200], **DATED)[0]["positives"]
    )


@pytest.mark.parametrize(
    ("labels", "flags", "cause"),
    [
        (LABELS.assign(id=range(300)), DATED, "names no row of the table"),
        (LABELS[["id", "label"]], {"delay": None}, "say when the labels came"),
        (LABELS.assign(why="x"), DATED | {"label_column": None}, "must name one of 'label', 'why'"),
        (LABELS, DATED | {"feature": "label"}, "has no column 'label'"),
    ],
)
def test_what_a_file_of_labels_leaves_unclear_is_named(labels, flags, cause):
    with pytest.raises(InputError, match=cause):
        read(ROWS, label_file=labels, **flags)


def versions(seed=0):
    rng = np.random.default_rng(seed)
    times = START + rng.choice(np.arange(-5 * DAY, 35 * DAY, 60), 70, replace=False)
    times[:9] = TABLE["time"][:9]  # a row sees what changed at its own time
    shops = np.append(TABLE["shop"][:9], rng.integers(2, 25, 61))
    sizes = pd.Series(rng.integers(0, 99, 70) / 2).mask(rng.random(70) < 0.2)
    return pd.DataFrame(
        {"shop": shops, "valid_from": times, "size": sizes, "sort": rng.choice(["a", "b"], 70)}
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_row_sees_attributes_as_pandas_joins_them(write, blocked, seed):
    shops = versions(seed)
    path, held, seen = write(shops.assign(valid_to=shops["valid_from"] + DAY).to_csv(index=False)), {}, []
    for event in events(TABLE, join=f"{path}:shop"):
        if event["op"] == "describe":
            held[event["vertex"]] = event["features"]
        elif event["op"] == "row":
            seen.append(held.get(f"shop:{event['values']['shop']}", {}))
    shops = shops.sort_values("valid_from")
    joined = pd.merge_asof(TABLE, shops, left_on="time", right_on="valid_from", by="shop")
    assert seen == [row.dropna().to_dict() for _, row in joined[["size", "sort"]].iterrows()]
    last = shops[shops["valid_from"] <= TABLE["time"].max()].drop_duplicates("shop", keep="last")
    assert {key: features["sort"] for key, features in held.items()} == dict(
        zip("shop:" + last["shop"].astype(str), last["sort"], strict=True)
    )


@pytest.mark.parametrize("windows", [{}, {"keep_links": "3d", "keep_labels": "3d"}])
def test_the_engine_learns_from_attributes_and_keeps_them(tmp_path, windows):
    table, rng = payments(3000, days=60), np.random.default_rng(0)
    table["shop"], risks = rng.integers(0, 3000, 3000), rng.random(3000)
    table["label"] = np.where(risks[table["shop"]] + rng.normal(0, 0.1, 3000) > 0.85, "fraud", "ok")
    shops = pd.DataFrame({"shop": range(3000), "risk": risks})
    result = run(table, join={"shop": shops}, state=tmp_path / "state", **windows)[0]
    assert result["auc"] > 0.85 and result["baselines"]["features"]["auc"] > 0.85
    unseen = min(set(range(3000)) - set(table["shop"]))
    assert load(tmp_path / "state").vertex(f"shop:{unseen}")["features"] == {"risk": risks[unseen]}


@pytest.mark.parametrize("other", ["date_of_birth", "customer_since", "start_date"])
@pytest.mark.parametrize("title", ["updated_at", "as_of", "date"])
def test_a_date_among_the_attributes_is_not_taken_for_their_time(other, title):
    shops = versions().rename(columns={"valid_from": title})
    shops.insert(1, other, "2001-02-03")
    sheet = read(TABLE, join={"shop": shops}).joins[0].sheet
    assert [column.name for column in sheet.with_use("since")] == [title]
    assert other in [column.name for column in sheet.with_use("feature")]


def test_beside_a_schema_a_feature_flag_may_name_only_an_attribute():
    schema = {"time": "time", "entities": {"shop": "shop"}}
    flags = {"schema": schema, "entity": (), "time_column": None, "join": {"shop": versions()}}
    assert len(read(TABLE, **flags, feature="size").parts) == len(TABLE)
    with pytest.raises(InputError, match="no file of --join has a column 'amount'"):
        read(TABLE, **flags, feature="amount")


def test_an_attribute_that_gives_the_label_away_gets_a_warning():
    table = TABLE.assign(label=np.where(TABLE["shop"] < 3, "fraud", "ok"))
    shops = pd.DataFrame({"shop": range(20), "banned": np.arange(20) < 3})
    assert (
        "shop's banned\" predicts the label perfectly" in run(table, join={"shop": shops})[0]["warnings"][0]
    )


@pytest.mark.parametrize(
    ("shops", "cause"),
    [
        (versions().drop(columns="valid_from"), "is listed again with other values"),
        (versions().assign(shop="x"), "describes no shop by the time of a row"),
        (versions().assign(valid_from=range(250301, 250371)), "--time-format"),
        (versions()[["shop", "valid_from"]], "has no column of attributes"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(shops, cause):
    with pytest.raises(InputError, match=cause):
        read(TABLE, join={"shop": shops})


def test_the_columns_come_first_and_a_written_schema_gives_the_same_scores(cli, tmp_path):
    when = pd.to_datetime(TABLE["time"], unit="s")
    table = TABLE.assign(
        time=when.dt.time,
        amount=TABLE["amount"].map("{:.2f} kr".format).mask(TABLE.index % 4 == 1, "?"),
        day=when.dt.date,
    )
    table.rename(columns={"shop": "card"}).to_csv(tmp_path / "t.csv", index=False)
    named = "--entity card=a --entity card=b --feature amount --category 3 --positive fraud"
    named += " --time-column day --time-column time"
    rest = "backtest t.csv --label-column label --delay 2d --trees 2"
    status, text, _ = cli(f"{rest} {named} --id-column id --write-schema s.toml --out one.csv")
    amount = f"{TABLE['amount'][0]:.2f}"
    assert (
        status == 0 and text.splitlines()[3].split() == f"amount number {amount} kr = {amount} 25.0%".split()
    )
    assert cli(f"{rest} --schema s.toml --out other.csv")[0] == 0
    assert probabilities("one.csv").equals(probabilities("other.csv"))
    assert pd.read_csv("one.csv")[["id", "label"]].equals(TABLE[["id", "label"]])
    schema = tomllib.loads((tmp_path / "s.toml").read_text())
    assert (schema["time"], schema["categories"], schema["missing"]) == (
        "day+time",
        ["card 3_feature"],
        ["?"],
    )


def test_too_few_flags_get_a_proposal_that_leaves_leaks_out_and_runs(cli, tmp_path):
    is_bad = TABLE["label"] == "fraud"
    table = TABLE.assign(
        refunded=TABLE["amount"].where(is_bad & (TABLE.index % 4 > 0)), isFlaggedFraud=TABLE.index % 2
    )
    when = pd.to_datetime(TABLE["time"], unit="s")
    table = table.assign(known=pd.to_datetime(TABLE["known"], unit="s"), shipped=when + pd.Timedelta(days=1))
    table.assign(born=when - pd.Timedelta(days=9000)).to_csv(tmp_path / "t.csv", index=False)
    status, text, errors = cli("backtest t.csv --write-schema s.toml --out s.csv")
    assert status == 2 and not (tmp_path / "s.csv").exists()
    assert tomllib.loads(text) == {
        "id": "id",
        "time": "time",
        "numbers": ["amount"],
        "categories": ["country"],
        "dates": ["born"],
        "labels": ["fraud", "ok"],
        "positive": "fraud",
        "entities": {"card": "card", "shop": "shop"},
    }
    assert text.count("looks like a leak") == 2 and text.strip() == (tmp_path / "s.toml").read_text().strip()
    assert errors.endswith("--schema s.toml --label-column label --label-time-column known\n")
    assert cli("backtest t.csv " + errors.partition(" use ")[2])[0] == 0


def test_a_setting_that_is_given_twice_is_pointed_out_and_a_long_run_shows_progress(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(console, "PROGRESS_SECONDS", 0)
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    status, text, errors = cli(f"backtest t.csv {FLAGS} --delay 3d --positive fraud --json")
    assert (status, json.loads(text)["rows"]) == (0, 300)
    assert "--delay takes one value, and is given '2d', '3d': the last counts" in errors
    assert "Reading: 100%" in errors and "Backtesting: 100%" in errors


def test_a_sort_takes_more_memory_only_if_it_must(monkeypatch):
    rows, values = spool.Spool(), np.random.default_rng(0).random(200_000)
    rows.add({"value": values})
    monkeypatch.setattr(spool, "_MEGABYTES", (1,))
    with pytest.raises(OSError, match="cannot sort the table"):
        spool.query("from rows order by value", rows=rows)
    monkeypatch.setattr(spool, "_MEGABYTES", (1, 20))
    found = [part["value"] for part in spool.query("from rows order by value", rows=rows)]
    assert (np.concatenate(found) == np.sort(values)).all()
