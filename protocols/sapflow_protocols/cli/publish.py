from pathlib import Path
from typing import Annotated

import typer

from sapflow_protocols.cli.console import AsJson, Rejections, print_json, printable, progress
from sapflow_protocols.cli.state import MQTT_HELP, Topic, log_to_stderr
from sapflow_protocols.errors import InputError


def command(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="An event log; - is standard input.")],
    mqtt: Annotated[str, typer.Option(metavar="URL", help=MQTT_HELP, show_default=False)],
    topic: Topic = "sapflow",
    producer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose numbers these are (a hash of the file).")
    ] = None,
    batch: Annotated[int, typer.Option(metavar="N", min=1, max=100_000, help="Events in a message.")] = 100,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Give up after so long with no progress (never)."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a log to the live service, numbered, until it confirms every event.

    Run again after an interruption, it sends only what is missing.
    """
    import asyncio
    import dataclasses

    from sapflow.events.values import as_name
    from sapflow_protocols.live.mqtt.batches import numbered_batches, producer_name
    from sapflow_protocols.live.mqtt.broker import Broker, Topics
    from sapflow_protocols.live.mqtt.producer import Producer
    from sapflow_protocols.replay import check_logs

    broker, topics, rejections = Broker.at(mqtt), Topics(topic), Rejections()
    check_logs([log])
    name = producer_name(log) if producer is None else str(as_name(producer, "--producer"))
    if not name.isprintable():
        raise InputError(f"--producer {name}: has a character that is not printable")
    log_to_stderr()
    with progress("Publishing") as show:
        sender = Producer(broker, topics, name, rejections, lambda done: show(done, None), timeout)
        delivery = asyncio.run(sender.send(numbered_batches(log, name, batch)))
    if as_json:
        print_json(dataclasses.asdict(delivery))
    else:
        print(f"The service confirms all {delivery.events:,} events of producer {printable(name)}.")
        print(f"{delivery.resent:,} were sent again, and {delivery.rejected:,} rejected.")
        if earlier := min(delivery.already_confirmed, delivery.events):
            print(f"It had {earlier:,} from an earlier run. To send those anew, give another --producer.")
    rejections.exit_if_any()
