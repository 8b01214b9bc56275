"""Answers for many vertices at once, as rows of numbers. Each is the one that a question would get."""

import numpy as np

from sapflow.compiled import Array
from sapflow.graph.labels import ASSUMED, UNLABELLED
from sapflow.models.ensemble import EXTERNAL
from sapflow.runtime.tasks.vertex_model import VertexModel
from sapflow.runtime.tasks.vertex_steps import run_steps
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.tape.steps import LABEL, NO_SLOT, QUESTION, QUIET, VERTEX

PICK, BASIS, PROBABILITIES = 0, 1, 2  # a row's class, its basis, and where its classes' probabilities start


def page_size(task: VertexTask) -> int:
    """The most vertices that one call below may be given."""
    return max(1, task.tape.page.opinions.shape[1] // 2)


def ask_tape(task: VertexTask, vertices: Array) -> Array:
    """They have no label, or an assumed one, which is set aside. The tape must be settled."""
    is_assumed = task.graph.labels.of[vertices] != UNLABELLED
    asks = np.cumsum(1 + is_assumed) - 1
    actions = np.full(asks[-1] + 1, LABEL | QUIET)
    actions[asks] = QUESTION | (LABEL | QUIET) * is_assumed
    labels = np.full(len(actions), UNLABELLED)
    labels[asks[is_assumed]] = ASSUMED
    steps = {"actions": actions, "label": labels, "vertex": np.repeat(vertices, 1 + is_assumed)}

    task.tape.write_many(kind=VERTEX, **steps)
    return _collect(task.model)


def ask_with_opinions(
    task: VertexTask, vertices: Array, opinions: Array, twin: VertexModel | None = None
) -> Array:
    """The same for unlabelled vertices, given the sums of the forests' opinions of them."""
    model, count = twin or task.model, len(vertices)
    steps = model.page.steps[:count]
    steps["kind"], steps["actions"], steps["slot"] = VERTEX, QUESTION, NO_SLOT
    steps["vertex"], steps["weight"], steps["row"] = vertices, task.tape.now, 0
    model.page.opinions[0, :count], model.page.opinions[1:, :count] = opinions, 0
    if twin:
        run_steps(twin, 0, count)
        return _collect(twin)
    task.tape.asked = -1
    task.run(0, count)
    task.catch_up()
    return _collect(model)


def twin_of(task: VertexTask) -> VertexModel | None:
    """A model that can answer on another thread, until the engine changes. A user's model has none."""
    model, graph, learner = task.model, task.graph, task.learner
    if task.ensemble.source == EXTERNAL:
        return None
    inputs = task.ensemble.inputs
    inputs.by_row.settle()
    facts = graph.links, graph.labels, graph.entity_labels, graph.features, graph.columns, model.blend.tallies
    indices = inputs.roles, inputs.by_role, inputs.by_row, inputs.by_role.histories, inputs.by_row.histories
    kept = (
        model.blend.propagation,
        learner.examples,
        learner.log,
        learner.replay,
        learner.files,
        learner.backlog,
    )
    return model.twin(*facts, *indices, *kept, learner.drift, model.evidence)


def _collect(model: VertexModel) -> Array:
    answers = model.board.answers
    rows = answers[1 : 1 + int(answers[0])].reshape(-1, PROBABILITIES + model.board.classes).copy()
    answers[0] = 0.0
    return rows
