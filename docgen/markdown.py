"""Pieces of Markdown, and the parts of a docstring that go into them."""

import inspect
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from docstring_parser.google import parse


class Doc(NamedTuple):
    """`entries` are those under Args or Attributes."""

    text: str
    entries: dict[str, str]
    example: str


def doc_of(thing: object) -> Doc:
    parsed = parse(inspect.getdoc(thing) or "")
    return Doc(
        (parsed.description or "").strip(),
        {entry.arg_name: entry.description or "" for entry in parsed.params},
        "\n".join(example.description or "" for example in parsed.examples),
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()) for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def anchor_of(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def link_to(heading: str) -> str:
    """A link within the page."""
    return f"[{heading}](#{anchor_of(heading)})"


def with_code(text: str) -> str:
    """Plain help, with its flags set as code, so that they are not broken at their hyphens."""
    return re.sub(r"(?<![\w`])--[a-z][a-z-]*", r"`\g<0>`", text)
