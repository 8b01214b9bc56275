"""Which two columns are the ends of the edges. A guess is checked against what the columns hold."""

from collections.abc import Sequence

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import Name
from sapflow.tables import words
from sapflow.tables.cells import is_number, mostly
from sapflow.tables.columns import Columns, Taken
from sapflow.tables.validation import ColumnValidation, Pair

_OWN_NUMBERS = ("", "id", "index", "unnamed0")


def end_columns(
    table: Columns,
    source: int | None = None,
    target: int | None = None,
    check: bool = True,
    taken: Taken = (),
) -> Pair:
    """`source` and `target` are the user's choices, which are never validated. `taken` have other roles."""
    options = f"{table.option('source')} and {table.option('target')}"
    if source is not None and target is not None:
        if source == target:
            raise table.error(f"{options} name the same column")
        return source, target
    given = [column for column in (source, target) if column is not None]
    pair, titled = _titled(table, source, target, taken)
    guess = _completed(table, *pair, taken, options)
    if check and len(table):
        validation = ColumnValidation(table)
        if not titled and not given and not {0, 1} & set(taken) and table.titles and table.titles[0]:
            guess = (0, 1) if validation.were_set_aside_wrongly(guess) else guess
        if cause := validation.about(guess, given, titled):
            if given or guess == (0, 1) or {0, 1} & set(taken) or not validation.favour_the_first_two(guess):
                better = validation.better_pair()
                hint = f", perhaps {table.title(better[0])} and {table.title(better[1])}" if better else ""
                raise table.error(
                    f"cannot tell which columns are the ends: {cause}; {options} name them{hint}"
                )
            guess, titled = (0, 1), False
    if not titled and ((table.titles and len(table.columns) > 2) or (not given and guess[1] != 1)):
        table.note(f"took columns {table.listing(guess)} as the ends; {options} name others")
    return guess


def _titled(
    table: Columns, source: int | None, target: int | None, taken: Taken
) -> tuple[tuple[int | None, int | None], bool]:
    """The ends as far as titles tell them, and whether that is both."""
    if source is None:
        source = next(iter(table.with_role("source", [target, *taken])), None)
    if target is None:
        target = next(iter(table.with_role("target", [source, *taken])), None)
    if source is None and target is None and (pair := words.numbered_pair(table.titles or ())):
        source, target = pair[:2]
    return (source, target), None not in (source, target)


def _completed(table: Columns, source: int | None, target: int | None, taken: Taken, options: str) -> Pair:
    free = table.others([source, target, *taken])
    needed = (source is None) + (target is None)
    if not table.titles and len(free) == 3 == needed + 1 and _has_relation_between(table):
        free.pop(1)
    if table.titles and needed:
        aside = {i for role in ("weight", "sign", "time") for i in table.with_role(role)}
        is_tree = source is not None and "parent" in words.parts(table.titles[source])  # id, parent
        numbers = set(_OWN_NUMBERS) - ({"id"} if is_tree else set())
        aside |= {i for i, title in enumerate(table.titles) if words.fold(title) in numbers}
        if len(likely := [i for i in free if i not in aside]) >= needed:
            free = likely
        elif needed == 1 and set(free) <= set(table.with_role("weight")):
            raise table.error(f"has a column for only one end of an edge; {options} name the two")
    source = free.pop(0) if source is None else source
    return source, free.pop(0) if target is None else target


def _has_relation_between(table: Columns) -> bool:
    """As in `a -> b`, or Cytoscape's `a binds b`."""
    first, middle, last = (set(table.sample(column)) for column in range(3))
    if first & middle or any(map(is_number, middle)) or len(middle) >= len(last):
        return False
    return bool(first & last) and (len(middle) == 1 or not mostly(is_number, last))


def name_different_kinds(table: Columns, pair: Pair) -> bool:
    """Whether the ends' titles are like `card` and `terminal`, and not like `from` and `to`."""
    titles = [table.titles[column] for column in pair] if table.titles else [""]
    if min(map(len, map(words.fold, titles))) < 2 or words.numbered_pair(titles):
        return False
    if words.directed_pairs(titles) or words.fold(titles[0]) == words.fold(titles[1]):
        return False
    return not (words.with_role(titles, "source") and words.with_role(titles, "target"))


def shared_ids(
    table: Columns, pair: Pair, names: Sequence[Name], ends: np.ndarray, remedy: str
) -> str | None:
    """A note, if the ends have ids in common. `ends` has a row of two positions in `names` for each edge."""
    seen = np.zeros((2, len(names)), bool)
    seen[0, ends[:, 0]] = seen[1, ends[:, 1]] = True
    if not len(shared := np.flatnonzero(seen.all(axis=0))):
        return None
    return (
        f"columns {table.title(pair[0])} and {table.title(pair[1])} share ids ({len(shared):,}, such as "
        f"{brief(names[shared[0]])}), and each such id is one vertex; to keep them apart, {remedy}"
    )
