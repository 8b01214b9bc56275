"""The reference of commands and flags, from the parser that `--help` prints."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

import typer

from docgen.markdown import link_to, table, with_code
from sapflow_protocols.cli.main import application
from sapflow_protocols.cli.options import ENGINE_SECTION, OWN_SECTION, by_section

_INTRODUCTION = """\
# Commands and flags

`sapflow COMMAND --help` prints the same as this page. A command exits with the status 0 if all went
well, 1 if it rejected some events or rows, and 2 if it could not run.

A flag that names one column, file or label is refused if you give it twice with different values. For
any other flag, such as `--delay`, the last value counts, and the command says so."""


def commands() -> dict[str, Any]:
    return typer.main.get_command(application()).commands  # type: ignore[attr-defined]


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield table(
        ("Command", "What it does"),
        [(link_to(f"`{name}`"), _help(command).split("\n\n")[0]) for name, command in commands().items()],
    )
    shared: dict[str, dict[str, Any]] = {}
    for command in commands().values():
        for title, flags in by_section(command).items():
            if title not in ("Arguments", OWN_SECTION):
                shared.setdefault(title, {}).update({flag.name: flag for flag in flags})
    for name, command in commands().items():
        sections = by_section(command)
        yield from (f"## `{name}`", _help(command))
        yield _flags([*sections.pop("Arguments", ()), *sections.pop(OWN_SECTION)])
        if sections:
            yield "It also takes these shared flags:"
            yield "\n".join(_mention(title, command, shared[title]) for title in sections)
    for title, named in shared.items():
        if title != ENGINE_SECTION:
            yield from (f"## {title}", _flags(named.values()))


def _help(command: Any) -> str:
    return with_code(inspect.cleandoc(command.help))


def _mention(title: str, command: Any, shared: dict[str, Any]) -> str:
    """A command may have one of these flags under another title."""
    link = f"[{title}](options.md)" if title == ENGINE_SECTION else link_to(title)
    taken = {flag.name for flag in command.params}
    has = [f"`{flag.opts[0]}`" for name, flag in shared.items() if name in taken]
    lacks = [f"`{flag.opts[0]}`" for name, flag in shared.items() if name not in taken]
    if len(has) <= len(lacks):
        return f"- {link}: {', '.join(has)}"
    return f"- {link}, except {', '.join(lacks)}" if lacks else f"- {link}"


def spelling(flag: Any) -> str:
    """As it is typed. A table's cell can hold no bar, so choices are listed in words."""
    if flag.param_type_name == "argument":
        return f"`{flag.metavar}`"
    first, *others = (flag.metavar or "").split("|")
    names = [f"{flag.opts[-1]} {first}".strip(), *others, *flag.secondary_opts]
    return " or ".join(f"`{name}`" for name in names)


def _flags(flags: Iterable[Any]) -> str:
    return table(
        ("Flag", "Meaning"), [(spelling(flag), with_code(flag.help) + _default(flag)) for flag in flags]
    )


def _default(flag: Any) -> str:
    if flag.required:
        return " Required."
    if flag.default is None or flag.default is False or not flag.show_default:
        return ""
    return f" Default: `{flag.opts[0] if flag.default is True else flag.default}`."
