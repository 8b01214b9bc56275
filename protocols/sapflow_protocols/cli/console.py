"""What commands show: results on standard output, warnings and progress on standard error."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Annotated, Any

import typer

from sapflow_protocols.errors import InputError, Rejection
from sapflow_protocols.formats.output import PathLike, is_standard_output, open_output
from sapflow_protocols.pages.parts import Table

PROGRESS_SECONDS = 15
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Strict = Annotated[bool, typer.Option("--strict", help="Stop at the first bad event or row.")]


def printable(value: object) -> str:
    """Users' text with control characters escaped, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def warn(message: object) -> None:
    print(printable(message), file=sys.stderr)


def check_standard_output(out: PathLike | None, as_json: bool, flag: str = "--out") -> None:
    if as_json and is_standard_output(out):
        raise InputError(f"--json and {flag} {out} both need standard output: name a file with {flag}")


def stream_beside(as_json: bool, *outputs: PathLike | None) -> IO[str]:
    """Where text for the user goes: to standard output, unless a result does."""
    return sys.stderr if as_json or any(map(is_standard_output, outputs)) else sys.stdout


def print_json(result: Mapping[str, Any]) -> None:
    import msgspec

    with open_output("-") as stream:
        stream.write(msgspec.json.encode(result) + b"\n")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Aligned columns: so many to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join([*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])]).rstrip()
        for row in cells
    )


def print_tables(tables: Iterable[Table]) -> None:
    for each in tables:
        print("", table(each.header, each.rows), *map(printable, each.remarks), sep="\n")


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[float, float | None], None]]:
    """Yield `show(done, total)`, which draws a bar on a terminal, and else writes a line now and then."""
    if not sys.stderr.isatty():
        shown = time.monotonic()

        def write(done: float, total: float | None) -> None:
            nonlocal shown
            if total and time.monotonic() - shown >= PROGRESS_SECONDS:
                warn(f"{description}: {done / total:.0%}")
                shown = time.monotonic()

        yield write
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(description)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


class _Notices(logging.Handler):
    left = 20  # to be shown

    def emit(self, record: logging.LogRecord) -> None:
        if self.left >= 0:
            warn(record.getMessage() if self.left else "(more of these are counted, and not shown)")
        self.left -= 1


@contextlib.contextmanager
def showing_notices(name: str) -> Iterator[None]:
    """Show the first few messages of one of the library's loggers on standard error."""
    logger, handler = logging.getLogger(name), _Notices()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


class Rejections:
    """Names each rejection as it comes, and turns them into exit status 1."""

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.count = 0

    def __call__(self, rejection: Rejection) -> None:
        self.count += 1
        warn(rejection)
        if self.strict:
            self.exit_if_any()

    def exit_if_any(self) -> None:
        if self.count:
            raise typer.Exit(1)
