"""What the Dockerfile relies on. No test builds the image."""

import subprocess
import sys
from pathlib import Path

UNCOMPILED = """
import importlib, pkgutil, runpy, sys
import numba, sapflow
runpy.run_path(sys.argv[1], run_name="__main__")
for found in pkgutil.walk_packages(sapflow.__path__, "sapflow."):
    if not any(part in found.name for part in (".offline", ".adapters", ".mrf", ".matching")):
        for name, value in vars(importlib.import_module(found.name)).items():
            if type(value) is numba.core.registry.CPUDispatcher and not value.signatures:
                print(value.py_func.__module__, name)
"""


def test_the_build_compiles_every_kernel_that_a_service_may_call():
    script = Path(__file__).parents[1] / "docker" / "compile.py"
    done = subprocess.run([sys.executable, "-c", UNCOMPILED, script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
