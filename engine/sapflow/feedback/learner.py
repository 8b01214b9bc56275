"""The models for vertices, and all the tables that are kept for them to learn from."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, grown, integer, nested
from sapflow.events.options import Options
from sapflow.features.columns import Column, Selection, places_among
from sapflow.features.inputs import columns_of
from sapflow.feedback.backlog import Backlog
from sapflow.feedback.drift.streams import Drift
from sapflow.feedback.feature_log import FeatureLog
from sapflow.feedback.label_runs import LabelRuns
from sapflow.feedback.maturity import Maturity
from sapflow.feedback.replay_buffer import ReplayBuffer
from sapflow.feedback.sorted_files import SortedFiles
from sapflow.feedback.vertex_examples import VertexExamples
from sapflow.models.attribution import Attribution
from sapflow.models.blend import LAYOUT, Blend
from sapflow.models.ensemble import Ensemble
from sapflow.models.forest_use import ForestUse
from sapflow.tape.steps import Page

LOGGED_CLASSES = 64  # with more, the blend's own inputs are too many to keep for each waiting answer


class Learner(Struct):
    blend: Blend = nested(Blend)
    ensemble: Ensemble = nested(Ensemble)
    forest_use: ForestUse = nested(ForestUse)
    log: FeatureLog = nested(FeatureLog)
    runs: LabelRuns = nested(LabelRuns)
    maturity: Maturity = nested(Maturity)
    files: SortedFiles = nested(SortedFiles)
    examples: VertexExamples = nested(VertexExamples)
    replay: ReplayBuffer = nested(ReplayBuffer)
    backlog: Backlog = nested(Backlog)
    drift: Drift = nested(Drift)
    attribution: Attribution = nested(Attribution)
    is_pinned: int = integer()  # then no weight changes, and labels only make examples

    def __init__(self, options: Options, page: Page) -> None:
        window = options.retrain_window if options.model == "blend" and options.retrain_every else 0
        self.graph, self.blend, self.ensemble = (
            page.graph,
            Blend(page.graph, options.model),
            Ensemble(page.graph, window > 0),
        )
        self.forest_use, self.log = ForestUse(page), FeatureLog(options.max_waiting)
        self.runs, self.maturity, self.files = LabelRuns(), Maturity(), SortedFiles()
        self.examples, self.replay, self.backlog = VertexExamples(window), ReplayBuffer(window), Backlog()
        self.drift, self.attribution = Drift(self.ensemble.inputs), Attribution(self.blend, self.ensemble)

    def reserve(self) -> None:
        room = self.graph.room
        self.ensemble.inputs.reserve()
        self.drift.reserve()
        self.examples.latest, self.log.latest = (
            grown(self.examples.latest, room),
            grown(self.log.latest, room),
        )
        for updates in (self.replay, self.files):
            updates.reserve(room, len(self.graph.classes.names), len(LAYOUT.names))

    def follow(self, selection: Selection) -> None:
        """Give the row, and every table of rows, these columns."""
        inputs = self.ensemble.inputs
        sources, old = inputs.places_of([*columns_of(selection)]), inputs.selection.classes
        if selection.of_rows and not inputs.of_rows:
            self.ensemble.expect_rows()
        inputs.follow(selection)
        self.drift.follow()
        if selection.of_rows:  # on a graph it follows only when it is asked
            self.attribution.follow()
        self.examples.reshape(sources)
        self.log.reshape(sources, min(len(self.graph.classes.names), LOGGED_CLASSES), len(LAYOUT.names))
        if changed := [place for place, label in enumerate(old) if label != selection.classes[place]]:
            self.maturity.sums[changed] = 0
            for records in (self.log.used, self.replay.records, self.files.records):
                records["size"] = 0

    def forget(self, is_stale: Callable[[Column], bool]) -> None:
        """Such columns are about to stand for something else."""
        inputs, examples = self.ensemble.inputs, self.examples
        places = inputs.places(is_stale)
        examples.rows[: examples.count, places] = self.log.rows[: len(self.log.used), places] = np.nan
        self.ensemble.version += 1
        for family in inputs.families.values():
            family.forget(inputs.selection, is_stale)

    def forget_class(self, number: int) -> None:
        self.examples.keep(self.examples.records["label"][: self.examples.count] != number)
        self.log.used["classes"] = 0
        self.maturity.sums[self.ensemble.inputs.class_places[number]] = 0
        self.replay.clear()
        self.forget(lambda column: column.label == number)

    def erase(self, name_hash: int) -> None:
        for table in (self.examples, self.log, self.replay, self.files):
            table.erase(name_hash)

    def state(self, waiting: Array) -> dict[str, Any]:
        """`waiting` has the sequence numbers of the answers that wait for a label."""
        return {
            "inputs": self.ensemble.inputs.state(),
            "ensemble": self.ensemble.state(),
            "feature_log": self.log.state(waiting),
            "maturity": self.maturity.state(),
            "examples": self.examples.state(),
            "drift": self.drift.state() if self.graph.rows.schema else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Once it follows the stored selection."""
        inputs = self.ensemble.inputs
        sources = places_among(inputs.columns, state["inputs"]["columns"])
        inputs.restore(state["inputs"])
        self.ensemble.restore(state["ensemble"])
        self.log.restore(state["feature_log"], sources)
        self.maturity.restore(state["maturity"])
        self.examples.restore(state["examples"], sources)
        if state["drift"]:
            self.drift.restore(state["drift"])
