"""Where a broker is, how to log in to it, and the service's topics on it."""

import os
import ssl
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sapflow.events.errors import brief
from sapflow_protocols.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MAX_TOPIC_BYTES = 1024
_MAX_TOPIC_LEVELS = 100  # Mosquitto drops a client that publishes to more than 200


@dataclass(frozen=True)
class Broker:
    url: str
    host: str
    port: int
    tls: ssl.SSLContext | None
    username: str | None
    password: str | None = field(repr=False)

    @classmethod
    def at(cls, url: str) -> "Broker":
        """Read the URL, and the credentials in the environment."""
        if "@" in url:
            raise InputError(
                "--mqtt: other users can read a command line, so the URL takes no credentials: "
                "set SAPFLOW_MQTT_USERNAME and SAPFLOW_MQTT_PASSWORD"
            )
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            if parts.scheme not in _PORTS or not host.encode("idna") or parts.path.strip("/") or parts.query:
                raise ValueError(url)
        except (ValueError, KeyError):
            raise InputError(
                f"--mqtt {url}: expected mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS"
            ) from None
        tls = _tls_context() if parts.scheme == "mqtts" else None
        return cls(url, host, port, tls, _setting("USERNAME"), _setting("PASSWORD"))


def _setting(name: str) -> str | None:
    return os.environ.get(f"SAPFLOW_MQTT_{name}") or None


def _tls_context() -> ssl.SSLContext:
    if _setting("KEY") and not _setting("CERT"):
        raise InputError("SAPFLOW_MQTT_KEY is the key of a certificate: set SAPFLOW_MQTT_CERT too")
    reading = "CA"
    try:
        context = ssl.create_default_context(cafile=_setting("CA"))
        reading = "CERT"
        if certificate := _setting("CERT"):
            context.load_cert_chain(certificate, _setting("KEY"))
    except OSError as error:
        raise InputError(f"SAPFLOW_MQTT_{reading}={_setting(reading)}: cannot load it: {error}") from None
    return context


def topic_problem(topic: str) -> str | None:
    """Why a client cannot publish to this topic, if it cannot."""
    if not topic:
        return "is empty"
    if "+" in topic or "#" in topic:
        return "has a wildcard"
    if topic.startswith("$"):
        return "starts with $, which is the broker's"
    if not topic.isprintable():
        return "has a character that is not printable"
    if len(topic.encode()) > _MAX_TOPIC_BYTES or topic.count("/") >= _MAX_TOPIC_LEVELS:
        return f"is over {_MAX_TOPIC_BYTES} bytes or {_MAX_TOPIC_LEVELS} levels"
    return None


class Topics:
    def __init__(self, prefix: str) -> None:
        prefix = prefix.removesuffix("/")
        if problem := topic_problem(prefix):
            raise InputError(f"--topic {brief(prefix)}: {problem}")
        self.events = f"{prefix}/events"
        self.answers = f"{prefix}/answers"
        self.confirmed = f"{prefix}/confirmed"
        self.rejected = f"{prefix}/rejected"
        self.alerts = f"{prefix}/alerts"

    def refusal_of(self, response_topic: str) -> str | None:
        """Why answers may not go to this topic, if they may not."""
        reserved = response_topic in (self.events, self.confirmed, self.rejected)
        problem = "is one of the service's own" if reserved else topic_problem(response_topic)
        return problem and f"the response topic {brief(response_topic)} {problem}"
