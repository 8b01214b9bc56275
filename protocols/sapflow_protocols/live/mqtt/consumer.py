"""The service's side of MQTT: events in, and answers, rejections and confirmations out."""

import asyncio
import functools
import logging
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from sapflow_protocols.journal.playback import Result
from sapflow_protocols.journal.records import Refused
from sapflow_protocols.live import limits
from sapflow_protocols.live.intake import Intake, Submission
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.connection import Connection, ConnectionLost, Incoming, Outgoing, delays

log = logging.getLogger("sapflow.live")

SOURCE = "mqtt"
_SINGLE_REJECTIONS = 1000
_SHUN_SECONDS = 60
_STEADY_SECONDS = 10.0
_GOODBYE_SECONDS = 2.0
_JSON = msgspec.json.Encoder()


class Consumer:
    def __init__(self, broker: Broker, topics: Topics, identity: str, intake: Intake) -> None:
        self.subscribed = False
        self.connections = 0
        self._broker = broker
        self._topics = topics
        self._session = f"sapflow{identity}"
        self._intake = intake
        self._connection: Connection | None = None
        self._shunned: dict[str, float] = {}
        self._last_suspect: str | None = None
        self._taking = True
        self._paused = False
        intake.on_room = self._resume

    async def run(self) -> None:
        """Stay connected until cancelled."""
        waits, last_cause = delays(), None
        while True:
            start = time.monotonic()
            try:
                await self._consume()
            except ConnectionLost as lost:
                if self.subscribed:
                    log.warning("lost the broker at %s: %s; reconnecting", self._broker.url, lost)
                elif str(lost) != last_cause:
                    log.warning("cannot use the broker at %s: %s; trying again", self._broker.url, lost)
                last_cause = None if self.subscribed else str(lost)
            if self.subscribed and time.monotonic() - start > _STEADY_SECONDS:
                waits = delays()
            self.subscribed = False
            self._shun_forbidden_topic()
            if self._intake.stall:  # never acknowledged, so the broker sends them again
                self._intake.withdraw(lambda submission: submission.source == SOURCE)
            await asyncio.sleep(next(waits))

    def stop_taking(self) -> None:
        """Later messages stay unacknowledged, and so stay with the broker."""
        self._taking = False
        self._resume()

    async def flush(self) -> None:
        if self._connection and self.subscribed:
            try:
                await asyncio.wait_for(self._connection.drained(), _GOODBYE_SECONDS)
            except TimeoutError:
                log.warning("the broker has not taken the last answers")

    async def _consume(self) -> None:
        self._connection, self._paused = Connection(self._broker, self._session, self._receive), False
        async with self._connection.opened(self._topics.events) as connection:
            self.subscribed = True
            self.connections += 1
            session = "resumed its session" if connection.resumed_session else "began a new session"
            log.info("subscribed to %s at %s, and %s", self._topics.events, self._broker.url, session)
            await connection.until_lost()

    def _shun_forbidden_topic(self) -> None:
        """Mosquitto 2.0.11 hangs up on a forbidden topic, and would deliver its request for ever.

        The hang-up may swallow the refusal, so a response topic that ends two connections also counts.
        """
        assert self._connection is not None
        now, suspect = time.monotonic(), self._connection.unanswered_topic()
        topics = [t for t, reason in self._connection.refusals.items() if reason == "Not authorized"]
        ours = (self._topics.answers, self._topics.confirmed, self._topics.rejected)
        if suspect and suspect == self._last_suspect and suspect not in ours:
            topics.append(suspect)
        self._last_suspect = suspect
        self._shunned = {topic: until for topic, until in self._shunned.items() if until > now}
        for topic in topics:
            log.error(
                "the broker hangs up on %r, so replies to it are dropped for %d s", topic, _SHUN_SECONDS
            )
            self._shunned[topic] = now + _SHUN_SECONDS

    def _receive(self, connection: Connection, message: Incoming) -> None:
        if not self._taking:
            return
        if message.topic != self._topics.events:  # the session had another --topic before
            connection.unsubscribe(message.topic)
        cause = self._refusal_of(message)
        reply = functools.partial(self._reply, connection, message._replace(payload=b""))
        content = Refused(cause) if cause else limits.admitted(message.payload)
        self._intake.submit(Submission(content, SOURCE, time.perf_counter(), reply))
        if self._intake.is_full:
            self._paused = True
            connection.set_reading(False)

    def _resume(self) -> None:
        if self._paused and self._connection and not (self._taking and self._intake.is_full):
            self._paused = False
            self._connection.set_reading(True)

    def _refusal_of(self, message: Incoming) -> str | None:
        if message.response_topic is not None:
            return self._topics.refusal_of(message.response_topic)
        return message.problem

    def _reply(self, connection: Connection, request: Incoming, result: Result) -> None:
        def publish(topic: str, parts: list[bytes]) -> None:
            if self._shunned and self._shunned.get(topic, 0) > time.monotonic():
                return
            message = Outgoing(topic, b"", request.qos, request.correlation)
            for payload in _joined(parts, connection.room_for_payload(message)):
                connection.publish(message._replace(payload=payload))

        if result.answers:
            encode = msgspec.msgpack.encode if result.is_msgpack else _json_line
            topic = request.response_topic or self._topics.answers
            publish(topic, [encode(answer.to_dict()) for answer in result.answers])
        for rejection in result.rejected[:_SINGLE_REJECTIONS]:
            publish(self._topics.rejected, [_json_line(rejection)])
        if rest := result.rejected[_SINGLE_REJECTIONS:]:
            publish(self._topics.rejected, [_json_line(rejection) for rejection in rest])
        for producer, seq in self._confirmed(request, result):
            publish(self._topics.confirmed, [_JSON.encode({"producer": producer, "seq": seq})])
        connection.acknowledge(request)

    def _confirmed(self, request: Incoming, result: Result) -> Iterator[tuple[Any, int]]:
        yield from result.confirmed
        if producer := request.user_properties.get(limits.CONFIRM_PROPERTY):
            yield producer, self._intake.engine.confirmed(producer)


def _json_line(value: Any) -> bytes:
    return _JSON.encode(value) + b"\n"


def _joined(parts: list[bytes], room: int) -> Iterator[bytes]:
    """One payload, or as few as fit the broker's largest packet."""
    start = size = 0
    for end, part in enumerate(parts):
        if size and size + len(part) > room:
            yield b"".join(parts[start:end])
            start, size = end, 0
        size += len(part)
    yield b"".join(parts[start:])
