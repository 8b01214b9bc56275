"""`replay --state`, `replay DIR`, `export` and `compact`, as a user runs them."""

import json

import pytest

from sapflow import Engine
from sapflow_protocols import load, save
from tests.protocols.journal.streams import assert_same_engines, facts_of, mixed_events
from tests.protocols.live.parts import json_lines


def test_two_replays_into_one_state_are_one_replay(tmp_path, run_sapflow):
    events, expected = mixed_events(1000), Engine(trees=3, retrain_every=40)
    (tmp_path / "first").write_bytes(json_lines(events[:500]))
    (tmp_path / "second").write_bytes(json_lines(events[500:]))
    assert run_sapflow("replay", "first", "--state", "s", "--trees", 3, "--retrain-every", 40).returncode == 0
    refused = run_sapflow("replay", "second", "--state", "s", "--trees", 4)
    assert (refused.returncode, "trees" in refused.stderr) == (2, True)
    assert run_sapflow("replay", "second", "--state", "s").returncode == 0
    expected.apply(events)
    assert_same_engines(load(tmp_path / "s"), expected)


def test_export_leads_to_other_options(tmp_path, run_sapflow):
    engine, other = Engine("vote"), Engine("shazoo", trees=2)
    engine.apply(mixed_events(500))
    save(engine, tmp_path / "s")
    report = json.loads(run_sapflow("export", "--state", "s", "--out", "facts.jsonl", "--json").stdout)
    events = [json.loads(line) for line in (tmp_path / "facts.jsonl").read_text().splitlines()]
    other.apply(events)
    assert report["events"] == len(events)
    assert facts_of(other) == facts_of(engine)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("compact --state absent", "absent: no such state directory"),
        ("export --state absent --out log", "absent: no such state directory"),
        ("export --state s --out s/settings.json", "would be a file of the state"),
        ("replay s --state s", "already holds a state"),
        ("replay .", "holds no sapflow state"),
    ],
)
def test_a_command_that_cannot_run_says_why_and_changes_nothing(tmp_path, run_sapflow, arguments, cause):
    save(Engine("vote"), tmp_path / "s")
    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    result = run_sapflow(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before
