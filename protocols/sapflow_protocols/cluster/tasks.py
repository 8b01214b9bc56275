"""An evaluation's runs and models as Ray tasks."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
from ray import cloudpickle

from sapflow_protocols.cluster.connection import result_of


def ray_map(function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
    """`map` on the connected cluster. `function` holds the data, and reaches each node once.

    Ray runs a task again, up to three times, if its worker dies.
    """
    # Packed by hand, since Ray would hand out read-only arrays, for which Numba compiles afresh.
    stored, perform = ray.put(cloudpickle.dumps(function)), ray.remote(_perform)
    waiting = [perform.remote(stored, task) for task in tasks][::-1]
    try:
        while waiting:
            yield result_of(waiting[-1])
            waiting.pop()
    finally:
        for receipt in waiting:
            ray.cancel(receipt)


def _perform(packed: bytes, task: Any) -> Any:
    return _unpacked(packed)(task)


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    """Kept, so that a worker's tasks share what they derive from the data."""
    return cloudpickle.loads(packed)
