"""`sapflow publish`: number a log's events, and send them until the service confirms every one.

The sender keeps a window of unconfirmed batches. When confirmations stop, it asks the service how far
it has got, by a message on the events topic. A broker keeps order, so what was sent before that
question and is missing from its answer is lost for certain, and only then is it sent again.
"""

import asyncio
import contextlib
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sapflow_protocols.errors import InputError, Rejection
from sapflow_protocols.live.batches import Feed, Numbered
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.connection import Connection, ConnectionLost, Incoming, delays
from sapflow_protocols.live.mqtt.outbox import Letter, Loss, Outbox

log = logging.getLogger("sapflow.live")

WINDOW = 64
_FIRST_CONNECTION_SECONDS = 10.0
_PATIENCE_SECONDS = 0.5
_LONGEST_PATIENCE_SECONDS = 4.0
_COMPLAINT_SECONDS = 10.0


@dataclass
class Delivery:
    """`events` were numbered, of which `already_confirmed` had reached the service in an earlier run."""

    producer: str
    events: int = 0
    confirmed: int = 0
    already_confirmed: int = 0
    resent: int = 0
    rejected: int = 0


class _Question(NamedTuple):
    """How things stood when the service was asked."""

    sent: int
    confirmed: int


class Producer:
    def __init__(
        self,
        broker: Broker,
        topics: Topics,
        name: str,
        on_rejection: Callable[[Rejection], None],
        on_progress: Callable[[int], None] = lambda confirmed: None,
        timeout: float | None = None,
    ) -> None:
        self.delivery = Delivery(name)
        self._broker = broker
        self._topics = topics
        self._on_rejection = on_rejection
        self._on_progress = on_progress
        self._timeout = timeout
        self._window: deque[Numbered] = deque()
        self._questions: dict[bytes, _Question] = {}
        self._news = asyncio.Event()
        self._inbox: deque[Incoming] = deque()
        self._outbox = Outbox(self._note_loss, _LONGEST_PATIENCE_SECONDS)
        self._refusal: str | None = None  # a passing one
        self._obstacle: tuple[int, str] | None = None  # the number that cannot be sent, and why
        self._lost = self._heard = self._has_connected = False
        self._last_rejected = 0
        self._last_progress = self._last_complaint = time.monotonic()

    async def send(self, batches: Iterator[Numbered]) -> Delivery:
        feed, waits = Feed(batches, self._news.set), delays(longest=2.0)
        while True:
            try:
                connection = Connection(self._broker, None, self._receive)
                async with connection.opened(self._topics.confirmed, self._topics.rejected):
                    self._has_connected, waits = True, delays(longest=2.0)
                    self._outbox.attach(connection)
                    await self._while_connected(connection, feed)
                    return self.delivery
            except ConnectionLost as lost:
                if feed.is_exhausted and not self._window:
                    return self.delivery
                self._outbox.detach()
                waited = time.monotonic() - self._last_progress
                if lost.is_refusal or (not self._has_connected and waited > _FIRST_CONNECTION_SECONDS):
                    raise InputError(f"cannot use the broker at {self._broker.url}: {lost}") from None
                self._note_silence(f"cannot reach the broker at {self._broker.url}: {lost}")
            await asyncio.sleep(next(waits))

    async def _while_connected(self, connection: Connection, feed: Feed) -> None:
        tasks = [
            asyncio.create_task(connection.until_lost()),
            asyncio.create_task(self._pump(feed)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _pump(self, feed: Feed) -> None:
        self._questions.clear()
        self._ask()
        patience, asked = _PATIENCE_SECONDS, time.monotonic()
        while self._window or not feed.is_exhausted:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._news.wait()
            self._news.clear()
            self._read_inbox()
            if self._obstacle and self._obstacle[0] <= self.delivery.confirmed + 1:
                raise InputError(self._obstacle[1])
            if self._lost:
                self._resend()
            now = time.monotonic()
            if self._heard or now - asked >= _PATIENCE_SECONDS or self.delivery.events:
                self._fill(feed)
            if self._last_progress > asked:
                patience, asked = _PATIENCE_SECONDS, self._last_progress
            elif self._window and now - asked >= patience:
                self._note_silence(self._refusal or f"no service confirms events on {self._topics.events}")
                self._ask()
                patience, asked = min(2 * patience, _LONGEST_PATIENCE_SECONDS), now

    def _fill(self, feed: Feed) -> None:
        if not self._window and self._heard:  # a wait for input is no silence of the service's
            self._last_progress = time.monotonic()
        while len(self._window) < WINDOW and (batch := feed.take()):
            self.delivery.events = batch.last
            for rejection in batch.unreadable.values():
                self._report(rejection)
            if batch.last > self.delivery.confirmed:
                self._window.append(batch)
                self._publish(batch)
            else:
                self._on_progress(batch.last)

    def _publish(self, batch: Numbered) -> None:
        self._outbox.post(Letter(self._topics.events, batch.events_after(self.delivery.confirmed)))

    def _note_loss(self, loss: Loss) -> None:
        """What a passing refusal drops is found missing, and sent again, as any other loss is."""
        problem = f"the broker refuses messages to {self._topics.events}: {loss.cause}"
        if loss.is_passing:
            self._refusal = problem
            return
        obstacle, event = (0, problem), loss.letter.parts[0]
        if loss.is_too_large and loss.letter.confirm is None:
            for batch in self._window:
                if event in batch.events:
                    at = batch.events.index(event)
                    advice = "raise its limit, and publish the log again"
                    problem = f"the broker refuses this event: {loss.cause}; {advice}"
                    obstacle = batch.first + at, str(Rejection(batch.source, batch.lines[at], problem))
        self._obstacle = min(obstacle, self._obstacle or obstacle)
        self._news.set()

    def _resend(self) -> None:
        self._lost = False
        self._questions.clear()  # their answers will not know of what is sent now
        for batch in self._window:
            self._publish(batch)
        if self._window:
            count = self._window[-1].last - self.delivery.confirmed
            self.delivery.resent += count
            log.info("resending %d events from number %d", count, self.delivery.confirmed + 1)

    def _ask(self) -> None:
        if len(self._questions) >= WINDOW:
            del self._questions[next(iter(self._questions))]
        token = secrets.token_bytes(8)
        self._questions[token] = _Question(self.delivery.events, self.delivery.confirmed)
        self._outbox.post(Letter(self._topics.events, [b"[]"], 1, token, self.delivery.producer))

    def _receive(self, connection: Connection, message: Incoming) -> None:
        self._inbox.append(message)
        self._news.set()
        if message.qos:
            connection.acknowledge(message.packet_id)

    def _read_inbox(self) -> None:
        while self._inbox:
            message = self._inbox.popleft()
            for report in self._reports(message.payload):
                if message.topic == self._topics.confirmed:
                    self._note_confirmed(report["seq"], self._questions.pop(message.correlation or b"", None))
                elif "expected" not in report:
                    self._note_rejected(report["seq"], str(report.get("cause")))

    def _reports(self, payload: bytes) -> list[dict[str, Any]]:
        """Those about this producer. Anyone may publish on the service's topics."""
        try:
            reports = msgspec.json.Decoder(dict[str, Any]).decode_lines(payload)
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            return []
        return [
            r for r in reports if r.get("producer") == self.delivery.producer and type(r.get("seq")) is int
        ]

    def _note_confirmed(self, seq: int, question: _Question | None) -> None:
        if question and seq < question.confirmed:
            raise InputError(
                f"the service confirmed {question.confirmed} events and now knows of only {seq}: "
                "its state was replaced; publish the log again"
            )
        if question and not question.sent:
            self.delivery.already_confirmed = seq
        self._heard = True
        self._lost |= question is not None and max(seq, self.delivery.confirmed) < question.sent
        if seq > self.delivery.confirmed:
            self.delivery.confirmed, self._last_progress, self._refusal = seq, time.monotonic(), None
            self._on_progress(min(seq, self.delivery.events))
        while self._window and self._window[0].last <= seq:
            self._window.popleft()

    def _note_rejected(self, seq: int, cause: str) -> None:
        batch = next((batch for batch in self._window if batch.first <= seq <= batch.last), None)
        if batch and seq > self._last_rejected and seq not in batch.unreadable:
            self._last_rejected = seq
            self._report(Rejection(batch.source, batch.lines[seq - batch.first], cause))

    def _report(self, rejection: Rejection) -> None:
        self.delivery.rejected += 1
        self._on_rejection(rejection)

    def _note_silence(self, problem: str) -> None:
        now = time.monotonic()
        if self._timeout is not None and now - self._last_progress > self._timeout:
            raise InputError(f"{problem}; gave up with {self.delivery.confirmed} events confirmed")
        if now - max(self._last_progress, self._last_complaint) > _COMPLAINT_SECONDS:
            self._last_complaint = now
            log.warning("%s; still trying", problem)
