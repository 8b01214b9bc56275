"""What `backtest` and `convert --table` show before they run."""

from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from sapflow_protocols.cli import console
from sapflow_protocols.cli.reading import show_report

if TYPE_CHECKING:
    from sapflow_protocols.backtesting.preparing import Listener
    from sapflow_protocols.backtesting.reading.rows import Rows

WriteSchema = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Save the schema, or with too few flags a proposal, as TOML.", show_default=False
    ),
]


def listener(stream: IO[str], rejections: console.Rejections) -> "Listener":
    """The columns, or a proposed schema, go to `stream`."""
    from sapflow_protocols.backtesting.preparing import Listener
    from sapflow_protocols.backtesting.tables import columns

    def read(rows: "Rows") -> None:
        for sheet in rows.sheets:
            show_report(sheet.report, rejections)
        found = columns(rows)
        print(console.table(found.header, found.rows, left=3), end="\n\n", file=stream, flush=True)

    def proposed(text: str) -> None:
        print(*map(console.printable, text.split("\n")), sep="\n", file=stream, flush=True)

    return Listener(proposed, read, lambda warning: console.warn(f"Warning: {warning}"), console.progress)
