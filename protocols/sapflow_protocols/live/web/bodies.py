"""A request's body, whole or not at all, and within the queue's limits."""

import asyncio
import gzip
import io
import zlib

from aiohttp import web

from sapflow.events.errors import brief
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live import limits
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.web.replies import TurnedAway

ENCODINGS = ("gzip", "x-gzip", "deflate", "identity")


def come_back(status: int, cause: str) -> TurnedAway:
    return TurnedAway(status, f"{cause}; nothing was applied", {"Retry-After": "1"})


class BadPayload(TurnedAway):
    """It would be refused again, so the dashboard shows it among the rejections."""

    def __init__(self, status: int, cause: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(status, f"{cause}; nothing was applied", headers)


class Uploads:
    """Requests that are still being read count against the queue's limits too."""

    def __init__(self) -> None:
        self._count = self._bytes = 0

    async def read(self, request: web.Request, intake: Intake) -> Message:
        encoding = _encoding_of(request)
        if intake.is_full or self._count + intake.depth >= limits.MAX_QUEUED_MESSAGES:
            raise come_back(507, intake.stall) if intake.stall else come_back(429, "the queue is full")
        if (request.content_length or 0) > limits.MAX_PAYLOAD_BYTES:
            return limits.TOO_LARGE
        body = bytearray()
        self._count += 1
        try:
            async with asyncio.timeout(limits.CLIENT_SECONDS):
                while len(body) <= limits.MAX_PAYLOAD_BYTES and (chunk := await request.content.readany()):
                    body += chunk
                    self._bytes += len(chunk)
                    self._check_room(intake)
            payload = bytes(body)
            if encoding != "identity" and len(body) <= limits.MAX_PAYLOAD_BYTES:
                payload = await asyncio.to_thread(_unpacked, payload, encoding)
                self._check_room(intake, len(payload))
        except TimeoutError:
            raise come_back(408, f"the body took over {limits.CLIENT_SECONDS} s to arrive") from None
        except (web.RequestPayloadError, OSError, EOFError, zlib.error):
            raise BadPayload(400, "the body is cut short or wrongly encoded") from None
        finally:
            self._count -= 1
            self._bytes -= len(body)
        return limits.TOO_LARGE if len(payload) > limits.MAX_PAYLOAD_BYTES else payload

    def _check_room(self, intake: Intake, more: int = 0) -> None:
        if self._bytes + more + intake.queued_bytes > limits.MAX_QUEUED_BYTES:
            raise come_back(429, "the queue is full")


def _encoding_of(request: web.Request) -> str:
    encoding = ", ".join(request.headers.getall("Content-Encoding", ())).strip().lower() or "identity"
    if encoding not in ENCODINGS:
        cause = f"the content encoding {brief(encoding)} is not read: use gzip"
        raise BadPayload(415, cause, {"Accept-Encoding": ", ".join(ENCODINGS)})
    return encoding


def _unpacked(body: bytes, encoding: str) -> bytes:
    """Up to one byte past the limit."""
    most = limits.MAX_PAYLOAD_BYTES + 1
    if not body:
        raise EOFError
    if encoding != "deflate":
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    # Clients send deflate both with zlib's header, which starts so, and without.
    unpacker = zlib.decompressobj(zlib.MAX_WBITS if body[0] & 15 == 8 else -zlib.MAX_WBITS)
    payload = unpacker.decompress(body, most)
    if len(payload) < most and (not unpacker.eof or unpacker.unused_data):
        raise EOFError
    return payload
