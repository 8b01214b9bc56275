"""The signs as far as events have been accepted, which may be ahead of the tape."""

from sapflow.events.errors import EventError, brief
from sapflow.events.options import Options
from sapflow.events.values import Label, text_of
from sapflow.graph.labels import UNLABELLED

Pair = tuple[int, int]
NEGATIVE, POSITIVE = 0, 1


class Signs:
    """Two classes of labels on pairs. Time is counted in signs, and a sign's stamp is when it came.

    `stamped` has each pair's sign, ±1, times one more than its stamp; the oldest is first.
    """

    def __init__(self, options: Options) -> None:
        self.names = list(options.edge_labels or (-1, 1))
        self.keys = {self.names[POSITIVE]: POSITIVE, self.names[NEGATIVE]: NEGATIVE}
        self.stamped: dict[Pair, int] = {}
        self.now = 0
        self.undirected, self._named = options.undirected, bool(options.edge_labels)

    def number_of(self, label: Label | float) -> int:
        if self._named:
            text = text_of(int(label) if isinstance(label, float) and label.is_integer() else label)  # type: ignore[arg-type]
            if text in (texts := [text_of(name) for name in self.names]):
                return texts.index(text)
            raise EventError(
                f"an edge's label must be {brief(texts[0])} or {brief(texts[1])}, not {brief(label)}"
            )
        if isinstance(label, str) or (label == 0 and label is not False):
            raise EventError(f"an edge's label must be a non-zero number or a boolean, not {brief(label)}")
        return int(label > 0)

    def pair(self, source: int, target: int) -> Pair:
        return (target, source) if self.undirected and target < source else (source, target)

    def of(self, pair: Pair) -> int:
        stamped = self.stamped.get(self.pair(*pair) if self.undirected else pair)
        return UNLABELLED if stamped is None else int(stamped > 0)

    def set(self, pair: Pair, number: int, is_new: bool) -> None:
        """A correction keeps the stamp of the sign that it corrects."""
        if number == UNLABELLED or is_new:
            self.stamped.pop(pair, None)
        if number != UNLABELLED:
            self.now += is_new
            self.stamped[pair] = (2 * number - 1) * (self.now if is_new else abs(self.stamped[pair]))
