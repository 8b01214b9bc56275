"""Who may talk to the HTTP service."""

import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from sapflow.events.errors import brief
from sapflow_protocols.errors import InputError
from sapflow_protocols.live.senders import ANYONE, Sender, checked_token, read_tokens

DEFAULT_PORT = 8765
_ADDRESS = re.compile(r"(?:(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:/\s]*)):)?(?P<port>[0-9]{1,5})")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Listener(NamedTuple):
    """Where to listen, and to whom. A `port` of None is the default one, or any free one if that is taken."""

    host: str
    port: int | None
    tokens: dict[str, Sender]

    @classmethod
    def at(cls, address: str | None, file: Path | None = None) -> "Listener":
        tokens = read_tokens(file) if file else {}
        if token := os.environ.get("SAPFLOW_TOKEN", "").strip():
            if token in tokens:
                raise InputError(f"{file}: the token of {brief(tokens[token].name)} is SAPFLOW_TOKEN too")
            tokens[checked_token(token, "SAPFLOW_TOKEN")] = ANYONE
        if address is None:
            return cls("127.0.0.1", None, tokens)
        match = _ADDRESS.fullmatch(address)
        if not match or int(match["port"]) > 65535:
            raise InputError(f"--http {address}: expected PORT or HOST:PORT, with a port from 0 to 65535")
        host = match["bracketed"] or match["host"] or "127.0.0.1"
        if not tokens and not is_loopback(host):
            raise InputError(
                f"--http {address}: listening beyond loopback needs a token: set SAPFLOW_TOKEN or --tokens, "
                "and have clients send the header 'Authorization: Bearer TOKEN'"
            )
        return cls(host, int(match["port"]), tokens)

    def accepts_host(self, headers: Mapping[str, str]) -> bool:
        """With no token, another name may be a web page's own, pointed at loopback (DNS rebinding)."""
        try:
            return bool(self.tokens) or is_loopback(
                urlsplit("//" + headers.get("Host", "localhost")).hostname or ""
            )
        except ValueError:
            return False

    def sender(self, headers: Mapping[str, str]) -> Sender | None:
        """None if the token is missing or wrong."""
        if not self.tokens:
            return ANYONE
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        given_bytes = given.strip().encode(errors="replace")
        found = [
            who for token, who in self.tokens.items() if hmac.compare_digest(given_bytes, token.encode())
        ]
        return found[0] if found and scheme.lower() == "bearer" else None


def needs_token(path: str) -> bool:
    """A probe of readiness has none."""
    return path != "/healthz"


def is_from_another_origin(headers: Mapping[str, str]) -> bool:
    """Browsers say where a request comes from, and a page cannot alter that. Other clients say nothing."""
    if headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return True
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("Host", "?").lower()
