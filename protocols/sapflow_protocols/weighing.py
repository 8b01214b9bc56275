"""What `sapflow weights` reports and writes."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from sapflow.models import weights as weighting
from sapflow_protocols.formats.csv_out import cell
from sapflow_protocols.formats.inputs.pairs import Pairs
from sapflow_protocols.formats.output import PathLike, open_output

_ROWS_AT_ONCE = 50_000


def summary(pairs: Pairs, program: weighting.Program, result: weighting.EdgeWeights) -> dict[str, Any]:
    baselines = {}
    for name in ("equal", "matching"):
        weights = (
            result.weights
            if name == result.method
            else weighting.reference_weights(program, name, result.epsilon)
        )
        baselines[name] = {
            "objective": program.objective(weights),
            "effective_size": weighting.effective_size(weights),
        }
    fields = ("method", "objective", "lower_bound", "gap", "epsilon", "converged", "effective_size", "sweeps")
    return {field: getattr(result, field) for field in fields} | {
        "pairs": program.m,
        "vertices": int(np.count_nonzero(np.bincount(np.r_[pairs.sources, pairs.targets]))),
        "baselines": baselines,
    }


def write_weights(path: PathLike, pairs: Pairs, weights: np.ndarray, inputs: Iterable[PathLike]) -> None:
    """Each name is escaped once, and msgspec prints floats exactly, and faster than `repr`."""
    names = np.array([f"{n if type(n) is int else cell(n)},".encode() for n in pairs.names], object)
    with open_output(path, inputs) as stream:
        stream.write(b"source,target,weight\n")
        for start in range(0, len(weights), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            numbers = msgspec.json.Encoder().encode_lines(weights[rows].tolist()).splitlines(keepends=True)
            cells = (names[pairs.sources[rows]], names[pairs.targets[rows]], np.array(numbers, object))
            stream.write(b"".join(np.column_stack(cells).ravel().tolist()))
