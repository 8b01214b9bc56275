"""Hooks for MkDocs, which put the pages at the project's root into the site, beside those of docs/."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
AT_THE_ROOT = ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")


def on_files(files: Files, config: Any) -> Files:
    for name in AT_THE_ROOT:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the plain files. In the site, the root and docs/ are one folder."""
    if page.file.src_uri in AT_THE_ROOT:
        return markdown.replace("](docs/", "](")
    return re.sub(rf"\]\(\.\./((?:\.\./)*(?:{'|'.join(AT_THE_ROOT)}))", r"](\1", markdown)
