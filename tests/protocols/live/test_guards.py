import pytest

from sapflow_protocols.errors import InputError
from sapflow_protocols.live.web.guards import Listener, is_from_another_origin


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("SAPFLOW_TOKEN", raising=False)


@pytest.mark.parametrize(
    ("address", "host", "port"),
    [
        (None, "127.0.0.1", None),
        ("80", "127.0.0.1", 80),
        (":80", "127.0.0.1", 80),
        ("localhost:0", "localhost", 0),
        ("[::1]:80", "::1", 80),
    ],
)
def test_loopback_needs_no_token(address, host, port):
    assert Listener.at(address) == (host, port, {})


@pytest.mark.parametrize("address", ["0.0.0.0:80", "[::]:80", "host.invalid:80", "localhost.invalid:80"])
def test_beyond_loopback_needs_a_token(address, monkeypatch):
    monkeypatch.setenv("SAPFLOW_TOKEN", " ")
    with pytest.raises(InputError, match="needs a token"):
        Listener.at(address)
    monkeypatch.setenv("SAPFLOW_TOKEN", "open sesame")
    listener = Listener.at(address)
    assert listener.sender({"Authorization": "Bearer open sesame"}) == (None, "send")
    for given in ("", "Bearer", "Bearer open", "Basic open sesame", "Bearer \udcff"):
        assert listener.sender({"Authorization": given}) is None


@pytest.mark.parametrize("address", ["", "localhost", "70000", "-1", "http://localhost:80", "::1:80"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match="expected PORT or HOST:PORT"):
        Listener.at(address)


def test_without_a_token_only_loopback_names_are_served():
    listener = Listener.at("0")
    assert all(listener.accepts_host({"Host": h}) for h in ("localhost", "127.0.0.1:80", "[::1]:80"))
    assert not any(listener.accepts_host({"Host": h}) for h in ("page.invalid", "127.0.0.1.invalid", "[", ""))


@pytest.mark.parametrize(
    ("headers", "foreign"),
    [
        ({}, False),
        ({"Origin": "http://localhost:80", "Sec-Fetch-Site": "same-origin"}, False),
        ({"Origin": "http://localhost:81"}, True),
        ({"Origin": "null"}, True),
        ({"Sec-Fetch-Site": "same-site"}, True),
        ({"Sec-Fetch-Site": "cross-site"}, True),
    ],
)
def test_another_origin_is_told_from_the_headers(headers, foreign):
    assert is_from_another_origin(headers | {"Host": "localhost:80"}) == foreign
