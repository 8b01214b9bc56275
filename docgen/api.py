"""The reference of the Python API, from the signatures and docstrings of the public names."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

import sapflow
import sapflow_protocols
from docgen.markdown import doc_of, fenced, link_to, table

_INTRODUCTION = """\
# Python API

These names keep working in later releases. Import them from `sapflow` or `sapflow_protocols` itself,
since the submodules may change. [Use sapflow from Python](../guides/python.md) is the place to start."""


def blocks() -> Iterator[str]:
    packages = {
        package: sorted(package.__all__, key=lambda name: (name != "Engine", name.lower()))
        for package in (sapflow, sapflow_protocols)
    }
    yield _INTRODUCTION
    yield "\n".join(
        f"- In `{package.__name__}`: {', '.join(link_to(f'`{name}`') for name in names)}"
        for package, names in packages.items()
    )
    for name, thing in ((n, getattr(package, n)) for package, names in packages.items() for n in names):
        yield from _entry("##", name, thing)
        for member in vars(thing) if inspect.isclass(thing) else ():
            if not member.startswith("_") and _is_documented(getattr(thing, member)):
                yield from _entry("###", f"{name}.{member}", getattr(thing, member))


def _is_documented(member: Any) -> bool:
    """What scikit-learn adds to its subclasses is left to its own manual."""
    function = member.fget if isinstance(member, property) else member
    return getattr(function, "__module__", "").startswith("sapflow") and bool(function.__doc__)


def _entry(level: str, name: str, thing: Any) -> Iterator[str]:
    doc = doc_of(thing)
    has_attributes = "Attributes:" in thing.__doc__
    yield f"{level} `{name}`"
    if callable(thing) and not has_attributes and thing is not sapflow.Summary:
        yield fenced(
            "py", textwrap.fill(name.rpartition(".")[2] + _parameters(thing), 80, subsequent_indent="    ")
        )
    yield doc.text
    if thing is sapflow.Engine:
        yield "[Engine options](options.md) explains its keywords."
    elif thing is sapflow.Summary:
        yield "[The summary](summary.md) explains them."
    elif doc.entries:
        header = ("Attribute" if has_attributes else "Parameter", "Meaning")
        yield table(header, [(f"`{entry}`", meaning) for entry, meaning in doc.entries.items()])
    if doc.example:
        yield fenced("pycon", doc.example)


def _parameters(function: Any) -> str:
    """Without their types, which an editor shows, and whose spelling differs between versions of Python."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))
