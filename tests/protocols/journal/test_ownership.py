"""Which MQTT session a state directory gets, after each thing that may be done to it."""

import shutil
import socket

import pytest

from sapflow import Engine
from sapflow_protocols import save
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.ownership import choose_session
from sapflow_protocols.journal.store import Store


def serve(path, choice=None):
    """The session's identity, and whether a probation came first."""
    with Store(path) as store:
        choose_session(store.settings, store.home, choice)
        on_probation, store.settings.claim = store.settings.claim != "held", "held"
        store.write_settings()
        return store.settings.identity, on_probation


@pytest.fixture
def state(tmp_path):
    save(Engine("vote"), tmp_path / "state")
    return tmp_path / "state"


@pytest.fixture
def identity(state):
    found, on_probation = serve(state)
    assert not on_probation
    return found


def copy_of(state, name="copy"):
    return shutil.copytree(state, state.with_name(name))


def change_host(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "another")


def test_a_state_at_home_has_no_probation_by_any_name(state, identity, tmp_path):
    (tmp_path / "link").symlink_to(state)
    assert serve(state) == serve(tmp_path / "link") == (identity, False)


def test_a_copy_is_refused_whatever_else_has_written_to_it(state, identity, cli, write):
    copy, log = copy_of(state), write('{"op":"link","edge":[1,2]}', "log")
    assert cli(f"replay {log} --state copy")[0] == cli("compact --state copy")[0] == 0
    for path in (copy, copy_of(copy, "second")):
        with pytest.raises(InputError, match=f"shares its MQTT session with {state}"):
            serve(path)
    assert serve(state) == (identity, False)


@pytest.mark.parametrize("across_file_systems", [False, True])
def test_a_moved_state_keeps_its_session_and_a_copy_of_it_does_not(state, identity, cli, across_file_systems):
    if across_file_systems:
        moved = copy_of(state, "moved")
        shutil.rmtree(state)
    else:
        moved = state.rename(state.with_name("moved"))
    save(Engine("vote"), state)  # another state in its place
    assert cli("compact --state moved")[0] == 0
    with pytest.raises(InputError, match="shares its MQTT session"):
        serve(copy_of(moved))
    assert [serve(moved), serve(moved)] == [(identity, True), (identity, False)]


@pytest.mark.parametrize("was_served", [False, True])
def test_a_backup_in_the_originals_place_takes_over(state, was_served):
    if was_served:
        serve(state)
    backup, (identity, _) = copy_of(state), serve(state)
    old = state.rename(state.with_name("old"))
    backup.rename(state)
    assert serve(state) == (identity, True)
    with pytest.raises(InputError, match="shares its MQTT session"):
        serve(old)


def test_a_new_host_name_on_the_same_volume_keeps_the_session(state, identity, monkeypatch):
    change_host(monkeypatch)
    assert serve(state) == (identity, True)


@pytest.mark.parametrize("choice", ["take", "new"])
def test_on_another_machine_the_user_chooses_and_the_flag_may_stay(state, identity, monkeypatch, choice):
    copy = copy_of(state)
    shutil.rmtree(state)
    copy.rename(state)
    change_host(monkeypatch)
    with pytest.raises(InputError, match=r"belongs to .* on .*--mqtt-session take"):
        serve(state)
    chosen, on_probation = serve(state, choice)
    assert (chosen == identity) == on_probation == (choice == "take")
    assert serve(state, choice) == serve(state) == (chosen, False)


def test_copies_of_a_state_that_never_met_a_broker_each_get_a_session(state):
    first, second = copy_of(state), copy_of(state, "second")
    shutil.rmtree(state)
    assert serve(first)[0] != serve(second)[0]


def test_a_copy_without_its_settings_gets_a_new_session(state, identity):
    ((copy := copy_of(state)) / "settings.json").unlink()
    assert serve(copy)[0] != identity


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_keeps_its_session_after_a_probation(state, version):
    (state / "settings.json").write_text(f'{{"version":{version},"identity":"abc","keep_journal":false}}')
    assert [serve(state), serve(state)] == [("abc", True), ("abc", False)]
