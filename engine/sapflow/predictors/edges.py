"""Edge signs by the troll-trust rule (Le Falher, Cesa-Bianchi, Gentile and Vitale, 2017)."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from sapflow.answers import Prediction
from sapflow.compiled import kernel
from sapflow.errors import EventError, brief
from sapflow.events import Describe, Event, Update
from sapflow.graph.features import Row
from sapflow.ledger import NOT_WAITING, Ledger
from sapflow.options import Options
from sapflow.pipeline import Pipeline
from sapflow.scoreboard import Scoreboard, keep, score
from sapflow.values import Label, Name, text_of


class Edges:
    """`pending` is true while steps wait that must run before a link or a feature changes."""

    def __init__(self, options: Options, pipeline: Pipeline, ledger: Ledger, hook: Callable | None) -> None:
        self._options, self._pipeline, self._ledger, self._names = options, pipeline, ledger, pipeline.names
        self.labels: tuple[Label, Label] = options.edge_labels or (-1, 1)
        self.pending = False
        self.retraining: Any = None
        self._board = ledger.edge = Scoreboard(["majority"], 2)
        self._signs: dict[tuple[str, str], int] = {}
        self._rows: dict[tuple[str, str], Row] = {}
        self._counts: Counter[Any] = Counter()

    def __len__(self) -> int:
        return len(self._signs)

    def sign_of(self, label: Label | float) -> int:
        """1 for positive and 0 for negative."""
        if self._options.edge_labels:
            text = text_of(int(label) if isinstance(label, float) and label.is_integer() else label)  # type: ignore[arg-type]
            if text in (texts := [text_of(name) for name in self.labels]):
                return texts.index(text)
            raise EventError(
                f"an edge's label must be {brief(texts[0])} or {brief(texts[1])}, not {brief(label)}"
            )
        if isinstance(label, str) or (label == 0 and label is not False):
            raise EventError(f"an edge's label must be a non-zero number or a boolean, not {brief(label)}")
        return int(label > 0)

    def _key(self, a: Name, b: Name) -> tuple[str, str]:
        return (str(b), str(a)) if self._options.undirected and str(b) < str(a) else (str(a), str(b))

    def _set(self, key: tuple[str, str], sign: int | None) -> None:
        for value, step in ((self._signs.pop(key, None), -1), (sign, 1)):
            for counted in (value, ("gave", key[0], value), ("got", key[1], value)):
                self._counts[counted] += step
        if sign is not None:
            self._signs[key] = sign

    def _consult(self, key: tuple[str, str]) -> str:
        counts, board = self._counts, self._board
        overall = counts[1] / max(1, len(self._signs))
        seen = [
            (counts[role, end, 0], counts[role, end, 1])
            for role, end in zip(("gave", "got"), key, strict=True)
        ]
        margin = sum(good / (good + bad) if good + bad else 0.5 for bad, good in seen) - 0.5 - overall
        informed = any(map(any, seen))
        share = min(1.0, max(0.0, 0.5 + margin / 2)) if informed else overall
        board.shares[:] = 1 - share, share
        board.picks[:] = (share >= 0.5, overall >= 0.5) if self._signs else -1
        return "evidence" if informed else "prior" if self._signs else "none"

    def predict(self, a: Name, b: Name, explain: bool, record: bool, fresh: bool) -> Prediction:
        """The answer, which may be blank until `flush`."""
        key = self._key(a, b)
        own = self._signs.get(key)
        if own is not None and not fresh:
            shares = {self.labels[1]: float(own), self.labels[0]: 1.0 - own}
            return Prediction(self.labels[own], shares, "known", edge=(a, b))
        self._set(key, None)
        basis = self._consult(key)
        self._set(key, own)
        if record:
            _keep(self._board, self._ledger.wait(key))
        if basis == "none":
            return Prediction(None, {}, basis, edge=(a, b))
        shares = {self.labels[sign]: float(self._board.shares[sign]) for sign in (1, 0)}
        return Prediction(self.labels[self._board.picks[0]], shares, basis, edge=(a, b))

    def update(self, a: Name, b: Name, sign: int, counted: bool = True) -> None:
        key = self._key(a, b)
        self._names.add(a)
        self._names.add(b)
        own, slot = self._signs.get(key), self._ledger.settle(key)
        if own is not None and slot == NOT_WAITING:
            self._board.corrections += counted and own != sign
        elif counted:
            self._consult(key)
            _score(self._board, slot, sign)
        self._set(key, sign)

    def delete(self, a: Name, b: Name) -> None:
        self._set(self._key(a, b), None)

    def describe(self, a: Name, b: Name, row: Row) -> None:
        self._names.add(a)
        self._names.add(b)
        self._pipeline.columns.release(self._rows.get(self._key(a, b), ([], []))[0])
        self._rows[self._key(a, b)] = row

    def erase(self, vertex: int) -> None:
        text = self._names.texts[vertex]
        for key in [key for key in self._signs if text in key]:
            self._set(key, None)
        for key in [key for key in self._rows if text in key]:
            self._pipeline.columns.release(self._rows.pop(key)[0])

    def flush(self) -> None:
        """Run whatever waits, and fill in the answers."""

    def summary(self) -> dict[str, Any]:
        """The summary's blocks about edges."""
        return {"edge": self._board.summary([text_of(label) for label in self.labels])}

    def warnings(self) -> list[str]:
        return []

    def facts(self) -> Iterator[Event]:
        for key, row in self._rows.items():
            yield Describe(edge=key, features=self._pipeline.columns.decode(row))
        for key, sign in self._signs.items():
            yield Update(edge=key, label=self.labels[sign])

    def state(self) -> dict[str, Any]:
        return {
            "signs": [[*key, sign] for key, sign in self._signs.items()],
            "rows": [[*key, *row] for key, row in self._rows.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for a, b, sign in state["signs"]:
            self._set((a, b), sign)
        self._rows = {(a, b): (columns, values) for a, b, columns, values in state["rows"]}


@kernel
def _keep(board: Scoreboard, slot: int) -> None:
    keep(board, slot)


@kernel
def _score(board: Scoreboard, slot: int, truth: int) -> None:
    score(board, slot, truth)
