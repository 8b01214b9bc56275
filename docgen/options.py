"""The reference of the engine's options, from `Engine`'s docstring, `Options` and the flags."""

from collections.abc import Iterator

from docgen.commands import commands, spelling
from docgen.markdown import doc_of, table
from sapflow import Engine
from sapflow.events.options import LIMITS, Options

_INTRODUCTION = """\
# Engine options

An option is a keyword of `Engine` in Python, and a flag of the commands. The defaults need no tuning. A
duration is a number followed by `s`, `m`, `h`, `d` or `w`, such as `90d`. In Python it may also be a
`timedelta`."""
_STORED = """\
## Options and a stored state

A state remembers its options, so you may leave them out when you open it again. You may raise {limits},
and give another `schema` or `workers`. Hooks are code and are not stored, so pass them each time. Any
other difference is refused: to change such an option, [export the facts to a new
state](../guides/state.md#change-an-option)."""


def blocks() -> Iterator[str]:
    flags = {flag.name: flag for flag in commands()["replay"].params}
    rows = [
        (f"`{name}`", spelling(flags[name]), meaning + _default(name))
        for name, meaning in doc_of(Engine).entries.items()
    ]
    export = flags["retrain_export"]
    yield _INTRODUCTION
    yield table(("Keyword", "Flag", "Meaning"), [*rows, ("", spelling(export), export.help)])
    yield _STORED.format(limits=", ".join(f"`{name}`" for name in LIMITS))


def _default(name: str) -> str:
    """That of `trees` depends on the model, and its meaning says so."""
    value = getattr(Options(), name, None)
    return "" if value is None or value is False or name == "trees" else f" Default: `{value}`."
