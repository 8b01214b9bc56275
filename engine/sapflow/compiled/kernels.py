"""Decorators for compiled functions.

Kernels and helpers run without Numba's reference counting, which would otherwise cost more than
their own work. So they neither allocate nor return arrays: Python grows the arrays between calls.
"""

import contextlib
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

import numba

from sapflow.compiled.cache import Cache
from sapflow.compiled.helpers import Helper
from sapflow.compiled.pipeline import KernelCompiler
from sapflow.compiled.structs import Struct

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def helper(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    return Helper(function, {"_nrt": False, **_OPTIONS})


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    return _cached(numba.njit(_nrt=False, pipeline_class=KernelCompiler, **_OPTIONS)(function))


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make arrays, for batch work."""
    return _cached(numba.njit(_nrt=True, **_OPTIONS)(function))


def in_turn(calls: list[Any]) -> Any:
    """One helper that calls each of these, with the same arguments."""
    if len(calls) == 1:
        return calls[0]
    first, second = in_turn(calls[: len(calls) // 2]), in_turn(calls[len(calls) // 2 :])

    def both(*arguments: Any) -> None:
        first(*arguments)
        second(*arguments)

    both.__qualname__ = f"{calls[0].__module__}.{calls[0].__qualname__}.and_{len(calls) - 1}_more"
    return helper(both)


def entry_point(function: Any, struct: Struct, *examples: object) -> Callable[..., Any]:
    """The kernel as a method of this struct, which must outlive it, for further arguments like these.

    A call is spared the microseconds of type dispatch.
    """
    return MethodType(function.compile(tuple(map(numba.typeof, (struct, *examples)))), struct.address)


def _cached(dispatcher: Any) -> Any:
    with contextlib.suppress(RuntimeError, OSError):  # no source files: compile at every start
        dispatcher._cache = Cache(dispatcher.py_func, dispatcher.targetoptions["_nrt"])
    return dispatcher
