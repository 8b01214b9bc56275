"""What the worker process does with the service's orders."""

import functools
import time
from typing import Any

from sapflow.models.training import failed, score, score_each, train
from sapflow_protocols.errors import InputError
from sapflow_protocols.plugins import hook_of


class Trainer:
    """`flags` are those of the command's hook flags that concern this worker's task."""

    def __init__(self, flags: dict[str, str]) -> None:
        self._flags = flags
        self._model: Any = None

    def carry_out(self, order: dict[str, Any]) -> dict[str, Any]:
        if "train" in order:
            return self._train(order["train"])
        if "score" in order:
            failures: dict[int, str] = {}
            scores = score_each(functools.partial(score, self._model), order["score"], failures)
            return {"scores": scores, "failure": next(iter(failures.values()), None)}
        return {}

    def _train(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            hook = hook_of(self._flags)
        except (InputError, OSError) as error:
            return failed(request, str(error))
        start = time.perf_counter()
        outcome, self._model = train(request, hook)
        return outcome | {"seconds": time.perf_counter() - start}
