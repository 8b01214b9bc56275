"""What each part that talks to Kafka has: a thread for its calls, and a way to tell of trouble."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from sapflow_protocols.live.kafka.clients import Kafka, cause_of

log = logging.getLogger("sapflow.live")
Value = TypeVar("Value")

WAITING = "waiting for Kafka"
_RETRY_SECONDS = 0.5


class Trouble(Exception):
    """It may pass, so the part starts again."""


class Link:
    """`purpose` completes "cannot ...". Each new cause is logged once."""

    def __init__(self, kafka: Kafka, purpose: str) -> None:
        self.is_up = False
        self._address, self._purpose = kafka.address, purpose
        self._cause: str | None = None
        self._thread = ThreadPoolExecutor(1, "kafka")

    async def call(self, work: Callable[..., Value], *arguments: Any) -> Value:
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    def afterwards(self, work: Callable[[], object]) -> None:
        """Close a client with this, since a call that was cancelled may still be using it."""
        self._thread.submit(work)

    def note_success(self) -> None:
        if self._cause:
            log.info("can %s again", self._purpose)
        self.is_up, self._cause = True, None

    def note_trouble(self, error: BaseException) -> None:
        cause = cause_of(error)
        if (kind := cause.partition(" (after ")[0]) != self._cause:  # librdkafka adds how long it had tried
            log.warning("cannot %s at %s: %s; trying again", self._purpose, self._address, cause)
        self.is_up, self._cause = False, kind

    @contextlib.asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        """For the body of a loop. Trouble ends it, after a pause."""
        try:
            yield
        except (Trouble, KafkaException) as error:
            self.note_trouble(error)
            await asyncio.sleep(_RETRY_SECONDS)
