"""An analyst's round of the dashboard, in a real browser."""

import pytest

from tests.protocols.live.test_dashboard import MARKUP, ask

ODD = f"account:a/b c&d=e#f%20 {MARKUP}"
LONG = "account:somebody.with.a.very.long.address@example.org"


def link(a, b):
    return {"op": "link", "edge": [a, b]}


def label(vertex, given):
    return {"op": "update", "vertex": vertex, "label": given}


@pytest.fixture
def service(serve):
    """Two chains of three accounts hang from honest ones. A known fraud outweighs that at the first."""
    service, honest = serve("--typed", "--model", "shazoo"), [f"account:good{n}" for n in range(4)]
    chain = ["account:c1", "account:c2", "account:c3"]
    events = [link("account:thief", ODD) | {"weight": 3}, link(ODD, honest[0]), link(ODD, "device:1")]
    events += [
        link(honest[1], chain[0]) | {"weight": 0.1},
        link(*chain[:2]),
        link(*chain[1:]),
        link(honest[2], LONG),
    ]
    events += [
        {"op": "describe", "vertex": ODD, "features": {MARKUP: 1234.56}},
        label("account:thief", "fraud"),
    ]
    service.post(events + [label(name, "honest") for name in honest])
    return service


def test_an_analyst_opens_confirms_undoes_and_clears_a_case(service, page, playwright):
    expect, queue = playwright.expect, page.locator("#queue .name")
    page.goto(service.url)
    expect(queue).to_have_text([ODD, "account:c1", "account:c2", "account:c3", LONG])
    expect(page.locator("#type option")).to_have_text(["account"])
    page.select_option("#label", "honest")
    expect(queue.last).to_have_text(ODD)
    page.select_option("#label", "fraud")
    page.click("#watch button")
    expect(page.locator("#alerts .name")).to_have_text([ODD])

    page.click("#alerts .row")
    expect(page.locator(".verdict")).to_contain_text(f"{ODD}: fraud")
    expect(page.locator(".why li").first).to_have_text("account:thief, 1 link away, is fraud")
    expect(page.locator("#answer")).to_contain_text(f"{MARKUP}1,234.56")
    fills = page.eval_on_selector_all(
        ".around a circle", "all => all.map(each => getComputedStyle(each).fill)"
    )
    assert (len(fills), len(set(fills))) == (4, 3)
    page.reload()
    expect(page.locator(".verdict")).to_contain_text(ODD)
    page.click(".around a:has-text('device:1') circle")
    expect(page.locator(".verdict")).to_contain_text("device:1: no answer no device has had a label")
    expect(page.locator("#answer .chance")).to_have_count(0)
    page.go_back()
    page.click("text=Next case")

    expect(page.locator(".verdict")).to_contain_text("account:c1: honest")
    before = service.summary()["events"]
    page.dblclick("text=Confirm as fraud", delay=200)
    expect(page.locator(".verdict")).to_contain_text("account:c1: fraud its label is known")
    expect(page.locator("#queue .number")).to_have_text(["100.0%"] * 3 + ["0.0%"])
    expect(page.locator("#alerts .name")).to_have_text(["account:c3", "account:c2", ODD])
    page.click("#notice [data-action=undo]")
    expect(page.locator("#queue .number")).to_have_text(["100.0%"] + ["0.0%"] * 4)
    page.click("text=Clear as honest")
    expect(queue).to_have_count(4)
    assert service.summary()["events"] == before + 3

    service.post([label("account:c1", "fraud")])
    page.click("#notice [data-action=undo]")
    expect(page.locator("#notice")).to_contain_text("is already labelled 'fraud'")
    page.click("#watches >> text=Stop")
    expect(page.locator("#watches")).to_be_empty()
    page.click("#queue .row")
    page.on("dialog", lambda dialog: dialog.accept("mule "))
    page.click("text=Other label")
    expect(page.locator("#notice")).to_contain_text("is mule.")
    assert (page.locator("img").count(), page.title()) == (0, "sapflow")
    service.kill()
    assert service.start().summary()["graph"]["classes"] == 3


def test_a_name_that_no_vertex_has_gets_no_verdict(service, page, playwright):
    expect = playwright.expect
    page.goto(service.url)
    ask(page, "account:thief", "nobody")
    expect(page.locator("#answer")).to_have_text('Nothing has this name: "nobody"')
    for typed in ("account:thief ", "thief"):
        ask(page, typed)
        expect(page.locator("#vertex")).to_have_value("account:thief")
        expect(page.locator(".verdict")).to_contain_text("account:thief: fraud")


def test_a_long_integer_name_and_integer_labels_are_labelled_exactly(serve, page, playwright):
    service, name = serve(), 2**63 + 1
    service.post([label("a", 1), label("b", 0), label("c", 0), link("a", name)])
    page.goto(service.url)
    page.click("#queue .row")
    page.click("text=Clear as 0")
    playwright.expect(page.locator("#notice")).to_contain_text(f"Saved: {name} is 0.")
    assert service.get(f"/vertices/{name}")["label"] == 0
    assert service.summary()["graph"]["vertices"] == 4


def test_on_a_phone_nothing_scrolls_sideways_and_no_name_breaks(service, page, playwright):
    service.post(
        [link(LONG, "account:thief"), {"op": "watch", "label": "fraud", "above": 0.1}, {"op": "x" * 99}]
    )
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(service.url)
    page.click(f"#queue [title='{LONG}']")
    playwright.expect(page.locator(".verdict")).to_be_in_viewport()
    page.click("summary")
    assert (
        page.eval_on_selector_all("html, .card", "all => all.filter(e => e.scrollWidth > e.clientWidth)")
        == []
    )
    assert max(page.eval_on_selector_all(".name, td .chip", "all => all.map(e => e.offsetHeight)")) < 25


def test_a_confirmation_is_followed_up_though_labels_have_used_up_the_credit(serve, page, playwright):
    service = serve("--model", "vote")
    hubs = [link(f"hub{n}", f"leaf{n}-{m}") for n in range(30) for m in range(100)]
    service.post([*hubs, link("case", "partner"), *(label(f"good{n}", "honest") for n in range(40))])
    service.post(
        [{"op": "watch", "label": "fraud", "above": 0.9}, *(label(f"hub{n}", "fraud") for n in range(30))]
    )
    page.goto(f"{service.url}/#case=case")
    last = service.summary()["alerts"]
    page.click("text=Confirm as fraud")
    playwright.expect(page.locator("#alerts .name").first).to_have_text("partner")
    assert service.summary()["alerts"] > last
