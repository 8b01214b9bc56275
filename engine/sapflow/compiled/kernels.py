"""Decorators for compiled functions.

Kernels and helpers run without Numba's reference counting, which would otherwise cost more than
their own work. So they neither allocate nor return arrays: Python grows the arrays between calls.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from sapflow.compiled.helpers import Helper

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return Helper(function, {"_nrt": False, **_OPTIONS})


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    return _cached(numba.njit(_nrt=False, **_OPTIONS)(function))


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make arrays, for batch work."""
    return _cached(numba.njit(_nrt=True, **_OPTIONS)(function))


def entry_point(function: Function, *examples: object) -> Function:
    """The kernel compiled for arguments like these, without the microseconds of type dispatch."""
    dispatcher: Any = function
    return dispatcher.compile(tuple(numba.typeof(example) for example in examples))


class _Cache(FunctionCache):
    """Numba's cache, made to notice an edit to a callee in another file, and to announce a miss."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        super().__init__(function)
        self._allocates = allocates
        sources = sorted(_digest(name) for name in _modules_behind(function.__module__, set()))
        self._cache_file._source_stamp = hashlib.sha256(b"".join(sources)).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba would first import all that it can compile, which is half of a command's start.
            rtsys.initialize(target_context)
            found = (super().load_overload if self._allocates else self._load_overload)(sig, target_context)
        except Exception:  # left by another release, or damaged
            found = None
            self.flush()
        if found is None:
            _announce()
        return found


def _cached(dispatcher: Any) -> Any:
    with contextlib.suppress(RuntimeError, OSError):  # nowhere to write: compile at every start
        dispatcher._cache = _Cache(dispatcher.py_func, dispatcher.targetoptions["_nrt"])
    return dispatcher


@functools.cache
def _announce() -> None:
    logging.getLogger("sapflow.compiling").info("Compiling for this machine; later runs reuse the result.")


@functools.cache
def _digest(module: str) -> bytes:
    return hashlib.sha256(inspect.getsource(sys.modules[module]).encode()).digest()


def _modules_behind(name: str, found: set[str]) -> set[str]:
    """The module, and those of ours from which it takes a function, a class or a whole module."""
    found.add(name)
    for value in list(vars(sys.modules[name]).values()):
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if isinstance(home, str) and home.startswith("sapflow") and "." in home and home not in found:
            _modules_behind(home, found)
    return found
