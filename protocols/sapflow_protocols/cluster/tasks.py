"""An evaluation's runs and models as Ray tasks."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray
from ray import cloudpickle

from sapflow_protocols.cluster.connection import result_of

_TASKS_PER_CPU = 2  # one at work, and one ready for when it ends


def ray_map(function: Callable[[Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    """`map` on the connected cluster. `function` holds the data, and reaches each node once.

    Ray runs a task again, up to three times, if its worker dies.

    No task is ever cancelled: Ray 2.61 aborts the caller's process if `ray.cancel` meets a task that is
    just ending. Instead few are sent ahead, so that an error leaves little work behind.
    """
    # Packed by hand, since Ray would hand out read-only arrays, for which Numba compiles afresh.
    stored, perform = ray.put(cloudpickle.dumps(function)), ray.remote(_perform)
    unread: deque[Any] = deque()
    unfinished: list[Any] = []
    for task in tasks:
        unread.append(perform.remote(stored, task))
        unfinished.append(unread[-1])
        if len(unfinished) >= _TASKS_PER_CPU * ray.cluster_resources().get("CPU", 1):
            _, unfinished = ray.wait(unfinished, fetch_local=False)
        while unread and unread[0] not in unfinished:
            yield result_of(unread.popleft())
    yield from map(result_of, unread)


def _perform(packed: bytes, task: Any) -> Any:
    return _unpacked(packed)(task)


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Callable[[Any], Any]:
    """Kept, so that a worker's tasks share what they derive from the data."""
    return cloudpickle.loads(packed)
