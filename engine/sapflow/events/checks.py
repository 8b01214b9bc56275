"""Checks on numeric parameters, which refuse a bad value by its name."""

from numbers import Integral, Real
from typing import Any

from sapflow.events.errors import brief

_LARGEST, _MOST = 1e300, 2**63 - 1


def number(
    name: str, value: Any, low: float, high: float = _LARGEST, *, above: bool = False, below: bool = False
) -> float:
    """A finite number from `low` to `high`; `above` and `below` leave those ends out."""
    valid = isinstance(value, Real) and not isinstance(value, bool) and value <= high and not value < low
    if not valid or (above and value == low) or (below and value == high):
        least = f"{'above' if above else 'at least'} {low:g}"
        most = "finite" if high == _LARGEST else f"{'below' if below else 'at most'} {high:g}"
        raise ValueError(f"{name} must be a number, {least} and {most}, not {brief(value)}")
    return float(value)


def count(name: str, value: Any, low: int = 1, high: int = _MOST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        most = "up" if high == _MOST else f"to {high:,}"
        raise ValueError(f"{name} must be an integer from {low} {most}, not {brief(value)}")
    return int(value)
