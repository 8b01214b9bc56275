import copy
import json

import pytest

from sapflow import Engine
from sapflow_protocols import load, save
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.offline import replay_journal
from sapflow_protocols.journal.records import Messages
from sapflow_protocols.journal.store import Store
from tests.protocols.journal.streams import (
    apply_message,
    as_dicts,
    assert_same,
    assert_same_engines,
    mixed_events,
)
from tests.protocols.live.parts import json_lines


def feed(store, engine, events):
    store.append(Messages([json_lines(events)]))
    apply_message(engine, json_lines(events), answers := [])
    return answers


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.fixture
def state(tmp_path):
    """One snapshot and two segments, as when the process dies while it writes the next snapshot."""
    with Store(tmp_path / "state") as store:
        store.begin(engine := Engine(trees=2))
        for seed in range(4):
            feed(store, engine, mixed_events(50, seed))
            if seed == 1:
                store.prepare_snapshot(engine)
    return tmp_path / "state"


@pytest.mark.parametrize("model", ["blend", "shazoo", "dprop", "vote"])
@pytest.mark.parametrize("name", ["state", "engine.sapflow"])
def test_a_loaded_engine_goes_on_as_the_saved_one_does(tmp_path, model, name):
    engine = Engine(model, trees=3, retrain_every=50)
    save(engine, tmp_path / name)
    engine.apply(mixed_events(1000))
    save(engine, str(tmp_path / name))
    assert (tmp_path / name).is_dir() == (name == "state")
    assert_same_engines(load(tmp_path / name), engine)


def test_saving_again_keeps_a_file_private(tmp_path):
    save(Engine("vote"), file := tmp_path / "engine.sapflow")
    file.chmod(0o600)
    save(Engine("vote"), file)
    assert file.stat().st_mode & 0o777 == 0o600


def test_save_replaces_only_an_engine(state, write):
    table, before = write("id,amount\n", "payments.csv"), contents(state)
    with pytest.raises(ValueError, match="is not a sapflow snapshot"):
        save(Engine("vote"), table)
    with pytest.raises(ValueError, match="would be a file of the state"):
        save(Engine("vote"), state / "origin-00000001")
    assert (table.read_text(), contents(state)) == ("id,amount\n", before)
    save(Engine("vote"), empty := write("", "temporary"))
    assert load(empty).options.model == "vote"


def test_load_applies_the_journal_and_writes_nothing(state):
    expected, before = Engine(trees=2), contents(state)
    expected.apply(event for seed in range(4) for event in mixed_events(50, seed))
    with Store(state):
        assert_same_engines(load(state), expected)
    assert contents(state) == before


def test_what_is_no_state_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for name, cause in (
        ("absent", "no such state"),
        ("", "holds no sapflow state"),
        ("notes.txt", "damaged"),
    ):
        with pytest.raises(ValueError, match=cause):
            load(tmp_path / name)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("origin-00000001", flip),
        ("origin-00000001", lambda data: data[:-1]),
        ("journal-00000001", flip),
        ("journal-00000001", lambda data: data[:-16]),
        ("journal-00000001", None),
        ("journal-00000002", flip),
        ("settings.json", lambda data: data[:10]),
    ],
)
def test_damage_stops_the_start_names_the_file_and_deletes_nothing(state, name, spoil):
    file = state / name
    file.write_bytes(spoil(file.read_bytes())) if spoil else file.unlink()
    before = contents(state)
    with pytest.raises(InputError, match=f"{file}: is damaged"), Store(state) as store:
        store.resume({})
    assert contents(state) == before


def test_a_journal_without_its_snapshot_is_not_taken_for_a_new_state(state):
    for name in ("origin-00000001", "settings.json", "journal-00000002"):
        (state / name).unlink()
    with pytest.raises(InputError, match="no snapshot"):
        save(Engine(), state)


