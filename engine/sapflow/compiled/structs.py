"""Classes whose fields both Python and compiled code can read by name.

    class Tally(Struct):
        total: int = integer()
        counts: Array = array(np.int64)

A kernel receives a struct as one pointer, however many arrays it has, so a call costs tens of
nanoseconds. Kernels may assign numbers and array elements; only Python replaces a whole array.
"""

import contextlib
import math
import mmap
from typing import Any, ClassVar, Self

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
_LARGE = 4 << 20  # bytes


class _Number:
    """A field of one word in the struct's header."""

    words = 1
    offset = 0

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.view = "_reals" if kind is types.float64 else "_words"

    def __get__(self, struct: Any, owner: type) -> Any:
        return self if struct is None else getattr(struct, self.view)[self.offset]

    def __set__(self, struct: Any, value: Any) -> None:
        getattr(struct, self.view)[self.offset] = value


class _Reference:
    """A field that points to an array or a struct. Python reads it from the instance's own dict."""

    offset = 0

    def __init__(self, kind: Any, dtype: DTypeLike | None = None) -> None:
        self.kind, self.dtype = kind, dtype
        self.words = 1 if dtype is None else 5 + 2 * kind.ndim

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, struct: Any, value: Any) -> None:
        if self.dtype is None:
            words: tuple[int, ...] = (value.address,)
        else:
            value = np.asarray(value, self.dtype, "C")
            value = value if value.flags.behaved else value.copy()
            if value.ndim != self.kind.ndim:
                raise ValueError(f"{self.name} must have {self.kind.ndim} dimensions, not {value.ndim}")
            # Numba's own layout of an array, with no owner and no reference count.
            words = (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
        for i, word in enumerate(words):
            struct._words[self.offset + i] = word
        struct.__dict__[self.name] = value


def integer() -> Any:
    return _Number(types.int64)


def real() -> Any:
    return _Number(types.float64)


def array(dtype: DTypeLike, ndim: int = 1) -> Any:
    return _Reference(types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C"), dtype)


def nested(struct: type["Struct"]) -> Any:
    """Another struct, which must be assigned before a kernel runs."""
    return _Reference(struct._numba_type_)


def record_type(**fields: str) -> np.dtype:
    """The type of an array's records. A field is as NumPy writes it: "i4", "f8", or "2i4" for a pair."""
    return np.dtype(list(fields.items()))


class Struct:
    """Numbers start at zero and arrays empty. A subclass adds its fields after those that it inherits."""

    _numba_type_: ClassVar[Any]
    _fields: ClassVar[dict[str, _Number | _Reference]] = {}
    _size: ClassVar[int]
    _words: Any
    _reals: Any
    address: int

    def __init_subclass__(cls) -> None:
        added = {name: f for name, f in vars(cls).items() if isinstance(f, _Number | _Reference)}
        cls._fields = cls._fields | added
        cls._size = 0
        for field in cls._fields.values():
            field.offset = cls._size
            cls._size += field.words
        layout = tuple((name, field.offset, field.kind) for name, field in cls._fields.items())
        cls._numba_type_ = _StructType(cls.__name__, layout)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        header = np.zeros(cls._size + 8, np.int64)  # padded, so that two cores share no cache line
        self._words, self._reals = header.data.cast("B").cast("q"), header.view(np.float64).data
        self.address = header.ctypes.data
        for name, field in cls._fields.items():
            if isinstance(field, _Reference) and field.dtype is not None:
                setattr(self, name, np.zeros((0,) * field.kind.ndim, field.dtype))
        return self

    def twin(self, *shared: "Struct") -> Self:
        """A copy of the fields, for a kernel on another thread. It must only read the `shared` structs."""
        return self._twin({struct.address: struct for struct in shared})

    def _twin(self, made: dict[Any, Any]) -> Self:
        if self.address not in made:
            made[self.address] = twin = Struct.__new__(type(self))
            twin._words[:] = self._words
            for name in self._fields.keys() & vars(self).keys():
                if isinstance(value := getattr(self, name), Struct):
                    setattr(twin, name, value._twin(made))
                elif value.size:  # several fields may be views of one memory
                    whole = value.base if isinstance(value.base, np.ndarray) else value
                    if id(whole) not in made:
                        made[id(whole)] = whole.copy()
                    offset = value.ctypes.data - whole.ctypes.data
                    setattr(twin, name, np.ndarray(value.shape, value.dtype, made[id(whole)], offset))
        return made[self.address]

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} holds addresses, and cannot be copied or pickled")


def zeros(dtype: DTypeLike, *shape: int) -> Array:
    """A large array has pages of its own: they take no memory until written, and go back when it does.

    The C heap, which NumPy uses up to 32 MB, would clear them at once and then keep them.
    """
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _LARGE:
        return np.zeros(shape, dtype)
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(f"no room for {size:,} bytes") from error
    with contextlib.suppress(AttributeError, OSError):  # as NumPy asks for them
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)


