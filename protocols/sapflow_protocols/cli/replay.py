"""`sapflow replay`."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from sapflow_protocols.cli.cluster import RayAddress, forests_on
from sapflow_protocols.cli.console import (
    AsJson,
    Rejections,
    Strict,
    check_standard_output,
    print_json,
    progress,
    showing_notices,
    warn,
)
from sapflow_protocols.cli.options import with_engine_options, with_schema_option
from sapflow_protocols.cli.reading import (
    GraphFile,
    LabelsFile,
    SignsFile,
    read_for,
    with_reading_options,
)
from sapflow_protocols.cli.summary import summary_text
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import is_standard_output, open_output, rehearse_outputs
from sapflow_protocols.plugins import engine_arguments, options_from


@with_engine_options
@with_schema_option
@with_reading_options
def command(
    logs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="LOG...",
            help="JSON Lines or MessagePack, plain or compressed; - is standard input. "
            "The first may be a state directory, whose journal is replayed.",
        ),
    ] = None,
    graph: GraphFile = None,
    labels: LabelsFile = None,
    signs: SignsFile = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the answers here as JSON Lines; - is standard output."),
    ] = None,
    alerts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the watches' alerts here, in the same way.")
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Start from this state if it exists, and save the engine to it."),
    ] = None,
    strict: Strict = False,
    as_json: AsJson = False,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Threads for the forests. Default: one for each core.")
    ] = None,
    ray: RayAddress = None,
    *,
    schema_option: dict[str, Any],
    engine_options: dict[str, Any],
    reading_options: dict[str, Any],
) -> None:
    """Run event logs through an engine, and report its mistakes."""
    from sapflow import Engine, Prediction
    from sapflow.reads.reader import Reader
    from sapflow_protocols.formats.events import encode_answers, encode_maps
    from sapflow_protocols.journal.offline import replay_journal, stored_or_new
    from sapflow_protocols.journal.store import Store
    from sapflow_protocols.replay import check_logs, replay

    piped = is_standard_output(out) or is_standard_output(alerts)
    check_standard_output(out, as_json)
    check_standard_output(alerts, as_json, "--alerts")
    logs, has_files = logs or [], bool(graph or labels or signs)
    if not (logs or has_files or (state and state.exists())):
        raise InputError("nothing to replay: name a LOG, or - for standard input")
    journal = logs.pop(0) if logs and logs[0].is_dir() else None
    if journal and strict:
        raise InputError(f"{journal}: a journal is replayed to its end, so --strict does not apply")
    check_logs(logs)
    inputs = [*logs, graph, labels, signs]
    for path in (out, alerts):
        _check_states(journal, state, path)
    if alerts:
        rehearse_outputs({"--out": out, "--alerts": alerts}, inputs)
    if state and not (journal or state.exists()):
        options_from(engine_options)  # so that a bad one leaves no directory behind
    arguments = engine_arguments(engine_options) | schema_option | {"workers": workers}
    rejections = Rejections(strict)
    with contextlib.ExitStack() as stack:
        stack.enter_context(showing_notices("sapflow.journal"))
        store = stack.enter_context(Store(state)) if state else None
        stream, alert_stream = (
            stack.enter_context(open_output(p, inputs)) if p else None for p in (out, alerts)
        )
        alerted = 0

        def write(to: IO[bytes] | None, encode: Callable[[Any], bytes], items: Sequence[object]) -> None:
            if to and items:
                to.write(encode(items))
                if piped:
                    to.flush()

        write_answers = partial(write, stream, encode_answers)

        def write_alerts(engine: Engine) -> None:
            nonlocal alerted
            if alert_stream:
                write(alert_stream, encode_maps, Reader(engine).alerts_after(alerted))
                alerted = max(alerted, Reader(engine).last_alert)

        def write_both(answers: list[Prediction]) -> None:
            write_answers(answers)
            write_alerts(engine)

        if journal:
            engine = replay_journal(journal, arguments, write_answers, rejections, write_alerts)
            write_alerts(engine)
        else:
            alerted = Reader(engine := stored_or_new(store, arguments)).last_alert
        stack.enter_context(forests_on(ray, engine, workers))
        if has_files:
            read_for(engine.options, (graph, labels, signs), reading_options, rejections).load_into(engine)
        rejections.strict = False  # from here on, a stop keeps the answers so far and reports them
        with showing_notices("sapflow.duplicates"), progress("Replaying") as show:
            replay(engine, logs, write_both, rejections, strict, show)
        if store:
            store.begin(engine)
    if as_json:
        print_json(engine.summary())
    else:
        print(summary_text(engine.summary()), file=sys.stderr if piped else sys.stdout)
    if alerts and "alerts" not in engine.summary():
        warn('No watch was set, so there are no alerts: send {"op":"watch","label":...,"above":0.8} first.')
    rejections.exit_if_any()


def _check_states(journal: Path | None, state: Path | None, out: Path | None) -> None:
    from sapflow_protocols.journal.directory import StateDirectory

    if journal and state and StateDirectory(state).holds_state():
        raise InputError(f"{state}: already holds a state, which the replay of {journal} would replace")
    for directory in (journal, state):
        if directory and out:
            StateDirectory(directory).require_apart(out)
