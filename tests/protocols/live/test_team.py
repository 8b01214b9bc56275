"""Analysts who work one queue of payments together, in a real browser."""

import re
import socket
import threading

import pytest

from sapflow import Engine
from sapflow_protocols import save
from tests.engine import payments
from tests.protocols.live.parts import Served, wait_until
from tests.protocols.live.test_dashboard import ask
from tests.protocols.live.test_tokens import serve_team

RECOVERY_WAITS_FOR_A_FILE = """
import os, time
from sapflow_protocols.live import service
open_engine = service.open_engine
def slowly(*given):
    while os.path.exists("hold"):
        time.sleep(0.05)
    return open_engine(*given)
service.open_engine = slowly
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """One for all these tests, and each takes its own cases. The rarest label is not the positive one."""
    schema = payments.SCHEMA | {"labels": ["ok", "fraud", "disputed"], "value": "amount", "noun": "payment"}
    engine, folder = Engine(schema=schema, trees=2), tmp_path_factory.mktemp("team")
    engine.apply([*payments.rows(0, 3000), payments.label(payments.ROWS[0], "disputed")])
    engine.watch("fraud", 0.004)
    save(engine, folder / "state")
    served = serve_team(lambda *flags, **settings: Served(folder, *flags, **settings), folder)
    try:
        yield served.start()
    finally:
        served.kill()


@pytest.fixture
def expect(playwright):
    playwright.expect.set_options(timeout=30_000)
    return playwright.expect


@pytest.fixture
def window(service, browser, cleanup):
    errors = []

    def opened(name, fragment="", **settings):
        page = browser.new_page(**settings)
        cleanup(page.close)
        page.on("pageerror", lambda error: errors.append(error))
        page.add_init_script(f"sessionStorage.setItem('token', '{name}-key')")
        page.goto(f"{service.url}/#{fragment}")
        return page

    yield opened
    assert not errors


@pytest.fixture
def case(service):
    return service.get("/top?label=fraud&k=1")["vertices"][0]["vertex"]


@pytest.fixture
def both(window, case, expect):
    pages = [window(name, f"case={case}") for name in ("ann", "bob")]
    for page in pages:
        expect(page.locator("#confirm")).to_be_enabled()
    return pages


def verdict_on(service, name):
    page = service.get(f"/vertices/{name}")
    return page["label"], page.get("by")


def test_the_second_verdict_is_not_saved_and_has_nothing_to_undo(service, both, case, expect):
    ann, bob = both
    ann.click("#confirm")
    expect(ann.locator("#notice")).to_contain_text(f"Saved: {case} is fraud.")
    expect(bob.locator(".settlement")).to_contain_text("Settled: labelled fraud by ann")
    bob.click("#clear")
    expect(bob.locator("#notice")).to_contain_text(
        f"Not saved: '{case}' is already labelled 'fraud', by 'ann'"
    )
    expect(bob.locator("#clear")).to_be_disabled()
    expect(bob.locator("#notice [data-action=undo]")).to_have_count(0)
    bob.keyboard.press("u")
    bob.evaluate("lastVerdict")
    assert verdict_on(service, case) == ("fraud", "ann")


@pytest.mark.parametrize("label", ["ok", "fraud"])
def test_an_undo_leaves_anothers_later_verdict_alone(service, both, case, expect, label):
    ann, bob = both
    ann.click("#confirm")
    bob.click("#remove")
    bob.click(f"#decisions >> text=as {label}")
    expect(bob.locator("#notice")).to_contain_text("Saved")
    ann.click("#notice [data-action=undo]")
    expect(ann.locator("#notice")).to_contain_text(
        f"Not undone: since your verdict on {case}, bob has labelled it {label}"
    )
    assert verdict_on(service, case) == (label, "bob")


def test_a_change_of_label_from_a_page_that_is_behind_is_not_saved(service, both, case, expect):
    ann, bob = both
    ann.click("#confirm")
    expect(bob.locator("#remove")).to_be_enabled()
    bob.route("**/dashboard/case*", lambda route: route.abort())
    ann.on("dialog", lambda dialog: dialog.accept("disputed"))
    ann.click("#other")
    expect(ann.locator("#notice")).to_contain_text("is disputed")
    bob.click("#remove")
    expect(bob.locator("#notice")).to_contain_text("is already labelled 'disputed', by 'ann'")
    assert verdict_on(service, case) == ("disputed", "ann")
    service.post([payments.label(case, "fraud")])


def test_confirm_brings_no_erased_payment_back(service, both, case, expect):
    ann, bob = both
    ann.route("**/dashboard/case*", lambda route: route.abort())
    service.post([{"op": "erase", "vertex": case}])
    expect(bob.locator("#answer")).to_contain_text("Nothing has this name")
    expect(bob.locator("#confirm")).to_be_disabled()
    ann.click("#confirm")
    expect(ann.locator("#notice")).to_contain_text("has expired or been erased")
    assert service.request("GET", f"/vertices/{case}")[0] == 404


def test_ten_cases_by_keyboard_alone(service, window, expect):
    page, given = window("ann"), {}
    expect(page.locator("#queue .row")).to_have_count(100)
    for _ in range(4):
        page.keyboard.press("Tab")
        if page.locator("#confirm:focus").count():
            break
    for key in "cxxcxcxxcx":
        page.keyboard.press("n")
        expect(page.locator("#confirm")).to_be_enabled()
        name = page.inner_text(".verdict b").removesuffix(": ")
        page.keyboard.press(key)
        given[name] = {"c": "fraud", "x": "ok"}[key], "ann"
    page.keyboard.press("u")
    expect(page.locator("#notice")).to_contain_text(f"Undone: {name} has no label")
    expect(page.locator("#confirm")).to_be_focused()
    assert len(given) == 10 and {name: verdict_on(service, name) for name in given} == given | {
        name: (None, "ann")
    }


def test_the_focus_follows_its_case_and_what_a_verdict_has_moved_is_marked(service, window, expect):
    now = service.summary()["clock"]
    rows = [{"id": f"ring{n}", "time": now, "card": "ring", "shop": "ring", "amount": 400} for n in range(4)]
    service.post([{"op": "row", "values": values} for values in rows])
    page = window("ann", "case=ring0&by=value")
    expect(page.locator("#queue [title='row:ring1'] .about")).to_have_text(
        re.compile(r"2025-03-3\d \d\d:\d\d · amount 400 · card ring · shop ring")
    )
    page.focus("#queue [tabindex='0']")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    focused = page.get_attribute("#queue :focus", "title")
    expect(page.locator("#confirm")).to_be_enabled()
    page.keyboard.press("c")
    expect(page.locator("#queue .moved[title='row:ring3'] .mark")).to_contain_text("▲")
    assert page.get_attribute("#queue :focus", "title") == focused != "row:ring0"


def test_on_a_phone_an_address_opens_on_its_case_and_a_second_tap_does_nothing(service, window, case, expect):
    page = window("ann", f"case={case}", viewport={"width": 360, "height": 640}, has_touch=True)
    for part in (".verdict", "#confirm", ".chance"):
        expect(page.locator(part)).to_be_in_viewport()
    places = "all => all.map(each => JSON.stringify(each.getBoundingClientRect()))"
    before, box = (
        page.eval_on_selector_all("#decisions button", places),
        page.locator("#confirm").bounding_box(),
    )
    events = service.summary()["events"]
    for _ in range(2):
        page.touchscreen.tap(box["x"] + 20, box["y"] + 10)
        expect(page.locator("#case.settled .settlement")).to_contain_text("fraud by ann")
        page.evaluate("lastVerdict")
    assert page.eval_on_selector_all("#decisions button", places) == before
    assert (service.summary()["events"], verdict_on(service, case)) == (events + 1, ("fraud", "ann"))
    page.click("#answer td a[title^=card]")
    expect(page.locator(".tall")).to_be_in_viewport()
    assert (
        page.eval_on_selector_all("html, .card", "all => all.filter(e => e.scrollWidth > e.clientWidth)")
        == []
    )


def test_the_page_speaks_of_payments_and_cards_and_an_address_makes_no_class(service, window, case, expect):
    page = window("ann", f"case={case.removeprefix('row:')}&label=fruad")
    expect(page.locator(".verdict")).to_contain_text(f"{case}: ")
    expect(page.locator("#confirm")).to_have_text("Confirm as fraud")
    expect(page.locator("#queue-note")).to_contain_text('There is no label "fruad"')
    expect(page.locator("#type option")).to_have_text(["payments", "cards", "shops"])
    page.click("summary")
    words = page.inner_text("body").replace(page.inner_text("#rejections"), "")  # which quote events
    assert not re.search("vert(ex|ices)", words, re.IGNORECASE)

    service.post([{"op": "close", "vertex": case, "reason": "blocked"}])
    expect(page.locator("#case.settled .settlement")).to_contain_text("Closed: blocked")
    expect(page.locator(f"#queue [title='{case}']")).to_have_count(0)
    ask(page, "38")
    expect(page.locator("#answer a")).to_have_text(["card:38", "shop:38"])
    page.select_option("#type", "shop")
    first = service.get("/top?label=fraud&type=shop&k=1")["vertices"][0]["vertex"]
    page.click(f"#queue .row:first-child[title='{first}']")
    expect(page.locator(".verdict")).to_have_text(first)
    expect(page.locator(".tall th")).to_have_text(
        ["payment", "label", "score", "time, UTC", "amount", "card"]
    )
    expect(page.locator(".tall a")).to_have_text(
        [row["vertex"] for row in service.get(f"/vertices/{first}")["rows"]]
    )


def test_every_alert_can_be_reached_and_a_reader_can_change_nothing(service, window, case, expect):
    page, numbers = window("audit", f"case={case}"), []
    expect(page.locator(".why").first).to_be_visible()
    expect(page.locator("#confirm")).to_be_disabled()
    expect(page.locator("#watch")).to_be_hidden()
    rows, kept = page.locator("#alerts .row > :first-child"), service.get("/alerts")["alerts"]
    while True:
        numbers += rows.all_inner_texts()
        if page.locator("#alert-pages >> text=Older").is_disabled():
            break
        page.click("#alert-pages >> text=Older")
        expect(rows.first).not_to_have_text(numbers[-50])
    assert numbers == [f"#{alert['number']}" for alert in reversed(kept)] and len(numbers) > 100


def test_a_service_says_that_it_recovers_and_what_it_has_rejected(serve, page, expect, tmp_path, cleanup):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "hold").touch()
    service = Served(tmp_path, "--http", port, "--model", "vote", prelude=RECOVERY_WAITS_FOR_A_FILE)
    cleanup(service.kill)
    (starting := threading.Thread(target=service.start)).start()
    try:
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        page.goto(f"http://127.0.0.1:{port}")
        expect(page.locator("#trouble")).to_contain_text("recovering its state")
    finally:
        (tmp_path / "hold").unlink()
        starting.join()
    service.post([{"op": "erase"}, *({"op": "link", "edge": [n]} for n in range(5000))])
    assert service.request("POST", "/events", b'[{"op":"link"')[0] == 400
    expect(page.locator("#welcome")).to_contain_text("Nothing has been accepted yet")
    expect(page.locator(".rejection p")).to_contain_text(["cut short", "5,000 like this", "erase needs"])
    expect(page.locator(".rejection").first).to_be_in_viewport()
    expect(page.locator("#events-note")).to_contain_text("5,001 rejected, 1 payload refused whole")

    service.post([payments.label(n, "ab"[n % 2]) for n in range(30)])
    service.post([{"op": "predict", "vertex": "last"}, payments.label("last", "a")])
    expect(page.locator("#classes p")).to_contain_text(["1 trial scored by the answer served", "30 trials"])
