"""Keep an engine on disk, in the form that `sapflow serve` and `sapflow replay --state` use."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from sapflow import Engine
from sapflow.events.options import Choices
from sapflow.events.training import Hook
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.recovery import engine_from, for_offline_use, recover
from sapflow_protocols.journal.store import Store


def save(engine: Engine, path: str | os.PathLike[str]) -> None:
    """Store the engine atomically, in place of any engine that `path` held. Another file is a ValueError.

    Args:
        engine: Its hooks are code, and are not stored.
        path: A new one with an extension, such as `model.sapflow`, becomes one snapshot file. Any other
            becomes a state directory, which `sapflow serve --state` can open.

    Example:
        >>> save(Engine.from_edges([("a", "b")]), "model.sapflow")
        >>> load("model.sapflow").vertices()
        ['a', 'b']
    """
    engine.apply(())  # one that is no longer whole says so before any file is touched
    target = Path(path)
    if target.is_file() or (target.suffix and not target.is_dir() and not os.fspath(path).endswith(os.sep)):
        _require_replaceable(target)
        codec.write_snapshot(target.resolve(), codec.pack(engine.state()))
    else:
        with Store(target) as store:
            store.begin(engine)


def _require_replaceable(target: Path) -> None:
    StateDirectory(target.resolve().parent).require_apart(target)
    if target.is_file():
        signature = codec.signature("snapshot")
        with target.open("rb") as stream:
            start = stream.read(len(signature))
        if start and start != signature:
            raise InputError(f"{target}: is not a sapflow snapshot; delete it, or choose another name")


def load(
    path: str | os.PathLike[str],
    retrain_hook: Hook | None = None,
    vertex_hook: Hook | None = None,
    schema: Mapping[str, Any] | None = None,
    **options: Unpack[Choices],
) -> Engine:
    """The engine in a snapshot file, or in a state directory with its journal applied. Writes nothing.

    Args:
        path: As for `save`. A damaged file is a ValueError.
        retrain_hook: A hook is code, and is not stored: pass it again.
        vertex_hook: The same, for vertices.
        schema: It replaces the stored one, as for `Engine.from_state`.
        options: They may raise the stored limits. Any other difference from the stored ones is a ValueError.

    Example:
        >>> save(Engine(), "state")
        >>> load("state", max_classes=1000).options.max_classes
        1000
    """
    source = Path(path)
    arguments = {"retrain_hook": retrain_hook, "vertex_hook": vertex_hook, "schema": schema, **options}
    if source.is_file():
        return engine_from(source, codec.read_snapshot(source, source.read_bytes()), **arguments)
    return for_offline_use(source, recover(StateDirectory(source)).engine, **arguments)
