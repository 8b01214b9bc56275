"""What `sapflow weights` reports and writes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sapflow.retraining.fptas.program import Program
from sapflow.retraining.weights import EdgeWeights, effective_size, reference_weights
from sapflow_protocols.formats.csv_out import write_csv
from sapflow_protocols.formats.files import Pairs
from sapflow_protocols.formats.output import PathLike


def summary(pairs: Pairs, program: Program, result: EdgeWeights) -> dict[str, Any]:
    baselines = {}
    for name in ("equal", "matching"):
        weights = (
            result.weights if name == result.method else reference_weights(program, name, result.epsilon)
        )
        baselines[name] = {"objective": program.objective(weights), "effective_size": effective_size(weights)}
    fields = ("method", "objective", "lower_bound", "gap", "epsilon", "converged", "effective_size", "sweeps")
    return {field: getattr(result, field) for field in fields} | {
        "pairs": program.m,
        "vertices": int(np.count_nonzero(np.bincount(np.r_[pairs.sources, pairs.targets]))),
        "baselines": baselines,
    }


def write_weights(path: PathLike, pairs: Pairs, weights: np.ndarray, inputs: Iterable[PathLike]) -> None:
    names = np.array(pairs.names, object)
    rows = zip(names[pairs.sources], names[pairs.targets], weights.tolist(), strict=True)
    write_csv(path, ("source", "target", "weight"), rows, inputs)
