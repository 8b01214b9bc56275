"""The way in over Kafka: events in, and answers, rejections and alerts out."""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator

import msgspec
from prometheus_client.core import Metric

from sapflow.events.readings import Alert
from sapflow.reads.reader import Reader
from sapflow_protocols.live import limits
from sapflow_protocols.live.admission import HEAVIEST_CLASS
from sapflow_protocols.live.intake import GROUP_BYTES, Intake
from sapflow_protocols.live.kafka.admin import Admin, Topic
from sapflow_protocols.live.kafka.bundles import Bundle, Letter, bundles_of
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.link import WAITING, Link
from sapflow_protocols.live.kafka.outbox import Outbox
from sapflow_protocols.live.kafka.partitions import Changed, Partitions
from sapflow_protocols.live.kafka.positions import producer_of, start_in
from sapflow_protocols.live.metrics import counter, gauge
from sapflow_protocols.live.ways import Reply, Submission

log = logging.getLogger("sapflow.live")

SOURCE = "kafka"
_AHEAD_BYTES = 2 * GROUP_BYTES  # so that a request over HTTP never waits long behind a backlog
_SINGLY_AFTER_A_DEATH = 5000  # records, so that the one at fault is named, and can be set aside, alone
_SCHEMA_SECONDS = 1.0
_MODEL_SECONDS = 5.0  # for each run, so that a slow hook cannot hold a live stream back for good
_GOODBYE_SECONDS = 3.0


