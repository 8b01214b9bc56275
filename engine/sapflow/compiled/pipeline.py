"""Numba's compiler, cut down to what kernels need. This file leans on Numba's internals.

It leaves out the passes for closures, `with` and array expressions, and reads and writes an array's element
in a few instructions, where Numba would write forty and have LLVM remove them again. Without the first run's
wait, none of this would be needed: the machine code means the same.
"""

import operator
from collections.abc import Callable
from functools import cache
from types import BuiltinFunctionType
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower

_DATA, _SHAPE = 4, 5  # the fields of an array in Numba


def _comparison(function: Any, kinds: Any) -> Any:
    """For `min` or `max` of two numbers, for each pair of whose types Numba would compile a function."""
    is_plain = len(kinds) == 2 and all(isinstance(kind, types.Integer | types.Float) for kind in kinds)
    key = getattr(function, "typing_key", None) if is_plain else None
    return operator.lt if key is min else operator.gt if key is max else None


class _Lower(Lower):
    def _element(self, array: Any, index: Any) -> Any:
        """Its address, or None unless the index is an integer for each dimension."""
        kind, index_kind, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        is_tuple = isinstance(index_kind, types.containers.BaseTuple)
        kinds = list(index_kind) if is_tuple else [index_kind]
        if self.context.enable_boundscheck or not isinstance(kind, types.Array) or kind.layout != "C":
            return None
        if len(kinds) != kind.ndim or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        whole, given, offset = self.loadvar(array.name), self.loadvar(index.name), None
        for axis, each in enumerate(kinds):
            at = builder.extract_value(given, axis) if is_tuple else given
            at, size = (
                self.context.cast(builder, at, each, types.intp),
                builder.extract_value(whole, [_SHAPE, axis]),
            )
            if each.signed:
                at = builder.select(builder.icmp_signed("<", at, at.type(0)), builder.add(at, size), at)
            offset = at if offset is None else builder.add(builder.mul(offset, size), at)
        return builder.gep(builder.extract_value(whole, _DATA), [offset])

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(array, index)) is None:
            return super().lower_getitem(result, expression, array, index, signature)
        kind = self.typeof(array.name)
        value = self.context.unpack_value(self.builder, kind.dtype, address, None if kind.aligned else 1)
        return self.context.cast(self.builder, value, kind.dtype, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        kind = self.typeof(array.name)
        is_number = isinstance(getattr(kind, "dtype", None), types.Number | types.Boolean)
        if not is_number or (address := self._element(array, index)) is None:
            return super().lower_setitem(array, index, value, signature)
        cast = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), kind.dtype)
        return self.context.pack_value(self.builder, kind.dtype, cast, address, None if kind.aligned else 1)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        """A record's field that is an array is a constant, but for its address."""
        record = self.typeof(expression.value.name) if expression.op == "getattr" else None
        if not (isinstance(record, types.Record) and type(result) is types.NestedArray):
            return super().lower_expr(result, expression)
        whole, item = self.context.get_value_type(result), self.context.get_data_type(result.dtype)
        fields = None, None, result.nitems, result.size, None, list(result.shape), list(result.strides)
        start, offset = self.loadvar(expression.value.name), record.offset(expression.attr)
        address = cgutils.get_record_member(self.builder, start, offset, item)
        return self.builder.insert_value(ir.Constant(whole, fields), address, _DATA)

    def lower_call(self, result: Any, expression: Any) -> Any:
        kinds, builder = [self.typeof(each.name) for each in expression.args], self.builder
        if not (compare := _comparison(self.typeof(expression.func.name), kinds)):
            return super().lower_call(result, expression)
        kind = self.fndesc.calltypes[expression].return_type
        a, b = (
            self.context.cast(builder, self.loadvar(each.name), its, kind)
            for each, its in zip(expression.args, kinds, strict=True)
        )
        wins = self.context.get_function(compare, types.boolean(kind, kind))(builder, (b, a))
        return self.context.cast(builder, builder.select(wins, b, a), kind, result)

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        """With nothing for a debugger."""
        return cgutils.alloca_once(self.builder, kind, name=name)

    def delvar(self, name: str) -> None:
        """There is no reference to release."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "sapflow_lowering", _Lower


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class _Library(JITCodeLibrary):
    """A kernel and all its helpers, which are linked and optimised once, together."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    _linking_libraries: list[Any]

    def finalize(self) -> None:
        own, found = (
            {each.name for each in self.get_defined_functions()},
            [*dict.fromkeys(self._linking_libraries)],
        )
        for library in found:
            if isinstance(library, _LinkOnly):
                self._final_module.link_in(library._final_module, preserve=True)
                found += [each for each in dict.fromkeys(library._linking_libraries) if each not in found]
        self._own, self._linking_libraries = own, [each for each in found if not isinstance(each, _LinkOnly)]
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if function.name not in self._own:
                function.linkage = "internal"  # so that LLVM may change how it is called
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization, options.loop_unrolling = True, False  # most loops are short
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _LinkOnly(_Library):
    """A helper stays LLVM code until a kernel links it."""

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """With all that it calls, for a kernel that Numba's own compiler makes."""
        module = self._final_module.clone()
        for library in dict.fromkeys(self._linking_libraries):
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


class _Typing:
    """Numba's typing context, with a memory of what each operator makes of its arguments."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not isinstance(getattr(function, "typing_key", function), BuiltinFunctionType):
            return self._context.resolve_function_type(function, arguments, keywords)
        return _resolved(self._context, function, tuple(arguments))


@cache
def _resolved(context: Any, function: Any, arguments: Any) -> Any:
    if _comparison(function, arguments):
        return types.misc.unliteral(context.unify_types(*arguments))(*arguments)
    return context.resolve_function_type(function, arguments, {})


class KernelCompiler(CompilerBase):
    library: Any = _Library

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        self.state.typingctx = _Typing(self.state.typingctx)
        self.state.flags.no_compile = self.library is _LinkOnly
        return super().compile_extra(function)

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("sapflow")
        for each in _PASSES:
            manager.add_pass(each, each.name())
        manager.finalize()
        return [manager]


class HelperCompiler(KernelCompiler):
    library = _LinkOnly