def gathered(table: Array, sources: Array, fill: Any = 0) -> Array:
    """A new table, whose rows were at the places in `sources`. A source of -1 gives a row of `fill`."""
    new = np.full((len(sources), *table.shape[1:]), fill, table.dtype)
    new[sources >= 0] = table[sources[sources >= 0]]
    return new


def grown(old: Array, *shape: int, fill: Any = 0) -> Array:
    """`old` itself if it has at least this shape; else a copy with room to spare, padded with `fill`.

    The first axis at least doubles. Zero padding takes no memory until it is written.
    """
    shape += old.shape[len(shape) :]
    if all(have >= want for have, want in zip(old.shape, shape, strict=True)):
        return old
    rows = len(old) if len(old) >= shape[0] else max(shape[0], 2 * len(old))
    new = zeros(old.dtype, rows, *map(max, old.shape[1:], shape[1:]))
    if fill:
        new[...] = fill
    if old.ndim == 1:  # as bytes, since NumPy copies records field by field
        new.view(np.uint8)[: old.nbytes] = old.view(np.uint8)
    else:
        new[tuple(map(slice, old.shape))] = old
    return new


class _StructType(types.Type):
    def __init__(self, name: str, layout: tuple[tuple[str, int, Any], ...]) -> None:
        self.signature = f"{name}{[(field, offset, str(kind.key)) for field, offset, kind in layout]}"
        self.fields = {field: (offset, kind) for field, offset, kind in layout}
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.signature  # text, which keeps its hash: the compiler asks for it all the time


register_model(_StructType)(models.OpaqueModel)


@unbox(_StructType)
def _unbox(kind: Any, struct: Any, c: Any) -> Any:
    """From a struct, or sooner from its address."""
    api, pointer = c.pyapi, cgutils.alloca_once(c.builder, cgutils.voidptr_t)
    is_address = c.builder.icmp_unsigned("==", api.get_type(struct), api.get_c_object("PyLong_Type"))
    with c.builder.if_else(is_address) as (given, held):
        with given:
            c.builder.store(api.long_as_voidptr(struct), pointer)
        with held:
            address = api.object_getattr_string(struct, "address")
            c.builder.store(api.long_as_voidptr(address), pointer)
            api.decref(address)
    return NativeValue(c.builder.load(pointer))


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: Any, name: str) -> Any:
        return struct.fields[name][1] if name in struct.fields else None


def _word(builder: Any, header: Any, offset: int, llvm_type: Any) -> Any:
    return cgutils.pointer_add(builder, header, 8 * offset, llvm_type.as_pointer())


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, struct: Any, header: Any, name: str) -> Any:
    """Only a number can change while a kernel runs. Told so, LLVM reads an array's address once."""
    offset, kind = struct.fields[name]
    value = builder.load(_word(builder, header, offset, context.get_value_type(kind)))
    if not isinstance(kind, types.Number):
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    if not isinstance(kind, types.Number):
        raise TypeError(f"only Python can replace {name}")
    value = context.cast(builder, args[1], signature.args[1], kind)
    builder.store(value, _word(builder, args[0], offset, value.type))
