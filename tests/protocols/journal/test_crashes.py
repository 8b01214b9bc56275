"""A seeded simulator: the power fails at every step that a store takes, and cuts a write at any byte."""

import os
import random
import shutil
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols.journal import disk
from sapflow_protocols.journal.directory import StateDirectory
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

BATCH = 20
OPTIONS = {"trees": 3, "retrain_every": 0}


class Disk:
    """Before each call that changes the directory, it may copy what a power failure would leave there."""

    def __init__(self, monkeypatch, rng, odds):
        self.path = self.wreck = None
        self.acknowledged = self.acknowledged_at_failure = 0
        self._rng, self._odds, self._synced = rng, odds, {}
        sync = disk.sync

        def note_sync(descriptor):
            sync(descriptor)
            self._synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

        monkeypatch.setattr(disk, "sync", self._failing(note_sync))
        for owner, name in (
            (os, "pwrite"),
            (os, "ftruncate"),
            (os, "fsync"),
            (Path, "replace"),
            (Path, "unlink"),
        ):
            monkeypatch.setattr(owner, name, self._failing(getattr(owner, name)))

    def watch(self, path):
        self.path, self.wreck, self.acknowledged = path, None, self.acknowledged_at_failure
        self._synced = {file.stat().st_ino: file.stat().st_size for file in path.glob("*")}

    def _failing(self, call):
        def wrapped(*arguments, **keywords):
            is_note = call.__name__ == "pwrite" and arguments[1].startswith(b"sapflow in-hand")  # no step
            if self.path and not self.wreck and not is_note and self._rng.random() < self._odds:
                self._fail()
            return call(*arguments, **keywords)

        return wrapped

    def _fail(self):
        self.wreck = self.path.with_name(f"after-{self._rng.getrandbits(64)}")
        self.wreck.mkdir()
        self.acknowledged_at_failure = self.acknowledged
        for file in self.path.iterdir():
            # Its own draws, so that the run depends on neither the files' order nor a snapshot's size.
            rng = random.Random(self.wreck.name + file.name)
            data = file.read_bytes()
            safe = (
                0 if file.name.endswith(".part") else min(len(data), self._synced.get(file.stat().st_ino, 0))
            )
            cut = rng.choice((len(data), rng.randint(safe, len(data))))
            tail = rng.choice((b"", bytes(len(data) - cut), rng.randbytes(len(data) - cut)))
            (self.wreck / file.name).write_bytes(data[:cut] + tail)


def run_until_failure(simulated, events, rng, keep_journal):
    """Recover and go on from where the journal has got to, as a producer that resends would."""
    with Store(simulated.path, keep_journal) as store:
        if store.directory.holds_state():
            engine = store.resume(OPTIONS)
        else:
            store.begin(engine := Engine(**OPTIONS))
        assert engine.confirmed("p") >= simulated.acknowledged_at_failure
        simulated.acknowledged = engine.confirmed("p")
        write_snapshot = None
        while not simulated.wreck and (done := engine.confirmed("p")) < len(events):
            message = json_lines(events[done : done + BATCH])
            store.append(Messages([message]))
            apply_message(engine, message)
            simulated.acknowledged = engine.confirmed("p")
            engine.predict(f"v{rng.randrange(60)}", explain=True, record=False)
            if write_snapshot and rng.random() < 0.5:  # the journal goes on while a snapshot is written
                write_snapshot = write_snapshot()
            elif not write_snapshot and rng.random() < 0.2:
                write_snapshot = store.prepare_snapshot(engine)
    return engine


@pytest.mark.parametrize("seed", range(4))
def test_after_any_crash_the_state_is_that_of_a_run_that_never_stopped(tmp_path, monkeypatch, seed):
    rng, keep_journal = random.Random(seed), seed % 2 == 0
    events = [e | {"producer": "p", "seq": n} for n, e in enumerate(mixed_events(2000, seed), 1)]
    simulated, path, failures = Disk(monkeypatch, rng, odds=0.07), tmp_path / "state", 0
    while True:
        simulated.watch(path)
        engine = run_until_failure(simulated, events, rng, keep_journal)
        if not simulated.wreck:
            break
        shutil.rmtree(path)
        path, failures = simulated.wreck, failures + 1
    assert failures >= 20
    never_stopped = Engine(**OPTIONS)
    expected = as_dicts(never_stopped.apply(events))
    if keep_journal:
        answers = []
        replay_journal(path, {}, answers.extend, pytest.fail)
        assert_same(as_dicts(answers), expected)
    else:  # only what recovery reads is left: a segment more for each snapshot that a crash cut short
        needed = StateDirectory(path).generations()
        files = {needed[0].snapshot, *(generation.journal for generation in needed)}
        assert set(path.iterdir()) == files | {path / "settings.json", path / "in-hand"}
        assert needed[0].number > 1
    assert_same_engines(engine, never_stopped)
