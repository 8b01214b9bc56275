"""What the worker process does with the service's orders."""

import time
from typing import Any

import numpy as np

from sapflow.retraining.training import cause_of, failed, score, train
from sapflow_protocols.errors import InputError
from sapflow_protocols.plugins import engine_arguments


class Trainer:
    """`flags` are the command's `retrain_hook` and `retrain_export`, where given."""

    def __init__(self, flags: dict[str, str]) -> None:
        self._flags = flags
        self._model: Any = None

    def carry_out(self, order: dict[str, Any]) -> dict[str, Any]:
        if "train" in order:
            return self._train(order["train"])
        if "score" in order:
            causes: list[str] = []
            return {"scores": self._score(order["score"], causes), "failure": causes[0] if causes else None}
        return {}

    def _train(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            hook = engine_arguments(self._flags).get("retrain_hook")
        except (InputError, OSError) as error:
            return failed(request, str(error))
        start = time.perf_counter()
        outcome, self._model = train(request, hook)
        return outcome | {"seconds": time.perf_counter() - start}

    def _score(self, features: np.ndarray, causes: list[str]) -> np.ndarray:
        """NaN only for the rows that the model fails on, as in a replay."""
        try:
            return score(self._model, features.copy())
        except (Exception, SystemExit) as error:
            if len(features) <= 1:
                causes.append(cause_of("the hook's model", error))
                return np.full(len(features), np.nan)
        return np.concatenate([self._score(half, causes) for half in np.array_split(features, 2)])
