"""Training batches as CSV files, for training elsewhere."""

import os
from pathlib import Path
from typing import Any

import msgspec

from sapflow.events.training import Batch, Hook
from sapflow.models.training import built_in
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.csv_out import cell
from sapflow_protocols.formats.output import PathLike, open_output

_CHUNK = 2000


class Exporter:
    """A retraining hook that writes the batch into a folder, and then trains as if it were not there."""

    def __init__(self, folder: PathLike, hook: Hook | None = None) -> None:
        self.folder, self.hook = Path(folder).absolute(), hook or built_in
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--retrain-export {folder}: cannot make the folder: {error.strerror}") from None
        if not os.access(self.folder, os.W_OK | os.X_OK):
            raise InputError(f"--retrain-export {folder}: cannot write there")

    def __call__(self, batch: Batch) -> Any:
        write_batch(self.folder / f"batch-{batch.number:06d}.csv", batch)
        return self.hook(batch)


def write_batch(path: PathLike, batch: Batch) -> None:
    header = ("source", "target", "label", "weight", *batch.feature_names)
    with open_output(path) as stream:
        stream.write(",".join(map(cell, header)).encode() + b"\n")
        for start in range(0, len(batch), _CHUNK):
            part = slice(start, start + _CHUNK)
            columns = (
                batch.labels[part].tolist(),
                batch.weights[part].tolist(),
                batch.features[part].tolist(),
            )
            for (a, b), label, weight, features in zip(batch.edges[part], *columns, strict=True):
                numbers = msgspec.json.encode([label, weight, *features])  # ten times as fast as repr
                stream.write(b"%s,%s,%s\n" % (cell(a).encode(), cell(b).encode(), numbers[1:-1]))
