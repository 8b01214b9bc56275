import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from sapflow.compiled import cache
from sapflow.graph.links import Links, _refill_table

CALLER = """
from sapflow.compiled import kernel
from sapflow_trial.callee import value

@kernel
def run(numbers):
    return value() + numbers[int(numbers[0])]
"""
CALLEE = """
from sapflow.compiled import helper
from sapflow_trial.passed_on import (
    BASE,
)

@helper
def value():
    return BASE + {}
"""
SCRIPT = """
import logging, os, numpy, sapflow.compiled
logging.basicConfig(level="INFO")
{}
import sapflow_trial.caller
print(sapflow_trial.caller.run(numpy.array([{}, 0, 0])[:1]))
"""
# Root may write anywhere, and another user may be unable to read this Python. So only writing is taken away.
READ_ONLY = """
import sys
def refuse(event, arguments):
    if event == "os.mkdir" or event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError(arguments[0])
sys.addaudithook(refuse)
"""


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "sapflow_trial"
    package.mkdir()
    (package / "caller.py").write_text(CALLER)
    (package / "passed_on.py").write_text("import sapflow_trial.further as further\nBASE = further.BASE")
    (package / "further.py").write_text("from .constants import BASE")
    usual = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}

    def run(value=1, base=0, first="", at=0, **variables):
        """The result, and what the run said about compiling."""
        (package / "callee.py").write_text(CALLEE.format(value))
        (package / "constants.py").write_text(f"BASE = {base}")
        command, settings = (
            [sys.executable, "-B", "-c", SCRIPT.format(first, at)],
            {"cwd": tmp_path, "text": True},
        )
        done = subprocess.run(
            command, capture_output=True, env=usual | {"HOME": str(tmp_path)} | variables, **settings
        )
        said = "once" if "later runs reuse" in done.stderr else "always" if "WARNING" in done.stderr else None
        return (int(done.stdout), said) if done.stdout else done.stderr.splitlines()[-1]

    return run


def test_the_cache_is_reused_until_a_callee_or_a_constant_changes_or_it_is_damaged(run, tmp_path):
    assert [run(), run(), run(22), run(22, base=100)] == [(1, "once"), (1, None), (22, "once"), (122, "once")]
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:-20])
    assert [run(22, base=100), run(22, base=100)] == [(122, "once"), (122, None)]


@pytest.mark.parametrize("variables", [{}, {"NUMBA_CACHE_DIR": "elsewhere"}])
def test_a_cache_is_read_where_nothing_can_be_written(run, variables):
    assert run(first=READ_ONLY, **variables) == (1, "always")
    assert run(**variables) == (1, "once")
    assert run(first=READ_ONLY, HOME="/nonexistent", **variables) == (1, None)


def test_code_without_bounds_checks_is_not_taken_for_code_with_them(run):
    assert run(at=1) == (1, "once")
    assert run(at=1, NUMBA_BOUNDSCHECK="1") == "IndexError: index is out of bounds"


@pytest.mark.parametrize(
    ("kernels", "source"),
    [
        ("sapflow.runtime.tasks.vertex_steps", "events/answers.py"),
        ("sapflow.runtime.tasks.vertex_steps", "models/vertex_experts/recent.py"),
        ("sapflow.runtime.tasks.sign_steps", "models/sign_experts/camps.py"),
        ("sapflow_protocols.evaluation.models.committee", "forests/numbers.py"),
    ],
)
def test_a_kernels_stamp_covers_what_it_reaches_indirectly(kernels, source, monkeypatch):
    __import__(kernels)
    read, before = cache._read, cache._stamp(kernels)
    monkeypatch.setattr(
        cache, "_read", lambda file: (b"edited", read(file)[1]) if file.match(source) else read(file)
    )
    assert cache._stamp.__wrapped__(kernels) != before


def test_the_engines_kernels_check_their_bounds_exactly_when_asked_to():
    links = Links()
    whole, links.used = np.zeros(2 * len(links.records), links.records.dtype), len(links.records) + 1
    links.records = whole[: len(links.records)]  # so that a read past the end is harmless
    expected = pytest.raises(IndexError) if os.environ.get("NUMBA_BOUNDSCHECK") else contextlib.nullcontext()
    with expected:
        _refill_table(links)
    assert not links.table.any()


AHEAD = """
import pathlib
from sapflow.compiled import ahead
ahead.cores = lambda: 2
pathlib.Path("sapflow_trial/job.py").write_text('''
def job():
    import numpy, sapflow_trial.caller
    {}
    sapflow_trial.caller.run(numpy.zeros(3, int))
''')
import sapflow_trial.job
ahead.offer(sapflow_trial.job.job, ("sapflow_trial.caller",))
ahead.begin("sapflow_other.kernels")
"""


@pytest.mark.parametrize("fault, said", [("", None), ("raise SystemExit(1)", "once")])
def test_a_second_process_compiles_a_package_and_its_failure_costs_nothing(run, fault, said):
    assert run(first=AHEAD.format(fault)) == (1, said)


ON_DEMAND = """
from sapflow.compiled import kernel, on_demand

@on_demand
def rare(number: int) -> int:
    return {}

@kernel
def run(numbers):
    return rare(numbers[0]) if numbers[0] else 7
"""


def test_a_helper_on_demand_is_compiled_only_once_it_is_called(run, tmp_path):
    (tmp_path / "sapflow_trial" / "caller.py").write_text(ON_DEMAND.format("10 * number"))
    assert [run(at=0), run(at=0), run(at=4), run(at=5)] == [(7, "once"), (7, None), (40, "once"), (50, None)]


def test_a_helper_on_demand_that_cannot_be_compiled_raises_through_its_caller(run, tmp_path):
    (tmp_path / "sapflow_trial" / "caller.py").write_text(ON_DEMAND.format("number.no_such_thing"))
    assert run(at=0) == (7, "once")
    assert run(
        at=1, first="import sys; sys.excepthook = lambda kind, *_: print(kind, file=sys.stderr)"
    ).endswith("TypingError'>")


def test_a_person_at_a_terminal_is_told_of_the_wait(run):
    assert run(first="os.isatty = lambda _: True; logging.root.setLevel('WARNING')") == (1, "once")
    assert run(2, first="logging.root.setLevel('WARNING')") == (2, None)
