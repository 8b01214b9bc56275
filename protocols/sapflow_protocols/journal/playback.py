"""The journal's records through an engine again, with the scores and retraining outcomes that they had."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from sapflow import Engine
from sapflow.runtime.driver import Driver
from sapflow_protocols.drivers import TASKS
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.applying import OnAnswers, Result, apply_batch, decode_message, signed
from sapflow_protocols.journal.records import (
    Message,
    Messages,
    Place,
    Record,
    Replicated,
    Retrained,
    Scores,
    Training,
)
from sapflow_protocols.journal.segment import SegmentReader
from sapflow_protocols.record.writing import Batch, Position

Screen = Callable[[Message, Place], Message]
"""Is shown each message just before its turn, and gives what to apply in its place."""
_NO_SCORES = Scores(b"")


class Audience(NamedTuple):
    """Who wants to hear the answers again. With no audience, none are built."""

    on_answers: OnAnswers
    on_result: Callable[[Result, Engine], None]


class Archive(Protocol):
    """The record of answers, or a part of it. It has `covered` the journal up to a place."""

    covered: Position

    @property
    def is_wanted(self) -> bool: ...

    def catch_up(self, batch: Batch) -> None: ...


def records_of(segment: SegmentReader) -> Iterator[Record]:
    for data in segment:
        try:
            yield codec.unpack(data, Record)
        except ValueError as error:
            problem = f"the record that ends at byte {segment.end}: {error}"
            raise codec.DamageError(segment.path, problem) from None


def play(
    engine: Engine,
    records: Iterable[tuple[Record, Position]],
    version: int,
    screen: Screen | None = None,
    audience: Audience | None = None,
    archive: Archive | None = None,
) -> None:
    """What is replicated is never screened: the leader has applied it, and so must every standby."""
    drivers = {task: Driver(engine, task) for task in TASKS}
    waiting: list[tuple[Messages, Position]] = []  # until the next record shows if it has scores

    def apply_waiting(said: Scores | None, screen: Screen | None) -> None:
        said = said or _NO_SCORES
        drivers["edge"].retrain_elsewhere(_sign_scorer(said.scores))
        drivers["vertex"].retrain_elsewhere(_vertex_scorer(said.vertex_scores))
        while waiting:
            apply(*waiting.pop(), screen)

    def apply(record: Messages, at: Position, screen: Screen | None) -> None:
        lacking = archive if archive and at > archive.covered else None
        if lacking:
            drivers["vertex"].record(lacking.is_wanted)
        for position, message in enumerate(record.messages):
            decoded = decode_message(screen(message, Place(*at, position)) if screen else message, version)
            batch = signed(decoded, record.senders.get(position))
            if audience:
                audience.on_result(apply_batch(engine, batch, audience.on_answers), engine)
            else:
                apply_batch(engine, batch)
        drivers["vertex"].seek(record.offsets)
        if lacking:
            lacking.catch_up(Batch(drivers["vertex"].take_entries(), at, record.arrival))

    with drivers["edge"].replaying(audience is not None, version):
        for record, at in records:
            apply_waiting(record if isinstance(record, Scores) else None, screen)
            if isinstance(change := change_in(record), Messages):
                waiting.append((change, at))
            elif isinstance(change, Training):
                drivers[change.task].begin()
            elif isinstance(change, Retrained):
                drivers[change.task].accept(change.outcome)
            if isinstance(record, Replicated):
                apply_waiting(record.scores, None)
        apply_waiting(None, screen)


def change_in(record: Record) -> Record:
    return record.change if isinstance(record, Replicated) else record


def _sign_scorer(journalled: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """Scores that a crash kept from the journal were never part of an answer: the model abstains."""
    scores = np.frombuffer(journalled, "<f8")

    def next_scores(features: np.ndarray) -> np.ndarray:
        nonlocal scores
        taken, scores = scores[: len(features)], scores[len(features) :]
        return np.concatenate([taken, np.full(len(features) - len(taken), np.nan)])

    return next_scores


def _vertex_scorer(journalled: list[bytes]) -> Callable[[np.ndarray], np.ndarray]:
    """It abstains as the other does. A vertex that had no opinion may have had one NaN for all classes."""
    rows = (np.frombuffer(row, "<f8") for row in journalled)
    return lambda features: np.array(np.broadcast_arrays(*(next(rows, [np.nan]) for _ in features)))
