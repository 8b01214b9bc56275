"""`GET /openapi.json`, held to the running service by schemathesis."""

import subprocess
import sys

import pytest
from openapi_spec_validator import validate

from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.guards import Listener
from sapflow_protocols.live.web.routes import Routes
from tests.engine.retention.twins import timed_events

# A class or a name may fit the schema and still not exist.
CONFIGURATION = """
[checks]
positive_data_acceptance.expected-statuses = ["2xx", "400", "404"]
"""
KNOWN = """
[parameters]
label = "bad"
type = "card"
name = "card:known"
vertex = "card:known"
"""


def test_the_description_is_valid_and_has_every_route(serve):
    validate(description := serve().get("/openapi.json"))
    described = description["paths"]
    assert "415" in described["/events"]["post"]["responses"]
    served = {(r.method.lower(), r.path) for r in Routes(Status(), Listener.at(None)).table()}
    any_name = r"{name:[\s\S]+}"
    assert {(m, path.replace("{name}", any_name)) for path, item in described.items() for m in item} == served


@pytest.mark.parametrize("known", [KNOWN, ""], ids=["known names", "any names"])
def test_the_service_does_what_its_description_says(serve, tmp_path, known):
    service = serve("--typed", "--assume", "ok", "--assume-after", "2d", environment={"SAPFLOW_TOKEN": "t"})
    service.post([{"op": "watch", "label": "bad", "above": 0.2}, *timed_events(0, 1500)])
    service.post({"op": "link", "edge": ["card:known", f"shop:{n}"]} for n in range(1, 60, 3))
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION + known)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", "--no-color"]
    command += ["-H", "Authorization: Bearer t", "--checks", "all", "-n", "25", "--generation-deterministic"]
    command += ["--phases", "coverage,fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Tested: 20" in done.stdout
    assert "Traceback" not in service.log
