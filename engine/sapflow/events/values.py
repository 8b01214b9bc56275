"""Checks on the values inside an event. Each returns the plain Python form or raises `EventError`."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol, SupportsInt

from sapflow.events.errors import EventError, brief

Name = str | int
Label = str | int | bool
Feature = str | float | int | bool
Given = str | SupportsInt
"""A name or a label as a caller may give it, NumPy's scalars included."""
GivenTime = float | str | date
"""Unix seconds, ISO 8601 text, a datetime or a date."""
GivenFeatures = Mapping[Any, Given | None]

MAX_NAME_LENGTH = 1024
MAX_NESTING = 32
MIN_WEIGHT, MAX_WEIGHT = 1e-12, 1e12
MAX_FEATURE_SIZE = 1e100  # so that sums of squares stay finite
_LEAST_INTEGER, _GREATEST_INTEGER = -(2**63), 2**64 - 1  # what MessagePack can store
_EXACT_FLOATS = 2**53
_SEQUENCES = (list, tuple)


class NetworkxGraph(Protocol):
    def is_multigraph(self) -> bool: ...


class SparseMatrix(Protocol):
    def tocoo(self) -> object: ...


def text_of(value: Label) -> str:
    """The identity of a name or label: 7 and "7" are one, as are true and "true"."""
    if type(value) is str:
        return value
    if type(value) is bool:
        return "true" if value else "false"
    return str(value)


def plain(value: Any) -> Any:
    """Unwrap NumPy scalars and subclasses of the built-in types, such as enumerations."""
    if type(value) in (str, int, float, bool):
        return value
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, Real | Decimal) else value


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA and NaT."""
    value = plain(value)
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (type(value) is float and value != value)
    )


def as_name(value: Any, field: str = "vertex") -> Name:
    """Text or an integer; a whole float stands for its integer."""
    if type(value) is int:
        if value.bit_length() < 64:
            return value
    elif type(value) is str and value and value.isascii() and len(value) <= MAX_NAME_LENGTH:
        return value
    return _unusual_name(plain(value), field)


def _unusual_name(value: Any, field: str) -> Name:
    if type(value) is int:
        if _LEAST_INTEGER <= value <= _GREATEST_INTEGER:
            return value
        if value.bit_length() > 3 * MAX_NAME_LENGTH:
            raise EventError(f"{field} is longer than {MAX_NAME_LENGTH} characters")
        return str(value)
    if type(value) is float and value.is_integer():
        if abs(value) > _EXACT_FLOATS:
            raise EventError(f"{field} {value!r} has lost digits as a float: send an integer or text")
        return int(value)
    if type(value) is not str:
        raise EventError(f"{field} must be text or an integer, not {brief(value)}")
    if not value:
        raise EventError(f"{field} is empty")
    if len(value) > MAX_NAME_LENGTH:
        raise EventError(f"{field} is longer than {MAX_NAME_LENGTH} characters")
    return _unicode(value, field)


def _unicode(text: str, field: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise EventError(f"{field} is not valid Unicode: {brief(text)}") from None
    return text


def as_label(value: Any, field: str = "label") -> Label:
    if type(value) is not str and type(value) is not int:
        value = plain(value)
    return value if type(value) is bool else as_name(value, field)


def as_edge_label(value: Any) -> Label | float:
    value = plain(value)
    if type(value) is float and math.isfinite(value):
        return value
    if type(value) not in (str, int, bool):
        raise EventError(f"an edge's label must be a finite number, a boolean or a name, not {brief(value)}")
    return as_label(value)


def as_pair(value: Any) -> tuple[Name, Name]:
    if type(value) is tuple and len(value) == 2:  # as a decoder gives it; this spares most links three calls
        a, b = value
        if type(a) is str is type(b) and a and b and len(both := a + b) <= MAX_NAME_LENGTH and both.isascii():
            return value
        if type(a) is int is type(b) and 0 <= a | b <= _GREATEST_INTEGER:
            return value
    if not (is_listed := isinstance(value, _SEQUENCES)) and getattr(value, "ndim", None) == 1:
        value, is_listed = list(value), True
    if not is_listed or len(value) != 2:
        raise EventError(f"edge must be a list of two vertices, not {brief(value)}")
    return as_name(value[0], "edge's first vertex"), as_name(value[1], "edge's second vertex")


def as_weight(value: Any) -> float:
    """A positive weight. One below `MIN_WEIGHT` passes here; the engine raises and counts it."""
    if type(value) is not float:
        value = plain(value)
        if type(value) not in (int, float):
            raise EventError(f"weight must be a number, not {brief(value)}")
    if not 0 < value <= MAX_WEIGHT:
        raise EventError(f"weight must be above 0 and at most {MAX_WEIGHT:g}, not {brief(value)}")
    return float(value)


def as_flag(value: Any, field: str) -> bool:
    value = plain(value)
    if type(value) is not bool:
        raise EventError(f"{field} must be true or false, not {brief(value)}")
    return value


def as_seq(value: Any, field: str = "seq", least: int = 1) -> int:
    value = plain(value)
    if type(value) not in (int, float) or not least <= value < 2**63 or value != int(value):
        raise EventError(f"{field} must be an integer from {least} up, not {brief(value)}")
    return int(value)


def as_offset(value: Any) -> int:
    return as_seq(value, "offset", 0)


def as_time(value: Any) -> float:
    """Unix seconds, from a number, ISO 8601 text or a datetime. No zone means UTC."""
    if type(value) is not float and type(value).__name__ == "datetime64":
        value = value.astype("datetime64[us]")  # a finer one would unwrap to a bare number
    given = value = plain(value)
    try:
        if type(value) is date:
            value = value.isoformat()
        if type(value) is str:
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
        if type(value) in (int, float) and math.isfinite(value):
            return float(value)
    except (ValueError, OverflowError):
        pass
    raise EventError(f"time must be Unix seconds or ISO 8601 text, not {brief(given)}")


def as_features(value: Any) -> dict[str, Feature]:
    """A flat map of numbers, booleans and categories. None, NaN and pandas' NA mean absent."""
    if type(value) is not dict and not isinstance(value, Mapping):
        raise EventError(f"features must be an object of names and values, not {brief(value)}")
    features = {}
    for key, given in value.items():
        name = str(as_name(key, "a feature's name"))
        item = given if type(given) is float else plain(given)
        if type(item) is str:
            item = as_name(item, f"feature {brief(name)}") if item else item
        elif type(item) not in (int, float, bool):
            if is_missing(item):
                continue
            raise EventError(f"feature {brief(name)} must be a number, a boolean or text, not {brief(item)}")
        elif not abs(item) <= MAX_FEATURE_SIZE:
            if is_missing(item):
                continue
            raise EventError(
                f"feature {brief(name)} must be finite and within ±{MAX_FEATURE_SIZE:g}, not {brief(item)}"
            )
        elif abs(item) >= 2**63:
            item = float(item)
        features[name] = item
    return features


def as_meta(value: Any, depth: int = 1) -> Any:
    """A copy of the user's own data that both JSON and MessagePack can carry."""
    if depth > MAX_NESTING:
        raise EventError(f"meta is nested more than {MAX_NESTING} deep")
    value = plain(value)
    if type(value) is str:
        return _unicode(value, "meta")
    if type(value) is int:
        return _unusual_name(value, "an integer in meta")
    if value is None or type(value) is bool or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [as_meta(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        return {_unicode(text_of(plain(k)), "meta"): as_meta(item, depth + 1) for k, item in value.items()}
    raise EventError(f"meta must hold only what JSON can, not {brief(value)}")
