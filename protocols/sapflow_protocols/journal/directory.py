"""Which files make a state directory, and which of them may go.

`snapshot-G` is the engine just before `journal-G`. An `origin-G` is a snapshot that does not follow
from the journal before it: a first start, an offline replay, or raised limits. A segment is always
made before its snapshot, so a snapshot without one is damage.
"""

import re
import secrets
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from sapflow.events.times import as_duration, seconds_of
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import DRAFT_SUFFIX
from sapflow_protocols.journal import disk
from sapflow_protocols.journal.codec import VERSION, DamageError
from sapflow_protocols.journal.home import Home
from sapflow_protocols.journal.segment import HEADER_SIZE

_SETTINGS, _IN_FLIGHT, _RECORD = "settings.json", "in-hand", "record.sqlite"
_NAME = re.compile(r"(journal|snapshot|origin)-(\d{8,})")
_ASIDE = re.compile(r"aside-[0-9a-f]{16}")
_OWN = re.compile(f"{_NAME.pattern}|{_ASIDE.pattern}|{_SETTINGS}|{_IN_FLIGHT}|{_RECORD}(-wal|-shm|-journal)?")
_DRAFT = re.compile(rf"\.({_OWN.pattern})\.\w+{re.escape(DRAFT_SUFFIX)}")


NO_ANSWERS = "0"
Claim = Literal["unused", "held", "unconfirmed", "contested"]


def new_identity() -> str:
    return secrets.token_hex(8)


class Settings(msgspec.Struct):
    """`identity` names the directory to a broker, which keeps a session for it.

    `ownership` decides by `home`, `claim` and `is_renewed` whether that session is this directory's.
    """

    version: int
    identity: str
    keep_journal: bool
    home: Home | None = None
    claim: Claim = "unconfirmed"
    is_renewed: bool = False  # the user has asked for a new session
    topics: list[str] = []  # all that the session has been subscribed to
    keep_answers: str = "400d"  # or NO_ANSWERS

    def __post_init__(self) -> None:
        if self.keep_answers != NO_ANSWERS:
            self.keep_answers = as_duration(self.keep_answers, "keep_answers")

    @property
    def keep_seconds(self) -> float:
        return 0.0 if self.keep_answers == NO_ANSWERS else seconds_of(self.keep_answers)


class Generation(NamedTuple):
    number: int
    journal: Path
    snapshot: Path | None

    @property
    def is_origin(self) -> bool:
        return self.snapshot is not None and self.snapshot.name.startswith("origin")


class StateDirectory:
    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(
                f"{path}: is a file, and a state is a directory; "
                "in Python, save(load(FILE), DIRECTORY) makes one from a snapshot file"
            )
        self.path = path
        self._settings, self.in_flight, self.record = path / _SETTINGS, path / _IN_FLIGHT, path / _RECORD

    def file(self, kind: str, generation: int) -> Path:
        return self.path / f"{kind}-{generation:08d}"

    def aside(self, fingerprint: str) -> Path:
        return self.path / f"aside-{fingerprint}"

    def asides(self) -> list[Path]:
        return [path for path in self.path.iterdir() if _ASIDE.fullmatch(path.name)]

    def holds_state(self) -> bool:
        """False also where a first start died before its first snapshot."""
        if not self.path.is_dir():
            return False
        first = self.file("journal", 1)
        used = any(path != first or path.stat().st_size > HEADER_SIZE for path in self._files())
        return used or self._settings.exists()

    def require_state(self) -> None:
        if not self.holds_state():
            problem = "holds no sapflow state" if self.path.exists() else "no such state directory"
            raise InputError(f"{self.path}: {problem}")

    def require_apart(self, output: Path) -> None:
        """Refuse an output that would be taken for one of the state's own files."""
        target = output.resolve()
        if target.parent == self.path.resolve() and _OWN.fullmatch(target.name):
            raise InputError(f"{output}: would be a file of the state; choose another name for the output")

    def generations(self, whole: bool = False) -> list[Generation]:
        """From the latest snapshot on, or with `whole` from the earliest."""
        files = self._files()
        snapshots = {number: path for path, (kind, number) in files.items() if kind != "journal"}
        if not snapshots:
            raise DamageError(self.path, "it has no snapshot")
        last = max(number for _, number in files.values())
        numbers = range(min(snapshots) if whole else max(snapshots), last + 1)
        return [Generation(n, self.file("journal", n), snapshots.get(n)) for n in numbers]

    def prune(self, keep_journal: bool) -> None:
        """Delete drafts, and what neither recovery nor, with `keep_journal`, a replay will read."""
        files = self._files()
        snapshots = [number for kind, number in files.values() if kind != "journal"]
        first, latest = min(snapshots), max(snapshots)
        # Snapshots go first, so that a crash in between leaves none without its journal.
        for path, (kind, number) in sorted(files.items(), key=lambda item: item[1][0] == "journal"):
            replayed = keep_journal and number >= first and (kind != "snapshot" or number == first)
            if number < latest and not replayed:
                path.unlink()
        for path in self.path.iterdir():
            if _DRAFT.fullmatch(path.name):
                path.unlink()
        disk.sync_directory(self.path)

    def read_settings(self) -> Settings:
        """The stored settings, or new ones."""
        if not self._settings.exists():
            return Settings(
                VERSION, new_identity(), keep_journal=False, home=Home.of(self.path), claim="unused"
            )
        try:
            settings = msgspec.json.decode(self._settings.read_bytes(), type=Settings)
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise DamageError(self._settings, str(error)) from None
        if not 1 <= settings.version <= VERSION:
            raise InputError(
                f"{self._settings}: has format version {settings.version}, "
                f"and this release reads up to {VERSION}"
            )
        return msgspec.structs.replace(settings, version=VERSION)

    def write_settings(self, settings: Settings) -> None:
        text = msgspec.json.encode(settings) + b"\n"
        if not self._settings.exists() or self._settings.read_bytes() != text:
            with disk.replacing(self._settings) as stream:
                stream.write(text)

    def size(self) -> int:
        return sum(path.stat().st_size for path in [*self._files(), *self.path.glob(f"{_RECORD}*")])

    def _files(self) -> dict[Path, tuple[str, int]]:
        matches = {path: _NAME.fullmatch(path.name) for path in self.path.iterdir()}
        return {path: (match[1], int(match[2])) for path, match in matches.items() if match}
