"""Keep an engine on disk, in the form that `sapflow serve` and `sapflow replay --state` use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sapflow import Engine
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.recovery import engine_from, for_offline_use, recover
from sapflow_protocols.journal.store import Store


def save(engine: Engine, path: str | os.PathLike[str]) -> None:
    """Store the engine atomically, in place of what `path` held.

    A new path with an extension, such as `model.sapflow`, becomes one snapshot file. Any other becomes
    a state directory, which `sapflow serve --state` can open.
    """
    target = Path(path)
    if target.is_file() or (target.suffix and not target.is_dir() and not os.fspath(path).endswith(os.sep)):
        codec.write_snapshot(target.resolve(), codec.pack(engine.state()))
    else:
        with Store(target) as store:
            store.begin(engine)


def load(
    path: str | os.PathLike[str], retrain_hook: Callable[..., Any] | None = None, **options: Any
) -> Engine:
    """The engine in a snapshot file, or in a state directory with its journal applied. Writes nothing.

    A hook is code, and is not stored: pass it again. `options` may raise the stored limits; any other
    difference from the stored options is a ValueError, as is a damaged file.
    """
    source = Path(path)
    if source.is_file():
        state = codec.read_snapshot(source, source.read_bytes())
        return engine_from(source, state, retrain_hook=retrain_hook, **options)
    engine = recover(StateDirectory(source)).engine
    return for_offline_use(source, engine, retrain_hook=retrain_hook, **options)
