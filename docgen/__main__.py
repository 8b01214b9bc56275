"""Write the reference pages that come from the source."""

from pathlib import Path
from types import ModuleType

from docgen import api, commands, events, options, routes

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "reference"
_WRITERS = {"events": events, "options": options, "commands": commands, "routes": routes, "python": api}


def pages() -> dict[Path, str]:
    return {FOLDER / f"{name}.md": _page(writer) for name, writer in _WRITERS.items()}


def _page(writer: ModuleType) -> str:
    """The title must come first, for the site's menu."""
    title, text = "\n\n".join(writer.blocks()).split("\n", 1)
    return (
        f"{title}\n\n<!-- `make docs` writes this page, by {writer.__name__}. Edit the source. -->\n{text}\n"
    )


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
