import sys
from pathlib import Path
from typing import Annotated

import typer

from sapflow_protocols.cli.console import AsJson, check_standard_output, print_json, printable
from sapflow_protocols.cli.options import flags_for
from sapflow_protocols.cli.state import State
from sapflow_protocols.formats.output import is_standard_output


def command(
    state: State,
    out: Annotated[
        Path, typer.Option(metavar="LOG", help="The log to write; - is standard output.", show_default=False)
    ],
    as_json: AsJson = False,
) -> None:
    """Write a state's schema, rows, links, features, labels and signs as an event log.

    Replay that log to move to other model options. The service may be running.
    """
    from sapflow_protocols.formats.logs import write_log
    from sapflow_protocols.journal.directory import StateDirectory
    from sapflow_protocols.journal.snapshot import load

    piped = is_standard_output(out)
    check_standard_output(out, as_json)
    if not state.is_file():
        StateDirectory(state).require_apart(out)
    engine = load(state)
    count = write_log(out, engine.facts(), [state])
    if as_json:
        print_json({"events": count, "out": str(out)})
    else:
        hint = f" The state has {flags}." if (flags := flags_for(engine.options)) else ""
        print(printable(f"Wrote {count:,} events to {out}.{hint}"), file=sys.stderr if piped else sys.stdout)
