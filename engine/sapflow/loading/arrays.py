"""Checks on links and times that arrive as arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapflow.events.errors import EventError
from sapflow.events.values import MAX_WEIGHT, Name, as_name, as_time, as_weight, is_missing
from sapflow.tables.columns import seconds_in


def checked_links(
    names: Iterable[Any], sources: Any, targets: Any, weights: Any
) -> tuple[list[Name], NDArray, NDArray, NDArray]:
    checked = [as_name(name) for name in (names.tolist() if isinstance(names, np.ndarray) else names)]
    sources, targets = _indices(sources, "sources", len(checked)), _indices(targets, "targets", len(checked))
    weights = np.ones(len(sources)) if weights is None else np.asarray(weights, np.float64)
    if not sources.shape == targets.shape == weights.shape:
        raise EventError("sources, targets and weights must be equally long")
    if not (fits := (weights > 0) & (weights <= MAX_WEIGHT)).all():
        row = fits.argmin()
        try:
            as_weight(weights[row])
        except EventError as error:
            raise EventError(f"link {row}: {error}") from None
    return checked, sources, targets, weights


def checked_times(times: Any, count: int) -> NDArray | None:
    """Unix seconds, with NaN for no time."""
    if times is None:
        return None
    cells = np.asarray(times) if hasattr(times, "__array__") else np.fromiter(times, object)
    if cells.dtype.kind == "M":
        seconds = seconds_in(cells)
    elif cells.dtype.kind in "iuf":
        seconds = cells.astype(float)
    else:
        seconds = np.array([np.nan if is_missing(cell) else as_time(cell) for cell in cells], float)
    if seconds.shape != (count,) or np.isinf(seconds).any():
        raise EventError(f"times must be {count} finite times, one for each row")
    return seconds


def _indices(given: Any, field: str, count: int) -> NDArray:
    indices = np.asarray(given)
    if not indices.size:
        return np.zeros(0, np.int64)
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count:
        raise EventError(f"{field} must be a list of positions in names, from 0 to {count - 1}")
    return indices
