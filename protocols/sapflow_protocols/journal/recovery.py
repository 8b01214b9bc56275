"""From a state directory to its engine. Nothing here writes, so a running service may be read."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from sapflow import Engine
from sapflow.reads.reader import Reader
from sapflow.runtime.driver import Driver
from sapflow_protocols.drivers import retrain_elsewhere, retrain_here
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.aside import SetAside
from sapflow_protocols.journal.codec import DamageError
from sapflow_protocols.journal.directory import Generation, StateDirectory
from sapflow_protocols.journal.playback import Archive, Audience, Screen, change_in, play, records_of
from sapflow_protocols.journal.records import Mark, Messages, Record, Replicated
from sapflow_protocols.journal.segment import SegmentReader
from sapflow_protocols.plugins import options_from
from sapflow_protocols.record.writing import Position

Prepare = Callable[[Engine], None]
"""Gets each engine before its first event, and must defer its retraining. The last one is the result."""


class Recovered(NamedTuple):
    """`engine` defers retraining, as a service's does. `segment` is the last, read to its end."""

    engine: Engine
    generations: list[Generation]
    segment: SegmentReader
    mark: Mark | None


def stored_form(engine: Engine, mark: Mark | None) -> bytes:
    """What a snapshot holds."""
    return codec.pack(engine.state() | ({"mark": mark} if mark else {}))


def restored(path: Path, state: dict[str, Any]) -> tuple[Engine, Mark | None]:
    mark = msgspec.convert(state.pop("mark", None), Mark | None)
    return engine_from(path, state), mark


def with_options(path: Path, engine: Engine, options: dict[str, Any]) -> Engine | None:
    """A copy with these limits and this schema, or None if it has them. Other differences are refused."""
    stored, schemas = engine.options, (None, Reader(engine).configured_schema)
    if options_from(msgspec.structs.asdict(stored) | options) == stored and options.get("schema") in schemas:
        return None
    return engine_from(path, engine.state(), **options)


def engine_from(path: Path, state: dict[str, Any], **arguments: Any) -> Engine:
    """`arguments` are hooks, and options that must agree with the stored ones or raise a limit."""
    try:
        return Engine.from_state(state, **arguments)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError) as error:
        raise InputError(f"{path}: is not an engine that this release can read: {error!r}") from None


def for_offline_use(path: Path, recovered: Engine, **arguments: Any) -> Engine:
    """The recovered engine, retraining for itself again. `arguments` are those of `engine_from`."""
    if any(value is not None for value in arguments.values()):
        recovered = engine_from(path, recovered.state(), **arguments)
    else:
        retrain_here(recovered)
    Driver(recovered).record(whole=False)  # so that what it erases leaves the record when it is saved
    return recovered


def recover(
    directory: StateDirectory,
    audience: Audience | None = None,
    screen: Screen | None = None,
    prepare: Prepare = retrain_elsewhere,
    archive: Archive | None = None,
) -> Recovered:
    """Run the journal from the latest snapshot; or, for an audience, all that is kept of it."""
    directory.require_state()
    screen = screen or SetAside(directory).screen
    while True:
        generations = directory.generations(whole=audience is not None)
        try:
            return _run(generations, screen, audience, prepare, archive)
        except FileNotFoundError as error:
            if directory.generations(whole=audience is not None) == generations:
                raise DamageError(Path(error.filename), "it is missing") from None
            if audience is not None:
                raise InputError(f"{error.filename}: the service deleted it before it was read") from None


def find_end(directory: StateDirectory) -> tuple[list[Generation], SegmentReader]:
    """Where the journal ends, without running it."""
    generations = directory.generations()
    with generations[-1].journal.open("rb") as stream:
        segment = SegmentReader(generations[-1].journal, stream)
        for _ in segment:
            pass
    return generations, segment


def is_ahead_of(directory: StateDirectory, archive: Archive) -> bool:
    """Whether a recovery would add to it."""
    for generation in directory.generations():
        with generation.journal.open("rb") as stream:
            segment = SegmentReader(generation.journal, stream)
            for record in records_of(segment):
                if (
                    isinstance(change_in(record), Messages)
                    and (generation.number, segment.start) > archive.covered
                ):
                    return True
    return False


def _run(
    generations: list[Generation],
    screen: Screen,
    audience: Audience | None,
    prepare: Prepare,
    archive: Archive | None,
) -> Recovered:
    mark: Mark | None = None

    def records(number: int, segment: SegmentReader) -> Iterator[tuple[Record, Position]]:
        nonlocal mark
        for record in records_of(segment):
            mark = record.mark if isinstance(record, Replicated) else None
            yield record, (number, segment.start)

    previous: SegmentReader | None = None
    for generation in generations:
        with generation.journal.open("rb") as stream:
            segment = _next_segment(previous, generation.journal, stream)
            if generation.snapshot and (previous is None or generation.is_origin):
                path = generation.snapshot
                engine, mark = restored(path, codec.read_snapshot(path, path.read_bytes()))
                prepare(engine)
            play(engine, records(generation.number, segment), segment.version, screen, audience, archive)
        previous = segment
    return Recovered(engine, generations, segment, mark)


def _next_segment(previous: SegmentReader | None, path: Path, stream: IO[bytes]) -> SegmentReader:
    segment = SegmentReader(path, stream)
    if previous and previous.end != segment.previous_size:
        sizes = f"{previous.end} of its bytes are sound, and {path.name} says it had {segment.previous_size}"
        raise DamageError(previous.path, sizes)
    return segment
