"""What a way in, such as HTTP or MQTT, and the service know of each other.

A way hands each message to `Intake.submit` as a `Submission`, and is called back with its `Reply`.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, Protocol

from prometheus_client.core import Metric

from sapflow.events.values import Name
from sapflow_protocols.journal.applying import Result
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live.senders import ANYONE, Sender


class Way(Protocol):
    async def open(self) -> None:
        """Get ready, before the state is recovered. An `InputError` ends the start."""

    async def run(self) -> None:
        """Take messages until the service is stopping, and send replies until cancelled."""

    async def close(self) -> None:
        """No more replies will come: give the last a moment to leave."""

    def problem(self) -> str | None:
        """Why it cannot take messages, in a few words, if it cannot."""

    def metrics(self) -> Iterator[Metric]: ...


class Reply(NamedTuple):
    """Each of `answers` is encoded by itself. `is_refused` says that the payload was, as a whole."""

    result: Result
    answers: list[bytes]
    is_msgpack: bool
    is_refused: bool
    erased: list[Name]


class Returned(NamedTuple):
    """A message that was not taken. It was cut or forbidden, or else the journal is stalled."""

    cause: str
    fault: Literal["cut", "forbidden", "stalled"] = "stalled"


class Submission(NamedTuple):
    """A message, and how to answer it.

    With no `give_back`, it waits for a journal that cannot be written, and is rejected if it is cut.
    Answers take the payload's own encoding unless `as_msgpack` chooses. `confirm` names a producer whose
    standing the reply is to give.
    """

    message: Message
    source: str
    arrived: float
    reply: Callable[[Reply], None]
    give_back: Callable[[Returned], None] | None = None
    as_msgpack: bool | None = None
    confirm: str | None = None
    sender: Sender = ANYONE

    @property
    def size(self) -> int:
        return len(self.message) if isinstance(self.message, bytes) else 0
