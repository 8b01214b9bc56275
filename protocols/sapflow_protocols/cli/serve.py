import sys
from pathlib import Path
from typing import Annotated, Any, cast, get_args

import typer

from sapflow_protocols.cli.cluster import RayAddress
from sapflow_protocols.cli.console import AsJson, Rejections, print_json
from sapflow_protocols.cli.options import with_engine_options, with_schema_option
from sapflow_protocols.cli.reading import (
    GraphFile,
    LabelsFile,
    SignsFile,
    read_for,
    with_reading_options,
)
from sapflow_protocols.cli.state import (
    KAFKA_HELP,
    MQTT_HELP,
    KafkaConfig,
    State,
    Topic,
    kafka_at,
    log_to_stderr,
)
from sapflow_protocols.errors import InputError
from sapflow_protocols.plugins import options_from

_HOOK_FLAGS = ("retrain_hook", "vertex_hook", "retrain_export")
_HARMLESS = '{"op":"predict","vertex":"a","record":false}'


@with_reading_options
@with_engine_options
@with_schema_option
def command(
    state: State,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="[HOST:]PORT", help="Where to listen. Port 0 takes a free one. Default: 127.0.0.1:8765."
        ),
    ] = None,
    tokens: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Named tokens that may read, review or send, in TOML."),
    ] = None,
    mqtt: Annotated[str | None, typer.Option(metavar="URL", help=MQTT_HELP)] = None,
    mqtt_session: Annotated[
        str | None,
        typer.Option(
            metavar="take|new",
            help="For a state that may be a copy: take its original's MQTT session, or begin a new one.",
        ),
    ] = None,
    kafka: Annotated[str | None, typer.Option(metavar="HOST:PORT", help=KAFKA_HELP)] = None,
    kafka_config: KafkaConfig = None,
    replicate: Annotated[
        bool,
        typer.Option("--replicate", help="Keep the journal in Kafka too, so that a standby can take over."),
    ] = False,
    accept_gap: Annotated[
        str | None,
        typer.Option(
            metavar="CODE", help="Go on after records were lost in Kafka. The error gives the code."
        ),
    ] = None,
    topic: Topic = "sapflow",
    graph: GraphFile = None,
    labels: LabelsFile = None,
    signs: SignsFile = None,
    keep_journal: Annotated[
        bool | None,
        typer.Option(help="Keep the whole journal, for `sapflow replay DIR`. The state remembers this."),
    ] = None,
    keep_answers: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long the record keeps answers and labels, or 0 to keep none. "
            "The state remembers this. Default: 400d.",
        ),
    ] = None,
    snapshot_every: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Take a snapshot at least every N events.")
    ] = None,
    retrain_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Time limit of one retraining run.")
    ] = 300,
    ray: RayAddress = None,
    as_json: AsJson = False,
    *,
    schema_option: dict[str, Any],
    engine_options: dict[str, Any],
    reading_options: dict[str, Any],
) -> None:
    """Serve the engine over HTTP, MQTT and Kafka, with every event on disk before it is answered.

    --graph, --labels and --signs fill a new state. Listening beyond loopback needs SAPFLOW_TOKEN or --tokens.
    """
    from sapflow.events.times import as_duration
    from sapflow_protocols.journal.directory import NO_ANSWERS
    from sapflow_protocols.journal.ownership import Choice
    from sapflow_protocols.live.mqtt.broker import Broker, Topics
    from sapflow_protocols.live.retrainer import RetrainSettings
    from sapflow_protocols.live.service import Settings, serve
    from sapflow_protocols.live.web.guards import Listener

    def fill(engine: Any) -> None:
        read_for(engine.options, (graph, labels, signs), reading_options, Rejections()).load_into(engine)

    def announce(url: str) -> None:
        if as_json:
            print_json({"http": url, "mqtt": mqtt, "state": str(state)} | ({"kafka": kafka} if kafka else {}))
        else:
            secret = "YOUR-TOKEN" if tokens else "$SAPFLOW_TOKEN"
            token = f' -H "Authorization: Bearer {secret}"' if settings.listener.tokens else ""
            print(f"The dashboard is at {url}/ and Ctrl-C stops the service.")
            print("This question changes nothing:\n")
            print(f"  curl{token} {url}/events -d '{_HARMLESS}'\n")
        sys.stdout.flush()

    if mqtt_session is not None and (mqtt is None or mqtt_session not in get_args(Choice)):
        raise InputError("--mqtt-session is take or new, and goes with --mqtt")
    if replicate and kafka is None:
        raise InputError("--replicate keeps the journal in Kafka, so it goes with --kafka")
    if not state.exists():
        options_from(engine_options)  # so that a bad one leaves no directory behind
    hook_flags = {name: str(engine_options.pop(name)) for name in _HOOK_FLAGS if name in engine_options}
    settings = Settings(
        state=state,
        listener=Listener.at(http, tokens),
        broker=None if mqtt is None else Broker.at(mqtt),
        session=cast(Choice | None, mqtt_session),
        topics=Topics(topic),
        kafka=kafka_at(kafka, topic, kafka_config, accept_gap),
        replicate=replicate,
        retraining=RetrainSettings(hook_flags, retrain_timeout),
        options=engine_options | schema_option,
        fill=fill if graph or labels or signs else None,
        keep_journal=keep_journal,
        keep_answers=keep_answers
        if keep_answers in (None, NO_ANSWERS)
        else as_duration(keep_answers, "keep_answers"),
        snapshot_every=snapshot_every,
        ray=ray,
    )
    log_to_stderr(timed=True)
    serve(settings, announce)
