"""One service's part in `--replicate`, for the life of one engine: it stands by, and then it may lead."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from math import inf
from pathlib import Path
from typing import Any

from prometheus_client.core import Metric

from sapflow import Engine
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.records import Mark
from sapflow_protocols.journal.recovery import restored, stored_form, with_options
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.kafka.admin import Admin, Topic
from sapflow_protocols.live.kafka.clients import Kafka
from sapflow_protocols.live.kafka.election import Election
from sapflow_protocols.live.kafka.journal_format import NEEDED_SETTINGS, SETTINGS, following
from sapflow_protocols.live.kafka.journal_reader import JournalReader, Whole, entry_after, latest_snapshot
from sapflow_protocols.live.kafka.journal_writer import JournalWriter
from sapflow_protocols.live.kafka.link import WAITING, Link
from sapflow_protocols.live.kafka.positions import accept
from sapflow_protocols.live.metrics import gauge
from sapflow_protocols.live.status import Role
from sapflow_protocols.live.ways import Outdated, StartOver, Submission

log = logging.getLogger("sapflow.live")

SNAPSHOT_SECONDS = 3600.0  # at most, between two that are published
_CLOSE_BEHIND, _FAR_BEHIND = 3.0, 10.0  # seconds
_LOOK_SECONDS = 1.0
_GOODBYE_SECONDS = 2.0


class Replica:
    """`name` is the address at which the others can find this service."""

    def __init__(self, kafka: Kafka, store: Store, thread: EngineThread, name: str) -> None:
        self._kafka, self._store, self._thread, self._name = kafka, store, thread, name
        self._topic = kafka.topic("journal")
        self._link, self._admin = Link(kafka, f"follow {self._topic}"), Admin(kafka)
        self._election: Election | None = None
        self._writer: JournalWriter | None = None
        self._level_at = -inf  # when the topic last ended at a place that the state has reached
        self._looked = 0.0
        self._written = 0  # the offset after this service's claim or origin
        self._leads = False
        self._leader: str | None = None  # the last that has written

    def role(self) -> Role:
        if self._leads and not self._loss():
            return {"role": "leader", "leader": self._name}
        return {"role": "standby", "leader": None if self._leader == self._name else self._leader}

    def problem(self) -> str | None:
        if self._leads:
            return "recovering" if self._loss() else None
        if not self._link.is_up:
            return WAITING
        if self._behind() > _FAR_BEHIND or self._election is None:
            return "catching up"
        return (
            "taking over" if self._election.is_elected else None if self._election.is_decided else "joining"
        )

    def metrics(self) -> Iterator[Metric]:
        mark, behind = self._store.mark, 0.0 if self._leads else self._behind()
        yield gauge("leader", "1 on the leader, and 0 on a standby.", self.role()["role"] == "leader")
        yield gauge(
            "journal_entry", "The state's last entry of the replicated journal.", mark and mark.number
        )
        yield gauge(
            "standby_behind_seconds", "How old a standby's state may be.", behind if behind < inf else None
        )

    async def install(self, first_engine: Callable[[], Engine]) -> None:
        """Make the journal's latest snapshot the state. If there is none, whoever is elected makes it."""
        has_founded, snapshot = False, None
        while snapshot is None:
            async with self._link.attempt():
                topic = await self._link.call(self._ready_topic)
                snapshot = await self._link.call(
                    latest_snapshot, self._kafka, self._admin, topic, self._written
                )
                self._link.note_success()
                if snapshot is None:
                    has_founded |= await self._found(topic, first_engine)
        if not has_founded:
            self._check_may_replace(snapshot.mark)
        await self._thread.run(lambda: self._begin_with(snapshot))
        log.info("took the snapshot at entry %d of %s", snapshot.mark.number, self._topic)

    async def stand_by(self, intake: Intake, options: dict[str, Any]) -> None:
        """Follow the journal, and return as its leader. It then brings in the `options`."""
        while True:
            async with self._link.attempt():
                await self._follow(intake)
                break
        assert self._writer
        changed = await intake.read(lambda engine: self._with_options(engine, options))
        if changed is not None:
            await self._publish_origin(changed, following(self._mark, b""))
            raise Outdated("this service's options are now the journal's")
        await self._thread.run(self._take_over)

    async def lead(self, intake: Intake) -> None:
        """Raises `StartOver` once the lead is lost."""
        self._leads, asked = True, time.monotonic()
        log.info("leading, from entry %d of %s", self._mark.number, self._topic)
        while not (loss := self._loss()):
            await asyncio.sleep(0.05)
            if time.monotonic() - asked > SNAPSHOT_SECONDS and not intake.is_stopping:
                asked = time.monotonic()
                intake.snapshots.ask()  # after an empty entry, so that even an idle journal is trimmed
                intake.submit(
                    Submission(b"", "kafka", time.perf_counter(), lambda _: None, offsets={self._topic: None})
                )
        assert self._writer
        self._writer.failure = loss
        raise StartOver(loss)

    async def resign(self) -> None:
        self._leads, self._store.replicas = False, None
        if self._writer:
            self._writer.failure = self._writer.failure or "this service has resigned"
        if self._election:
            await asyncio.to_thread(self._election.resign, _GOODBYE_SECONDS)

    @property
    def _mark(self) -> Mark:
        assert self._store.mark
        return self._store.mark

    def _behind(self) -> float:
        return time.monotonic() - self._level_at

    def _loss(self) -> str | None:
        is_deposed = self._election and self._election.is_deposed
        return (self._writer and self._writer.failure) or (
            "Kafka no longer counts this service as the leader" if is_deposed else None
        )

    def _ready_topic(self) -> Topic:
        self._admin.create(self._topic, SETTINGS)
        if len((topic := self._admin.topic(self._topic)).ends) > 1:
            raise InputError(f"{self._topic} must have one partition, and has {len(topic.ends)}")
        self._admin.enforce(self._topic, NEEDED_SETTINGS)
        return topic

    async def _claim_if_elected(self, mark: Mark) -> None:
        self._election = self._election or Election(self._kafka)
        if loss := self._loss():
            raise StartOver(loss)
        if self._election.is_elected:
            self._writer = JournalWriter(self._kafka, self._name)
            self._written = await self._link.call(self._writer.claim, mark)

    async def _found(self, topic: Topic, first_engine: Callable[[], Engine]) -> bool:
        """One step towards it. The topic was found to be empty, and must be so after the claim too."""
        mark = Mark(topic.id, self._store.settings.identity, 0, 0, 0, 0)
        if self._writer:
            await self._publish_origin(await self._thread.run(first_engine), mark)
            return True
        if (own := self._store.mark) and self._election is None:
            loss = f"{self._topic} is empty, and the state has followed a journal to entry {own.number}"
            remedy = "begin a new journal with this state, if no other has got further"
            accept(loss, (topic.id, own.checksum), remedy, self._kafka.accepted)
        await self._claim_if_elected(mark)
        await asyncio.sleep(0.1)
        return False

    async def _publish_origin(self, engine: Engine, mark: Mark) -> None:
        assert self._writer
        snapshot = await self._thread.run(lambda: stored_form(engine, mark))
        self._written = await self._link.call(self._writer.publish, "origin", snapshot, mark)

    def _check_may_replace(self, mark: Mark) -> None:
        directory, own = self._store.directory, self._store.mark
        if directory.holds_state() and (own is None or own.topic_id != mark.topic_id):
            raise InputError(
                f"{directory.path}: holds a state that does not come from {self._topic}, where a journal has "
                "begun. Give a standby an empty directory, or give this state another --topic"
            )
        if own and mark.erased > own.number and directory.record.exists():
            raise InputError(
                f"{directory.record}: has missed erasures, which {self._topic} no longer holds. "
                "Delete that file, and start again"
            )

    def _begin_with(self, snapshot: Whole) -> None:
        self._store.begin(*restored(Path(self._topic), codec.unpack(snapshot.data)))

    def _with_options(self, engine: Engine, options: dict[str, Any]) -> Engine | None:
        """They fitted at the start. If they no longer do, a later leader has brought in its own."""
        with contextlib.suppress(InputError):
            return with_options(self._store.directory.path, engine, options) if options else None
        return None

    def _take_over(self) -> None:
        """The MQTT session is the journal's, so that what is queued in it goes to whoever leads."""
        assert self._writer
        settings = self._store.settings
        if settings.identity != self._mark.identity:
            settings.identity, settings.claim = self._mark.identity, "held"
        self._store.replicas = self._writer
        self._writer.begin_at(self._mark)

    async def _follow(self, intake: Intake) -> None:
        call = self._link.call
        topic, asked = await call(self._ready_topic), time.monotonic()
        (start,) = await call(self._admin.starts, topic)
        if topic.id != self._mark.topic_id or start > self._mark.offset:
            raise Outdated(f"{self._topic} no longer goes on from entry {self._mark.number}")
        if topic.ends[0] < self._mark.offset:
            raise InputError(
                f"{self._topic} ends before this state's entry {self._mark.number}: Kafka has lost entries. "
                "Stop the services, delete the topic, and start first the one whose state has got furthest"
            )
        start = max(start, self._mark.offset - 1)  # its own last entry says who leads, if nothing follows
        reader = await call(JournalReader, self._kafka, start, ("entry",))
        self._link.note_success()
        try:
            while not (self._writer and reader.position >= self._written):
                if reader.position >= topic.ends[0]:
                    self._level_at = asked
                if time.monotonic() - self._looked > _LOOK_SECONDS:
                    self._looked, latest = time.monotonic(), await call(self._admin.topic, self._topic)
                    if latest.id != topic.id:
                        raise Outdated(f"{self._topic} was made anew")
                    if self._level_at == asked:
                        topic, asked = latest, self._looked
                if not self._writer and (self._election or self._behind() < _CLOSE_BEHIND):
                    await self._claim_if_elected(self._mark)
                await self._apply(await call(reader.read), intake)
                self._leader = reader.writer
        finally:
            self._link.afterwards(reader.close)

    async def _apply(self, wholes: list[Whole], intake: Intake) -> None:
        for whole in wholes:
            if whole.kind == "entry" and whole.mark.offset > self._mark.offset:
                await intake.follow(entry_after(self._mark, whole, self._topic))
            elif whole.kind == "origin" and whole.mark.number > self._mark.number:
                raise Outdated("the leader has brought in other options")
