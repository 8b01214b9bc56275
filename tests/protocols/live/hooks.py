"""A user's hook for either task, which a test steers and watches through files."""

import os

_TEXT = """
import os, pathlib, time
import numpy as np

def note(name, count):
    with open(f"{__name__}-{name}", "a") as file:
        print(os.getpid(), count, file=file)

class Model:
    '''Its scores cannot be had again, except from the journal.'''
    def __init__(self, batch):
        self.classes_ = np.unique(batch.labels)

    def predict_proba(self, rows):
        if pathlib.Path("break").exists():
            raise RuntimeError("broken on purpose")
        note("scored", len(rows))
        return np.random.default_rng().dirichlet(np.ones(len(self.classes_)), len(rows))

def train(batch):
    note("called", len(batch.labels))
    while (order := pathlib.Path(f"{__name__}-order").read_text()) == "hang":
        time.sleep(0.02)
    if order == "die":
        os._exit(3)
    if order == "raise":
        raise KeyError("no such column")
    return "nonsense" if order == "nonsense" else Model(batch)
"""


def write_hook(folder, module):
    """Returns the file of its order, and those in which it notes its calls and its model's."""
    (folder / f"{module}.py").write_text(_TEXT)
    order, called, scored = (folder / f"{module}-{name}" for name in ("order", "called", "scored"))
    order.write_text("succeed")
    return order, called, scored


def numbers_in(path):
    return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []


def is_gone(process_id):
    """An orphan may stay a zombie where nothing reaps it."""
    state = os.popen(f"ps -o stat= -p {process_id}").read().strip()
    return not state or state.startswith("Z")
