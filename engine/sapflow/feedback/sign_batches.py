"""The examples of signs, frozen as a request of plain values."""

import functools
from hashlib import blake2b
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import Name, text_of
from sapflow.feedback.sign_examples import UNDESCRIBED, Examples, Snapshots, distinct_snapshots, flattened
from sapflow.graph.feature_index import Column
from sapflow.graph.names import Names
from sapflow.models.requests import Request

MOST_DESCRIBED = 256
"""A batch has columns for this many described features: those that most of its examples carry."""
_CHUNK = 1024
_ROLES = ("pair", "source", "target")


def freeze(number: int, examples: Examples, names: Names, columns: dict[str, int]) -> Request:
    """`columns` are the names and places of the engine's own inputs."""
    numbers, places = examples.live()
    records = examples.records[places]
    vertices, ends = np.unique(np.concatenate([records["source"], records["target"]]), return_inverse=True)
    snapshots = (
        [examples.snapshots.get(n, UNDESCRIBED) for n in numbers.tolist()] if examples.snapshots else []
    )
    inputs = np.empty((len(places), len(columns)), np.float32)
    for start in range(0, len(places), _CHUNK):  # in pieces that stay in the cache
        part = slice(start, start + _CHUNK)
        examples.rows[places[part]].take(list(columns.values()), axis=1, out=inputs[part], mode="clip")
    return {
        "number": number,
        "names": [names[vertex] for vertex in vertices.tolist()],
        "ends": np.ascontiguousarray(ends.reshape(2, -1).T, np.int32),
        "labels": records["label"].copy(),
        "input_names": list(columns),
        "inputs": inputs,
        **_freeze_described(snapshots, len(numbers)),
    }


def _freeze_described(snapshots: list[Snapshots], size: int) -> dict[str, Any]:
    """A sparse table with a row for each distinct snapshot in each role, and each example's three rows."""
    uses = np.zeros((size, len(_ROLES)), np.int32)
    keys: list[tuple[int, Column]] = []
    parts, rows = [], 0
    for role in range(len(_ROLES)):
        distinct, used = distinct_snapshots([three[role] for three in snapshots])
        named, columns, values, lengths = flattened(distinct)
        at = np.repeat(np.arange(len(distinct)), lengths)
        parts.append((rows + at, len(keys) + columns, values, np.bincount(used, minlength=len(distinct))[at]))
        uses[: len(used), role] = rows + used
        keys += [(role, key) for key in named]
        rows += len(distinct)
    at, columns, values, carriers = map(np.concatenate, zip(*parts, strict=True))
    by_carriers = np.argsort(-np.bincount(columns, carriers, len(keys)), kind="stable")
    commonest = sorted(by_carriers[:MOST_DESCRIBED].tolist(), key=lambda column: _title(*keys[column]))
    places = np.full(len(keys), -1, np.int32)
    places[commonest] = np.arange(len(commonest))
    kept = places[columns] >= 0
    entries = {"rows": at[kept].astype(np.int32), "columns": places[columns[kept]], "values": values[kept]}
    return {
        "described_names": [_title(*keys[column]) for column in commonest],
        "described_digests": [_digest(*keys[column]) for column in commonest],
        "left_out": len(keys) - len(commonest),
        "uses": uses,
        "entries": entries,
    }


def _title(role: int, key: Column) -> str:
    return f"{_ROLES[role]}.{key}" if isinstance(key, str) else f"{_ROLES[role]}.{key[0]}={text_of(key[1])}"


@functools.lru_cache(maxsize=4096)
def _digest(role: int, key: Column) -> str:
    """Stands for a column where its name must not be kept, since a category may be someone's name."""
    return blake2b(repr((role, key)).encode(), digest_size=8).hexdigest()


def described_columns(snapshots: list[Snapshots | None], places: dict[str, int]) -> Array:
    """The described part of these rows, for a model whose columns' digests have these places."""
    matrix = np.zeros((len(snapshots), len(places)))
    if places:
        for row, three in enumerate(snapshots):
            for role, (keys, values) in enumerate(three or ()):
                for key, value in zip(keys, values, strict=True):
                    if (place := places.get(_digest(role, key))) is not None:
                        matrix[row, place] = value
    return matrix


def without(request: Request, names: set[Name]) -> Request:
    """Less these vertices' examples. Columns keep their places, but lose a name that only they had."""
    if not (gone := [place for place, name in enumerate(request["names"]) if name in names]):
        return request
    kept = ~np.isin(request["ends"], gone).any(axis=1)
    vertices, ends = np.unique(request["ends"][kept], return_inverse=True)
    uses = request["uses"][kept]
    used = np.isin(request["entries"]["rows"], uses)
    entries = {field: values[used] for field, values in request["entries"].items()}
    carried = set(entries["columns"].tolist())
    return {
        **request,
        "names": [request["names"][vertex] for vertex in vertices.tolist()],
        "ends": ends.reshape(-1, 2).astype(np.int32),
        "labels": request["labels"][kept],
        "inputs": request["inputs"][kept],
        "described_names": [
            title if place in carried else f"erased.{place}"
            for place, title in enumerate(request["described_names"])
        ],
        "uses": uses,
        "entries": entries,
    }
