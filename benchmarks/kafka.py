"""The service through Kafka's own broker, and its standby. Needs Java and Maven."""

import contextlib
import json
import secrets
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.common import print_table, seconds
from benchmarks.live import encode
from benchmarks.rounds import QUICK
from benchmarks.tables_data import DAY, Table, sample_table, table_named
from sapflow import Engine
from sapflow_protocols import load, save
from sapflow_protocols.formats.events import encode_answers
from sapflow_protocols.replay import replay
from tests.kafka.broker import Kafka
from tests.protocols.live.kafka.parts import Topics, start_kafka
from tests.protocols.live.kafka.rounds import BLOWS, Rounds, connection_to
from tests.protocols.live.parts import Served, wait_until

BATCH, LONE_ROWS, TURNS, PARTITIONS = 100, 500, 3, 6
KILLS, FREEZES, SEEDS = 30, 3, 3
SETUPS = {
    "`--kafka`": ((), 0),
    "with `--replicate`": (("--replicate",), 0),
    "and a standby": (("--replicate",), 1),
}


class Stream:
    """An engine that has seen a table's first part, and the steps that follow."""

    def __init__(self, table: Table) -> None:
        steps, self.engine = table.stream(), Engine(schema=table.schema)
        self.engine.apply(flat(steps[: table.first_scored]))
        self.table, self.steps = table, steps[table.first_scored :]


def flat(steps: list[list[dict]]) -> list[dict]:
    return [event for step in steps for event in step]


def records_of(steps: list[list[dict]], size: int) -> list[bytes]:
    if size == 1:
        return [encode([event]) for event in flat(steps)]
    return [encode(flat(steps[at : at + size])) for at in range(0, len(steps), size)]


@contextlib.contextmanager
def serving(topics: Topics, engine: Engine, flags: tuple[str, ...], standbys: int = 0) -> Iterator[Served]:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        save(engine, Path(name, "0"))
        services = [Served(Path(name), *topics.flags, *flags, state=str(n)) for n in range(1 + standbys)]
        for service in services:
            stack.callback(service.kill)
            service.start()
        yield services[0]


def new_topics(kafka: Kafka, partitions: int = 1) -> Topics:
    (topics := Topics(kafka, secrets.token_hex(4))).create(partitions)
    return topics


