"""Real deaths: by a message, and by `kill -9` after any payloads."""

import gzip
import random
import re
import shlex

import pytest

from sapflow_protocols import load
from tests.protocols.formats.awkward import any_payloads, numbered
from tests.protocols.journal.streams import assert_same
from tests.protocols.live.parts import Served, json_lines

DIES_ON_POISON = """
import os, sapflow
apply = sapflow.Engine.apply
def or_die(engine, events, *rest):
    if any(getattr(event, "vertex", None) == "poison" for event in events):
        os.kill(os.getpid(), 9)
    return apply(engine, events, *rest)
sapflow.Engine.apply = or_die
"""


def test_a_message_that_keeps_killing_is_named_and_can_be_set_aside(
    tmp_path, broker, connect, run_sapflow, cleanup
):
    service = Served(tmp_path, "--mqtt", broker.url, "--model", "vote", prelude=DIES_ON_POISON)
    cleanup(service.kill)
    service.start().post([numbered(1)])
    client = connect(broker, "sapflow/confirmed")
    client.send(json_lines([numbered(2, vertex="poison")]))
    assert service.process.wait(60) == -9
    client.send(json_lines([numbered(3)]))
    journal = (service.state / "journal-00000001").read_bytes()
    for _ in range(2):
        assert "set-aside" not in service.log
        with pytest.raises(AssertionError):
            service.start()
        assert service.process.wait(60) == -9
    command = re.search(r"has died 2 times on message .* run: sapflow (set-aside .*)", service.log)[1]
    assert "on line 3" in run_sapflow(*shlex.split(command)).stdout
    assert (service.state / "journal-00000001").read_bytes() == journal
    service.start()
    assert [client.receive_json()[1]["seq"] for _ in range(2)] == [2, 3]  # the broker brought it again
    service.kill()
    assert list(load(service.state).labels()) == ["n1", "n3"]


def test_after_any_payloads_a_kill_changes_nothing(serve):
    service, rng, statuses = serve("--trees", 2), random.Random(0), set()
    payloads = any_payloads(rng, lambda name: service.get(f"/producers/{name}")["seq"])

    def standing():
        return [service.summary(), service.get("/producers/p"), service.get("/producers/log")]

    for _ in range(150):
        payload, headers = next(payloads), {}
        if rng.random() < 0.2:
            payload, headers = (
                gzip.compress(payload, 1)[: rng.choice((None, -9))],
                {"Content-Encoding": "gzip"},
            )
        statuses.add(service.request("POST", "/events", payload, headers)[0])
    before = standing()
    assert (statuses, before[1]["seq"] > 100) == ({200, 400}, True)
    service.kill()
    service.start()
    assert_same(standing(), before)
