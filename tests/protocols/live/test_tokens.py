"""Named tokens, and the count of rejections."""

import json

import pytest

from sapflow_protocols import load
from sapflow_protocols.errors import InputError
from sapflow_protocols.live.rejections import Rejections
from sapflow_protocols.live.web.guards import Listener
from tests.protocols.live.parts import json_lines

HOLDERS = {"ann": "review", "bob": "review", "audit": "read", "feed": "send"}
QUESTION = {"op": "predict", "vertex": "b", "record": False}


def serve_team(serve, tmp_path, *flags):
    """Each token is its holder's name and "-key"."""
    tables = (f'[{name}]\ntoken = "{name}-key"\nmay = "{may}"\n' for name, may in HOLDERS.items())
    (tmp_path / "tokens.toml").write_text("".join(tables))
    return serve("--tokens", "tokens.toml", *flags, environment={"SAPFLOW_TOKEN": "root-key"})


def test_a_token_sends_only_what_it_may_and_signs_its_verdicts_through_a_crash(serve, tmp_path):
    service = serve_team(serve, tmp_path, "--model", "vote")

    def post(name, *events):
        status, body = service.request(
            "POST", "/events", json_lines(events), {"Authorization": f"Bearer {name}-key"}
        )
        return status, json.loads(body)

    assert post("feed", *({"op": "link", "edge": ["a", other]} for other in "bcde"))[0] == 200
    verdict, before = {"op": "update", "vertex": "b", "label": "x", "by": "the boss"}, service.summary()
    forbidden = [
        {"op": "link", "edge": ["a", "z"]},
        {"op": "erase", "vertex": "a"},
        {"op": "tick", "time": 5},
        {"op": "schema"},
        {"op": "watch", "label": "x", "above": 0.5},
        {"op": "predict", "vertex": "b"},
        verdict | {"producer": "feed", "seq": 1},
        {"op": "nonsense", "producer": "feed", "seq": 1},
    ]
    for name, events in (
        ("ann", forbidden),
        ("audit", [*forbidden, verdict, {"op": "close", "vertex": "b"}]),
    ):
        for event in events:
            status, body = post(name, QUESTION, verdict if name == "ann" else QUESTION, event)
            assert (status, f"the token of '{name}' may only" in body["error"]) == (403, True)
        assert post(name, QUESTION)[1]["answers"]
        assert service.request("GET", "/summary", None, {"Authorization": f"Bearer {name}-key"})[0] == 200
    assert post("nobody", QUESTION)[0] == 401 and service.summary() == before

    assert "label is null" in post("ann", verdict | {"label": None})[1]["rejected"][0]["cause"]
    post("ann", verdict, {"op": "close", "vertex": "c", "reason": "gave up"})
    post("root", verdict | {"vertex": "d"})
    post("feed", verdict | {"vertex": "e"})
    assert "by 'ann'" in post("bob", verdict | {"if_label": None})[1]["rejected"][0]["cause"]
    service.kill()
    for read in (load(service.state).vertex, lambda name: service.get(f"/vertices/{name}")):
        service.process.poll() is None or service.start()
        assert [read(name)["by"] for name in "bde"] == ["ann", "the boss", "feed"]
        assert read("c")["closed"] == {"reason": "gave up", "by": "ann"}
    assert "-key" not in service.log and not any(
        b"-key" in file.read_bytes() for file in service.state.iterdir()
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "there is no token"),
        ("[ann]\ntoken = secret", "must be TOML"),
        ('ann = "secret"', "'ann' must be a table of two keys"),
        ('[ann]\ntoken = "secret"', "'ann' must be a table of two keys"),
        ('[ann]\ntoken = "secret"\nmay = "write"', '"read", "review" or "send"'),
        ('[ann]\ntoken = " "\nmay = "read"', "printable ASCII"),
        ('ann = {token = "secret", may = "read"}\nbob = {token = "secret ", may = "send"}', "the same token"),
        ('ann = {token = "root secret", may = "read"}', "is SAPFLOW_TOKEN too"),
    ],
)
def test_a_bad_file_of_tokens_is_refused_without_quoting_one(text, cause, write, monkeypatch):
    monkeypatch.setenv("SAPFLOW_TOKEN", "root secret")
    with pytest.raises(InputError, match=cause) as refusal:
        Listener.at(None, write(text))
    assert "secret" not in str(refusal.value)


def test_named_tokens_alone_guard_a_service(write, monkeypatch):
    monkeypatch.delenv("SAPFLOW_TOKEN", raising=False)
    listener = Listener.at("0.0.0.0:80", write('\ufeff["Zoë O"]\r\ntoken = "k"\r\nmay = "read"\r\n'))
    assert (listener.sender({}), listener.sender({"Authorization": "Bearer k"})) == (None, ("Zoë O", "read"))


def test_every_rejection_is_counted_and_a_column_has_its_own_kind():
    rejections = Rejections()
    causes = [f"column '{name}': its value is {n}" for n in range(2500) for name in ("amount", "age")]
    rare = [f"column '{n}': it is rare" for n in range(150)]
    for some in (["an early one"] * 2 + causes, rare):
        rejections.note("http", [{"line": line, "cause": cause} for line, cause in enumerate(some)])
    counts = [kind["count"] for kind in rejections.shown()["kinds"]]
    assert counts[:3] == [2, 2500, 2500] and sum(counts) + rejections.unlisted == 5152
