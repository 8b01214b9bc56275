"""What the commands that use a state directory or a broker share."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sapflow_protocols.cli.console import printable
from sapflow_protocols.errors import InputError
from sapflow_protocols.extras import require_extra

if TYPE_CHECKING:
    from sapflow_protocols.live.kafka.clients import Kafka

State = Annotated[
    Path, typer.Option("--state", metavar="DIR", help="The state directory.", show_default=False)
]
Topic = Annotated[str, typer.Option("--topic", metavar="PREFIX", help="The prefix of the service's topics.")]
MQTT_HELP = (
    "The broker: mqtt://HOST:PORT, or mqtts:// for TLS. Log in with SAPFLOW_MQTT_USERNAME and _PASSWORD."
)
KAFKA_HELP = "Kafka's brokers, with commas between them."
KafkaConfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="librdkafka's properties, such as those of TLS and SASL, as name=value."
    ),
]


def kafka_at(
    address: str | None, prefix: str, file: Path | None, accepted: str | None = None
) -> "Kafka | None":
    if address is None:
        if file or accepted:
            raise InputError(f"{'--kafka-config' if file else '--accept-gap'} goes with --kafka")
        return None
    require_extra("kafka", "--kafka", "confluent_kafka")
    from sapflow_protocols.live.kafka.clients import Kafka

    return Kafka.at(address, prefix, file, accepted)


class _OneLine(logging.Formatter):
    """Users' text in a message can neither forge a line nor drive the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def log_to_stderr(timed: bool = False) -> None:
    handler = logging.StreamHandler()
    form = "%(asctime)s %(levelname)s %(message)s" if timed else "%(message)s"
    handler.setFormatter(_OneLine(form, "%Y-%m-%dT%H:%M:%S%z"))
    logger = logging.getLogger("sapflow")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    logging.getLogger("sapflow.duplicates").setLevel(logging.WARNING)  # the service logs their count instead
