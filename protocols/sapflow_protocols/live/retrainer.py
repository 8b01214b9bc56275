"""Retraining in another process, while answers go on.

There are at most two workers: one holds the user's model that is in use, and the other trains. They
change places when a run succeeds, so to kill a run that hangs never costs the last good model.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sapflow.engine import Engine


@dataclass(frozen=True)
class RetrainSettings:
    hook: str | None = None
    timeout: float = 300.0
    export: Path | None = None


class Retrainer:
    def __init__(self, engine: Engine, settings: RetrainSettings) -> None:
        self.outcome: dict[str, Any] | None = None
        self.on_outcome: Callable[[], None] = lambda: None
        self.is_running = False

    def activity(self) -> str:
        return "idle"

    def start_due_run(self) -> None:
        """The engine issues no requests yet."""

    def accept_outcome(self) -> None:
        self.outcome = None

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[bytes]]:
        yield []

    async def close(self) -> None:
        """There is no worker to end."""
