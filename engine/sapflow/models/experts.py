"""A task's inputs, gathered from its experts.

An expert is a module in `vertex_experts/` or `sign_experts/`, with:

    INPUTS   its inputs by name. Each is an `Input`, or a table of them in nested lists.
    read     compiled: `read(survey, inputs)` writes them by name, and returns its answer by itself.

And if it needs them:

    STATE    a subclass of `ExpertState`, which compiled code finds in `survey.states` by its lower-case name.
    learn    compiled: `learn(survey, inputs, truth)` follows `read` when the label is known.
    count    compiled, for vertices: it keeps the expert's counts as labels come and go, as in `degree.py`.

Experts run in the order of their task's list, so each may read the inputs of those before it. Inputs start
at zero. Weights are stored by their inputs' names, so a stored engine opens under another list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, helper, in_turn, nested
from sapflow.graph.graph import Graph

Inputs = Any
"""A record with a field for each input, or for vertices an array of those by class."""
ONLINE = "online_log_odds"
"""The last column of an example's row: what the online learner made of the others."""


@dataclass(frozen=True)
class Input:
    """`weight` is the learner's first, or one for each situation. Give a wide input a small `variance`.

    `name` and `expert` default to the input's key and its module's name. `columns` is what a training
    batch calls it, with and without direction: "" for its name, and None to leave it out.
    """

    weight: float | tuple[float, ...] = 0.0
    variance: float = 0.1
    name: str = ""
    expert: str = ""
    columns: tuple[str | None, str | None] = ("", "")


class ExpertState(Struct):
    """What an expert keeps from one event to the next. Each method is optional."""

    def reserve(self, graph: Graph) -> None:
        """Make room for the graph's vertices, classes and features."""

    def release(self, graph: Graph, column: int) -> None:
        """A vertex or a pair has lost this feature."""

    def forget_class(self, number: int) -> None:
        """Another class is about to take this number."""

    def state(self, graph: Graph) -> dict[str, Any]:
        """Entries for the task's stored model, of what does not follow from the graph."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """`state` is the task's stored model, which an earlier release may have written."""


class Layout:
    """Compiled code holds the inputs as a record, and the learner holds the same memory as a vector."""

    def __init__(self, package: str, experts: Sequence[str]) -> None:
        self.modules = {name: import_module(f"{package}.{name.replace('-', '_')}") for name in experts}
        self.inputs: list[Input] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        for expert, module in self.modules.items():
            for key, given in module.INPUTS.items():
                table = np.array(given, object)
                self._shapes[key] = table.shape
                self.inputs += [replace(i, name=i.name or key, expert=i.expert or expert) for i in table.flat]
        self.names = [one.name for one in self.inputs]
        self._states = {kind.__name__.lower(): kind for kind in self._all("STATE")}
        fields = {name: nested(kind) for name, kind in self._states.items()}
        self.states_type: Any = type("States", (Struct,), fields)

    def _all(self, name: str) -> list[Any]:
        return [getattr(module, name) for module in self.modules.values() if hasattr(module, name)]

    def record(self, number: type, *more: str) -> np.dtype:
        shapes = self._shapes | dict.fromkeys(more, ())
        return np.dtype([(key, number, shape) for key, shape in shapes.items()])

    def states(self) -> tuple[Struct, list[ExpertState]]:
        """New states for the experts: as compiled code finds them, and as a list."""
        together, each = self.states_type(), [kind() for kind in self._states.values()]
        for name, kept in zip(self._states, each, strict=True):
            setattr(together, name, kept)
        return together, each

    def columns(self, undirected: bool) -> dict[str, int]:
        """The names of a training batch's columns, and their places in an example's row."""
        titles = (one.columns[undirected] for one in self.inputs)
        named = {title or self.names[place]: place for place, title in enumerate(titles) if title is not None}
        return named | {ONLINE: len(self.inputs)}

    def by_expert(self, parts: Array) -> dict[str, float]:
        """The sums of a number for each input."""
        sums = dict.fromkeys((one.expert for one in self.inputs), 0.0)
        for one, part in zip(self.inputs, parts.tolist(), strict=False):
            sums[one.expert] += part
        return sums

    def reader(self) -> Callable[..., None]:
        """Compiled: `reader(answers, survey, inputs)` has expert i read, and keeps its answer at i."""
        return in_turn([_keeping(read, place) for place, read in enumerate(self._all("read"))])

    def every(self, hook: str) -> Callable[..., None]:
        """Compiled: calls this function of each expert that has it."""
        return in_turn(self._all(hook))


def _keeping(read: Any, place: int) -> Any:
    def call(answers: Any, survey: Any, inputs: Any) -> None:
        answers[place] = read(survey, inputs)

    call.__qualname__ = f"{read.__module__}.keeping"  # machine code is linked by name
    return helper(call)
