"""A segment of format 1 means what it meant. The expected results are those of that release's service."""

import json
import sys

import pytest

from sapflow import Engine
from sapflow.feedback import ledger
from sapflow_protocols import load
from sapflow_protocols.formats.events import MAX_EVENT_BYTES
from sapflow_protocols.journal.records import Messages
from sapflow_protocols.journal.store import Store
from tests.protocols.formats.awkward import FORMS, in_form, nested, numbered
from tests.protocols.journal.streams import apply_message

AGAIN = numbered(1, vertex="again")
BY_OFFSET = {"op": "update", "vertex": "by offset", "label": "x", "producer": "log", "offset": 7}
TOO_DEEP = 975 if sys.version_info < (3, 12) else 10_000


def left_by_the_release(path, *payloads):
    with Store(path) as store:
        store.begin(Engine("vote"))
        store.append(Messages(list(payloads)))
    journal, settings = path / "journal-00000001", path / "settings.json"
    journal.write_bytes(journal.read_bytes().replace(b"journal 3", b"journal 1", 1))
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"version": 1}))
    return path


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("event", "labelled", "rejected"),
    [
        (numbered(1, meta="x" * MAX_EVENT_BYTES), ["again"], 1),
        (numbered(1, meta=(b'"\xff"', b"\xa1\xff")), ["again"], 1),
        (numbered(1, meta=nested(TOO_DEEP)), ["again"], 1),
        (numbered(1, mine=nested(TOO_DEEP)), ["again"], 1),
        (numbered(1, meta=nested(900)), [], 1),
        (numbered(1, mine=nested(900)), ["n1"], 0),
        (numbered(1, offset=3), ["n1"], 0),
        (BY_OFFSET, ["again"], 1),
        (numbered(1, op="tick", time=5), [], 1),
        ({"op": "tick", "time": 5, "producer": "p", "seq": 1}, [], 1),
        ({"op": "watch", "label": "x", "above": 0.5, "producer": "p", "seq": 1}, [], 1),
        ({"op": "schema", "producer": "p", "seq": 1}, [], 1),
        ({"op": "tick", "time": 5, "producer": "log", "offset": 7}, ["again"], 1),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_an_event_is_taken_or_uses_its_number_as_it_did(tmp_path, form, event, labelled, rejected):
    engine = load(left_by_the_release(tmp_path, in_form(form, [event]), in_form(form, [AGAIN])))
    assert (list(engine.labels()), engine.summary()["rejected"]) == (labelled, rejected)
    assert (engine.confirmed("p"), engine.last_offset("log")) == (1, None)


def test_what_was_cut_or_lay_behind_a_deep_record_counts_as_it_did(tmp_path):
    cut = b"\x93" + in_form("records", [numbered(1), numbered(2)])
    deep = in_form("records", [numbered(3), {"meta": nested(1100)}, numbered(4)])
    assert list(load(left_by_the_release(tmp_path, cut, deep)).labels()) == ["n1", "n2", "n3"]


def test_no_waiting_prediction_is_dropped_for_its_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "BYTES_ALLOWED", 0)
    questions = in_form("lines", [{"op": "predict", "vertex": n} for n in range(9)])
    assert load(left_by_the_release(tmp_path, questions)).summary()["waiting_predictions"] == 9


def test_what_comes_after_an_upgrade_is_read_by_the_new_rules(tmp_path):
    payload = in_form("lines", [BY_OFFSET])
    with Store(left_by_the_release(tmp_path, payload)) as store:
        engine = store.resume({})
        store.append(Messages([payload]))
        apply_message(engine, payload)
    for found in (engine, load(tmp_path)):
        assert [found.summary()[key] for key in ("rejected", "events", "duplicates")] == [1, 1, 0]
    assert json.loads((tmp_path / "settings.json").read_text())["version"] == 3
