"""An engine retrains for two tasks, and each has its own driver."""

from collections.abc import Callable
from typing import Literal

from sapflow import Engine
from sapflow.runtime.driver import Driver

Task = Literal["edge", "vertex"]
TASKS: tuple[Task, ...] = ("edge", "vertex")


def retrain_here(engine: Engine, clock: Callable[[], float] | None = None) -> None:
    for task in TASKS:
        Driver(engine, task).retrain_here(clock)


def retrain_elsewhere(engine: Engine) -> None:
    for task in TASKS:
        Driver(engine, task).retrain_elsewhere()
