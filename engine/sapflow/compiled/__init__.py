"""How the project uses Numba: cached kernels, and structs that they share with Python."""

from sapflow.compiled.intrinsics import prefetch, struct_at, take_next
from sapflow.compiled.kernels import allocating_kernel, entry_point, helper, kernel
from sapflow.compiled.structs import Array, Struct, array, grown, integer, nested, real

__all__ = [
    "Array",
    "Struct",
    "allocating_kernel",
    "array",
    "entry_point",
    "grown",
    "helper",
    "integer",
    "kernel",
    "nested",
    "prefetch",
    "real",
    "struct_at",
    "take_next",
]
