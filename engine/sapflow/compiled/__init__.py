"""How the project uses Numba: cached kernels, and structs that they share with Python."""

from sapflow.compiled.ahead import cores
from sapflow.compiled.intrinsics import prefetch
from sapflow.compiled.kernels import allocating_kernel, entry_point, helper, in_turn, kernel
from sapflow.compiled.on_demand import load_on_demand, on_demand
from sapflow.compiled.structs import (
    Array,
    Struct,
    array,
    gathered,
    grown,
    integer,
    nested,
    real,
    record_type,
    zeros,
)
