"""One HTML page with no script, and nothing to fetch."""

import base64
from collections.abc import Sequence
from importlib import resources

import jinja2

from sapflow_protocols.pages.parts import Picture, Table


def render(
    title: str, conclusion: str, opening: Sequence[str], parts: Sequence[Table | list[Picture]]
) -> bytes:
    """`opening` are paragraphs under the conclusion. The pictures of one list stand side by side."""
    text = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=title, conclusion=conclusion, opening=opening, parts=parts, encoded=base64.b64encode
    )
    return page.encode(errors="replace")
