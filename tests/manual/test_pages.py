"""The manual as plain files: its links, its generated pages, and the names that it must cover."""

import re

import pytest

from docgen.__main__ import pages
from docgen.commands import commands
from docgen.markdown import anchor_of
from sapflow import Summary
from sapflow.events.summaries import Scores
from sapflow.models.vertex_experts import EXPERTS
from tests.manual.reader import PAGES, ROOT, blocks_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return set(map(anchor_of, headings))


def links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {*ROOT.glob("docs/**/*.md")} <= {target for target, _ in links(ROOT / "README.md")}


def test_the_pages_that_the_code_names_exist():
    folders = ("engine", "protocols", "benchmarks", "docgen")
    files = [
        ROOT / "Makefile",
        ROOT / "Dockerfile",
        *(f for each in folders for f in (ROOT / each).rglob("*.py")),
    ]
    named = {name for file in files for name in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def test_every_flag_and_target_that_a_page_names_exists():
    known = {
        name for c in commands().values() for flag in c.params for name in flag.opts + flag.secondary_opts
    }
    of_other_programs = {"--help", "--num-cpus"}
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for page in PAGES:
        text = page.read_text()
        typed = [block.code for block in blocks_of(text) if block.code.startswith("sapflow")]
        named = re.findall(r"`(?:sapflow \w+ )?(--[\w-]+)", text) + re.findall(
            r" (--[\w-]+)", " ".join(typed)
        )
        assert {*named} - known - of_other_programs - {"--data-binary"} == set(), page
        assert {*re.findall(r"(?:^|`)make ([\w-]+)(?:`| +#|$)", text, re.MULTILINE)} <= {*targets}, page


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("reference/summary.md", [*Summary.__annotations__, *Scores.__annotations__]),
        ("theory/blend.md", EXPERTS),
    ],
)
def test_a_page_covers_all_of_its_names(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
