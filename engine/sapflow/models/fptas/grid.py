"""The paper's Algorithm 1: one cone program for each of about n/ε values of a, solved by Clarabel."""

import math

import clarabel
import numpy as np
from scipy import sparse

from sapflow.compiled import Array
from sapflow.models.fptas.program import Program

MAX_WORK = 10**7
"""The most grid points × examples accepted, which is several minutes' work."""

_INTERIOR = 1 + 1e-7  # at the least a itself, the cone program has no interior point


class Grid:
    """The variables of both programs are the m weights, then the one number that is minimised."""

    def __init__(self, program: Program, epsilon: float) -> None:
        self.program = program
        self.step = epsilon / program.exponent / program.n
        examples = np.repeat(np.arange(program.m), 2)
        self._incidence = sparse.csr_array((np.ones(len(examples)), (program.ends.ravel(), examples)))
        self._identity = sparse.eye_array(program.m, format="csr")

    def points(self) -> Array:
        """The values of a, from the least that is feasible. The paper's grid can stop short of 1."""
        return np.append(np.arange(self._least_load() * _INTERIOR, 1.0, self.step), _INTERIOR)

    def search(self, points: Array) -> Array:
        """The best of the weights that program (10) gives at these values of a."""
        m, n = self.program.m, self.program.n
        matrix, cones = self._cone_program()
        limits = np.zeros(matrix.shape[0])
        limits[0] = 1.0
        best, least = self.program.equal_weights(), math.inf
        for a in points:
            limits[1 + m : 1 + m + n] = a
            weights = np.maximum(_minimise_last(matrix, limits, cones)[:m], 0.0)
            if weights.sum() > 0 and (objective := self.program.objective(weights)) < least:
                best, least = weights / weights.sum(), objective
        return best

    def _least_load(self) -> float:
        """Linear program (9)."""
        m, n = self.program.m, self.program.n
        matrix = _stacked([(np.ones((1, m)), 0), (-self._identity, 0), (self._incidence, -1)])
        cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(m + n)]
        return float(_minimise_last(matrix, np.r_[1.0, np.zeros(m + n)], cones)[m])

    def _cone_program(self) -> tuple[sparse.csc_matrix, list[object]]:
        m, n, confidence = self.program.m, self.program.n, self.program.confidence
        identity, bound = self._identity, (sparse.csr_array((1, m)), -1)
        rows = [(np.ones((1, m)), 0), (-identity, 0), (self._incidence, 0), (confidence * identity, -1)]
        rows += [bound, (-identity, 0)]
        cones = [
            clarabel.ZeroConeT(1),
            clarabel.NonnegativeConeT(2 * m + n),
            clarabel.SecondOrderConeT(m + 1),
        ]
        for examples in np.split(self._incidence.indices, self._incidence.indptr[1:-1]):
            rows += [bound, (-math.sqrt(confidence) * identity[examples], 0)]
            cones.append(clarabel.SecondOrderConeT(len(examples) + 1))
        return _stacked(rows), cones


def solve(program: Program, epsilon: float) -> Array:
    points = program.n * program.exponent / epsilon
    if points * program.m > MAX_WORK:
        raise ValueError(
            f"method grid is for small graphs: it would solve {points:.3g} cone programs on "
            f"{program.m:,} pairs; use fptas, which has the same guarantee, or a larger epsilon"
        )
    grid = Grid(program, epsilon)
    return grid.search(grid.points())


def _stacked(rows: list[tuple[Array, int]]) -> sparse.csc_matrix:
    """Blocks of rows, each given as its factors for the weights and its one factor for the last variable."""
    last = np.concatenate([np.full(block.shape[0], float(factor)) for block, factor in rows])
    weights = sparse.vstack([sparse.csr_array(block) for block, _ in rows])
    return sparse.csc_matrix(sparse.hstack([weights, sparse.csr_array(last[:, None])]))


def _minimise_last(matrix: sparse.csc_matrix, limits: Array, cones: list[object]) -> Array:
    size = matrix.shape[1]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    cost = np.r_[np.zeros(size - 1), 1.0]
    solver = clarabel.DefaultSolver(sparse.csc_matrix((size, size)), cost, matrix, limits, cones, settings)
    return np.array(solver.solve().x)