def test_a_torn_record_is_dropped_and_reported(state, caplog):
    last = state / "journal-00000002"
    last.write_bytes(last.read_bytes()[:-100])
    with Store(state) as store:
        assert store.resume({}).summary()["events"] == 150
    assert f"{last}: dropped a torn last record" in caplog.text


def test_a_second_writer_is_refused(state):
    with Store(state), pytest.raises(InputError, match="is in use"):
        save(Engine(), state)


@pytest.mark.parametrize("options", [{"trees": 3}, {"model": "vote"}, {"max_classes": 3}])
def test_other_options_are_refused_by_name(state, options):
    before = contents(state)
    with Store(state) as store, pytest.raises(InputError, match=next(iter(options)).replace("_", ".")):
        store.resume(options)
    assert contents(state) == before


def test_a_raised_limit_does_not_admit_what_was_rejected_before(tmp_path):
    labels = [{"op": "update", "vertex": label, "label": label} for label in "abc"]
    with Store(tmp_path, keep_journal=True) as store:
        store.begin(engine := Engine(max_classes=1))
        feed(store, engine, labels[:2])
        assert engine.summary()["rejected"] == 1
    with Store(tmp_path) as store:
        feed(store, engine := store.resume({"max_classes": 2}), labels[2:])
        assert engine.summary()["rejected"] == 1
    rejections = []
    for engine in (load(tmp_path), replay_journal(tmp_path, {}, len, rejections.append)):
        assert engine.labels() == {"a": "a", "c": "c"}
        assert engine.options.max_classes == 2
    assert [rejection.line for rejection in rejections] == [1]


@pytest.mark.parametrize("keep", [False, True])
def test_old_segments_go_unless_the_state_remembers_to_keep_them(tmp_path, keep):
    with Store(tmp_path, keep) as store:
        store.begin(Engine())
    for seed in range(3):
        with Store(tmp_path) as store:
            feed(store, engine := store.resume({}), mixed_events(10, seed))
            store.prepare_snapshot(engine)()
    kept = {"origin-00000001", "journal-00000001", "journal-00000002", "journal-00000003"} if keep else set()
    assert contents(tmp_path).keys() == {"settings.json", "snapshot-00000004", "journal-00000004"} | kept


def test_a_kept_journal_replays_across_an_offline_save(tmp_path):
    with Store(tmp_path, keep_journal=True) as store:
        store.begin(engine := Engine())
        live = feed(store, engine, mixed_events(200, 1))
    engine.apply(mixed_events(200, 2))
    save(engine, tmp_path)
    with Store(tmp_path) as store:
        live += feed(store, store.resume({}), mixed_events(200, 3))
    again = []
    replay_journal(tmp_path, {}, again.extend, pytest.fail)
    assert_same(as_dicts(again), as_dicts(live))


def test_after_erase_and_compact_no_file_holds_the_name(tmp_path, run_sapflow):
    name, state = "Rumpelstiltskin", tmp_path / "state"
    events = json.loads(json.dumps(mixed_events(1500)).replace('"v7"', f'"{name}"'))
    events += [{"op": "predict", "vertex": name, "id": name}, {"op": "predict", "edge": [name, "v1"]}]
    with Store(state, keep_journal=True) as store:
        store.begin(engine := Engine(retrain_every=50))
        feed(store, engine, events)
        store.prepare_snapshot(engine)()
        feed(store, engine, [{"op": "link", "edge": [name]}, {"op": "erase", "vertex": name}])
    (state / ".snapshot-00000003.0a0a0a0a.part").write_text(name)
    expected = copy.deepcopy(load(state))
    report = json.loads(run_sapflow("compact", "--state", state, "--json").stdout)
    assert report["bytes_after"] < report["bytes_before"]
    assert contents(state).keys() == {"settings.json", "snapshot-00000003", "journal-00000003"}
    assert not any(name.encode() in data for data in contents(state).values())
    assert_same_engines(load(state), expected)
