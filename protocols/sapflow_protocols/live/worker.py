"""The process that retrains, and the service's handle on it. Plain values pass between them, never code.

A user's model stays in the process that made it, which then scores rows of features on request.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from typing import Any

from sapflow_protocols.journal import codec

_LENGTH_BYTES = 8


class WorkerError(Exception):
    """The process died or ran out of time, and is gone."""


def _send(channel: socket.socket, packed: bytes) -> None:
    channel.sendall(len(packed).to_bytes(_LENGTH_BYTES, "little") + packed)


def _receive(channel: socket.socket) -> Any:
    """Each side waits for the other's message, so the stream's buffer never holds a part of the next."""
    with channel.makefile("rb") as stream:
        header = stream.read(_LENGTH_BYTES)
        packed = stream.read(length := int.from_bytes(header, "little"))
    if len(header) + len(packed) < _LENGTH_BYTES + length:
        raise ConnectionResetError
    return codec.unpack(packed)


class Worker:
    """`flags` are those of `Trainer`."""

    def __init__(self, flags: dict[str, str]) -> None:
        self._channel, far_end = socket.socketpair()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far_end.fileno()), json.dumps(flags)],
                stdin=subprocess.PIPE,  # never written to: it closes when the service dies, however it dies
                stdout=sys.__stderr__,
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, packed: bytes, seconds: float) -> Any:
        """Send a packed order, and block until its reply."""
        try:
            self._channel.settimeout(seconds)
            _send(self._channel, packed)
            return _receive(self._channel)
        except TimeoutError:
            self.kill()
            raise WorkerError(f"it ran past its time limit of {seconds:g} s") from None
        except (OSError, ValueError):
            self.kill()
            raise WorkerError(f"its process ended with status {self._process.returncode}") from None

    def kill(self) -> None:
        """End the process, and any that the hook started."""
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # wakes a thread that waits for a reply
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()
        self._channel.close()


def _end_with_the_service() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


def _main(descriptor: str, flags: str) -> None:
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    os.nice(5)  # answers come first
    from sapflow_protocols.live.training import Trainer

    channel, trainer = socket.socket(fileno=int(descriptor)), Trainer(json.loads(flags))
    channel.set_inheritable(False)
    with contextlib.suppress(ConnectionError):
        while True:
            _send(channel, codec.pack(trainer.carry_out(_receive(channel))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
