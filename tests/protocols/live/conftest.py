import contextlib

import pytest

from tests.protocols.live.parts import MOSQUITTO, Client, Mosquitto, Relay, Served


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack.callback


@pytest.fixture
def start_broker(tmp_path, cleanup):
    if not MOSQUITTO:
        pytest.skip("mosquitto is not installed (Debian: apt-get install mosquitto)")

    def start(*lines, **settings):
        broker = Mosquitto(tmp_path, *lines, **settings)
        cleanup(broker.kill)
        return broker

    return start


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def start_relay(cleanup):
    def start(broker, **alterations):
        relay = Relay(broker, **alterations)
        cleanup(relay.close)
        return relay

    return start


@pytest.fixture
def connect(cleanup):
    def start(broker, *topics):
        client = Client(broker, *topics)
        cleanup(client.close)
        return client

    return start


@pytest.fixture
def serve(tmp_path, cleanup):
    def start(*flags, ready=True, **settings):
        service = Served(tmp_path, *flags, **settings)
        cleanup(service.kill)
        return service.start(ready)

    return start


@pytest.fixture
def page(browser, playwright):
    playwright.expect.set_options(timeout=60_000)
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors
