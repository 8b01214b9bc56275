"""Helpers that are compiled, or loaded, when they are first called. This file leans on Numba's internals.

A caller holds only the address of a cell. While that is empty, it takes the GIL and has Python fill it. So a
job that never removes a link, or has no rows, does not wait for that code.
"""

import ctypes
from collections.abc import Callable
from typing import Any, get_args

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from sapflow.compiled.kernels import Function, kernel
from sapflow.compiled.structs import Array

_PLAIN = {
    None: types.none,
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    Array: types.float64[::1],
}
_LOADERS: dict[str, Callable[[], None]] = {}  # by full name


def on_demand(function: Function, *kinds: type) -> Function:
    """As `helper`. The types are those annotated, after any `kinds`, and an `Array` is a vector of floats."""
    plain = getattr(function, "py_func", function)
    *annotated, result = plain.__annotations__.values()
    signature = _typed(result)(*map(_typed, [*kinds, *annotated[len(kinds) :]]))
    compiled: Any = kernel(plain)

    def load() -> None:
        compiled.compile(signature)
        made = compiled.overloads[signature.args]
        cell[0] = made.library.get_pointer_to_function(made.fndesc.llvm_func_name)

    cell, name = (ctypes.c_void_p * 2)(None, id(load)), f"{plain.__module__}.{plain.__qualname__}.cell"
    llvm.add_symbol(name, ctypes.addressof(cell))
    _LOADERS[name] = load

    def call(context: Any, builder: Any, given: Any, packed: Any) -> Any:
        values = zip(cgutils.unpack_tuple(builder, packed[0]), given.args[0], signature.args, strict=True)
        arguments = [context.cast(builder, *each) for each in values]
        kind = context.call_conv.get_function_type(signature.return_type, signature.args)
        address = builder.bitcast(_address(context, builder, name), kind.as_pointer())
        status, value = context.call_conv.call_function(
            builder, address, signature.return_type, signature.args, arguments
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return value

    def typed(context: Any, *given: Any) -> Any:
        return signature.return_type(types.containers.StarArgTuple.from_types(given)), call

    return intrinsic(typed)


def load_on_demand(*prefixes: str) -> None:
    """Now, so that no event waits: those whose full names begin so, or else all that have been imported."""
    for name, load in _LOADERS.items():
        if name.startswith(prefixes or ""):
            load()


def _typed(kind: Any) -> Any:
    if kind in _PLAIN:
        return _PLAIN[kind]
    return (
        types.containers.Tuple(tuple(map(_typed, parts))) if (parts := get_args(kind)) else kind._numba_type_
    )


def _address(context: Any, builder: Any, name: str) -> Any:
    module = builder.module
    cell = module.globals.get(name) or ir.GlobalVariable(module, ir.ArrayType(cgutils.voidptr_t, 2), name)
    address, loader = (cgutils.gep_inbounds(builder, cell, 0, place) for place in range(2))
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(address))):
        has_failed = builder.call(_calls_python(context, module), [builder.load(loader)])
        with cgutils.if_unlikely(builder, has_failed):
            context.call_conv.return_exc(builder)
    return builder.load(address)


def _calls_python(context: Any, module: Any) -> Any:
    """A function that calls a Python object, and says whether that failed. It stays out of its callers."""
    function = cgutils.get_or_insert_function(
        module, ir.FunctionType(cgutils.bool_t, [cgutils.voidptr_t]), "calls_python"
    )
    if function.is_declaration:
        function.linkage, builder = "linkonce_odr", ir.IRBuilder(function.append_basic_block())
        function.attributes.add("noinline")
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        python.decref(result := python.call_function_objargs(function.args[0], []))
        python.gil_release(lock)
        builder.ret(cgutils.is_null(builder, result))
    return function
