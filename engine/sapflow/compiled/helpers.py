"""Compiled functions that only other compiled functions call. This file leans on Numba's internals.

Numba would optimise a helper and make machine code of it, then again inside each caller, and inside
each caller's caller. Here it stays LLVM code until a kernel links it, so that work is done once.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.registry import CPUDispatcher

from sapflow.compiled.pipeline import HelperCompiler

_NARROW = {types.int8, types.int16, types.int32, types.uint8, types.uint16, types.uint32}


class Helper(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = options | {"nopython": True, "no_cpython_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=HelperCompiler)

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        """Narrow integers and constants arrive as int64, so that one version serves them all."""
        return super().get_call_template(tuple(map(_widened, args)), keywords)

    def add_overload(self, result: Any) -> None:
        """Callers look a function up by its entry point. With no machine code, its descriptor serves."""
        self.targetctx.insert_user_function(result.fndesc, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=result.fndesc)

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"only compiled code can call the helper {self.__name__}")


def _widened(kind: Any) -> Any:
    kind = getattr(kind, "literal_type", kind)
    return types.int64 if kind in _NARROW else kind
