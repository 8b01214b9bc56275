from pathlib import Path
from typing import Annotated

import typer

from sapflow_protocols.cli.console import AsJson, Rejections, print_json, printable, progress
from sapflow_protocols.cli.state import KAFKA_HELP, MQTT_HELP, KafkaConfig, Topic, kafka_at, log_to_stderr
from sapflow_protocols.errors import InputError


def command(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="An event log; - is standard input.")],
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help=MQTT_HELP)] = None,
    kafka: Annotated[str | None, typer.Option(metavar="HOST:PORT", help=KAFKA_HELP)] = None,
    kafka_config: KafkaConfig = None,
    topic: Topic = "sapflow",
    producer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The producer's name. Default: a hash of the file.")
    ] = None,
    batch: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="Events in a message.")] = 100,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", min=0, help="Give up after so long with no progress. Default: never."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a log to the live service, numbered, until it confirms every event or Kafka has them all.

    You may run it again after an interruption: no event is applied twice.
    """
    import asyncio
    import dataclasses

    from sapflow.events.values import as_name
    from sapflow_protocols.live.batches import numbered_batches, producer_name
    from sapflow_protocols.live.mqtt.broker import Broker, Topics
    from sapflow_protocols.live.mqtt.producer import Producer
    from sapflow_protocols.replay import check_logs

    if (mqtt is None) == (kafka is None):
        raise InputError("give either --mqtt or --kafka")
    broker, rejections = kafka_at(kafka, topic, kafka_config) or Broker.at(mqtt or ""), Rejections()
    check_logs([log])
    name = producer_name(log) if producer is None else str(as_name(producer, "--producer"))
    if not name.isprintable():
        raise InputError(f"--producer {name}: has a character that is not printable")
    log_to_stderr()
    batches, whose = numbered_batches(log, name, batch), f"events of producer {printable(name)}"
    with progress("Publishing") as show:
        if isinstance(broker, Broker):
            sender = Producer(broker, Topics(topic), name, rejections, lambda done: show(done, None), timeout)
            delivery = asyncio.run(sender.send(batches))
            report = dataclasses.asdict(delivery)
            lines = [
                f"The service confirms all {delivery.events:,} {whose}.",
                f"{delivery.resent:,} were sent again, and {delivery.rejected:,} rejected.",
            ]
            if earlier := min(delivery.already_confirmed, delivery.events):
                lines.append(
                    f"It had {earlier:,} from an earlier run. To send those anew, give another --producer."
                )
        else:
            from sapflow_protocols.live.kafka.publishing import publish

            events = publish(broker, name, batches, rejections, lambda done: show(done, None), timeout)
            report = {"producer": name, "events": events, "topic": broker.topic("events")}
            lines = [f"Kafka has all {events:,} {whose}, in {broker.topic('events')}."]
    if as_json:
        print_json(report)
    else:
        print(*lines, sep="\n")
    rejections.exit_if_any()
