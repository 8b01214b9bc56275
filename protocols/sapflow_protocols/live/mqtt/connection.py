"""One MQTT 5 connection, with acknowledgement by hand and a way to stop reading.

aiomqtt 2 offers neither, and hides a broker's refusal of a message. All that reaches past it, to the
paho client inside, is in this file, and tests/protocols/live/test_connection.py guards it.
"""

import asyncio
import contextlib
import random
import secrets
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple, cast

import aiomqtt
from paho.mqtt.enums import MessageType
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import MQTTException, Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from sapflow_protocols.live.mqtt.broker import Broker

RECEIVE_MAXIMUM = 256
NEVER_EXPIRES = 2**32 - 1
_CONFIRM = "confirm"  # the user property that asks how far the producer that it names has got
_LARGEST_PACKET = 2**28 - 1
_MAX_IN_FLIGHT = 10_000
_READING_SECONDS = 0.01
_NOT_AUTHORISED = (0x86, 0x87)


class ConnectionLost(Exception):
    def __init__(self, error: BaseException) -> None:
        cause = error.__cause__ or error
        super().__init__(str(cause) or type(cause).__name__)
        self.is_refusal = getattr(getattr(cause, "rc", None), "value", None) in _NOT_AUTHORISED


class Incoming(NamedTuple):
    topic: str
    payload: bytes
    qos: int
    packet_id: int
    is_repeat: bool
    response_topic: str | None = None
    correlation: bytes | None = None
    confirm: str | None = None
    problem: str | None = None


def delays(longest: float = 5.0) -> Iterator[float]:
    """Seconds to wait between attempts: doubling, and jittered so that clients spread out."""
    delay = 0.1
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(longest, 2 * delay)


