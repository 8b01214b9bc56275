"""Training weights for examples that share vertices, so that a few hubs do not dominate a fit.

`edge_weights` takes users' pairs; `solve_weights` takes index arrays and needs only NumPy and Numba.

The solver's limit counts sweeps and not seconds, so the same pairs in the same order get the same weights.
"""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sapflow.compiled import Array
from sapflow.events.checks import count, number
from sapflow.events.errors import EventError, brief
from sapflow.events.values import NetworkxGraph, as_name, text_of
from sapflow.models.fptas import cuts, matching
from sapflow.models.fptas.program import Program
from sapflow.tables.ends import end_columns
from sapflow.tables.frames import Frame, is_frame

METHODS = ("fptas", "grid", "matching", "equal")
_BETA, _DELTA, _EPSILON = 0.5, 0.05, 0.01


@dataclass(frozen=True, eq=False)
class EdgeWeights:
    """`weights` follow the pairs and sum to 1. No weights have an objective below `lower_bound`."""

    weights: Array
    objective: float
    lower_bound: float
    epsilon: float
    method: str
    sweeps: int

    @property
    def gap(self) -> float:
        """The objective is at most 1 + gap times the best possible."""
        return self.objective / self.lower_bound - 1

    @property
    def converged(self) -> bool:
        return self.gap <= self.epsilon

    @property
    def effective_size(self) -> float:
        """The number of equally weighted examples that would give a mean the same variance."""
        return effective_size(self.weights)

    @property
    def sample_weight(self) -> Array:
        """The weights scaled to a mean of 1, so that a learner's regularisation keeps its meaning."""
        return self.weights * len(self.weights)

    def __len__(self) -> int:
        return len(self.weights)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.weights, dtype, copy=copy)


def edge_weights(
    edges: NetworkxGraph | ArrayLike | Iterable[Sequence[Hashable]],
    beta: float = _BETA,
    delta: float = _DELTA,
    epsilon: float = _EPSILON,
    method: str = "fptas",
    *,
    max_sweeps: int | None = None,
) -> EdgeWeights:
    """The weights of Wang, Wang, Liu and Pu (AAAI 2018), within 1 + `epsilon` of their program's optimum.

    A `RuntimeWarning` gives the true gap if the solver stops short of `epsilon`.

    Args:
        edges: Pairs of vertex names, a table of two columns, or a networkx graph. Repeated and reversed
            pairs are separate examples.
        beta: The model class's complexity, from 0 up to 1.
        delta: The chance that its risk bound may fail.
        epsilon: The relative gap to prove.
        method: "fptas", "grid" (the paper's Algorithm 1, for small graphs), "matching" or "equal".
        max_sweeps: The limit on the solver's passes. By default it goes by the size.

    Example:
        >>> edge_weights([("a", "b"), ("c", "d")]).weights.round(2).tolist()
        [0.5, 0.5]
    """
    check_parameters(beta, delta, epsilon, method, max_sweeps)
    result = solve_program(Program(*_indices(edges), beta, delta), epsilon, method, max_sweeps)
    if message := shortfall(result):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return result


def solve_weights(
    sources: Array, targets: Array, epsilon: float = _EPSILON, max_sweeps: int | None = None
) -> EdgeWeights:
    """The default `edge_weights` of two integer arrays, with no warning. Renumbering changes no bit."""
    return solve_program(Program(sources, targets, _BETA, _DELTA), epsilon, "fptas", max_sweeps)


def solve_program(program: Program, epsilon: float, method: str, max_sweeps: int | None) -> EdgeWeights:
    given = None if method == "fptas" else reference_weights(program, method, epsilon)
    # Every method's lower bound comes from the dual. The grid's needs to be sharper than its own error.
    wanted = epsilon / 20 if method == "grid" else epsilon
    found = cuts.solve(program, wanted, max_sweeps or cuts.default_sweeps(program.m))
    weights, objective = (
        (found.weights, found.objective) if given is None else (given, program.objective(given))
    )
    lower_bound = min(found.lower_bound, objective)
    return EdgeWeights(weights, objective, lower_bound, float(epsilon), method, found.sweeps)


def reference_weights(program: Program, method: str, epsilon: float) -> Array:
    if method == "grid":
        from sapflow.models.fptas import grid

        return grid.solve(program, epsilon)
    return matching.solve(program) if method == "matching" else program.equal_weights()


def effective_size(weights: Array) -> float:
    return float(1 / np.square(weights).sum())


def check_parameters(beta: float, delta: float, epsilon: float, method: str, max_sweeps: int | None) -> None:
    number("beta", beta, 0, 1, below=True)
    number("delta", delta, 0, 1, above=True)
    number("epsilon", epsilon, 0, 1, above=True)
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {brief(method)}")
    if max_sweeps is not None:
        count("max_sweeps", max_sweeps)


def shortfall(result: EdgeWeights) -> str | None:
    """What to tell the user if a method that promises ε did not prove it."""
    if result.converged or result.method not in ("fptas", "grid"):
        return None
    return (
        f"the solver stopped short of epsilon {result.epsilon:g} at its limit of sweeps ({result.sweeps:,}): "
        f"the proven gap is {result.gap:.3g}"
    )


def _indices(edges: Any) -> tuple[Array, Array]:
    if is_frame(edges):
        frame = Frame(edges, "pairs")
        frame.require_two_ends()
        pair = [frame.columns[c] for c in (end_columns(frame) if len(frame.columns) > 2 else (0, 1))]
        # Integers and floats would lose digits in one common type.
        edges = np.column_stack(pair if pair[0].dtype == pair[1].dtype else [c.astype(object) for c in pair])
    if hasattr(edges, "is_multigraph"):
        edges = edges.edges()
    elif hasattr(edges, "__array__"):
        edges = np.asarray(edges)
        if edges.ndim == 2 and edges.shape[1] == 2 and edges.dtype.kind in "iu":
            return edges[:, 0], edges[:, 1]
        edges = edges.tolist()
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable):
        raise ValueError(f"edges must be a sequence of pairs, not {brief(edges)}")
    numbers: dict[object, int] = {}
    flat = [numbers.setdefault(v, len(numbers)) for row, pair in enumerate(edges) for v in _ends(pair, row)]
    indices = np.array(flat, np.int64)
    return indices[0::2], indices[1::2]


def _ends(pair: Any, row: int) -> tuple[object, object]:
    try:
        source, target = [pair] if isinstance(pair, str | bytes) else pair
    except (TypeError, ValueError):
        raise ValueError(f"edges[{row}] must be a pair of vertices, not {brief(pair)}") from None
    try:
        return _identity(source), _identity(target)
    except EventError as error:
        raise ValueError(f"edges[{row}]: {error}") from None


def _identity(vertex: Any) -> object:
    """As in events, 7 and "7" are one vertex. Tuples are networkx's names for the points of a lattice."""
    return tuple(map(repr, vertex)) if type(vertex) is tuple else text_of(as_name(vertex))
