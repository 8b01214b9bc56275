"""The record of answers, through the service's own steps but with no process of its own."""

import contextlib
import json
import re
import sqlite3
import time
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow.runtime.driver import Driver
from sapflow_protocols import load, save
from sapflow_protocols.journal.applying import apply_batch, decode_message, signed
from sapflow_protocols.journal.offline import history_of
from sapflow_protocols.journal.records import Messages
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.startup import open_engine
from sapflow_protocols.record import writing
from sapflow_protocols.record.writing import Batch
from tests.engine import payments
from tests.protocols.live.parts import json_lines

ARRIVAL = 1_800_000_000.0


@contextlib.contextmanager
def serving(path, keep=None, schema=payments.SCHEMA, crashes=False, trains=False, **options):
    """Gives a function that journals, applies and records a message."""
    with Store(path, keep_answers=keep) as store:
        engine = open_engine(store, {"schema": schema, "trees": 2, **options}, None, None)
        Driver(engine).record(store.record.is_wanted)
        if trains:  # which no recovery would repeat
            Driver(engine, "vertex").retrain_here()

        def send(events, sender=None):
            message, answers = json_lines(events), []
            place = store.append(Messages([message], {0: sender} if sender else {}, ARRIVAL))
            apply_batch(engine, signed(decode_message(message), sender), answers.extend)
            if not crashes:
                store.record.add(Batch(Driver(engine).take_entries(), place[:2], ARRIVAL))
                store.record.tidy(send.tidies).result()
            return answers

        send.store, send.engine, send.tidies = store, engine, 60
        yield send


def query(path, text, *values):
    with contextlib.closing(sqlite3.connect(path / "record.sqlite")) as record:
        return record.execute(text, values).fetchall()


def holds(path, text):
    return [file.name for file in path.iterdir() if text.encode() in file.read_bytes()]


def row(name, card, at="2030-01-01"):
    return {"op": "row", "values": {"id": name, "time": at, "card": card, "shop": 1, "amount": 5}}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def test_it_has_each_served_answer_once_and_each_verdict_with_its_sender(state):
    name = payments.ROWS[599]
    with serving(state) as send:
        first = send(payments.rows(0, 600))[-1]
        send([*payments.rows(599, 600)[-1:], {"op": "predict", "vertex": name, "record": False}])
        (again,) = send([{"op": "predict", "vertex": name, "explain": True}])
        verdicts = [{"op": "close", "reason": "blocked"}, {"op": "update", "label": "frud"}]
        verdicts += [
            {"op": "update", "label": "ok", "by": "x"},
            {"op": "update", "label": "fraud", "if_label": None},
        ]
        send([event | {"vertex": name} for event in [*verdicts, {"op": "delete"}]], "ann")
    history = history_of(state, name.removeprefix("row:"))
    assert [answer["probabilities"] for answer in history["answers"]] == [
        first.probabilities,
        again.probabilities,
    ]
    assert history["answers"][1]["reasons"] == again.explanation["reasons"] != []
    sent = payments.rows(599, 600)[-1]["values"]
    for answer in history["answers"]:
        assert answer["values"] == {
            "card": sent["card"],
            "shop": sent["shop"],
            "amount": float(sent["amount"]),
        }
        assert answer["time"] == payments.events(599, 600)[-1]["time"]
    assert [(each["op"], each["label"], each["by"], each.get("reason")) for each in history["labels"]] == [
        ("close", None, "ann", "blocked"),
        ("update", "ok", "ann", None),
        ("delete", None, "ann", None),
    ]
    assert query(state, "SELECT count(*) FROM answers") == [(601,)]
    assert history_of(state, "row:none") is None


@pytest.mark.parametrize("label", [1, True, "1", "a\0'b"])
def test_a_label_keeps_its_type_and_without_a_clock_the_arrival_is_the_time(state, label, monkeypatch):
    monkeypatch.setattr("time.time", lambda: ARRIVAL + 1)
    with serving(state, schema={"numbers": ["x"]}) as send:
        send(
            [{"op": "row", "values": {"id": 1, "x": 2}}, {"op": "update", "vertex": "row:1", "label": label}]
        )
    (told,) = history_of(state, "1")["labels"]
    assert (told["label"], type(told["label"]), told["time"]) == (label, type(label), ARRIVAL)


