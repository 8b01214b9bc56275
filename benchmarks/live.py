"""The live service beside offline replay and a bare echo. Needs `mosquitto`, and Linux for memory."""

import asyncio
import contextlib
import http.client
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.common import print_table, random_graph, seconds
from sapflow import Engine
from sapflow_protocols.formats.events import encode_answers
from sapflow_protocols.live.mqtt.broker import Broker
from sapflow_protocols.live.mqtt.connection import Connection, Incoming
from sapflow_protocols.live.mqtt.outbox import Letter, Outbox
from sapflow_protocols.replay import replay
from tests.protocols.live.parts import SAPFLOW, Client, Mosquitto, Served

BATCH = 100
VERTICES = 10_000
QUESTION = {"op": "predict", "vertex": 1, "fresh": True}
encode = msgspec.json.Encoder().encode_lines


class Sizes(NamedTuple):
    rate_events: int = 120_000
    rounds: int = 5
    round_trips: int = 1000
    memory_events: int = 3_000_000
    restart_vertices: int = 1_000_000


def facts(vertices: int, links: int) -> list[dict]:
    """A random graph, with a twentieth of it labelled."""
    graph = random_graph(vertices, links)
    events = [{"op": "link", "edge": edge} for edge in graph.edges.tolist()]
    labelled = np.random.default_rng(1).permutation(vertices)[: vertices // 20].tolist()
    return events + [{"op": "update", "vertex": v, "label": v % 2} for v in labelled]


def trials(count: int) -> list[dict]:
    """A vertex's label is forgotten, it is asked about, and its label comes."""
    vertices = np.random.default_rng(2).integers(0, VERTICES, count // 3 + 1).tolist()
    steps = (
        (
            {"op": "delete", "vertex": v},
            {"op": "predict", "vertex": v},
            {"op": "update", "vertex": v, "label": v % 2},
        )
        for v in vertices
    )
    return list(itertools.islice(itertools.chain.from_iterable(steps), count))


def churn(count: int) -> list[dict]:
    """Every kind of event. Run again and again, it leaves the graph the same size."""
    rng, events = np.random.default_rng(3), []
    while len(events) < count:
        a, b = rng.integers(0, VERTICES, 2).tolist()
        kind = rng.integers(1000)
        if kind == 0:
            guest = f"guest {a}"
            events += [
                {"op": "link", "edge": [guest, b]},
                {"op": "describe", "vertex": guest, "features": {"x": a}},
            ]
            events += [{"op": "predict", "vertex": guest}, {"op": "erase", "vertex": guest}]
        elif kind < 10:
            events += [{"op": "link", "edge": [a, b], "weight": 0.3}, {"op": "unlink", "edge": [a, b]}]
        elif kind < 800:
            events += [{"op": "delete", "vertex": a}, {"op": "predict", "vertex": a}]
            events += [{"op": "update", "vertex": a, "label": a % 2}]
        else:
            pair = [a, (a + b % 4 + 1) % VERTICES]
            events += [{"op": "delete", "edge": pair}, {"op": "predict", "edge": pair}]
            events += [{"op": "update", "edge": pair, "label": 1 if (a + b % 2) % 5 else -1}]
    return events[:count]


def batched(events: list[dict], size: int = BATCH) -> list[bytes]:
    return [encode(events[start : start + size]) for start in range(0, len(events), size)]


@contextlib.contextmanager
def serving(folder: Path, state: str, *flags: object) -> Iterator[Served]:
    service = Served(folder, *flags, state=state)
    try:
        yield service
    finally:
        service.kill()


def post_all(service: Served, payloads: list[bytes]) -> None:
    """One connection, and one request at a time, so that order holds."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port)) as connection:
        for payload in payloads:
            connection.request("POST", "/events", payload)
            response = connection.getresponse()
            if not response.read().endswith(b'"rejected":[]}\n'):
                raise SystemExit(f"The service did not take a batch: status {response.status}")


def send_all(client: Client, payloads: list[bytes]) -> None:
    """Every batch holds a question, so each is answered by one message."""
    for payload in payloads:
        client.paho.publish("sapflow/events", payload, 1)
    for _ in payloads:
        client.receive()


def medians(rounds: int, works: list[Callable[[], object]]) -> list[float]:
    """The contenders take turns, so that a change in the machine's speed meets them all."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def rates(folder: Path, service: Served, broker: Mosquitto, sizes: Sizes) -> Iterator[list[str]]:
    graph, events, log = facts(VERTICES, 3 * VERTICES), trials(sizes.rate_events), folder / "log"
    payloads, warm_up = batched(events), graph + events[:1000]
    log.write_bytes(encode(events))
    engine = Engine()
    engine.apply(warm_up)
    post_all(service, batched(warm_up, 10_000))

    def over_mqtt() -> None:
        with contextlib.closing(Client(broker, "sapflow/answers")) as client:
            send_all(client, payloads)

    def by_publish() -> None:
        command = [*SAPFLOW, "publish", log, "--mqtt", broker.url, "--producer", str(time.time_ns())]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    works = [
        lambda: replay(engine, [log], encode_answers, print),
        over_mqtt,
        lambda: post_all(service, payloads),
    ]
    offline, *live = medians(sizes.rounds, [*works, by_publish])
    yield ["offline replay", f"{len(events) / offline:,.0f}", "1"]
    for name, taken in zip(("MQTT", "HTTP", "`sapflow publish`, with its start-up"), live, strict=True):
        yield [name, f"{len(events) / taken:,.0f}", f"{offline / taken:.2f}"]


async def echo(url: str) -> None:
    """The service's own MQTT client, with no journal and no engine."""

    def answer(connection: Connection, message: Incoming) -> None:
        outbox.post(Letter("echo/answers", [message.payload]))
        outbox.then(lambda: connection.acknowledge(message.packet_id))

    outbox = Outbox(print)
    async with Connection(Broker.at(url), None, answer).opened("echo/events") as connection:
        outbox.attach(connection)
        print(flush=True)
        await connection.until_lost()


def round_trips(broker: Mosquitto, sizes: Sizes) -> list[str]:
    command = [sys.executable, "-m", "benchmarks.live", "--echo", broker.url]
    client, payload = Client(broker, "sapflow/answers", "echo/answers"), json.dumps(QUESTION)

    def ask(prefix: str) -> None:
        client.paho.publish(f"{prefix}/events", payload, 1)
        client.receive()

    with contextlib.closing(client), subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
        try:
            peer.stdout.readline()
            live, bare = medians(sizes.round_trips, [lambda: ask("sapflow"), lambda: ask("echo")])
        finally:
            peer.kill()
    return [f"{1000 * live:.2f} ms", f"{1000 * bare:.2f} ms", f"{live / bare:.2f}"]


def resident_megabytes(service: Served) -> float:
    lines = service.request("GET", "/metrics")[1].decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("process_resident_memory")) / 1e6


def memory(folder: Path, sizes: Sizes) -> Iterator[list[str]]:
    lap = min(200_000, sizes.memory_events // 5)
    payloads = batched(churn(lap), 2000)
    with serving(folder, "memory") as service:
        post_all(service.start(), batched(facts(VERTICES, 3 * VERTICES), 10_000))
        for part in range(1, 6):
            post_all(service, payloads * (sizes.memory_events // 5 // lap))
            resident, disk = resident_megabytes(service), 0
            for file in service.state.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    disk += file.stat().st_size
            yield [f"{part * sizes.memory_events // 5:,}", f"{resident:.0f}", f"{disk / 1e6:.0f}"]


def restart(folder: Path, sizes: Sizes) -> Iterator[list[str]]:
    payloads = batched(facts(sizes.restart_vertices, 3 * sizes.restart_vertices), 10_000)
    with serving(folder, "restart") as service:
        ready = [seconds(lambda: post_all(service.start(), payloads))]
        answered = [ready[0] + seconds(lambda: service.post([QUESTION]))]
        service.stop()
        ready.append(seconds(service.start))
        answered.append(ready[1] + seconds(lambda: service.post([QUESTION])))
    for name, (load, again) in {"ready": ready, "first answer": answered}.items():
        yield [name, f"{load:.1f} s", f"{again:.1f} s", f"{again / load:.2f}"]


def main(sizes: Sizes) -> None:
    print(
        f"The default engine on a random graph of {VERTICES:,} vertices, with the service, Mosquitto and "
        f"the client on one machine. The stream is {sizes.rate_events:,} events (forget a label, ask, reveal "
        f"it) in batches of {BATCH}, each synced to disk; the HTTP client waits for each reply. Replay runs "
        f"in a warm process, and encodes its answers too. Rates are medians of {sizes.rounds} turns.\n"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        broker = Mosquitto(folder)
        try:
            with serving(folder, "rates", "--mqtt", broker.url) as service:
                rows = list(rates(folder, service.start(), broker, sizes))
                print_table(["way in", "events a second", "share of replay"], rows)
                print(f"A lone question and a bare echo at QoS 1, median of {sizes.round_trips:,} each:\n")
                print_table(["question", "echo", "ratio"], [round_trips(broker, sizes)])
        finally:
            broker.kill()
        print("Memory and disk under every kind of event, a fifth of them about signs, with retraining on:\n")
        header, *rows = zip(["events", "resident, MB", "state, MB"], *memory(folder, sizes), strict=True)
        print_table(header, rows)
        print(
            f"From the start of the process, at {sizes.restart_vertices:,} vertices and three times the "
            "links: to load the events over HTTP in batches of 10,000, and to restart after a clean stop:\n"
        )
        print_table(["until", "load", "restart", "ratio"], restart(folder, sizes))


if __name__ == "__main__":
    if "--echo" in sys.argv:
        asyncio.run(echo(sys.argv[-1]))
    else:
        main(Sizes(20_000, 1, 200, 100_000, 20_000) if "--quick" in sys.argv else Sizes())
