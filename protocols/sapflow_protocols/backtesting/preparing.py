"""All that `backtest` and `convert --table` do before the first event: read, check, and say what was read."""

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from sapflow.events.errors import brief
from sapflow.events.schema import Schema
from sapflow_protocols.backtesting import checks, leaks
from sapflow_protocols.backtesting.events import schema_of
from sapflow_protocols.backtesting.plan import Plan, Progress
from sapflow_protocols.backtesting.proposal import proposal_of
from sapflow_protocols.backtesting.reading.rows import Rows, rows_of
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import PathLike, open_output
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.schemas import schema_text


class Listener(NamedTuple):
    """Hears of a proposed schema, of the rows once they are read, and of warnings. `stage` shows progress."""

    proposed: Callable[[str], None]
    read: Callable[[Rows], None]
    warned: Callable[[str], None] = lambda warning: None
    stage: Callable[[str], AbstractContextManager[Progress | None]] = lambda name: contextlib.nullcontext()


class Prepared(NamedTuple):
    """`positives` is the number of those after the warm-up, if the rows are to be scored."""

    rows: Rows
    truth: checks.Truth
    schema: Schema
    warnings: list[str]
    leaks: list[str]
    positives: int


def prepare(
    source: Any,
    plan: Plan,
    reading: Reading,
    listener: Listener,
    schema_file: PathLike | None,
    is_scored: bool,
) -> Prepared:
    if plan.lacks:
        _propose(source, plan, reading, listener, schema_file)
    with listener.stage("Reading") as progress:
        rows = rows_of(source, plan, reading, progress)
    try:
        truth = checks.truth_of(rows, plan)
        checks.note_gap(rows)
        checks.check_judging(rows)
        positives = checks.check_scored(rows, plan, truth) if is_scored else 0
    finally:
        listener.read(rows)  # refused rows may be why nothing is left
    for warning in (warnings := leaks.warnings_of(rows, found := leaks.leaks_in(rows, truth))):
        listener.warned(warning)
    schema = schema_of(rows, plan, truth)
    is_plain = not (reading.time_format or reading.time_unit or reading.time_zone or rows.time.places[1:])
    remark = f"A live row must give {brief(schema.time)} as Unix seconds, or in ISO 8601 with its offset."
    _write(schema_file, schema_text(schema.to_dict(), [] if is_plain else [remark]))
    return Prepared(rows, truth, schema, warnings, list(found), positives)


def _propose(source: Any, plan: Plan, reading: Reading, listener: Listener, path: PathLike | None) -> None:
    needs = f"a backtest needs {', '.join(plan.lacks)}"
    if plan.schema:
        raise InputError(needs)
    proposal = proposal_of(source, plan, reading)
    listener.proposed(proposal.text)
    _write(path, proposal.text)
    where = (
        f"check {path} and use" if path else "save this proposal with --write-schema FILE, check it, and use"
    )
    where += f" --schema {path or 'FILE'}"
    raise InputError(f"{needs}; or {where} {proposal.flags}".rstrip())


def _write(path: PathLike | None, text: str) -> None:
    if path:
        with open_output(path) as stream:
            stream.write(text.encode())