@pytest.mark.parametrize("then", ["serve", "compact", "replay", "save"])
def test_whatever_opens_a_crashed_state_adds_the_rest_of_its_journal_once(state, then, cli, write):
    with serving(state) as send:
        answers = send(payments.rows(0, 300))
    with serving(state, crashes=True) as send:
        answers += send(payments.rows(300, 400))
    before = history_of(state, payments.ROWS[399])
    assert before["answers"][0]["probabilities"] == answers[-1].probabilities
    assert query(state, "SELECT count(*) FROM answers") == [(300,)]
    for _ in range(2):
        if then == "serve":
            with serving(state) as send:
                send([])
        elif then == "save":
            save(load(state), state)
        else:
            assert cli(f"{then} --state state" + f" {write('')}" * (then == "replay"))[0] == 0
    recorded = query(state, "SELECT vertex, probabilities FROM answers ORDER BY number")
    assert [(name, json.loads(text)) for name, text in recorded] == [
        (a.vertex, a.probabilities) for a in answers
    ]
    assert history_of(state, payments.ROWS[399]) == before


@pytest.mark.parametrize("way", ["service", "replay", "python"])
def test_erase_and_compact_leave_no_name_in_any_file_even_of_an_expired_row(state, way, cli, write):
    erasures = [{"op": "erase", "vertex": name} for name in ("row:zq-row", "card:zq-card", "card:zq\0nul")]
    with serving(state, keep_links="1d", keep_labels="1d") as send:
        send(
            [
                row("zq-row", 1),
                row("kept", "zq-card"),
                row("odd", "zq\0nul"),
                payments.label("row:zq-row", "ok"),
            ]
        )
        send([payments.label("card:zq-card", "stolen"), {"op": "tick", "time": "2030-01-09"}])
        assert "row:zq-row" not in send.engine.vertices() and history_of(state, "zq-row")
        if way == "service":
            send(erasures)
    if way == "replay":
        assert cli(f"replay {write(json_lines(erasures))} --state state")[0] == 0
    elif way == "python":
        (engine := load(state)).apply(erasures)
        save(engine, state)
    assert history_of(state, "zq-row") is history_of(state, "card:zq-card") is None
    assert history_of(state, "kept")["answers"][0]["values"] == {"shop": "1", "amount": 5}
    assert cli("compact --state state")[0] == 0
    assert holds(state, "zq") == [] and query(state, "SELECT count(*) FROM answers") == [(2,)]


def test_an_erased_entity_is_hidden_at_once_and_what_comes_after_the_erasure_stays(state, monkeypatch):
    monkeypatch.setattr(writing, "_SLICE", 50)
    with serving(state, trains=True) as send:
        send(payments.rows(0, 1700))
        name, card = payments.ROWS[1699], payments.rows(1699, 1700)[-1]["values"]["card"]
        assert f"card:{card}" in str(history_of(state, name))
        send.tidies, now = 0, payments.events(1699, 1700)[-1]["time"]
        send([{"op": "erase", "vertex": f"card:{card}"}, row("new", card, now)])
        assert query(state, "SELECT count(*) FROM erasing") == [(1,)]
        hidden = history_of(state, name)
        assert "card" not in hidden["answers"][0]["values"] and f"card:{card}" not in str(hidden)
        send.store.record.tidy(60).result()
    assert query(state, "SELECT vertex FROM answers WHERE instr(entities, ?)", f'"card:{card}"') == [
        ("row:new",)
    ]
    assert history_of(state, name) == hidden and not query(state, "SELECT * FROM erasing")


def test_keep_answers_bounds_it_by_the_clock_and_is_remembered(state):
    with serving(state, keep="3d") as send:
        send(payments.rows(0, 500))
    with serving(state) as send:
        send(payments.rows(500, 1500))
    for table in ("answers", "labels"):
        assert 2.9 < query(state, f"SELECT max(clock) - min(clock) FROM {table}")[0][0] / payments.DAY <= 3
    assert (
        history_of(state, payments.ROWS[0]) is None
        and history_of(state, payments.ROWS[1499])["answers"][0]["reasons"]
    )
    with serving(state, keep="0") as send:
        send(payments.rows(1500, 1510))
    assert query(state, "SELECT count(*) FROM answers") == [(0,)]


