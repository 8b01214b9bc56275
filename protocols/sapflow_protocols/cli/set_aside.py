from typing import Annotated

import typer

from sapflow_protocols.cli.console import AsJson, print_json, printable
from sapflow_protocols.cli.state import State


def command(
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="As the service's log names it.")],
    state: State,
    as_json: AsJson = False,
) -> None:
    """Set aside the message that keeps killing the service.

    Stop the service first. The message's events are rejected from then on, and nothing is deleted.
    """
    from sapflow_protocols.journal.aside import set_aside
    from sapflow_protocols.journal.directory import StateDirectory
    from sapflow_protocols.journal.store import Store

    StateDirectory(state).require_state()
    with Store(state) as store:
        path, has_payload = set_aside(store.directory, store.in_flight.suspect, message)
    if as_json:
        print_json({"message": message, "file": str(path), "has_payload": has_payload})
    else:
        where = f"Its payload starts on line 3 of {path}" if has_payload else "The journal does not hold it"
        print(printable(f"Set aside message {message}. {where}. Start the service again."))
