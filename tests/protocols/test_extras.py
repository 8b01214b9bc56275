"""sapflow is not on PyPI, so to install it by name would fail, or fetch a stranger's package."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = [*(ROOT / "engine").rglob("*.py"), *(ROOT / "protocols").rglob("*.py")]
BY_NAME = re.compile(r"""pip3? install (-\S+ )*['"]?sapflow\b""")


def test_no_page_or_message_installs_by_name():
    files = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *SOURCES]
    assert [file.name for file in files if BY_NAME.search(file.read_text())] == []


def test_one_module_says_how_to_install():
    assert [file.name for file in SOURCES if "pip install" in file.read_text()] == ["extras.py"]
