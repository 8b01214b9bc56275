"""Two services and a broker, struck at random while events come over HTTP and through Kafka."""

import contextlib
import http.client
import itertools
import json
import os
import random
import signal
import threading
import time
from collections import Counter
from pathlib import Path

from sapflow.runtime.driver import Driver
from sapflow_protocols.drivers import retrain_elsewhere
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.applying import decode_message
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.playback import Audience, play
from sapflow_protocols.journal.records import Change, Messages, Replicated, Scores
from sapflow_protocols.journal.recovery import recover, restored
from sapflow_protocols.live.kafka.journal_format import Part
from tests.engine.payments import SCHEMA
from tests.protocols.journal.streams import as_dicts, assert_same, facts_of
from tests.protocols.live.parts import Served, json_lines, wait_until

BLOWS = "kill the leader", "kill the standby", "kill the broker", "freeze the leader"
_PATIENCE = 120


def connection_to(service, patience):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port, patience))


def health(service):
    with contextlib.suppress(OSError, http.client.HTTPException), connection_to(service, 1) as connection:
        connection.request("GET", "/healthz")
        return json.loads(connection.getresponse().read())
    return {}


def is_ready_as(role, service):
    return health(service).items() >= {"status": "ready", "role": role}.items()


class Rounds:
    """No event has a mark, and none that is in doubt is sent again. So the journal shows any double."""

    def __init__(self, kafka, topics, folder, seed, *flags):
        self.takeovers = {blow: [] for blow in BLOWS}
        self.outcomes, self.answers, self.produced = {}, {}, []
        self._kafka, self._topics, self._folder, self._seed = kafka, topics, folder, seed
        self._flags = *topics.flags, "--trees", 2, "--snapshot-every", 1500, *flags
        self._random, self._numbers, self._ended = random.Random(seed), itertools.count(), threading.Event()
        self._services, self._parts, self._threads, self._last_taken = [], [], [], {}
        self._is_over = False

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._ended.set()
        self._is_over = True
        for service in self._services:
            service.kill()
        for thread in self._threads:
            thread.join()

    def start(self):
        self._topics.create(2)
        self._add_service().post([{"op": "schema", **SCHEMA}])
        self._add_service()
        self._start_thread(self._tail)
        self._start_thread(self._produce)
        for name in "ab":
            self._start_thread(self._post, name)

    def strike(self, blow):
        leader, standby = wait_until(self._roles, _PATIENCE)
        time.sleep(self._random.uniform(0.1, 1))
        struck = time.monotonic()
        if blow == "kill the broker":
            self._kafka.kill()
            self._kafka.start()
            self._await_write(blow, struck, time.monotonic(), self._services)
        elif blow == "freeze the leader":
            leader.process.send_signal(signal.SIGSTOP)
            os.waitpid(leader.process.pid, os.WUNTRACED)
            frozen = time.monotonic()
            self._await_write(blow, struck, struck, [standby])
            leader.process.send_signal(signal.SIGCONT)
            wait_until(lambda: is_ready_as("standby", leader), _PATIENCE)
            assert self._last_taken.get(leader, 0) < frozen
        elif blow == "kill the leader":
            self._services.remove(leader)
            leader.kill()
            for path in leader.state.iterdir():
                path.unlink()
            self._await_write(blow, struck, struck, [standby])
            self._add_service()
        else:
            standby.kill()
            self._await_write(blow, struck, struck, [leader])
            standby.start()

    def check(self):
        """Returns the counts of the requests' outcomes."""
        leader, standby = wait_until(self._roles, _PATIENCE)
        self._ended.set()
        for thread in self._threads[1:]:
            thread.join()
        assert self._topics.producer.flush(_PATIENCE) == 0
        ends = {partition: self._topics.bounds("events", partition)[1] for partition in (0, 1)}
        wait_until(lambda: self._topics.committed() == ends, _PATIENCE)
        wait_until(lambda: not leader.metrics()["sapflow_retraining_running",], _PATIENCE)
        last = leader.metrics()["sapflow_journal_entry",]
        wait_until(lambda: standby.metrics()["sapflow_journal_entry",] == last, _PATIENCE)
        wait_until(lambda: any(part.mark.number == last for part in self._parts), _PATIENCE)
        standby.stop()
        leader.kill()
        engine, journalled, answers = self._replay()
        for service in (leader, standby):
            survivor = recover(StateDirectory(service.state)).engine
            assert facts_of(survivor) == facts_of(engine)
            assert_same(survivor.summary(), engine.summary())
            assert_same(
                as_dicts(survivor.apply(self._questions())), as_dicts(engine.apply(self._questions()))
            )
        assert max(journalled.values()) == 1
        allowed = {"taken": {1}, "refused": {0}, "in doubt": {0, 1}}
        assert all(journalled[name] in allowed[outcome] for name, outcome in self.outcomes.items())
        assert all(journalled[name] == 1 for name in self.produced)
        sent = self._topics.values("answers")
        assert {answer["vertex"] for answer in sent} == set(self.produced)
        for answer in [*self.answers.values(), *sent]:
            assert_same(answer["probabilities"], answers[answer["vertex"]])
        return Counter(self.outcomes.values()) + Counter({"through Kafka": len(self.produced)})

    def _questions(self):
        return [{"op": "predict", "vertex": name, "record": False} for name in self.produced[-200:]]

    def _replay(self):
        """From the origin, through every entry that the topic ever held."""
        wholes, data = [], {}
        for part in self._parts:
            data[part.kind] = (data[part.kind] if part.index else b"") + part.data
            if part.is_last and part.kind in ("origin", "entry"):
                wholes.append((part.mark, data[part.kind]))
        assert [mark.number for mark, _ in wholes] == list(range(len(wholes)))
        retrain_elsewhere(engine := restored(Path(), codec.unpack(wholes[0][1]))[0])
        entries = [
            Replicated(*codec.unpack(body, tuple[Change, Scores | None]), mark) for mark, body in wholes[1:]
        ]
        given = []
        play(
            engine,
            [(e, (0, 0)) for e in entries],
            codec.VERSION,
            None,
            Audience(given.extend, lambda *_: None),
        )
        messages = [m for entry in entries if type(entry.change) is Messages for m in entry.change.messages]
        events = [event for message in messages for event in decode_message(message).items]
        assert Driver(engine).events == len(events)
        journalled = Counter(f"row:{event.values['id']}" for event in events if hasattr(event, "values"))
        return engine, journalled, {answer.vertex: answer.to_dict()["probabilities"] for answer in given}

    def _add_service(self):
        self._services.append(service := Served(self._folder, *self._flags, state=f"s{next(self._numbers)}"))
        service.port = 0
        return service.start()

    def _roles(self):
        for pair in itertools.permutations(self._services):
            if all(map(is_ready_as, ("leader", "standby"), pair)):
                return pair
        return None

    def _await_write(self, blow, struck, since, services):
        wait_until(lambda: any(self._last_taken.get(each, 0) > since for each in services), _PATIENCE)
        self.takeovers[blow].append(time.monotonic() - struck)

    def _start_thread(self, work, *arguments):
        self._threads.append(thread := threading.Thread(target=work, args=arguments, daemon=True))
        thread.start()

    def _batches(self, source):
        """The names of a few rows, and their events: each row, and then its label."""
        rng, numbers = random.Random(f"{self._seed}{source}"), itertools.count()
        while not self._ended.wait(0.04):
            names, events = [], []
            for number in itertools.islice(numbers, rng.randint(1, 5)):
                card, shop = rng.randrange(300), rng.randrange(40)
                values = {"id": f"{source}{number}", "card": card, "shop": shop, "amount": rng.random()}
                names.append(f"row:{values['id']}")
                events.append({"op": "row", "values": values | {"time": time.time()}})
                events.append({"op": "update", "vertex": names[-1], "label": "ok" if card % 9 else "fraud"})
            yield names, events

    def _produce(self):
        for number, (names, events) in enumerate(self._batches("k")):
            for event in events:
                self._topics.producer.produce(self._topics.events, json.dumps(event), partition=number % 2)
            self._topics.producer.poll(0)
            self.produced += names

    def _post(self, source):
        """It goes to the other service when one fails it. `_last_taken` has when the request was sent."""
        turn = 0
        for names, events in self._batches(source):
            services, sent, outcome = self._services.copy(), time.monotonic(), "refused"
            service, patience = services[turn % len(services)], 1 if source == "a" else 30
            with (
                contextlib.suppress(OSError, http.client.HTTPException),
                connection_to(service, patience) as connection,
            ):
                connection.connect()
                outcome = "in doubt"
                connection.request("POST", "/events", json_lines(events))
                body, status = (response := connection.getresponse()).read(), response.status
                outcome = {200: "taken", 503: "refused", 504: "in doubt"}.get(status, status)
            if outcome == "taken":
                self.answers |= dict(zip(names, json.loads(body)["answers"], strict=True))
                self._last_taken[service] = max(sent, self._last_taken.get(service, 0))
            self.outcomes |= dict.fromkeys(names, outcome)
            turn += outcome != "taken"

    def _tail(self):
        with contextlib.closing(self._topics.new_consumer("journal", 0)) as consumer:
            while not self._is_over:
                if (record := consumer.poll(0.1)) is not None and not record.error():
                    self._parts.append(codec.unpack(record.value(), Part))
