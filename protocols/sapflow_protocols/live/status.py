"""How the service stands. The service writes this, and the ways in, the metrics and the dashboard read it."""

import asyncio
from collections.abc import Callable
from typing import Literal, TypedDict

from sapflow_protocols.live.cautions import Cautions
from sapflow_protocols.live.intake import Intake, NotReady
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.ways import Part


class Role(TypedDict, total=False):
    """Only with `--replicate`. `leader` is the address of the one that leads, if that is known."""

    role: Literal["leader", "standby"]
    leader: str | None


class Status:
    """There is no `intake` until the state is recovered."""

    def __init__(self) -> None:
        self.monitor, self.cautions = Monitor(), Cautions()
        self.parts: list[Part] = []
        self.forests_problem: Callable[[], str | None] = lambda: None
        self.role: Callable[[], Role] = Role
        self.intake: Intake | None = None
        self.stopping = asyncio.Event()
        self.start_has_ended = asyncio.Event()

    async def recovered(self) -> Intake:
        await self.start_has_ended.wait()
        if self.intake is None:
            raise NotReady(f"the service is {self.text()}")
        return self.intake

    def text(self) -> str:
        if self.stopping.is_set():
            return "stopping"
        if self.intake is None:
            return "recovering"
        if self.intake.stall:
            return "cannot write the journal"
        if self.intake.store.record.is_backlogged and self.intake.store.record.problem:
            return "cannot write the record"
        problems = [self.forests_problem(), *(part.problem() for part in self.parts)]
        return next(filter(None, problems), "ready")
