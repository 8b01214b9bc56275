"""Compiling on a second core. Numba holds one lock, so that takes a second process, and the cache on disk.

It is worth its lines since a first replay takes a third less time with it: 23 s for 36 s, on two cores.
"""

import atexit
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

_offered: list[Callable[[], object]] = []
_running: dict[str, tuple[int, subprocess.Popen[bytes]]] = {}  # by package, with the parent's id


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def offer(job: Callable[[], object]) -> None:
    """`job` compiles the kernels of its package, which will be needed. It runs only if others are lacking."""
    _offered[:] = [job]


def begin(module: str) -> None:
    """A kernel of this module is about to be compiled, and can be kept."""
    job = _offered.pop() if _offered else None
    if job is None or _package(job.__module__) in (_package(module), *_running):
        return
    if cores() > 1 and Path(sys.executable or "").name.lower().startswith("python"):  # not embedded
        code, quiet = f"import {job.__module__} as it; it.{job.__name__}()", subprocess.DEVNULL
        settings = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
        }
        with contextlib.suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code], env=settings, stdin=quiet, stdout=quiet, stderr=quiet
            )
            _running[_package(job.__module__)] = os.getpid(), process


def wait(module: str) -> None:
    """Until no other process is at work on this module. If that one failed, this one compiles."""
    parent, process = _running.get(_package(module), (0, None))
    if process and parent == os.getpid():
        process.wait()


def _package(module: str) -> str:
    return module.rpartition(".")[0]


@atexit.register
def _stop() -> None:
    for parent, process in _running.values():
        if parent == os.getpid():
            process.kill()
            process.wait()
