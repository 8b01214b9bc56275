"""D-propagation over the pieces of a fixed tree.

All numbers are logarithms, shifted so that the greatest is 0: nothing overflows or underflows, and
a hard label or a zero potential is -inf. The product of the pieces that hang from a vertex is a
sum in fixed point with a count of its zeros. So one factor is replaced in O(K) at any hub, exactly,
and every cached number depends on the present evidence alone.
"""

import math

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, kernel, nested, record_type
from sapflow.forests.mrf_pieces import NOTHING, Pieces

UNKNOWN = -1
_COARSE, _FINE = 2.0**20, 2.0**32  # two words hold a logarithm to 2^-52
_NO_UNDERFLOW = 1e-250
_SUM = record_type(coarse="i8", fine="i8", zeros="i8")


class Field(Struct):
    pieces: Pieces = nested(Pieces)
    evidence: Array = array(np.int64)
    # By the states at a piece's ends. A piece with one end uses column 0, and the root one cell.
    tables: Array = array(np.float64, 3)
    hanging: Array = array(_SUM, 2)
    # The rest is working space.
    path: Array = array(np.int64)
    local: Array = array(np.float64)
    outside: Array = array(np.float64, 2)
    inward: Array = array(np.float64, 2)
    scaled: Array = array(np.float64, 3)
    shifts: Array = array(np.float64, 2)

    def __init__(self, pieces: Pieces, potentials: Array) -> None:
        n, k = len(pieces.order), potentials.shape[1]
        self.pieces = pieces
        self.evidence = np.full(n, UNKNOWN)
        self.tables = np.zeros((2 * n - 1, k, k))
        logs = self.tables[n:]
        with np.errstate(divide="ignore"):
            np.log(potentials, out=logs)
        logs -= logs.max(axis=(1, 2), keepdims=True)
        self.hanging = np.zeros((n, k), _SUM)
        self.path = np.zeros(pieces.height + 2, np.int64)
        self.local = np.zeros(k)
        self.outside, self.inward, self.shifts = np.zeros((3, 2, k))
        self.scaled = np.zeros((2, k, k))


@kernel
def observe(field: Field, v: int, state: int) -> bool:
    """Set v's evidence and recompute its path up D, or all of D if v is NOTHING.

    Returns whether any assignment of states is still possible.
    """
    pieces = field.pieces
    if v == NOTHING:
        for v in pieces.order:
            _summarise(field, v)
    else:
        field.evidence[v] = state
        while v != NOTHING:
            _hang(field, v, -1)
            _summarise(field, v)
            v = pieces.parent[v]
    return field.tables[pieces.order[-1], 0, 0] > -np.inf


@kernel
def marginals(field: Field, v: int, out: Array) -> None:
    """Walk down D to v, carrying what the rest of the tree says about the current piece's ends."""
    pieces, depth = field.pieces, 0
    while v != NOTHING:
        field.path[depth] = v
        depth, v = depth + 1, pieces.parent[v]
    for level in range(depth - 1, 0, -1):
        _descend(field, field.path[level], field.path[level - 1])
    v = field.path[0]
    _gather_inward(field, v)
    _gather_local(field, v)
    top, total = -np.inf, 0.0
    for s in range(len(out)):
        out[s] = field.local[s] + field.inward[0, s] + field.inward[1, s]
        top = max(top, out[s])
    for s in range(len(out)):
        out[s] = math.exp(out[s] - top)
        total += out[s]
    for s in range(len(out)):
        out[s] /= total


@helper
def _descend(field: Field, v: int, child: int) -> None:
    """Turn `outside` from that of piece v into that of its child."""
    pieces, outside = field.pieces, field.outside
    _gather_inward(field, v)
    _hang(field, child, -1)
    _gather_local(field, v)
    _hang(field, child, 1)
    near = 0 if pieces.ends[child, 0] == v else 1
    for s in range(len(field.local)):
        here, there = field.local[s], 0.0
        for side in range(2):
            if pieces.arms[v, side] == child:
                there = outside[side, s]
            else:
                here += field.inward[side, s]
        outside[near, s], outside[1 - near, s] = here, there


