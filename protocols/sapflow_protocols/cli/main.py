"""The `sapflow` command. Each subcommand is the function `command` in the module of its name.

Those modules import their work inside the function, so that `--help` stays quick.
"""

import gc
import importlib
import io
import itertools
import os
import signal
import sys
from typing import Annotated, Any

import typer

from sapflow.runtime.guard import abandon
from sapflow_protocols.cli.console import showing_notices, warn
from sapflow_protocols.cli.options import by_section
from sapflow_protocols.errors import InputError

COMMANDS = (
    "backtest",
    "replay",
    "predict",
    "serve",
    "top",
    "why",
    "evaluate",
    "suggest",
    "weights",
    "inspect",
    "convert",
    "publish",
    "export",
    "compact",
    "set-aside",
)
_NO_SETTINGS = ("COLUMN", "FILE", "LABEL")  # to drop one of these would be to drop data
_YOUNG_OBJECTS = 20_000  # between two searches for cycles: imports and batches make many, and few cycles
_CANNOT_RUN, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sapflow {version('sapflow')}")
        raise typer.Exit


def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Online prediction of vertex labels and edge signs on a changing graph."""


class _Command(typer.core.TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        for section, flags in by_section(self).items():
            with formatter.section(section):
                formatter.write_dl([entry for flag in flags if (entry := flag.get_help_record(ctx))])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a flag that takes one value and is given several, the parser would keep the last in silence."""
        words = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
        for flag in self.params:
            values = [value for name, value in itertools.pairwise(words) if name in flag.opts]
            if len(set(values)) > 1 and not (flag.multiple or getattr(flag, "is_flag", True)):
                given = f"{flag.opts[0]} takes one value, and is given {', '.join(map(repr, values))}"
                if flag.metavar in _NO_SETTINGS:
                    raise InputError(given)
                warn(f"sapflow: {given}: the last counts")
        return super().parse_args(ctx, args)


def application() -> typer.Typer:
    app = typer.Typer(
        callback=_about,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in COMMANDS:
        module = importlib.import_module(f"sapflow_protocols.cli.{name.replace('-', '_')}")
        app.command(name, cls=_Command)(module.command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a user's label may not fit the locale
    if heeds := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, abandon)  # a command stores nothing after Ctrl-C, and need not wait
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves a gigabyte of addresses
    os.environ.setdefault("NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING", "1")  # or colorama writes at the exit
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        try:
            with showing_notices("sapflow.compiling"):
                application()(prog_name="sapflow")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except (ValueError, OSError, MemoryError) as error:
        if os.environ.get("SAPFLOW_TRACEBACK"):
            raise
        warn(f"sapflow: {_one_line(error)}")
        sys.exit(_CANNOT_RUN)
    finally:
        if heeds:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)