def served_seconds(kafka: Kafka, stream: Stream, rows: int, size: int, setup: str) -> float:
    def send(records: list[bytes], answers: int) -> None:
        topics.send(records)
        wait_until(lambda: topics.bounds("answers")[1] >= answers, pause=0.02)

    topics, records = new_topics(kafka), records_of(stream.steps[rows // 4 : rows + rows // 4], size)
    with serving(topics, stream.engine, *SETUPS[setup]) as service:
        send(records_of(stream.steps[: rows // 4], size), rows // 4)
        wait_until(lambda: not service.metrics()["sapflow_retraining_running",])
        return seconds(lambda: send(records, rows + rows // 4))


def replayed_seconds(stream: Stream, rows: int) -> float:
    with tempfile.TemporaryDirectory() as name:
        save(stream.engine, Path(name, "state"))
        (engine := load(Path(name, "state"))).apply(flat(stream.steps[: rows // 4]))
        (log := Path(name, "log.jsonl")).write_bytes(encode(flat(stream.steps[rows // 4 : rows + rows // 4])))
        return seconds(lambda: replay(engine, [log], encode_answers, print))


def rates(kafka: Kafka, stream: Stream, rows: int, size: int) -> list[str]:
    turns = [
        [
            replayed_seconds(stream, rows),
            *(served_seconds(kafka, stream, rows, size, setup) for setup in SETUPS),
        ]
        for _ in range(1 if QUICK else TURNS)
    ]
    replayed, *served = np.median(turns, axis=0)
    return [f"{rows / replayed:,.0f}", *(f"{replayed / taken:.2f}" for taken in served)]


def latencies(kafka: Kafka, stream: Stream, setup: str) -> list[str]:
    """Each row comes alone, after its labels, and waits for its answer."""

    def over_http(row: bytes) -> None:
        connection.request("POST", "/events", row)
        assert json.loads(connection.getresponse().read())["answers"]

    def through_kafka(row: bytes) -> None:
        producer.produce(topics.events, row)
        while (record := consumer.poll(10)) is not None and record.error():
            pass
        assert record is not None

    topics, steps, found = new_topics(kafka), iter(stream.steps), []
    with serving(topics, stream.engine, *SETUPS[setup]) as service, connection_to(service, 60) as connection:
        producer, consumer = topics.new_producer(linger_ms=0), topics.new_consumer("answers", 0)
        for way in (over_http, through_kafka):
            times = []
            for _ in range(20 if QUICK else 2 * LONE_ROWS):
                *labels, row = next(steps)
                service.post(labels)
                time.sleep(0.002)
                times.append(seconds(lambda: way(encode([row]))))  # noqa: B023
            found += [f"{1000 * value:.1f}" for value in np.quantile(times[len(times) // 2 :], (0.5, 0.99))]
        consumer.close()
    return found


def backlog(kafka: Kafka, stream: Stream) -> list[str]:
    """The average precision of 14 days, whose partitions are filled one after another."""
    start, rows = stream.table.first_scored, stream.table.rows
    count = int(np.searchsorted(rows["time"], rows["time"][start] + 14 * DAY)) - start
    events = flat(stream.steps[:count])
    numbers = [int(e["vertex"][4:]) if e["op"] == "update" else e["values"]["id"] for e in events]
    shares = [
        [e for e, n in zip(events, numbers, strict=True) if n % PARTITIONS == p] for p in range(PARTITIONS)
    ]

    def precision(answers: list[dict]) -> str:
        scores = {
            int(a["vertex"][4:]): {str(k): p for k, p in a["probabilities"].items()}["1"] for a in answers
        }
        assert len(scores) == count
        return f"{average_precision_score(rows['bad'][list(scores)], list(scores.values())):.3f}"

    def replayed(ordered: list[dict]) -> str:
        return precision([a.to_dict() for a in Engine.from_state(stream.engine.state()).apply(ordered)])

    topics = new_topics(kafka, PARTITIONS)
    for partition, share in enumerate(shares):
        topics.send(share, partition)
    with serving(topics, stream.engine, ()):
        served = precision(topics.values("answers", count))
    return [replayed(events), replayed(flat(shares)), served]


def strikes(kafka: Kafka) -> None:
    waits, outcomes = {blow: [] for blow in BLOWS}, []
    for seed in range(1 if QUICK else SEEDS):
        blows = [*BLOWS[:3] * (KILLS // SEEDS // 3 + 1)][seed:][: KILLS // SEEDS] + [BLOWS[3]] * (
            FREEZES // SEEDS
        )
        topics = Topics(kafka, secrets.token_hex(4))
        with (
            tempfile.TemporaryDirectory() as name,
            Rounds(kafka, topics, Path(name), seed, "--replicate") as rounds,
        ):
            rounds.start()
            for blow in BLOWS[1:2] if QUICK else np.random.default_rng(seed).permutation(blows):
                rounds.strike(blow)
            outcomes.append(rounds.check())
        for blow, taken in rounds.takeovers.items():
            waits[blow] += taken
    rows = sum(outcomes[1:], outcomes[0])
    print(
        "\nRows and labels came over HTTP and through Kafka while each blow fell, by `kill -9` or SIGSTOP, "
        "in seeded order. A leader that was killed lost its disk too. "
        f"Over HTTP, {rows['taken']:,} rows were acknowledged, {rows['refused']:,} refused, and "
        f"{rows['in doubt']:,} left in doubt; {rows['through Kafka']:,} came through Kafka. "
        "The run fails if a row is lost or doubled, if a refused one is applied, or if an answer or either "
        "survivor differs from a replay of the journal's topic. "
        "The seconds are from the blow to the next acknowledgement, and include a broker's own start.\n"
    )
    lines = [[blow, len(w), f"{statistics.median(w):.1f}", f"{max(w):.1f}"] for blow, w in waits.items() if w]
    print_table(["blow", "rounds", "median, s", "longest, s"], lines)


def main() -> None:
    names = ["sample"] if QUICK else ["cards", "customs"]
    streams = {name: Stream(sample_table() if QUICK else table_named(name)) for name in names}
    first, runs = (
        streams[names[0]],
        [("cards", 48_000, BATCH), ("cards", 48_000, 1), ("customs", 16_000, BATCH)],
    )
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.callback((kafka := start_kafka(Path(folder), quick_start=QUICK)).kill)
        print(
            "One broker, the services and the client share the two cores. A service starts from a table's "
            "first part and is warmed up, as the replay is. It is timed until the answers to the next rows "
            "are in Kafka, and keeps its record of answers, which a replay does not. "
            f"Its figures are shares of the replay's rate, as medians of {TURNS} turns.\n"
        )
        lines = [
            [name, size if size > 1 else "one event", *rates(kafka, streams[name], rows, size)]
            for name, rows, size in ([("sample", 500, BATCH)] if QUICK else runs)
        ]
        print_table(["table", "rows a record", "replay, rows a second", *SETUPS], lines)
        print(f"\nA lone row of {names[0]}, from sending it to having its answer, in milliseconds:\n")
        header = ["", "HTTP, median", "99th percentile", "Kafka, median", "99th percentile"]
        print_table(header, [[setup, *latencies(kafka, first, setup)] for setup in SETUPS])
        print(
            f"\nThe average precision on a backlog of 14 days of {names[0]}, in {PARTITIONS} partitions that "
            "were filled one after another. In that order, rows are scored with labels from their future "
            "and on a clock that has run ahead, so the middle figure can err either way.\n"
        )
        header = ["replayed in time order", "replayed one partition after another", "served"]
        print_table(header, [backlog(kafka, first)])
        strikes(kafka)


if __name__ == "__main__":
    main()
