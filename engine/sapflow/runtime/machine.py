"""The state machine behind `Engine`: its parts, and how they are joined. `handlers.py` drives them."""

import msgspec

from sapflow.events.duplicates import Duplicates
from sapflow.events.options import STATE_VERSION, Options
from sapflow.events.records import Record
from sapflow.events.training import Hook
from sapflow.feedback.learner import Learner
from sapflow.feedback.ledger import Ledger
from sapflow.feedback.sign_retraining import SignRetraining
from sapflow.feedback.vertex_retraining import VertexRetraining
from sapflow.forests.committee import Committee
from sapflow.graph.graph import Graph
from sapflow.graph.timeline import Timeline
from sapflow.models.training import Lend
from sapflow.runtime import first_run
from sapflow.runtime.describing import Describer
from sapflow.runtime.expiry import Expiry
from sapflow.runtime.linking import Linker
from sapflow.runtime.recorder import Recorder
from sapflow.runtime.retention import Retention
from sapflow.runtime.tasks.assuming import AssumingTask
from sapflow.runtime.tasks.sign_steps import LAYOUT
from sapflow.runtime.tasks.signs import SignTask
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.runtime.watching.alerts import AlertLog
from sapflow.runtime.watching.watcher import Watcher
from sapflow.tape.steps import Page
from sapflow.tape.tape import Tape


class Machine:
    """Answers may be blank, and its state behind, until the tape has settled.

    Events follow the rules of the stored format `version`, which is an earlier one only in an old journal.
    """

    def __init__(
        self,
        options: Options,
        hook: Hook | None,
        workers: int | None,
        lend: Lend,
        vertex_hook: Hook | None = None,
    ) -> None:
        first_run.offer(options)
        self.options, self.graph, self.version = options, Graph(options), STATE_VERSION
        self.ledger, self.duplicates, self.alerts = Ledger(options.max_waiting), Duplicates(), AlertLog()
        page = Page(self.graph, options.trees * options.has_forests)
        self.committee = Committee(page, options, workers)
        self.tape = Tape(page, self.committee)
        self.sign_retraining = SignRetraining(options, LAYOUT, self.graph.names, hook, lend)
        self.vertex_retraining = VertexRetraining(options, Learner(options, page), vertex_hook, lend)
        self.vertex_retraining.each = self.committee.each
        timeline, parts = self.graph.timeline, (self.tape, self.ledger, options, self.vertex_retraining)
        self.vertices = (
            AssumingTask(*parts, timeline) if timeline and options.assume_after else VertexTask(*parts)
        )
        self.signs = SignTask(self.tape, self.ledger, self.sign_retraining)
        self.tape.connect(self.vertices, self.signs)
        self.linker, self.describer = (
            Linker(self.vertices, options.sum_links),
            Describer(self.vertices, self.signs),
        )
        self.read_ahead: dict[
            int, tuple[object, Record, int]
        ] = {}  # by the id of a row's values, with a digest
        self.watcher: Watcher | None = None
        self.recorder: Recorder | None = None
        self.retention = self._retention(timeline) if timeline else None
        if options.typed:
            self.use_types()

    def use_types(self) -> None:
        """From now on, as under `typed`. There must be no vertex, and no step that waits."""
        graph, self.options = self.graph, msgspec.structs.replace(self.options, typed=True)
        graph.timeline = graph.timeline or Timeline(self.options)
        self.retention = self.retention or self._retention(graph.timeline)
        self.retention.use_types(graph.names.use_types())
        self.vertices.use_types()
        self.tape.reserve()

    def _retention(self, timeline: Timeline) -> Retention:
        expiry = Expiry(self.options, timeline, self.describer, self.alerts.expire)
        expiry.watcher = self.watcher
        return Retention(expiry)

    def set_watcher(self, watcher: Watcher | None) -> None:
        self.watcher, self.vertices.listener = watcher, watcher.hear if watcher else None
        if self.retention:
            self.retention.expiry.watcher = watcher
