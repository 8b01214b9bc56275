"""What a second process compiles on a first run, while the first compiles the steps. Each has about half."""

import numpy as np

from sapflow.compiled import ahead, load_on_demand
from sapflow.events.options import Options
from sapflow.feedback import learning
from sapflow.forests.committee import Committee
from sapflow.graph.graph import Graph
from sapflow.models import propagation
from sapflow.models.binning import binning
from sapflow.models.boosting import FOR_SIGNS, boost
from sapflow.models.trees import Trees
from sapflow.tape.steps import Page

_HELPERS = f"{learning.__name__}.learn_label", f"{propagation.__name__}.settle"
_TRAINER = tuple(f"sapflow.models.{module}" for module in ("binning", "boosting", "trees"))


def offer(options: Options) -> None:
    if options.model == "blend":
        ahead.offer(compile_for_blend, ("sapflow.forests", *_HELPERS, *_TRAINER))
    elif options.has_forests:
        ahead.offer(compile_forests, ("sapflow.forests",))


def compile_forests() -> None:
    graph = Graph(options := Options(trees=1))
    graph.reserve()
    Committee(Page(graph, 1), options, 1).awake()


def compile_for_blend() -> None:
    compile_forests()
    load_on_demand(*_HELPERS)
    rows, examples, trees = np.eye(2, dtype=np.float32), np.arange(2), Trees()
    read = binning(rows, np.zeros(2, bool), FOR_SIGNS.bins)
    model = boost(read.bins(rows, examples), read, examples > 0, np.ones(2), np.zeros(2), FOR_SIGNS)
    trees.load(model | read._asdict())
    trees.parts(model["splits"], rows, examples)
