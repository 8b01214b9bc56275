import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# The workers fill the cores already, and these libraries' spare threads spin while they wait.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("SAPFLOW_DATA"):
        pytest.skip("SAPFLOW_DATA does not name the folder of public data sets (see docs/benchmarks/data.md)")
    return Path(os.environ["SAPFLOW_DATA"])


@pytest.fixture(scope="session")
def samples(data):
    """The folder of users' file forms, beside the data sets."""
    folder = data.parent / "samples"
    if not folder.is_dir():
        pytest.skip("there is no samples folder beside SAPFLOW_DATA")
    return folder


@pytest.fixture
def run_sapflow(tmp_path):
    """Run the real command in the test's own folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "sapflow_protocols", *map(str, arguments)]
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 300} | options
        return subprocess.run(command, check=False, **options)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With SAPFLOW_NO_SKIPS set, a skipped test fails."""
    report = yield
    if report.skipped and os.environ.get("SAPFLOW_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report
