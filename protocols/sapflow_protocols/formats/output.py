"""Output files that appear whole or not at all."""

import contextlib
import gzip
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, cast

from sapflow_protocols.errors import InputError

PathLike = str | os.PathLike[str]
DRAFT_SUFFIX = ".part"


@contextlib.contextmanager
def open_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> Iterator[IO[bytes]]:
    """Write bytes to `path`, gzipped if it ends in .gz, or to standard output for "-".

    The file takes its name only when the block ends well, and never replaces one of `inputs`.
    """
    if str(path) == "-":
        yield sys.stdout.buffer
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
            yield stream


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
