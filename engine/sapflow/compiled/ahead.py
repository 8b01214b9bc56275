"""Compiling on a second core. Numba holds one lock, so that takes a second process, and the cache on disk.

It is worth its lines since a first replay takes little more than half the time with it.
"""

import atexit
import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

_Names = tuple[str, ...]
"""How the full names of some kernels begin."""
_offered: list[tuple[Callable[[], object], _Names]] = []
_running: dict[_Names, tuple[int, subprocess.Popen[bytes]]] = {}  # with the parent's id


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def offer(job: Callable[[], object], names: _Names) -> None:
    """`job` compiles these kernels, which will be needed. It runs only if others are lacking."""
    _offered[:] = [(job, names)]


def begin(kernel: str) -> None:
    """The kernel of this full name is about to be compiled, and can be kept."""
    if not _offered:
        return
    job, names = _offered.pop()
    if kernel.startswith(names) or names in _running:
        return
    if cores() > 1 and Path(sys.executable or "").name.lower().startswith("python"):  # not embedded
        code, quiet = (
            f"import gc; gc.disable(); import {job.__module__} as it; it.{job.__name__}()",
            subprocess.DEVNULL,
        )
        settings = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path)
        }
        with contextlib.suppress(OSError):
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", code], env=settings, stdin=quiet, stdout=quiet, stderr=quiet
            )
            _running[names] = os.getpid(), process


def wait(kernel: str) -> None:
    """Until no other process is at work on this kernel. If that one failed, this one compiles."""
    for names, (parent, process) in _running.items():
        if kernel.startswith(names) and parent == os.getpid():
            process.wait()


@atexit.register
def _stop() -> None:
    for parent, process in _running.values():
        if parent == os.getpid():
            process.kill()
            process.wait()
