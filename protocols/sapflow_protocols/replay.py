"""Logs through an engine."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from sapflow import Engine
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError
from sapflow.interface import Driver
from sapflow_protocols.drivers import retrain_here
from sapflow_protocols.errors import InputError, Rejection
from sapflow_protocols.formats.events import Decoded
from sapflow_protocols.formats.link_runs import LinkRun
from sapflow_protocols.formats.logs import read_runs, source_name
from sapflow_protocols.formats.output import PathLike


class _StopError(Exception):
    def __init__(self, answers: list[Prediction]) -> None:
        self.answers = answers


def check_logs(paths: Sequence[PathLike]) -> int | None:
    """Refuse a log that cannot be opened. Returns the logs' total size, if all are plain files."""
    files = [Path(path) for path in paths if str(path) != "-"]
    for file in files:
        if not file.exists():
            raise InputError(f"{file}: no such file")
        if file.is_file() or file.is_dir():
            file.open("rb").close()
    plain = len(files) == len(paths) and all(file.is_file() for file in files)
    return sum(file.stat().st_size for file in files) if plain else None


def replay(
    engine: Engine,
    paths: Sequence[PathLike],
    on_answers: Callable[[list[Prediction]], None],
    on_rejection: Callable[[Rejection], None],
    strict: bool = False,
    on_progress: Callable[[float, float | None], None] = lambda done, total: None,
) -> None:
    """Apply the logs in order. With `strict`, stop after the first rejection."""
    total, done = check_logs(paths), 0
    retrain_here(engine, time.perf_counter)

    def advance(count: int) -> None:
        nonlocal done
        done += count
        on_progress(done, total)

    for path in paths:
        batches = read_runs(path, advance, lambda: Driver(engine).takes_columns)
        if not apply_batches(engine, source_name(path), batches, on_answers, on_rejection, strict):
            return


def apply_batches(
    engine: Engine,
    source: str,
    batches: Iterable[Decoded | LinkRun],
    on_answers: Callable[[list[Prediction]], None],
    on_rejection: Callable[[Rejection], None],
    strict: bool = False,
) -> bool:
    """Returns whether it reached the end."""

    def refuse(lines: Sequence[int], index: int, error: EventError) -> None:
        on_rejection(Rejection(source, lines[index], str(error)))
        if strict:
            raise _StopError(error.predictions)

    for batch in batches:
        if isinstance(batch, LinkRun):
            Driver(engine).link_all(*batch)
            continue
        try:
            on_answers(engine.apply(batch.items, partial(refuse, batch.lines)))
        except _StopError as stop:
            on_answers(stop.answers)
            return False
    return True
