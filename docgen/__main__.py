"""Write the reference pages that come from the source."""

from pathlib import Path

from docgen import api, commands, events, options, routes

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "reference"
_WRITERS = {"events": events, "options": options, "commands": commands, "routes": routes, "python": api}


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{name}.md": "\n\n".join(
            [
                f"<!-- `make docs` writes this page, by {writer.__name__}. Edit the source. -->",
                *writer.blocks(),
            ]
        )
        + "\n"
        for name, writer in _WRITERS.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
