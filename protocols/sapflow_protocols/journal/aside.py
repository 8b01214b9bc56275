"""Messages that an operator has set aside. The journal is left as it is; a file beside it names each."""

from pathlib import Path

import msgspec

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec, disk
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.in_flight import Suspect, fingerprint_of
from sapflow_protocols.journal.playback import records_of
from sapflow_protocols.journal.records import Message, Messages, Place, Refused
from sapflow_protocols.journal.segment import SegmentReader


class SetAside:
    """An earlier message with the same bytes may have been acknowledged, so the journal's go by place."""

    def __init__(self, directory: StateDirectory) -> None:
        self._places = {bytes.fromhex(path.name[-16:]): _read(path)[0] for path in directory.asides()}

    def screen(self, message: Message, place: Place | None = None) -> Message:
        """The message, or its refusal. With no `place` it has just arrived."""
        if self._places and isinstance(message, bytes):
            places = self._places.get(fingerprint := fingerprint_of(message))
            if places is not None and (place is None or place in places):
                return Refused(f"the payload was set aside, as message {fingerprint.hex()}", message)
        return message


def set_aside(directory: StateDirectory, suspect: Suspect | None, name: str) -> tuple[Path, bool]:
    """For the holder of the lock. Returns the file that it wrote, and whether the payload is in that."""
    if suspect is None or suspect.fingerprint.hex() != name.lower():
        last = f"the last was {suspect.fingerprint.hex()}" if suspect else "it has died on none"
        raise InputError(f"{directory.path}: the service did not last die on a message {name}: {last}")
    path = directory.aside(suspect.fingerprint.hex())
    places, payload = _read(path) if path.exists() else ([], b"")
    if (found := _journalled(directory, suspect)) is not None:
        places, payload = sorted({*places, suspect.place}), found
    with disk.replacing(path) as stream:
        stream.write(codec.first_line("aside") + msgspec.json.encode(places) + b"\n" + payload)
    return path, bool(payload)


def _journalled(directory: StateDirectory, suspect: Suspect) -> bytes | None:
    """Its payload, if the next start would come to it."""
    generation, start, position = suspect.place
    if generation not in [each.number for each in directory.generations()]:
        return None
    with (path := directory.file("journal", generation)).open("rb") as stream:
        for record in records_of(segment := SegmentReader(path, stream)):
            if segment.start == start and isinstance(record, Messages) and position < len(record.messages):
                message = record.messages[position]
                if isinstance(message, bytes) and fingerprint_of(message) == suspect.fingerprint:
                    return message
    return None


def _read(path: Path) -> tuple[list[Place], bytes]:
    codec.check_first_line(path, "aside", data := path.read_bytes())
    try:
        _, places, payload = data.split(b"\n", 2)
        return msgspec.json.decode(places, type=list[Place]), payload
    except (ValueError, msgspec.DecodeError):
        raise codec.DamageError(path, "its second line is no list of places") from None
