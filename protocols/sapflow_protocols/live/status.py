"""How the service stands. The service writes this, and the ways in, the metrics and the dashboard read it."""

import asyncio
from collections.abc import Callable

from sapflow_protocols.live.cautions import Cautions
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.ways import Way


class NotStarted(Exception):
    pass


class Status:
    """There is no `intake` until the state is recovered."""

    def __init__(self) -> None:
        self.monitor, self.cautions = Monitor(), Cautions()
        self.ways: list[Way] = []
        self.forests_problem: Callable[[], str | None] = lambda: None
        self.intake: Intake | None = None
        self.stopping = asyncio.Event()
        self.start_has_ended = asyncio.Event()

    async def recovered(self) -> Intake:
        await self.start_has_ended.wait()
        if self.intake is None:
            raise NotStarted("the service did not start")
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
        problems = [self.forests_problem(), *(way.problem() for way in self.ways)]
        return next(filter(None, problems), "ready")
