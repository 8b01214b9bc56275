"""The way in over MQTT: events in, and answers, rejections, confirmations and alerts out."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Iterator

import msgspec
from prometheus_client.core import Metric

from sapflow.events.readings import Alert
from sapflow_protocols.journal import ownership
from sapflow_protocols.journal.directory import Claim
from sapflow_protocols.journal.records import Message, Refused
from sapflow_protocols.live import limits
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.metrics import counter, gauge
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.connection import NEVER_EXPIRES, Connection, ConnectionLost, Incoming, delays
from sapflow_protocols.live.mqtt.inflight import Delivery, InFlight
from sapflow_protocols.live.mqtt.outbox import Letter, Loss, Outbox
from sapflow_protocols.live.ways import Reply, Submission

log = logging.getLogger("sapflow.live")

SOURCE = "mqtt"
_SINGLE_REJECTIONS = 1000
PROBATION_SECONDS = 6.0  # longer than an evicted service waits to reconnect
_EVICTIONS = 2  # one lost connection may be the network's doing
_STEADY_SECONDS = 10.0
_GOODBYE_SECONDS = 2.0
_to_json = msgspec.json.Encoder().encode


class Consumer:
    """A message's acknowledgement follows its replies, so the broker has those before it forgets it."""

    def __init__(self, broker: Broker, topics: Topics, intake: Intake) -> None:
        self._broker, self._topics, self._intake, store = broker, topics, intake, intake.store
        intake.on_room.append(self._resume)
        intake.on_alerts.append(self._publish_alerts)
        self._store, self._session = store, f"sapflow{store.settings.identity}"
        self._former_topics = [topic for topic in store.settings.topics if topic != topics.events]
        store.settings.topics = [*self._former_topics, topics.events]
        self._outbox = Outbox(self._note_loss)
        self._in_flight = InFlight()
        self._connection: Connection | None = None
        self._subscribed = self._paused = False
        self._began_in_probation = False  # the broker calls such a session resumed, though it is empty
        self._connections = self._losses = 0
        self._loss_logged = float("-inf")

    async def open(self) -> None:
        await self._record(self._store.settings.claim)  # with the topic, before it is subscribed to

    async def run(self) -> None:
        waits, last_cause = delays(), None
        while True:
            start = time.monotonic()
            try:
                if self._store.settings.claim != "held":
                    await self._pass_probation()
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
        self._in_flight.release()
        if self._connection and self._subscribed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._connection.drained(), _GOODBYE_SECONDS)

    def problem(self) -> str | None:
        return None if self._subscribed else "waiting for the broker"

    def metrics(self) -> Iterator[Metric]:
        yield gauge("mqtt_subscribed", "1 while subscribed.", self._subscribed)
        yield counter("mqtt_connections", "Connections made to the broker.", self._connections)
        yield counter("mqtt_replies_dropped", "Replies that the broker would not take.", self._losses)

    async def _pass_probation(self) -> None:
        """Hold the session and take nothing from it. A service that is using it will come back for it."""
        for _ in range(_EVICTIONS):
            if not await self._is_evicted():
                return await self._record("held")
        await self._record("contested")
        raise ownership.refusal(self._store.home, ownership.CONTESTED)

    async def _is_evicted(self) -> bool:
        async with Connection(self._broker, self._session, lambda *ignored: None).opened() as connection:
            if not connection.resumed_session:
                self._began_in_probation = True
                return False
            log.info("waiting %g s to see whether another service uses the MQTT session", PROBATION_SECONDS)
            try:
                await asyncio.wait_for(connection.until_lost(), PROBATION_SECONDS)
            except TimeoutError:
                return False
            except ConnectionLost:
                pass
            return True

    async def _record(self, claim: Claim) -> None:
        self._store.settings.claim = claim
        with contextlib.suppress(OSError):  # the next start then has a probation too
            await asyncio.to_thread(self._store.write_settings)

    async def _consume(self) -> None:
        self._connection, self._paused = Connection(self._broker, self._session, self._receive), False
        self._in_flight.attach(self._connection)
        async with self._connection.opened(self._topics.events) as connection:
            for topic in self._former_topics:
                connection.unsubscribe(topic)
            self._subscribed = True
            self._connections += 1
            is_new = self._began_in_probation or not connection.resumed_session
            self._began_in_probation = False
            session = "began a new session" if is_new else "resumed its session"
            log.info("subscribed to %s at %s, and %s", self._topics.events, self._broker.url, session)
            if connection.session_expiry != NEVER_EXPIRES:
                log.warning(
                    "the broker has shortened the session's expiry to %d s: after a longer absence, "
                    "the events that it held for the service are lost",
                    connection.session_expiry,
                )
            if not connection.resumed_session:
                self._in_flight.forget_session()
            self._outbox.attach(connection)
            await connection.until_lost()

    def _receive(self, connection: Connection, message: Incoming) -> None:
        """Once the service is stopping, messages stay unacknowledged, and so stay with the broker."""
        if self._in_flight.recognise(message) or self._intake.is_stopping:
            return
        delivery = self._in_flight.take(message) if message.qos else None
        if message.topic != self._topics.events:  # a former --topic, which formats 1 and 2 did not record
            connection.unsubscribe(message.topic)
        reply = functools.partial(self._reply, message._replace(payload=b""), delivery)
        self._intake.submit(
            Submission(self._content(message), SOURCE, time.perf_counter(), reply, confirm=message.confirm)
        )
        if self._intake.is_full:
            self._paused = True
            connection.set_reading(False)

    def _resume(self) -> None:
        if self._paused and self._connection and (self._intake.is_stopping or not self._intake.is_full):
            self._paused = False
            self._connection.set_reading(True)

    def _content(self, message: Incoming) -> Message:
        topic = message.response_topic
        if cause := message.problem if topic is None else self._topics.refusal_of(topic):
            return Refused(cause)
        return limits.TOO_LARGE if len(message.payload) > limits.MAX_PAYLOAD_BYTES else message.payload

    def _reply(self, request: Incoming, delivery: Delivery | None, reply: Reply) -> None:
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
        if delivery:
            self._outbox.then(functools.partial(self._in_flight.answer, delivery))
        if self._connection:
            self._connection.flush()

    def _publish_alerts(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            self._outbox.post(Letter(self._topics.alerts, [_to_json(alert)]))
        if self._connection:
            self._connection.flush()

    def _note_loss(self, loss: Loss) -> None:
        self._losses += 1
        if (now := time.monotonic()) - self._loss_logged >= 1:
            self._loss_logged = now
            log.error(
                "dropped a reply to %r, which the broker will not take: %s", loss.letter.topic, loss.cause
            )
