"""What a way in, which is HTTP, MQTT or Kafka, and the service know of each other.

A way hands each message to `Intake.submit` as a `Submission`, and is called back with its `Reply`.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple, Protocol

from prometheus_client.core import Metric

from sapflow.events.values import Name
from sapflow_protocols.journal.applying import Result
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live.senders import ANYONE, Sender


class Part(Protocol):
    def problem(self) -> str | None:
        """Why it cannot do its work, in a few words, if it cannot."""

    def metrics(self) -> Iterator[Metric]: ...


class Way(Part, Protocol):
    async def open(self) -> None:
        """Get ready. An `InputError` ends the start."""

    async def run(self) -> None:
        """Take messages until the service is stopping, and send replies until cancelled."""

    async def close(self) -> None:
        """No more replies will come: give the last a moment to leave."""


class Reply(NamedTuple):
    """Each of `answers` is encoded by itself. `is_refused` says that the payload was, as a whole."""

    result: Result
    answers: list[bytes]
    is_msgpack: bool
    is_refused: bool
    erased: list[Name]


class Returned(NamedTuple):
    """A message that was not taken: it was cut or forbidden, the journal is stalled, or another leads.

    One that is "in doubt" was on its way to the replicas when the lead was lost, and may have been taken.
    """

    cause: str
    fault: Literal["cut", "forbidden", "stalled", "standby", "in doubt"] = "stalled"


NOT_THE_LEADER = Returned("this service is a standby", "standby")


class StartOver(Exception):
    """The engine is no longer the replicated journal's, and is to be recovered again."""

    def __init__(self, cause: str, is_in_doubt: bool = False) -> None:
        super().__init__(cause)
        self.is_in_doubt = is_in_doubt


class Outdated(StartOver):
    """The state cannot follow the journal from where it is, and is to be replaced by a snapshot."""


class Submission(NamedTuple):
    """A message, and how to answer it.

    With no `give_back`, it waits for a journal that cannot be written, and is rejected if it is cut.
    Answers take the payload's own encoding unless `as_msgpack` chooses. `confirm` names a producer whose
    standing the reply is to give. `offsets` are journalled with it. A repeat was applied before, and is only
    to be answered.
    """

    message: Message
    source: str
    arrived: float
    reply: Callable[[Reply], None]
    give_back: Callable[[Returned], None] | None = None
    as_msgpack: bool | None = None
    confirm: str | None = None
    sender: Sender = ANYONE
    offsets: Mapping[str, int | None] = {}
    is_repeat: bool = False

    @property
    def size(self) -> int:
        return len(self.message) if isinstance(self.message, bytes) else 0
