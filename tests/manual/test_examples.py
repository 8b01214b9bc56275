"""Every example in the manual runs, and prints what its page shows."""

import json
import re
import shutil

import pytest

from sapflow import Engine
from sapflow_protocols import load
from tests.manual.reader import PAGES, ROOT, Reader, blocks_of

TABLE = ROOT / "docs" / "tutorials" / "table.md"
FOLLOWED_ELSEWHERE = {"table.md", "mqtt.md", "kafka.md", "standby.md", "CONTRIBUTING.md"}
WITH_EXAMPLES = [
    page
    for page in PAGES
    if page.name not in FOLLOWED_ELSEWHERE
    and any(b.language in ("sh", "python", "json") and not b.note for b in blocks_of(page.read_text()))
]


def require_programs(page):
    for program in ("curl", "jq"):
        if f"{program} -" in page.read_text() and not shutil.which(program):
            pytest.skip(f"needs the program {program}")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_reader_can_follow(page, monkeypatch, tmp_path):
    require_programs(page)
    assert Reader(monkeypatch, tmp_path).follow(page)


def test_a_table_goes_from_its_backtest_to_a_service_that_survives_a_kill(monkeypatch, tmp_path):
    require_programs(TABLE)
    Reader(monkeypatch, tmp_path).follow(TABLE)
    engine = load("state")
    assert engine.labels()["row:new-1"] == "fraud"
    assert "row:new-2" not in engine.vertices() and engine.summary()["rejected"] == 1


def test_a_page_that_shows_other_output_fails(monkeypatch, tmp_path, tmp_path_factory):
    page = tmp_path_factory.mktemp("page") / "page.md"
    page.write_text("```sh\necho 3 mistakes\n```\n\n```text\n4 mistakes\n```\n")
    with pytest.raises(AssertionError, match="'4 mistakes' is not in"):
        Reader(monkeypatch, tmp_path).follow(page)


def test_the_readme_shows_the_events_of_the_demo_and_their_answer():
    readme, events = (
        (ROOT / "README.md").read_text(),
        (ROOT / "replay_logs" / "first-events.jsonl").read_text(),
    )
    (answer,) = Engine().apply(map(json.loads, events.splitlines()))
    shown = json.loads(re.search(r"It answers.*:\s+```text\n(.*)", readme)[1])
    assert events in readme
    assert shown == answer.to_dict() | {"probabilities": pytest.approx(answer.probabilities, abs=0.005)}
