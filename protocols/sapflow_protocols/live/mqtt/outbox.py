"""What is to be published, kept in order and across connections until the broker has taken or refused it.

A broker may have limits that it does not announce, and answer a breach with a refusal or by hanging up.
So a packet goes alone, with nothing else in flight, if it is larger than any that was taken, or was in
flight when a connection ended. Whatever happens next is then likely to be that packet's doing:

the broker                               the packet
refuses it as too large                  is sent again in halves; a single part is dropped
hangs up, and has taken none so large    the same, but a single part is tried twice
hangs up again and again                 is dropped, and its topic shunned
refuses it for good                      is dropped, and its topic shunned
refuses it for now                       is dropped
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sapflow_protocols.live import limits
from sapflow_protocols.live.mqtt.connection import Connection

log = logging.getLogger("sapflow.live")

_ALWAYS_FITS = 1024
_PACKET_OVERHEAD = 32
_HURRIED_BYTES = 64 << 20
_MOST_TOPICS = 1000
_HANG_UPS, _HANG_UPS_ON_A_GOOD_TOPIC = 3, 10  # before it is shunned, since a network may fail twice by chance
_FAILURE, _TOO_LARGE = 0x80, 0x95
_LASTING = {0x87: "Not authorized", 0x90: "Topic name invalid", 0x99: "Payload format invalid"}
_PASSING = {0x89: "Server busy", 0x96: "Message rate too high", 0x97: "Quota exceeded"}


@dataclass(slots=True)
class Letter:
    """The `parts` make one payload, or as few as the broker takes."""

    topic: str
    parts: list[bytes]
    qos: int = 1
    correlation: bytes | None = None
    confirm: str | None = None
    hang_ups: int = 0
    size: int = 0

    def __post_init__(self) -> None:
        labels = len((self.topic + (self.confirm or "")).encode()) + len(self.correlation or b"")
        self.size = _PACKET_OVERHEAD + labels + sum(map(len, self.parts))

    def split(self, largest: int) -> Iterator["Letter"]:
        room, start, size = largest - self.size + sum(map(len, self.parts)), 0, 0
        for end, part in enumerate(self.parts):
            if size and size + len(part) > room:
                yield replace(self, parts=self.parts[start:end], hang_ups=0)
                start, size = end, 0
            size += len(part)
        yield replace(self, parts=self.parts[start:], hang_ups=0)


@dataclass(frozen=True)
class Loss:
    """A letter that was dropped. One that `is_passing` may get through later."""

    letter: Letter
    cause: str
    is_passing: bool = False
    is_too_large: bool = False


class Outbox:
    def __init__(self, on_loss: Callable[[Loss], None], shun_seconds: float = 60) -> None:
        self._on_loss, self._shun_seconds = on_loss, shun_seconds
        self._connection: Connection | None = None
        self._waiting: deque[Letter | Callable[[], None]] = deque()
        self._waiting_bytes = 0
        self._in_flight: dict[int, Letter] = {}
        self._alone: Letter | None = None
        self._has_just_refused = False  # some brokers hang up next, whatever follows
        self._taken, self._ceiling = _ALWAYS_FITS, limits.MAX_UNSENT_BYTES  # sizes of packets
        self._good_topics: set[str] = set()
        self._shunned: dict[str, tuple[float, int, Loss]] = {}  # until when, and from what size

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self._in_flight)

    def post(self, letter: Letter) -> None:
        if self._waiting_bytes > limits.MAX_UNSENT_BYTES:
            self._on_loss(Loss(letter, "too much is waiting for it", is_passing=True))
        else:
            self._waiting.append(letter)
            self._waiting_bytes += letter.size
        self._send()

    def then(self, act: Callable[[], None]) -> None:
        """Do this once all letters so far have left. It must be small."""
        self._waiting.append(act)
        self._send()

    def abandon(self) -> None:
        """Give up the letters that wait, and do what was to follow them."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, deque(), 0
        for item in waiting:
            if not isinstance(item, Letter):
                item()

    def attach(self, connection: Connection) -> None:
        self._connection, connection.on_verdict = connection, self._note_verdict
        self._send()

    def detach(self) -> bool:
        """The connection has ended. True if a packet may be why, so that there is no use in waiting."""
        unanswered, alone = list(self._in_flight.values()), self._alone
        self._connection, self._in_flight, self._alone = None, {}, None
        for letter in unanswered:
            letter.hang_ups += not self._has_just_refused
        if self._has_just_refused or not alone:
            self._put_back(unanswered)
        elif alone.size > self._taken and (alone.hang_ups > 1 or len(alone.parts) > 1):
            self._note_too_large(alone)
        elif alone.hang_ups >= (_HANG_UPS_ON_A_GOOD_TOPIC if alone.topic in self._good_topics else _HANG_UPS):
            self._shun(Loss(alone, "it hangs up on that topic", is_passing=True))
        else:
            self._put_back(unanswered)
        self._has_just_refused = False
        return bool(unanswered)

    def _put_back(self, letters: list[Letter]) -> None:
        self._waiting.extendleft(reversed(letters))
        self._waiting_bytes += sum(letter.size for letter in letters)

    def _send(self) -> None:
        while self._waiting and (connection := self._connection):
            # With its reading paused, a connection does not see its window open. QoS 0 needs no place there.
            is_hurried = self._waiting_bytes > _HURRIED_BYTES and not connection.is_writing
            if self._alone:
                return
            if not isinstance(letter := self._waiting[0], Letter):
                self._waiting.popleft()
                letter()
                continue
            goes_alone = letter.hang_ups or letter.size > self._taken or self._has_just_refused
            is_held = (
                self._in_flight if goes_alone else letter.qos and len(self._in_flight) >= connection.window
            )
            if is_held and (goes_alone or not is_hurried):
                return
            self._waiting.popleft()
            self._waiting_bytes -= letter.size
            if self._is_fit(letter, connection):
                qos = 1 if goes_alone else 0 if is_held else letter.qos
                packet = connection.publish(
                    letter.topic, b"".join(letter.parts), qos, letter.correlation, letter.confirm
                )
                if qos:
                    self._in_flight[packet], self._alone = letter, letter if goes_alone else None

    def _is_fit(self, letter: Letter, connection: Connection) -> bool:
        """If not, it has been split or dropped."""
        if len(letter.parts) > 1 and letter.size > (largest := min(self._ceiling, connection.largest_packet)):
            self._put_back(list(letter.split(largest)))
        elif letter.size > connection.largest_packet:
            cause = f"it takes no packet over {connection.largest_packet} bytes"
            self._on_loss(Loss(letter, cause, is_too_large=True))
        elif (
            (shun := self._shunned.get(letter.topic))
            and time.monotonic() < shun[0]
            and letter.size >= shun[1]
        ):
            self._on_loss(replace(shun[2], letter=letter))
        else:
            return True
        return False

    def _note_verdict(self, packet_id: int, code: int) -> None:
        if (letter := self._in_flight.pop(packet_id, None)) is None:
            return
        self._alone, self._has_just_refused = None, code >= _FAILURE
        if code < _FAILURE:
            self._taken = max(self._taken, letter.size)
            if len(self._good_topics) < _MOST_TOPICS:
                self._good_topics.add(letter.topic)
        elif code == _TOO_LARGE:
            self._note_too_large(letter)
        elif code in _LASTING:
            self._shun(Loss(letter, _LASTING[code]))
        else:
            self._on_loss(Loss(letter, _PASSING.get(code, f"reason code {code:#x}"), is_passing=True))
        self._send()

    def _note_too_large(self, letter: Letter) -> None:
        if letter.size <= self._taken:  # the limit is smaller than any usual one, or has been lowered
            self._taken = 0
        if len(letter.parts) == 1:
            self._shun(Loss(letter, f"it does not take a packet of {letter.size} bytes", is_too_large=True))
        else:
            self._ceiling = min(self._ceiling, max(self._taken, letter.size // 2))
            log.warning(
                "the broker did not take %d bytes at once; now sending at most %d", letter.size, self._ceiling
            )
            self._put_back([letter])

    def _shun(self, loss: Loss) -> None:
        """A broker may hang up on each try, so the like of this letter is not tried for a while."""
        self._shunned.pop(loss.letter.topic, None)
        if len(self._shunned) == _MOST_TOPICS:
            del self._shunned[next(iter(self._shunned))]
        least = loss.letter.size if loss.is_too_large else 0
        self._shunned[loss.letter.topic] = time.monotonic() + self._shun_seconds, least, loss
        if not loss.is_too_large:  # so it may not have been the size that the broker minded
            self._ceiling = limits.MAX_UNSENT_BYTES
            self._good_topics.discard(loss.letter.topic)
        self._on_loss(loss)
