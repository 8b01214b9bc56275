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
from typing import IO, Any, cast

from sapflow_protocols.errors import InputError

PathLike = str | os.PathLike[str]
DRAFT_SUFFIX = ".part"
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@contextlib.contextmanager
def open_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[IO[bytes]]:
    """Write bytes to `path`, gzipped if it ends in .gz, or to standard output for "-".

    The file takes its name only when the block ends well, and never replaces one of `inputs`.
    """
    if str(path) == "-":
        yield _for_terminal(sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path}: is a directory, not a file to write")
    if target.exists() and any(i and Path(i).exists() and target.samefile(i) for i in inputs):
        raise InputError(f"{path}: is also an input; choose another name for the output")
    special = target.exists() and not target.is_file()  # a pipe or a device cannot be replaced
    with target.open("wb") if special else _replacing(target) as stream:
        if target.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield _for_terminal(stream)


def rehearse_outputs(paths: Mapping[str, PathLike | None], inputs: Sequence[PathLike | None]) -> None:
    """Fail before the work if one of these outputs, by what a message calls them, could not be written."""
    given = {what: path for what, path in paths.items() if path is not None}
    for (one, path), (other, other_path) in itertools.combinations(given.items(), 2):
        if os.path.realpath(path) == os.path.realpath(other_path):
            raise InputError(f"{other_path}: {one} and {other} need different names")
    for path in given.values():
        if str(path) != "-" and not Path(path).is_fifo():  # a pipe may be opened only once
            with contextlib.suppress(InterruptedError), open_output(path, inputs):
                raise InterruptedError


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
def _replacing(given: Path) -> Iterator[IO[bytes]]:
    with contextlib.ExitStack() as stack:
        try:
            stream = stack.enter_context(drafting(given.resolve(), os.fsync))
        except OSError as error:
            raise InputError(f"{given}: cannot write there: {error.strerror}") from None
        yield stream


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