class Connection:
    """`on_verdict` gets the packet id and the broker's reason code for each publication at QoS 1."""

    def __init__(
        self, broker: Broker, session: str | None, receive: Callable[["Connection", Incoming], None]
    ):
        """`session` is the client id of a persistent session, or None for a clean one."""
        self._loop = asyncio.get_running_loop()
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        if session:
            properties.SessionExpiryInterval = NEVER_EXPIRES
        self._client = aiomqtt.Client(
            broker.host,
            broker.port,
            username=broker.username or ("" if broker.password else None),  # or paho sends no password
            password=broker.password,
            tls_context=broker.tls,
            identifier=session or f"sapflowp{secrets.token_hex(7)}",  # a broker may refuse an empty one
            protocol=aiomqtt.ProtocolVersion.V5,
            clean_start=session is None,
            properties=properties,
            max_inflight_messages=0,  # the outbox keeps the broker's own limit
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        self._paho: Any = cast(Any, self._client)._client
        self._paho.manual_ack_set(True)
        self._paho.disable_logger()
        self._paho.on_connect = self._on_connect
        self._paho.on_socket_register_write = self._flush_soon
        self._paho.on_message = self._on_message
        self._paho.on_publish = self._paho.on_unsubscribe = None
        self._parse_publication = self._paho._handle_publish
        self._paho._handle_publish = self._on_publication_packet
        self._parse_verdict = self._paho._handle_pubackcomp
        self._paho._handle_pubackcomp = self._on_verdict_packet
        self._paho_keep_alive = self._paho.loop_misc
        self._paho.loop_misc = self._keep_alive
        self._paho_ping = self._paho._send_pingreq
        self._paho._send_pingreq = self._ping_to_keep_alive
        self._parse_pong = self._paho._handle_pingresp
        self._paho._handle_pingresp = self._on_pong_packet
        self._pings: deque[Callable[[], None]] = deque()
        self._receive = receive
        self._packets_read = 0
        self._paused = False
        self.is_open = True
        self.resumed_session = False
        self.largest_packet = _LARGEST_PACKET
        self.window = _MAX_IN_FLIGHT
        self.session_expiry = NEVER_EXPIRES
        self.on_verdict: Callable[[int, int], None] = lambda packet_id, code: None

    @contextlib.asynccontextmanager
    async def opened(self, *topics: str) -> AsyncIterator["Connection"]:
        """Connect and subscribe. Every failure is a `ConnectionLost`."""
        try:
            async with self._client:
                self.set_reading(not self._paused)
                for topic in topics:
                    await self._subscribe(topic)
                yield self
        except aiomqtt.MqttError as error:
            raise ConnectionLost(error) from None
        finally:
            self.is_open = False
            self._paho._sock_close()
            if (ended := self._client._disconnected).done() and not ended.cancelled():
                ended.exception()  # seen, so that asyncio does not print it

    async def until_lost(self) -> None:
        """Raises `ConnectionLost`."""
        try:
            async for _ in self._client.messages:  # none comes this way, but the end does
                pass
        except aiomqtt.MqttError as error:
            raise ConnectionLost(error) from None

    async def drained(self) -> None:
        """Return once the broker has dealt with all that was sent, acknowledgements included."""
        self.ping((replied := asyncio.Event()).set)
        while self._paho.socket() and not replied.is_set():
            await asyncio.sleep(0.01)

    def ping(self, then: Callable[[], None]) -> None:
        """`then` is called once the broker has read all that was sent before. A PUBACK gets no reply."""
        self._pings.append(then)
        self._paho._send_simple_command(MessageType.PINGREQ)

    @property
    def is_writing(self) -> bool:
        """Whether the socket has yet to take something."""
        return self._paho.want_write()

    def publish(
        self,
        topic: str,
        payload: bytes,
        qos: int,
        correlation: bytes | None = None,
        confirm: str | None = None,
    ) -> int:
        """Returns the packet's id. It is for `Outbox` to keep to the broker's limits."""
        properties = None
        if correlation is not None or confirm is not None:
            properties = Properties(PacketTypes.PUBLISH)
            if correlation is not None:
                properties.CorrelationData = correlation
            if confirm is not None:
                properties.UserProperty = [(_CONFIRM, confirm)]
        return self._paho.publish(topic, payload, qos, properties=properties).mid

    def acknowledge(self, packet_id: int) -> None:
        if self.is_open:
            self._paho.ack(packet_id, 1)

    def flush(self) -> None:
        """Write now, and not in the loop's next turn. Not for `receive` or `on_verdict` to call."""
        try:
            if self._paho.socket() and self.is_writing:
                self._paho.loop_write()
        except Exception as error:
            self._fail(error)
            return
        if (stream := self._paho.socket()) and self.is_writing:
            self._loop.add_writer(stream.fileno(), self.flush)

    def _flush_soon(self, *details: Any) -> None:
        """aiomqtt's own way may watch a descriptor that has been closed meanwhile, or is another's."""
        is_connecting = not self._paho.is_connected()  # which aiomqtt does in another thread
        (self._loop.call_soon_threadsafe if is_connecting else self._loop.call_soon)(self.flush)

    def unsubscribe(self, topic: str) -> None:
        self._paho.unsubscribe(topic)

    def set_reading(self, wanted: bool) -> None:
        """While nothing is read, TCP holds the broker back, whatever it makes of the receive maximum."""
        self._paused = not wanted
        if (stream := self._paho.socket()) is None or not self.is_open:
            return
        if wanted:
            self._loop.add_reader(stream.fileno(), self._read)
            self._loop.call_soon(self._read)
        else:
            self._loop.remove_reader(stream.fileno())

    async def _subscribe(self, topic: str) -> None:
        # A retained event would otherwise come again at every connect.
        options = SubscribeOptions(qos=1, noLocal=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        asking = asyncio.create_task(self._client.subscribe(topic, options=options))
        either: list[asyncio.Future[Any]] = [asking, self._client._disconnected]
        try:  # aiomqtt would wait out its timeout on a connection that has ended
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if not asking.done():
            raise aiomqtt.MqttError("the connection ended before the subscription was granted")
        granted: Any = asking.result()[0]
        if granted.value != 1:
            raise aiomqtt.MqttCodeError(granted, f"no subscription to {topic} at QoS 1")

    def _read(self) -> None:
        """Take all that has arrived, not one packet, so that one fsync can cover it."""
        deadline = time.monotonic() + _READING_SECONDS
        try:
            while time.monotonic() < deadline:
                before = self._packets_read
                if self._paused or self._paho.loop_read() or self._packets_read == before:
                    break
        except Exception as error:
            self._fail(error)
        decrypted = getattr(self._paho.socket(), "pending", None)
        if decrypted and decrypted() and not self._paused:  # bytes that TLS holds wake no selector
            self._loop.call_soon(self._read)

    def _fail(self, error: Exception) -> None:
        if not self._client._disconnected.done():
            self._client._disconnected.set_exception(error)
        self.set_reading(False)

    def _keep_alive(self) -> Any:
        """While paused, the reply to a ping is not read. paho would hang up for that, and not ping again."""
        if self._paused:
            self._paho._ping_t = 0
        return self._paho_keep_alive()

    def _ping_to_keep_alive(self) -> Any:
        self._pings.append(lambda: None)
        return self._paho_ping()

    def _on_pong_packet(self) -> Any:
        self._packets_read += 1
        if self._pings:
            self._pings.popleft()()
        return self._parse_pong()

    def _on_connect(self, paho: Any, user: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.resumed_session = flags.session_present
        self.window = min(getattr(properties, "ReceiveMaximum", _MAX_IN_FLIGHT), _MAX_IN_FLIGHT)
        self.largest_packet = getattr(properties, "MaximumPacketSize", _LARGEST_PACKET)
        self.session_expiry = getattr(properties, "SessionExpiryInterval", NEVER_EXPIRES)
        self._client._on_connect(paho, user, flags, reason, properties)

    def _on_publication_packet(self) -> Any:
        """paho hangs up on properties that brokers pass (a byte order mark), and would get them for ever."""
        before = self._packets_read
        try:
            return self._parse_publication()
        except (MQTTException, ValueError, LookupError) as error:
            if self._packets_read != before:
                raise
            packet, flags = self._paho._in_packet["packet"], self._paho._in_packet["command"]
            end = 2 + int.from_bytes(packet[:2])
            topic, packet_id = packet[2:end].decode(errors="replace"), int.from_bytes(packet[end : end + 2])
            problem = f"the message's MQTT properties cannot be read: {error}"
            self._receive(
                self, Incoming(topic, b"", flags >> 1 & 3, packet_id, flags & 8 > 0, problem=problem)
            )
            return 0

    def _on_message(self, paho: Any, user: Any, message: Any) -> None:
        self._packets_read += 1
        properties = message.properties
        incoming = Incoming(
            message.topic,
            bytes(message.payload),
            message.qos,
            message.mid,
            message.dup and self.resumed_session,
            getattr(properties, "ResponseTopic", None),
            getattr(properties, "CorrelationData", None),
            dict(getattr(properties, "UserProperty", ())).get(_CONFIRM),
        )
        self._receive(self, incoming)

    def _on_verdict_packet(self, command: str) -> Any:
        """paho hangs up on a code that the standard does not list here, such as Mosquitto's `too large`."""
        packet = self._paho._in_packet["packet"]
        packet_id, code = int.from_bytes(packet[:2]), packet[2] if len(packet) > 2 else 0
        del packet[2:]
        self._paho._in_packet["remaining_length"] = 2
        result = self._parse_verdict(command)
        self._packets_read += 1
        self.on_verdict(packet_id, code)
        return result
