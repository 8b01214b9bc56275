"""Which of the proposed columns a row keeps, so that examples take the same room however wide the table is.

Those that have earned least in the trees are pruned. A column may become useful only later, so the pruned
ones queue up, and take turns in the places of the weakest.
"""

from collections.abc import Callable, Mapping

from sapflow.features.columns import Column, Selection
from sapflow.features.inputs import proposed_by

MOST_COLUMNS, CHALLENGERS = 256, 48
LEAST_EXAMPLES = 10_000  # to judge by. Fewer take little room, however wide they are.


def pruned(
    selection: Selection, gains: Mapping[Column, float], is_needed: Callable[[Column], bool]
) -> Selection:
    """A column that the trees have not met yet stays, and so do the blend's own and the needed ones."""
    proposed = proposed_by(selection)
    queue = [key for key in selection.pruned if key in proposed]
    if (excess := len(proposed) - MOST_COLUMNS) <= 0:
        return selection._replace(pruned=())
    waiting = set(queue)
    judged = [
        key
        for key, column in proposed.items()
        if key not in waiting and column.family != "online" and column in gains and not is_needed(column)
    ]
    queue = queue[max(CHALLENGERS, len(queue) - excess) :]
    weakest = sorted(judged, key=lambda key: gains[proposed[key]])[: excess - len(queue)]
    return selection._replace(pruned=(*queue, *weakest[::-1]))
