"""A state directory as the input or the output of `sapflow replay`."""

import logging
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from sapflow import Engine
from sapflow.events.answers import Prediction
from sapflow.events.readings import History
from sapflow_protocols.errors import Rejection
from sapflow_protocols.journal.applying import Result
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.playback import Audience
from sapflow_protocols.journal.recovery import for_offline_use, is_ahead_of, recover
from sapflow_protocols.journal.store import Store
from sapflow_protocols.record.history import Excerpt

log = logging.getLogger("sapflow.journal")


def replay_journal(
    path: Path,
    arguments: dict[str, Any],
    on_answers: Callable[[list[Prediction]], None],
    on_rejection: Callable[[Rejection], None],
    after_each: Callable[[Engine], None] = lambda engine: None,
) -> Engine:
    """Give the live answers again. A rejection's line is its message's number in the journal."""
    directory, numbers = StateDirectory(path), count(1)

    def report(result: Result, engine: Engine) -> None:
        after_each(engine)
        number = next(numbers)
        for rejection in result.rejected:
            if "expected" not in rejection:  # an event past a gap was neither applied nor rejected
                cause = f"event {rejection['line']}: {rejection['cause']}"
                on_rejection(Rejection(str(path), number, cause))

    recovered = recover(directory, Audience(on_answers, report))
    if not recovered.generations[0].is_origin:
        log.warning("%s: the journal starts at a snapshot; `serve --keep-journal` keeps all of it", path)
    return for_offline_use(path, recovered.engine, **arguments)


def stored_or_new(store: Store | None, arguments: dict[str, Any]) -> Engine:
    if store is None or not store.directory.holds_state():
        return Engine(**arguments)
    return for_offline_use(
        store.directory.path, recover(store.directory, archive=store.record).engine, **arguments
    )


def history_of(path: Path, name: str) -> History | None:
    """It writes nothing. What the record does not have yet is read from the journal."""
    directory = StateDirectory(path)
    directory.require_state()
    while True:
        snapshot, excerpt = directory.generations()[0], Excerpt(directory.record, name)
        try:
            if is_ahead_of(directory, excerpt):
                recover(directory, archive=excerpt)
        except FileNotFoundError:
            if directory.generations()[0] == snapshot:
                raise
        history = excerpt.history(directory.read_settings().keep_seconds)
        if directory.generations()[0] == snapshot:  # or else the journal may have gone meanwhile
            return history
