"""Where a state directory is, so that a copy can be told from the directory that it was made from."""

import os
import socket
from pathlib import Path
from typing import Self
from urllib.parse import unquote_to_bytes

import msgspec


class Home(msgspec.Struct, frozen=True):
    """`volume` and `inode` outlast a rename and a new host name. `host` and `path` outlast a restore."""

    host: str
    path: str
    volume: int
    inode: int

    @classmethod
    def of(cls, directory: Path) -> Self:
        path = directory.resolve().as_uri()  # which spells any bytes in ASCII
        return cls(socket.gethostname(), path, os.statvfs(directory).f_fsid, directory.stat().st_ino)

    @property
    def directory(self) -> Path:
        return Path(os.fsdecode(unquote_to_bytes(self.path.removeprefix("file://"))))

    def is_same_directory(self, other: Self) -> bool:
        return (self.volume, self.inode) == (other.volume, other.inode)

    def is_same_place(self, other: Self) -> bool:
        return (self.host, self.path) == (other.host, other.path)
