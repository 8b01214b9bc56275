"""The few calls that durability rests on."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import drafting


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync stops at the drive's cache
        import fcntl

        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    else:
        os.fdatasync(descriptor)


def sync_directory(path: Path) -> None:
    """Make the names in a directory as durable as the files' contents."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a draft, which durably takes the name `path` if the block ends well."""
    try:
        with drafting(path, sync) as stream:
            yield stream
        sync_directory(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def lock_directory(path: Path) -> int:
    """Return a descriptor that holds the lock until it is closed, or the process ends in any way."""
    import fcntl  # here, so that a replay with no state runs on systems without it

    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{path}: is in use: another sapflow process has locked this state") from None
    return descriptor
