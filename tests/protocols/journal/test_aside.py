"""A message that recovery cannot get past. tests/protocols/live/test_poison.py has one that kills."""

import re

import pytest

from sapflow import Engine
from sapflow_protocols import load
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.aside import set_aside
from sapflow_protocols.journal.records import Messages, Refused
from sapflow_protocols.journal.store import Store
from tests.protocols.formats.awkward import in_form, numbered
from tests.protocols.journal.test_store import contents

ERASE = {"op": "erase", "vertex": "n1"}
POISON = in_form("lines", [ERASE, numbered(2), numbered(3)])


@pytest.fixture
def failing(tmp_path, monkeypatch):
    """The second copy of a message runs out of memory. Gives the name that the start has for it."""
    with Store(tmp_path) as store:
        store.begin(Engine("vote"))
        store.append(Messages([POISON, in_form("lines", [numbered(1)])]))
        store.append(Messages([b"[]", POISON, in_form("lines", [numbered(4)])]))
    apply = Engine.apply

    def apply_or_fail(engine, events, *rest):
        if engine.labels() and any(getattr(event, "vertex", None) == "n1" for event in events):
            raise MemoryError
        return apply(engine, events, *rest)

    monkeypatch.setattr(Engine, "apply", apply_or_fail)
    before = contents(tmp_path)
    with (
        Store(tmp_path) as store,
        pytest.raises(InputError, match=r"MemoryError.*number 2 in the record") as caught,
    ):
        store.resume({})
    assert before.items() <= contents(tmp_path).items()
    return re.search(r"sapflow set-aside --state \S+ (\w+)$", str(caught.value))[1]


def test_only_that_copy_is_passed_over_and_later_numbers_still_count(tmp_path, failing):
    with Store(tmp_path) as store:
        path, has_payload = set_aside(store.directory, store.in_flight.suspect, failing)
    assert (has_payload, path.read_bytes().split(b"\n", 2)[2]) == (True, POISON)
    with Store(tmp_path) as store:
        for engine in (store.resume({}), load(tmp_path)):
            assert (list(engine.labels()), engine.confirmed("p")) == (["n1", "n4"], 4)
            assert [engine.summary()[key] for key in ("events", "rejected")] == [3, 3]
        assert isinstance(store.aside.screen(POISON), Refused)
        store.compact(engine)
    assert not any(b"erase" in content for content in contents(tmp_path).values())


def test_no_other_message_can_be_set_aside(tmp_path, failing):
    with Store(tmp_path) as store, pytest.raises(InputError, match=f"the last was {failing}"):
        set_aside(store.directory, store.in_flight.suspect, "../settings.json")


def test_a_spoiled_note_stops_nothing_and_a_spoiled_aside_is_named(tmp_path, failing):
    (tmp_path / "in-hand").write_bytes(b"sapflow in-hand 3\nnonsense")
    with Store(tmp_path) as store:
        assert store.in_flight.suspect is None
    (tmp_path / f"aside-{failing}").write_bytes(b"sapflow aside 3\nnonsense")
    with pytest.raises(InputError, match=f"aside-{failing}: is damaged"):
        load(tmp_path)
