"""The engine's flags as its arguments, and users' own code that they name as MODULE:NAME."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sapflow_protocols.errors import InputError

if TYPE_CHECKING:
    from sapflow.events.options import Options

HOOKS = {"retrain_hook": "--retrain-hook", "vertex_hook": "--vertex-hook"}


def import_callable(reference: str, flag: str) -> Any:
    """Import a function or class from the installed packages or the working directory."""
    module, _, name = reference.partition(":")
    if not module or not name:
        raise InputError(f"{flag} {reference}: expected MODULE:NAME, such as my_code:train")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{flag} {reference}: cannot import it: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{flag} {reference}: {name} is not callable")
    return found


def engine_arguments(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The engine's flags as arguments for `Engine`, with the hooks imported."""
    arguments = dict(flags)
    for name, flag in HOOKS.items():
        if name in arguments:
            with contextlib.redirect_stdout(sys.stderr):
                hook = import_callable(arguments[name], flag)
            arguments[name] = functools.partial(_printing_aside, hook)
    if "retrain_export" in arguments:
        from sapflow_protocols.formats.batches import Exporter

        arguments["retrain_hook"] = Exporter(arguments.pop("retrain_export"), arguments.get("retrain_hook"))
    return arguments


def options_from(flags: Mapping[str, Any]) -> "Options":
    """Of the flags or keywords, those that decide an engine's answers."""
    from sapflow.events.options import Options

    return Options.of(**{name: flags[name] for name in flags.keys() & Options.__struct_fields__})


def hook_of(flags: Mapping[str, str]) -> Any:
    """The hook that one task's flags make, or None."""
    return next(iter(engine_arguments(flags).values()), None)


def _printing_aside(hook: Callable[[Any], Any], batch: Any) -> Any:
    """Standard output is for the command's result, so what a hook prints goes to standard error."""
    with contextlib.redirect_stdout(sys.stderr):
        return hook(batch)
