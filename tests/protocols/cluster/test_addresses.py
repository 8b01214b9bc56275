import socket
import sys

import pytest

from sapflow_protocols.cluster.connection import check_address
from sapflow_protocols.errors import InputError


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("command", ["replay", "evaluate"])
def test_an_address_that_does_not_answer_is_told_before_any_input(run_sapflow, closed_port, command):
    pytest.importorskip("ray")
    done = run_sapflow(command, "--graph", "missing.csv", "--ray", closed_port, "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert all(words in done.stderr for words in (closed_port, "ray start --head", "--ray local"))


def test_a_service_that_cannot_reach_its_cluster_makes_no_state(run_sapflow, closed_port, tmp_path):
    pytest.importorskip("ray")
    done = run_sapflow("serve", "--state", "state", "--http", 0, "--ray", closed_port)
    assert (done.returncode, f"{closed_port}: nothing answers there" in done.stderr) == (2, True)
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    "address", ["", "head", ":6379", "head:", "head:port", "head:99999", "[::1", "a/b:1"]
)
def test_a_malformed_address_is_refused(address):
    pytest.importorskip("ray")
    with pytest.raises(InputError, match="HOST:PORT"):
        check_address(address)


def test_a_client_address_is_refused(closed_port):
    pytest.importorskip("ray")
    with pytest.raises(InputError, match="HOST:PORT"):
        check_address(f"ray://{closed_port}")


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'` in a checkout"):
        check_address("local")
