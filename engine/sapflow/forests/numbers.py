"""The two kinds of number that the forests compute with, each a pair of machine words.

A cut is a fixed-point number, `whole + part / 2**62`. Sums of cuts are exact, so they do not depend on
their order, and a weight of 1e-12 still counts beside two of 1e12 that cancel.

Odds are `mantissa * 2**(256 * exponent)`. They neither overflow nor underflow, and keep the relative
precision that logarithms would lose at large weights.
"""

import math

from sapflow.compiled import helper

TIE_BITS = 20
"""A difference of cuts is a tie within 2**-20 of the forest's lightest weight, rounded to a power of 2."""
EQUALLY_FAR = 1e-11
"""Distances this close, relatively, are equal: their rounding depends on the top tree's shape."""
Cut = tuple[int, int]
Odds = tuple[float, int]

_PART_BITS = 62
_UNIT = 1 << _PART_BITS
NO_CUT, HUGE_CUT = (0, 0), (1 << 61, 0)
ONE, ZERO = (1.0, 0), (0.0, -(1 << 61))
_UP, _DOWN = 2.0**256, 2.0**-256
_HIGH, _LOW = 2.0**128, 2.0**-128
_STEP = 256 * math.log(2)


@helper
def as_cut(weight: float) -> Cut:
    whole = int(weight)
    return whole, int((weight - whole) * _UNIT + 0.5)


@helper
def plus(a: Cut, b: Cut) -> Cut:
    part = a[1] + b[1]
    return a[0] + b[0] + (part >> _PART_BITS), part & (_UNIT - 1)


@helper
def minus(a: Cut) -> Cut:
    return -a[0] + (-a[1] >> _PART_BITS), -a[1] & (_UNIT - 1)


@helper
def _below(a: Cut, b: Cut) -> bool:
    return a[0] + ((a[1] - b[1]) >> _PART_BITS) < b[0]


@helper
def clamp(value: Cut, low: Cut, high: Cut) -> Cut:
    value = low if _below(value, low) else value
    return high if _below(high, value) else value


@helper
def sign(value: Cut, tolerance: float) -> int:
    size = minus(value) if value[0] < 0 else value
    if size[0] + size[1] / _UNIT <= tolerance:
        return 0
    return -1 if value[0] < 0 else 1


@helper
def decay(rate: float) -> Odds:
    """exp(-rate)."""
    steps = math.floor(rate / _STEP + 0.5)
    return math.exp(steps * _STEP - rate), -steps


@helper
def _tidy(mantissa: float, exponent: int) -> Odds:
    if mantissa > _HIGH:
        return mantissa * _DOWN, exponent + 1
    if mantissa < _LOW:
        return mantissa * _UP, exponent - 1
    return mantissa, exponent


@helper
def times(a: Odds, b: Odds) -> Odds:
    return _tidy(a[0] * b[0], a[1] + b[1])


@helper
def over(a: Odds, b: Odds) -> Odds:
    return _tidy(a[0] / b[0], a[1] - b[1])


@helper
def in_units(a: Odds, exponent: int) -> float:
    """The mantissa that `a` has at an exponent no less than its own."""
    if a[1] == exponent:
        return a[0]
    return a[0] * _DOWN if a[1] + 1 == exponent else 0.0


@helper
def total(a: Odds, b: Odds) -> Odds:
    if a[1] == b[1]:
        return a[0] + b[0], a[1]
    exponent = max(a[1], b[1])
    return in_units(a, exponent) + in_units(b, exponent), exponent
