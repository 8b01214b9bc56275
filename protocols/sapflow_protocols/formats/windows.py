"""What is left of users' files under an engine's windows, for a command that takes the graph as it stands."""

import itertools

import numpy as np

from sapflow.events.options import Options
from sapflow.events.times import seconds_of
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.files import Inputs


def within_windows(inputs: Inputs, options: Options) -> Inputs:
    """The rows that would not have expired by the files' last time. Every vertex stays."""
    if options.assume_after:
        raise InputError("--assume waits for time to pass after a question, so it is for replay and serve")
    if not (options.keep_links or options.keep_labels):
        return inputs
    if not (timed := [part.times for part in inputs if part is not None and part.times is not None]):
        raise InputError(
            "--keep-links and --keep-labels need times, and the files have none: see --time-column"
        )
    now = options.pace.last_believed(np.concatenate(timed))
    graph, labels, signs = inputs

    def kept(times: np.ndarray, window: str | None) -> np.ndarray:
        return ~(times + seconds_of(window) <= now)

    if graph and graph.times is not None:
        rows = kept(graph.times, options.keep_links)
        weights = None if graph.weights is None else graph.weights[rows]
        graph = graph._replace(
            sources=graph.sources[rows], targets=graph.targets[rows], weights=weights, times=None
        )
    if labels and labels.times is not None:
        rows = kept(labels.times, options.keep_labels)
        vertices, classes = (
            list(itertools.compress(each, rows)) for each in (labels.vertices, labels.labels)
        )
        labels = labels._replace(vertices=vertices, labels=classes, times=None)
    if signs and signs.times is not None:
        rows = kept(signs.times, options.keep_labels)
        signs = signs._replace(
            sources=signs.sources[rows], targets=signs.targets[rows], ratings=signs.ratings[rows], times=None
        )
    return Inputs(graph, labels, signs)