def test_one_wrong_tick_deletes_nothing_that_is_young_by_the_wall_clock(state):
    with serving(state) as send:
        send([row("old", 1, time.time() - 500 * payments.DAY), {"op": "tick", "time": time.time() - 60}])
        send([row("young", 1, time.time() - 30), {"op": "tick", "time": "2099-01-01"}])
        send([row("future", 1, "2099-01-01"), {"op": "tick", "time": "2199-01-01"}])
    assert query(state, "SELECT vertex FROM answers") == [("row:young",)]


def test_a_name_is_found_and_erased_without_a_scan_of_the_tables(state):
    with serving(state) as send:
        send(payments.rows(0, 400))
        statements, database = [], send.store.record._database
        database.set_trace_callback(statements.append)
        send.store.record.history(payments.ROWS[0]).result()
        send([{"op": "erase", "vertex": payments.ROWS[0]}])
    by_name = [text for text in statements if "vertex = " in text]
    plans = [str(query(state, f"EXPLAIN QUERY PLAN {text}")) for text in by_name]
    assert len(plans) == 6 and all("by_vertex (ANY(" in plan for plan in plans)


def test_a_users_lock_delays_the_record_and_the_next_snapshot_and_loses_nothing(state, monkeypatch):
    monkeypatch.setattr("sapflow_protocols.record.tables._PATIENCE", 0.01)
    with serving(state) as send:
        send(payments.rows(0, 10))
        with contextlib.closing(sqlite3.connect(state / "record.sqlite")) as user:
            user.execute("BEGIN IMMEDIATE")
            with pytest.raises(OSError, match="locked"):
                send(payments.rows(10, 20))
            with pytest.raises(OSError, match="locked"):
                send.store.prepare_snapshot(send.engine)()
            assert "locked" in send.store.record.problem and not list(state.glob("snapshot*"))
        send(payments.rows(20, 30))
        assert send.store.record.problem is None
    assert query(state, "SELECT vertex FROM answers ORDER BY number") == [
        (name,) for name in payments.ROWS[:30]
    ]


def test_why_prints_users_text_as_text_and_names_what_is_wrong(state, cli):
    with serving(state) as send:
        send(payments.rows(0, 600))
        send(
            [row("p1", "\x1b[2J", payments.events(599, 600)[-1]["time"]), payments.label("row:p1", "ok")],
            "ann",
        )
    status, out, _ = cli("why p1 --state state --text")
    assert status == 0 and "\x1b" not in out
    assert all(
        part in out for part in ("row:p1\n", "Model 0 answered: ", "amount 5", "For ", "Labelled ok by ann")
    )
    assert json.loads(cli("why row:p1 --state state --json")[1]) == history_of(state, "p1")
    assert json.loads(cli("why p1 --state state")[1]) == history_of(state, "p1")
    assert "the record has nothing on 'p2'" in cli("why p2 --state state")[2]
    assert "--keep-answers" in cli("serve --state state --keep-answers 400")[2]
    (state / "record.sqlite").write_bytes(b"damage" * 1000)
    for command in ("why p1", "compact"):
        status, _, error = cli(f"{command} --state state")
        assert status == 2 and "record.sqlite: file is not a database; move it away" in error


def test_the_manuals_query_gives_each_models_mean_score(state):
    with serving(state) as send:
        answers = send(payments.rows(0, 900))
    manual = (Path(__file__).parents[3] / "docs" / "guides" / "record.md").read_text()
    waiting = payments.waiting(900)
    frauds = [a for a in answers if payments.TRUTH[a.vertex] == "fraud" and a.vertex not in waiting]
    scores = [answer.probabilities["fraud"] for answer in frauds if "fraud" in answer.probabilities]
    found = query(state, re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1])
    assert found == [(0, len(frauds), pytest.approx(sum(scores) / len(scores)))]


def test_a_graph_without_a_schema_makes_no_record(state):
    save(Engine(trees=2), state)
    with serving(state, schema=None) as send:
        send([{"op": "update", "vertex": "a", "label": "x"}, {"op": "predict", "vertex": "b"}])
    assert not list(state.glob("record*")) and history_of(state, "a") is None
