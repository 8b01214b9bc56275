"""`sapflow top`, and `sapflow replay --alerts`."""

import json

import pytest

from sapflow import Engine
from sapflow_protocols import save
from tests.engine.streams import all_events
from tests.protocols.live.parts import json_lines

WATCH = {"op": "watch", "label": "c1", "above": 0.5}


@pytest.fixture
def engine(tmp_path):
    edges = [("=card:1", "shop:1"), ("card:\x1b[2J", "shop:1"), ("card:3", "shop:2")]
    engine = Engine.from_edges(edges, {"shop:1": "fraud", "shop:2": "ok", "shop:3": "ok"}, typed=True)
    save(engine, tmp_path / "state")
    return engine


def test_top_lists_the_rarest_class_unless_told_and_keeps_names_text(cli, engine, tmp_path):
    assert json.loads(cli("top --state state --json")[1]) == engine.top("fraud")
    assert json.loads(cli("top ok --state state -k 1 --type card --json")[1]) == engine.top("ok", 1, "card")
    status, out, _ = cli("top --state state --label fraud")
    assert (status, "probability of fraud" in out, "card:\\x1b[2J" in out) == (0, True, True)
    assert cli("top --state state --out top.csv")[:2] == (0, "")
    assert (tmp_path / "top.csv").read_text().startswith("vertex,probability\n'=card:1,0.")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--label frad", "the classes are 'fraud', 'ok'"),
        ("--type crad", "the types are '=card', 'card', 'shop'"),
        ("--k 10001", "from 1 to 10,000"),
        ("ok --label fraud", "name one label"),
        ("--out state/settings.json", "a file of the state"),
    ],
)
def test_top_names_what_is_wrong(cli, engine, flags, message):
    status, out, errors = cli(f"top --state state {flags}")
    assert (status, out, message in errors) == (2, "", True)


def test_replay_writes_each_alert_once_however_the_log_is_split(cli, write, tmp_path):
    events, engine = [WATCH, *(e for e in all_events(0, 3000, 200) if e["op"] != "erase")], Engine()
    engine.apply(events, lambda index, error: None)
    for name, part in (("a", events[:1500]), ("b", events[1500:])):
        write(json_lines(part), f"{name}.jsonl")
        _, out, _ = cli(f"replay {name}.jsonl --state state --alerts {name}.alerts")
    lines = "".join((tmp_path / f"{name}.alerts").read_text() for name in "ab").splitlines()
    assert [json.loads(line) for line in lines] == engine.alerts()["alerts"]
    assert f"Alerts: {len(lines)}" in out
    assert "No watch was set" in cli("replay b.jsonl --alerts none")[2]
    for flags in ("--alerts x --out x", "--alerts - --out -", "--alerts - --json", "--alerts a.jsonl"):
        assert cli(f"replay a.jsonl {flags}")[0] == 2