class Consumer:
    """A record's offset is journalled with its events, so each is applied exactly once."""

    def __init__(self, kafka: Kafka, intake: Intake) -> None:
        self._kafka, self._intake, self._name = kafka, intake, kafka.topic("events")
        self._link, self._admin = Link(kafka, f"read {self._name}"), Admin(kafka)
        self._most = limits.MAX_PROBABILITIES // (HEAVIEST_CLASS * intake.options.max_classes)
        self._singly = _SINGLY_AFTER_A_DEATH * intake.store.in_flight.has_died
        self._partitions: Partitions | None = None
        self._reached: dict[int, int] = {}  # the next offsets to answer
        self._ahead = self._records = 0
        self._waited_for: dict[str, object] = {}  # runs, by task
        self._room = asyncio.Event()
        intake.on_room.append(self._room.set)
        intake.on_alerts.append(self._publish_alerts)

    async def open(self) -> None:
        self._outbox = Outbox(self._kafka)

    async def run(self) -> None:
        while not self._intake.is_stopping:
            async with self._link.attempt():
                await self._until(lambda: not self._ahead and self._outbox.is_empty)
                with contextlib.suppress(Changed):
                    await self._consume()
        await asyncio.Future()

    async def close(self) -> None:
        await asyncio.to_thread(self._outbox.close, _GOODBYE_SECONDS)

    def problem(self) -> str | None:
        return None if self._link.is_up and self._outbox.link.is_up else WAITING

    def metrics(self) -> Iterator[Metric]:
        ends = self._partitions.topic.ends if self._partitions else []
        lag = sum(max(0, end - self._reached[partition]) for partition, end in enumerate(ends))
        yield gauge("kafka_reading", "1 while the topic of events is read and answered.", not self.problem())
        yield gauge("kafka_lag", "Offsets that are yet to be applied.", lag if ends else None)
        yield counter("kafka_records", "Records whose events were taken.", self._records)
        yield counter("kafka_replies_dropped", "Replies that Kafka would not take.", self._outbox.dropped)

    async def _consume(self) -> None:
        topic, applied, starts = await self._find_place()
        self._reached = dict(enumerate(starts))
        partitions = self._partitions = await self._link.call(
            Partitions, self._kafka, self._admin, topic, starts
        )
        self._link.note_success()
        log.info("reading %s at %s; partitions: %d", self._name, self._kafka.address, len(starts))
        intake, schema_read = self._intake, -_SCHEMA_SECONDS
        try:
            while not intake.is_stopping:
                await self._until(
                    lambda: self._ahead < _AHEAD_BYTES and not (intake.is_full or self._outbox.is_full)
                )
                if len(starts) > 1 and time.monotonic() - schema_read >= _SCHEMA_SECONDS:
                    partitions.merge.use_schema(await intake.read(lambda engine: Reader(engine).schema()))
                    schema_read = time.monotonic()
                for bundle in await self._link.call(self._take, partitions, applied):
                    self._submit(bundle)
                if any(partitions.merge.sizes):
                    await self._wait_for_models()
        finally:
            self._partitions = None
            self._link.afterwards(partitions.close)

    async def _wait_for_models(self) -> None:
        """A backlog comes faster than life, and would be scored by a model that is long out of date."""
        for retrainer in self._intake.retrainers:
            if (run := retrainer.overtaken_run) and run is not self._waited_for.get(retrainer.task):
                self._waited_for[retrainer.task], deadline = run, time.monotonic() + _MODEL_SECONDS
                while retrainer.overtaken_run is run and time.monotonic() < deadline:
                    await asyncio.sleep(0.005)

    async def _find_place(self) -> tuple[Topic, list[int], list[int]]:
        """The topic, and by partition the next offset to apply, and the next to answer."""
        admin, call, read = self._admin, self._link.call, self._intake.read
        is_known = await read(lambda engine: engine.last_offset(producer_of(self._name, "id"))) is not None
        for name in ["answers", "rejected", "alerts", *["events"] * (not is_known)]:
            await call(admin.create, self._kafka.topic(name))
        earliest = await call(admin.starts, await call(admin.topic, self._name))
        if len((topic := await call(admin.topic, self._name)).ends) != len(
            earliest
        ):  # the ends are the later
            raise Changed
        start = await read(lambda engine: start_in(topic, earliest, engine.last_offset, self._kafka.accepted))
        answered = await call(admin.committed, topic) | self._reached
        starts = [
            max(first, min(answered.get(p, at), at))
            for p, (first, at) in enumerate(zip(earliest, start.offsets, strict=True))
        ]
        await call(admin.commit, self._name, dict(enumerate(starts)))  # or the first replies could be lost
        if start.changes:
            self._intake.submit(
                Submission(b"", SOURCE, time.perf_counter(), lambda _: None, offsets=start.changes)
            )
        return topic, start.offsets, starts

    def _take(self, partitions: Partitions, applied: list[int]) -> list[Bundle]:
        records = partitions.take(GROUP_BYTES)
        most, self._singly = 1 if self._singly else self._most, max(0, self._singly - len(records))
        return bundles_of(records, applied, most)

    def _submit(self, bundle: Bundle) -> None:
        """Once the service is stopping, records stay with Kafka."""
        if not self._intake.is_stopping:
            size = 1 + sum(record.size for record in bundle.records)
            reached = {producer_of(self._name, partition): last for partition, last in bundle.reached.items()}
            self._ahead += size
            self._intake.submit(
                Submission(
                    bundle.message,
                    SOURCE,
                    time.perf_counter(),
                    functools.partial(self._reply, bundle, size),
                    offsets={} if bundle.is_repeat else reached,
                    is_repeat=bundle.is_repeat,
                )
            )

    def _reply(self, bundle: Bundle, size: int, reply: Reply) -> None:
        offsets = {partition: last + 1 for partition, last in bundle.reached.items()}
        self._outbox.post(list(bundle.letters(reply)), offsets)
        self._reached |= offsets
        self._ahead, self._records = self._ahead - size, self._records + len(bundle.records)

    def _publish_alerts(self, alerts: list[Alert]) -> None:
        self._outbox.post([Letter("alerts", msgspec.json.encode(alert)) for alert in alerts], {})

    async def _until(self, has_room: Callable[[], bool]) -> None:
        while not has_room():
            self._room.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._room.wait(), 0.05)  # the outbox does not tell
