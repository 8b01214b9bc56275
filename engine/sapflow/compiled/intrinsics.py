"""What compiled code needs and Numba lacks."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def struct_at(context: Any, example: Any, address: Any) -> Any:
    """`struct_at(example, address)`: the struct of the example's class at that address."""

    def cast(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], args[0].type)

    return example(example, types.int64), cast


@intrinsic
def prefetch(context: Any, record: Any) -> Any:
    """`prefetch(records[i])`: start loading that record into the cache, and do not wait for it.

    For a number, pass the array from it on: `prefetch(numbers[i:])`.
    """

    def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, to_keep, as_data = word(0), word(3), word(1)
        is_array = isinstance(record, types.Array)
        place = context.make_array(record)(context, builder, args[0]).data if is_array else args[0]
        builder.call(function, [builder.bitcast(place, cgutils.voidptr_t), to_read, to_keep, as_data])
        return context.get_dummy_value()

    return types.none(record), load


@intrinsic
def take_next(context: Any, counter: Any) -> Any:
    """`take_next(counter)`: return `counter[0]` and add one to it, as one step that threads cannot split."""

    def add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", first, context.get_constant(counter.dtype, 1), "monotonic")

    return counter.dtype(counter), add


@intrinsic
def bit_length(context: Any, number: Any) -> Any:
    """`bit_length(number)`: as Python's, for one that is not negative."""

    def count(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), count


@intrinsic
def count_below(context: Any, numbers: Any, start: Any, value: Any) -> Any:
    """`count_below(numbers, start, value)`: how many of 32 single-precision numbers are, compared at once."""

    def count(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, word = ir.VectorType(ir.FloatType(), 32), cgutils.int32_t
        first = builder.gep(context.make_array(numbers)(context, builder, args[0]).data, [args[1]])
        alone = builder.insert_element(kind(None), args[2], word(0))
        spread = builder.shuffle_vector(alone, alone, ir.VectorType(word, 32)(None))
        below = builder.fcmp_ordered(
            "<", builder.load(builder.bitcast(first, kind.as_pointer()), align=4), spread
        )
        return builder.zext(builder.ctpop(builder.bitcast(below, word)), cgutils.intp_t)

    return types.intp(numbers, types.intp, types.float32), count
