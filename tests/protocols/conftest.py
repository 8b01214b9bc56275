"""Commands run in this process, and a real browser that reaches nothing but this machine."""

import shutil
import sys

import pytest

from sapflow_protocols.cli.main import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def playwright():
    if not CHROMIUM:
        pytest.skip("chromium is not installed (Debian: apt-get install chromium)")
    return pytest.importorskip("playwright.sync_api")


@pytest.fixture(scope="module")
def browser(playwright):
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def on_a_phone(browser):
    """Opens a report 360 pixels wide, where nothing may need scrolling sideways, run, or be fetched."""

    def opened(path):
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        overflows = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).length"
        assert page.eval_on_selector_all("html, .wide", overflows) == 0
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.locator("script, a, img:not(figure > img)").count() == 0
        return page

    return opened


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run a command in this process, in the test's folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["sapflow", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def write(tmp_path):
    """Save text as UTF-8, or bytes as they are, and return the path."""

    def save(content, name="file.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
