"""The committee of spanning forests."""

from sapflow.compiled import Array
from sapflow.graph.labels import Labels
from sapflow.graph.links import Links
from sapflow.options import Options
from sapflow.tape import Tape
from sapflow.trees.opinions import Opinions


class Committee:
    def __init__(
        self,
        options: Options,
        tape: Tape,
        links: Links,
        labels: Labels,
        opinions: Opinions,
        workers: int | None,
    ) -> None:
        self.built = False

    def reserve_vertices(self, vertices: int) -> None: ...
    def reserve_classes(self, classes: int) -> None: ...
    def build(self, vertices: int) -> None:
        self.built = True

    def run(self, start: int, stop: int) -> None: ...
    def rest_if_idle(self, changes: int, vertices: int) -> None: ...
    def links_of(self, tree: int) -> Array:
        raise NotImplementedError
