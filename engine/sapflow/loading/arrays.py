"""Checks on links that arrive as arrays."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapflow.events.errors import EventError
from sapflow.events.values import MAX_WEIGHT, Name, as_name, as_weight


def checked_links(
    names: Iterable[Any], sources: Any, targets: Any, weights: Any
) -> tuple[list[Name], NDArray, NDArray, NDArray]:
    checked = [as_name(name) for name in (names.tolist() if isinstance(names, np.ndarray) else names)]
    sources, targets = _indices(sources, "sources", len(checked)), _indices(targets, "targets", len(checked))
    weights = np.ones(len(sources)) if weights is None else np.asarray(weights, np.float64)
    if not sources.shape == targets.shape == weights.shape:
        raise EventError("sources, targets and weights must be equally long")
    for row in np.flatnonzero(~((weights > 0) & (weights <= MAX_WEIGHT)))[:1]:
        try:
            as_weight(weights[row])
        except EventError as error:
            raise EventError(f"link {row}: {error}") from None
    return checked, sources, targets, weights


def _indices(given: Any, field: str, count: int) -> NDArray:
    indices = np.asarray(given)
    if not indices.size:
        return np.zeros(0, np.int64)
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count:
        raise EventError(f"{field} must be a list of positions in names, from 0 to {count - 1}")
    return indices
