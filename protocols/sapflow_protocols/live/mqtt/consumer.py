"""The way in over MQTT: events in, and answers, rejections, confirmations and alerts out."""

import asyncio
import contextlib
import functools
import logging
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
from prometheus_client.core import Metric

from sapflow.events.readings import Alert
from sapflow_protocols.journal.records import Message, Refused
from sapflow_protocols.live import limits
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.metrics import counter, gauge
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.connection import NEVER_EXPIRES, Connection, ConnectionLost, Incoming, delays
from sapflow_protocols.live.mqtt.outbox import Letter, Loss, Outbox
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.ways import Reply, Submission

log = logging.getLogger("sapflow.live")

SOURCE = "mqtt"
_SINGLE_REJECTIONS = 1000
_REMEMBERED = 32_768  # half of the packet ids, so that one is forgotten before a broker counts round to it
_STEADY_SECONDS = 10.0
_GOODBYE_SECONDS = 2.0
_to_json = msgspec.json.Encoder().encode


@dataclass(slots=True)
class _Taken:
    """A message that the broker sends again if a connection ends before it has the acknowledgement."""

    content: int
    attempt: int  # the connection that it last came on
    is_answered: bool = False


class Consumer:
    """A message's acknowledgement follows its replies, so the broker has those before it forgets it."""

    _intake: Intake

    def __init__(self, broker: Broker, topics: Topics, identity: str, status: Status) -> None:
        self._broker, self._topics, self._status = broker, topics, status
        self._session = f"sapflow{identity}"
        self._outbox = Outbox(self._note_loss)
        self._taken: OrderedDict[int, _Taken] = OrderedDict()  # by packet id
        self._connection: Connection | None = None
        self._subscribed = self._paused = False
        self._attempts = self._connections = self._losses = 0
        self._loss_logged = float("-inf")

    async def open(self) -> None:
        """It connects only once the state is recovered. Until then, messages are safer with the broker."""

    async def run(self) -> None:
        await self._status.start_has_ended.wait()
        if self._status.intake is None:
            return
        self._intake = self._status.intake
        self._intake.on_room, self._intake.on_alerts = self._resume, self._publish_alerts
        waits, last_cause = delays(), None
        while True:
            start = time.monotonic()
            try:
                await self._consume()
            except ConnectionLost as lost:
                if self._subscribed:
                    log.warning("lost the broker at %s: %s; reconnecting", self._broker.url, lost)
                elif str(lost) != last_cause:
                    log.warning("cannot use the broker at %s: %s; trying again", self._broker.url, lost)
                last_cause = None if self._subscribed else str(lost)
            if self._outbox.detach() or (self._subscribed and time.monotonic() - start > _STEADY_SECONDS):
                waits = delays()
            self._subscribed = False
            await asyncio.sleep(next(waits))

    async def close(self) -> None:
        self._resume()
        try:
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while not self._outbox.is_empty:
                    await asyncio.sleep(0.01)
        except TimeoutError:
            log.warning("the broker has not taken the last answers")
            self._outbox.abandon()
        if self._connection and self._subscribed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._connection.drained(), _GOODBYE_SECONDS)

    def problem(self) -> str | None:
        return None if self._subscribed else "waiting for the broker"

    def metrics(self) -> Iterator[Metric]:
        yield gauge("mqtt_subscribed", "1 while subscribed.", self._subscribed)
        yield counter("mqtt_connections", "Connections made to the broker.", self._connections)
        yield counter("mqtt_replies_dropped", "Replies that the broker would not take.", self._losses)

    async def _consume(self) -> None:
        self._connection, self._paused = Connection(self._broker, self._session, self._receive), False
        self._attempts += 1
        async with self._connection.opened(self._topics.events) as connection:
            self._subscribed = True
            self._connections += 1
            session = "resumed its session" if connection.resumed_session else "began a new session"
            log.info("subscribed to %s at %s, and %s", self._topics.events, self._broker.url, session)
            if connection.session_expiry != NEVER_EXPIRES:
                log.warning(
                    "the broker has shortened the session's expiry to %d s: after a longer absence, "
                    "the events that it held for the service are lost",
                    connection.session_expiry,
                )
            if not connection.resumed_session:  # nothing of the last one will come again
                self._taken = OrderedDict(
                    item for item in self._taken.items() if item[1].attempt == self._attempts
                )
            self._outbox.attach(connection)
            await connection.until_lost()

    def _receive(self, connection: Connection, message: Incoming) -> None:
        """Once the service is stopping, messages stay unacknowledged, and so stay with the broker."""
        taken = _Taken(hash((message.payload, message.correlation)), self._attempts)
        if (
            message.is_repeat
            and (known := self._taken.get(message.packet_id))
            and known.content == taken.content
        ):
            known.attempt = self._attempts
            if known.is_answered:
                connection.acknowledge(message.packet_id)
            return
        if self._status.stopping.is_set():
            return
        if message.qos:
            self._taken.pop(message.packet_id, None)
            self._taken[message.packet_id] = taken
            if len(self._taken) > _REMEMBERED:
                self._taken.popitem(last=False)
        if message.topic != self._topics.events:  # the session had another --topic before
            connection.unsubscribe(message.topic)
        reply = functools.partial(self._reply, message._replace(payload=b""), taken)
        self._intake.submit(
            Submission(self._content(message), SOURCE, time.perf_counter(), reply, confirm=message.confirm)
        )
        if self._intake.is_full:
            self._paused = True
            connection.set_reading(False)

    def _resume(self) -> None:
        if self._paused and self._connection and (self._status.stopping.is_set() or not self._intake.is_full):
            self._paused = False
            self._connection.set_reading(True)

    def _content(self, message: Incoming) -> Message:
        topic = message.response_topic
        if cause := message.problem if topic is None else self._topics.refusal_of(topic):
            return Refused(cause)
        return limits.TOO_LARGE if len(message.payload) > limits.MAX_PAYLOAD_BYTES else message.payload

    def _reply(self, request: Incoming, taken: _Taken, reply: Reply) -> None:
        def post(topic: str, parts: list[bytes]) -> None:
            self._outbox.post(Letter(topic, parts, request.qos, request.correlation))

        if reply.answers:
            answers = reply.answers if reply.is_msgpack else [answer + b"\n" for answer in reply.answers]
            post(request.response_topic or self._topics.answers, answers)
        rejections = [_to_json(rejection) + b"\n" for rejection in reply.result.rejected]
        for rejection in rejections[:_SINGLE_REJECTIONS]:
            post(self._topics.rejected, [rejection])
        if rest := rejections[_SINGLE_REJECTIONS:]:
            post(self._topics.rejected, rest)
        for confirmation in reply.result.confirmed:
            post(self._topics.confirmed, [_to_json(confirmation)])
        if request.qos:
            self._outbox.then(functools.partial(self._acknowledge, request.packet_id, taken))
        if self._connection:
            self._connection.flush()

    def _publish_alerts(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self._outbox.post(Letter(self._topics.alerts, [_to_json(alert)]))
        if self._connection:
            self._connection.flush()

    def _acknowledge(self, packet_id: int, taken: _Taken) -> None:
        """If it came on an earlier connection, it is acknowledged when it comes again."""
        taken.is_answered = True
        if self._connection and taken.attempt == self._attempts:
            self._connection.acknowledge(packet_id)

    def _note_loss(self, loss: Loss) -> None:
        self._losses += 1
        if (now := time.monotonic()) - self._loss_logged >= 1:
            self._loss_logged = now
            log.error(
                "dropped a reply to %r, which the broker will not take: %s", loss.letter.topic, loss.cause
            )
