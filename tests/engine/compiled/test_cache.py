import os
import subprocess
import sys

CALLER = """
from sapflow.compiled import kernel
from sapflow_trial.callee import value

@kernel
def run():
    return value()
"""
CALLEE = "from sapflow.compiled import helper\n\n@helper\ndef value():\n    return {}\n"
SCRIPT = "import logging; logging.basicConfig(level='INFO'); import sapflow_trial.caller as c; print(c.run())"


def test_the_cache_is_reused_until_a_callee_changes_or_it_is_damaged(tmp_path):
    package, cache = tmp_path / "sapflow_trial", tmp_path / "cache"
    package.mkdir()
    (package / "caller.py").write_text(CALLER)

    def run(value):
        """The result, and whether the run said that it was compiling."""
        (package / "callee.py").write_text(CALLEE.format(value))
        settings = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(cache)}}
        done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True, **settings)
        return int(done.stdout), b"Compiling" in done.stderr

    assert [run(1), run(1), run(22)] == [(1, True), (1, False), (22, True)]
    (index,) = cache.rglob("*.nbi")
    index.write_bytes(index.read_bytes()[:-20])
    assert run(22) == (22, True)
