"""Output files that appear whole or not at all."""

import contextlib
import gzip
import io
import itertools
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from stat import S_ISCHR, S_ISSOCK
from typing import IO, Any, NamedTuple, cast

from sapflow_protocols.errors import InputError

PathLike = str | os.PathLike[str]
DRAFT_SUFFIX = ".part"
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DESCRIPTOR = re.compile(r"(/dev|/proc/(?P<process>\d+)(/task/\d+)?)/fd/(?P<number>\d{1,9})")
_STDIN, _STDOUT = 0, 1
_MOST_LINKS = 40  # as many as Linux follows


class _Descriptor(NamedTuple):
    process: int
    number: int


@contextlib.contextmanager
def open_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[IO[bytes]]:
    """Write bytes to `path`, gzipped if it ends in .gz, or to standard output for "-".

    The file takes its name only when the block ends well, and never replaces one of `inputs`. A name for
    an open descriptor, such as /dev/stdout, is written where that descriptor stands.
    """
    with _opened(path, inputs) as stream:
        if Path(path).suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield _for_terminal(stream)


def rehearse_outputs(paths: Mapping[str, PathLike | None], inputs: Sequence[PathLike | None]) -> None:
    """Fail before the work if one of these outputs, by what a message calls them, could not be written."""
    given = {what: path for what, path in paths.items() if path is not None}
    for (one, path), (other, other_path) in itertools.combinations(given.items(), 2):
        if _collide(path, other_path):
            raise InputError(f"{other_path}: {one} and {other} need different names")
    for path in given.values():
        if not Path(path).is_fifo():  # a pipe may be opened only once
            with contextlib.suppress(InterruptedError), _opened(path, inputs):
                raise InterruptedError


def is_standard_output(path: PathLike | None) -> bool:
    return path is not None and _descriptor_of(path) == _Descriptor(os.getpid(), _STDOUT)


def _descriptor_of(path: PathLike) -> _Descriptor | None:
    """Links are followed one at a time, since the last would lead on to the descriptor's file."""
    if str(path) == "-":
        return _Descriptor(os.getpid(), _STDOUT)
    link = Path(path)
    for _ in range(_MOST_LINKS):
        link = Path(os.path.realpath(link.parent), link.name)
        if found := _DESCRIPTOR.fullmatch(str(link)):
            return _Descriptor(int(found["process"] or os.getpid()), int(found["number"]))
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def _collide(path: PathLike, other: PathLike) -> bool:
    descriptors = _descriptor_of(path), _descriptor_of(other)
    if all(descriptors):
        return descriptors[0] == descriptors[1]
    return len({os.path.realpath("/dev/stdout" if str(p) == "-" else p) for p in (path, other)}) == 1


def _is_input(path: PathLike, source: PathLike) -> bool:
    """A terminal or a socket may be read and written at once."""
    try:
        written = os.fstat(_STDOUT) if str(path) == "-" else Path(path).stat()
        read = os.fstat(_STDIN) if str(source) == "-" else Path(source).stat()
    except OSError:
        return False
    return os.path.samestat(written, read) and not (S_ISCHR(read.st_mode) or S_ISSOCK(read.st_mode))


@contextlib.contextmanager
def _opened(path: PathLike, inputs: Iterable[PathLike | None]) -> Iterator[IO[bytes]]:
    if any(source and _is_input(path, source) for source in inputs):
        raise InputError(f"{path}: is also an input; choose another name for the output")
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    target, descriptor = Path(path), _descriptor_of(path)
    if target.is_dir():
        raise InputError(f"{path}: is a directory, not a file to write")
    with contextlib.ExitStack() as stack:
        try:
            stream: IO[bytes]
            if descriptor and descriptor.process == os.getpid():
                os.write(descriptor.number, b"")  # fails unless it is open for writing
                sys.stdout.flush()
                stream = stack.enter_context(os.fdopen(descriptor.number, "wb", closefd=False))
            elif descriptor or (target.exists() and not target.is_file()):  # none can be replaced
                stream = stack.enter_context(target.open("ab"))
            else:
                stream = stack.enter_context(drafting(target.resolve(), os.fsync))
        except OSError as error:
            raise InputError(f"{path}: cannot write there: {error.strerror}") from None
        yield stream


def _for_terminal(stream: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], _Escaping(stream)) if stream.isatty() else stream


class _Escaping(io.RawIOBase):
    """Spells control characters as JSON does, so that a name cannot drive the terminal."""

    def __init__(self, terminal: IO[bytes]) -> None:
        self._terminal = terminal

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        text = bytes(data).decode(errors="replace")
        self._terminal.write(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())
        self._terminal.flush()
        return len(data)


@contextlib.contextmanager
def drafting(path: Path, sync: Callable[[int], None]) -> Iterator[IO[bytes]]:
    """Write a draft, which is synced and takes the name `path` if the block ends well."""
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{DRAFT_SUFFIX}")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            sync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
