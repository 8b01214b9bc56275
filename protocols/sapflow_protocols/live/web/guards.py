"""Who may talk to the HTTP service."""

import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from sapflow_protocols.errors import InputError

DEFAULT_PORT = 8765
_ADDRESS = re.compile(r"(?:(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[^:/\s]*)):)?(?P<port>[0-9]{1,5})")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Listener(NamedTuple):
    """Where to listen. A `port` of None is the default one, or any free one if that is taken."""

    host: str
    port: int | None
    token: str | None

    @classmethod
    def at(cls, address: str | None) -> "Listener":
        token = os.environ.get("SAPFLOW_TOKEN", "").strip() or None
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("SAPFLOW_TOKEN must be printable ASCII, as it travels in a header")
        if address is None:
            return cls("127.0.0.1", None, token)
        match = _ADDRESS.fullmatch(address)
        if not match or int(match["port"]) > 65535:
            raise InputError(f"--http {address}: expected PORT or HOST:PORT, with a port from 0 to 65535")
        host = match["bracketed"] or match["host"] or "127.0.0.1"
        if not token and not is_loopback(host):
            raise InputError(
                f"--http {address}: listening beyond loopback needs a token: set SAPFLOW_TOKEN, "
                "and have clients send the header 'Authorization: Bearer TOKEN'"
            )
        return cls(host, int(match["port"]), token)

    def accepts_host(self, headers: Mapping[str, str]) -> bool:
        """With no token, another name may be a web page's own, pointed at loopback (DNS rebinding)."""
        try:
            return bool(self.token) or is_loopback(
                urlsplit("//" + headers.get("Host", "localhost")).hostname or ""
            )
        except ValueError:
            return False

    def accepts_token(self, headers: Mapping[str, str]) -> bool:
        if not self.token:
            return True
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(given.strip().encode(errors="replace"), self.token.encode())
        return matches and scheme.lower() == "bearer"


def needs_token(path: str) -> bool:
    """A probe of readiness has none."""
    return path != "/healthz"


def is_from_another_origin(headers: Mapping[str, str]) -> bool:
    """Browsers say where a request comes from, and a page cannot alter that. Other clients say nothing."""
    if headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return True
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("Host", "?").lower()
