"""Retraining in another process, while answers go on.

Each task has at most two workers, started when first needed: one holds the user's model that is in use, and
the other trains. They change places when a run gives a model, so to kill a run that hangs never costs the
last good one.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapflow import Engine
from sapflow.models.training import failed
from sapflow.runtime.driver import Driver
from sapflow_protocols.drivers import TASKS, Task
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.records import Scores
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.worker import Worker, WorkerError
from sapflow_protocols.plugins import HOOKS, hook_of

log = logging.getLogger("sapflow.live")

SCORING_SECONDS = 10.0
_STARTING_SECONDS = 120.0
_LONGEST_TIMEOUT = 10**7
_FLAGS = {"edge": ("retrain_hook", "retrain_export"), "vertex": ("vertex_hook",)}  # the hook's comes first
_LOGGED_AS = {"edge": "", "vertex": "vertex "}


@dataclass
class RetrainSettings:
    """`flags` are the command's `retrain_hook`, `vertex_hook` and `retrain_export`, where given."""

    flags: dict[str, str] = field(default_factory=dict)
    timeout: float = 300.0
    hooks: dict[Task, Any] = field(init=False)

    def __post_init__(self) -> None:
        if not 0 < self.timeout <= _LONGEST_TIMEOUT:
            raise InputError(f"--retrain-timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds")
        self.hooks = {task: hook_of(self.flags_of(task)) for task in TASKS}  # to fail before the start

    def flags_of(self, task: Task) -> dict[str, str]:
        return {name: self.flags[name] for name in _FLAGS[task] if name in self.flags}


class Retrainer:
    """One task's runs. `outcome` waits until the caller has journalled it and called `accept_outcome`.

    `recording` and the scoring belong to the engine's thread.
    """

    def __init__(self, engine: Engine, thread: EngineThread, settings: RetrainSettings, task: Task) -> None:
        self.task, self._kind = task, _LOGGED_AS[task]
        self.outcome: dict[str, Any] | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.scoring_failures = 0
        self._driver, self._thread = Driver(engine, task), thread
        self._settings = settings
        self._training: Worker | None = None
        self._scoring: Worker | None = None
        self._run: asyncio.Task[None] | None = None
        self.activity = "idle"
        self._scores: list[bytes] | None = None
        self._has_complained = False

    async def resume(self) -> None:
        """Take up the work that the state left off. A standby does none."""

        def attach() -> dict[str, Any] | None:
            self._driver.retrain_elsewhere(self._score, self._settings.hooks[self.task])
            return self._driver.stored

        stored, hook = await self._thread.run(attach), _FLAGS[self.task][0]
        if stored and hook in self._settings.flags:
            self._start(
                stored, codec.pack({"train": stored}), "training the stored {}batch {} again", self._take_back
            )
        elif stored:
            log.warning(
                "the state used a hook's model, which abstains: give %s to bring it back", HOOKS[hook]
            )

    @property
    def is_running(self) -> bool:
        return self._run is not None

    @property
    def is_due(self) -> bool:
        return self._driver.has_pending and not self.is_running and self.outcome is None

    @property
    def overtaken_run(self) -> object | None:
        """The run that is under way, if the next has fallen due."""
        return self._run if self._driver.has_pending else None

    @property
    def has_work(self) -> bool:
        """From when a run falls due until its outcome has taken effect."""
        return self._driver.has_pending or self.is_running or self.outcome is not None

    async def start_due_run(self) -> None:
        def begin() -> tuple[dict[str, Any], bytes]:
            request = self._driver.pending
            assert request is not None
            self._driver.begin()
            return request, codec.pack({"train": request})

        self._start(*await self._thread.run(begin), "training {}batch {}", self._hold)

    async def accept_outcome(self) -> None:
        def accept(outcome: dict[str, Any]) -> None:
            if self._driver.accept(outcome) and outcome["external"]:
                self._change_places()

        outcome = self.outcome
        assert outcome is not None
        await self._thread.run(lambda: accept(outcome))
        self.outcome = None
        if not (outcome["failure"] or outcome["skipped"]):
            figures = outcome["number"], outcome["examples"], outcome["seconds"]
            log.info("retrained on %sbatch %d, of %d examples, in %.1f s", self._kind, *figures)

    @contextlib.contextmanager
    def recording(self, scores: list[bytes]) -> Iterator[None]:
        """Collect, for the journal, the scores that the engine is given."""
        self._scores = scores
        try:
            yield
        finally:
            self._scores = None

    async def close(self) -> None:
        if self._run:
            self._run.cancel()
            await asyncio.wait([self._run])
        for worker in filter(None, (self._training, self._scoring)):
            worker.kill()

    def _start(
        self, request: dict[str, Any], order: bytes, activity: str, finish: Callable[[dict[str, Any]], None]
    ) -> None:
        async def run() -> None:
            try:
                outcome = await self._train(order)
            except (WorkerError, OSError) as error:
                outcome = failed(request, str(error))
            finish(outcome)
            self._run, self.activity = None, "idle"
            self.on_change()

        self.activity = activity.format(self._kind, request["number"])
        log.info("%s", self.activity)
        self._run = asyncio.create_task(run())

    async def _train(self, order: bytes) -> dict[str, Any]:
        if self._training and not self._training.is_alive:
            self._training.kill()
            self._training = None
        if self._training is None:
            self._training = Worker(self._settings.flags_of(self.task))
            await asyncio.to_thread(self._training.call, codec.pack({}), _STARTING_SECONDS)
        return await asyncio.to_thread(self._training.call, order, self._settings.timeout)

    def _hold(self, outcome: dict[str, Any]) -> None:
        self.outcome = outcome

    def _take_back(self, outcome: dict[str, Any]) -> None:
        """The engine already counts this model as its own, so only the scores are journalled."""
        if outcome["external"]:
            self._change_places()
            log.info("the %shook's model is back in use", self._kind)
        else:
            cause = outcome["failure"] or outcome["skipped"] or "the hook gave no model"
            log.warning("the %shook's model abstains until the next run: %s", self._kind, cause)

    def _change_places(self) -> None:
        self._training, self._scoring, self._has_complained = self._scoring, self._training, False

    def _score(self, features: np.ndarray) -> np.ndarray:
        scores, failure = np.full(len(features), np.nan), None
        if self._scoring is not None:
            try:
                reply = self._scoring.call(codec.pack({"score": features}), SCORING_SECONDS)
                scores, failure = reply["scores"], reply["failure"]
            except WorkerError as error:
                self._scoring, self._has_complained = None, False
                failure = f"{error}, and is out of use until the next run"
        if failure:
            self.scoring_failures += 1
            if not self._has_complained:
                log.warning("the %shook's model could not score: %s", self._kind, failure)
            self._has_complained = True
        if self._scores is not None:
            self._scores += (row.tobytes() for row in scores.astype("<f8"))
        return scores


class Retrainers:
    """A `Retrainer` for each task."""

    def __init__(self, engine: Engine, thread: EngineThread, settings: RetrainSettings) -> None:
        self.signs = Retrainer(engine, thread, settings, "edge")
        self.vertices = Retrainer(engine, thread, settings, "vertex")

    def __iter__(self) -> Iterator[Retrainer]:
        return iter((self.signs, self.vertices))

    @contextlib.contextmanager
    def recording(self, said: Scores) -> Iterator[None]:
        """Add the scores that the engine is given to this record."""
        of_signs: list[bytes] = []
        with self.signs.recording(of_signs), self.vertices.recording(said.vertex_scores):
            yield
        said.scores += b"".join(of_signs)

    async def close(self) -> None:
        for retrainer in self:
            await retrainer.close()