@helper
def _gather_inward(field: Field, v: int) -> None:
    """What each arm, with everything beyond it, says about the state of v."""
    k = len(field.local)
    for side in range(2):
        for s in range(k):
            total = 0.0
            if field.pieces.arms[v, side] != NOTHING:
                total = -np.inf
                for i in range(k):
                    total = _log_add(total, field.outside[side, i] + _arm(field, v, side, i, s))
            field.inward[side, s] = total


@helper
def _gather_local(field: Field, v: int) -> None:
    """What v's own evidence and the pieces that hang from it say about its state."""
    sums, seen, top = field.hanging[v], field.evidence[v], -(2**62)
    for s in range(len(sums)):
        possible = sums[s].zeros == 0 and seen in (UNKNOWN, s)
        field.local[s] = 0.0 if possible else -np.inf
        if possible:
            top = max(top, sums[s].coarse)
    for s in range(len(sums)):
        field.local[s] += ((sums[s].coarse - top) + sums[s].fine / _FINE) / _COARSE


@helper
def _summarise(field: Field, v: int) -> None:
    """Sum v's state out of the product of its pieces: one matrix product, in O(K³)."""
    k, table, shifts = len(field.local), field.tables[v], field.shifts
    rows = 1 if field.pieces.arms[v, 0] == NOTHING else k
    columns = 1 if field.pieces.arms[v, 1] == NOTHING else k
    _gather_local(field, v)
    _exponentiate(field, v, 0, rows)
    _exponentiate(field, v, 1, columns)
    top = -np.inf
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for s in range(k):
                total += field.scaled[0, i, s] * field.scaled[1, j, s]
            if total > _NO_UNDERFLOW:
                total = math.log(total) + shifts[0, i] + shifts[1, j]
            else:
                total = -np.inf
                for s in range(k):
                    total = _log_add(
                        total, field.local[s] + _arm(field, v, 0, i, s) + _arm(field, v, 1, j, s)
                    )
            table[i, j] = total
            top = max(top, total)
    if top > -np.inf:
        for i in range(rows):
            for j in range(columns):
                table[i, j] -= top
    _hang(field, v, 1)


@helper
def _exponentiate(field: Field, v: int, side: int, rows: int) -> None:
    """An arm as plain numbers, each row scaled to a greatest of 1. Arm 0 takes in `local`."""
    for i in range(rows):
        row, top = field.scaled[side, i], -np.inf
        for s in range(len(row)):
            row[s] = _arm(field, v, side, i, s) + (field.local[s] if side == 0 else 0.0)
            top = max(top, row[s])
        for s in range(len(row)):
            row[s] = math.exp(row[s] - top) if top > -np.inf else 0.0
        field.shifts[side, i] = top


@helper
def _arm(field: Field, v: int, side: int, far_state: int, state: int) -> float:
    arm = field.pieces.arms[v, side]
    if arm == NOTHING:
        return 0.0
    if field.pieces.ends[arm, 0] == v:
        return field.tables[arm, state, far_state]
    return field.tables[arm, far_state, state]


@helper
def _hang(field: Field, piece: int, sign: int) -> None:
    """If the piece has one end, multiply it into that end's product (1) or divide it out (-1)."""
    end = field.pieces.ends[piece, 0]
    if end == NOTHING or field.pieces.ends[piece, 1] != NOTHING:
        return
    for s in range(len(field.local)):
        total, value = field.hanging[end, s], field.tables[piece, s, 0] * _COARSE
        if value == -np.inf:
            total.zeros += sign
        else:
            coarse = math.floor(value)
            total.coarse += sign * coarse
            total.fine += sign * int((value - coarse) * _FINE + 0.5)


@helper
def _log_add(a: float, b: float) -> float:
    low, high = min(a, b), max(a, b)
    return high if low == -np.inf else high + math.log1p(math.exp(low - high))
