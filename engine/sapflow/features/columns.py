"""The columns of a row, in the order that `around` and `memories` write them."""

import functools
from typing import NamedTuple

from sapflow.events.values import text_of
from sapflow.graph.graph import Graph

# Classes and roles have columns in the order that they first came. For features, see `seats`.
MOST_CLASSES, MOST_FEATURES, MOST_ROLES = 16, 64, 6
AVERAGED_FEATURES, REMEMBERED_CLASSES, REMEMBERED_FEATURES = 32, 4, 4

_OF_PACE = ("rows", "rows_hour", "rows_day", "rows_week", "rows_month", "since_last", "since_first")
_SHARES = ("share", "share_last_2", "share_last_8", "share_day", "share_week", "share_month")
OF_ROWS = (*_OF_PACE, "labelled", "labelled_week", "since_labelled")
OF_CLASS = (*_SHARES, "since", "run", "since_run")
OF_FEATURE = ("mean_day", "mean_week", "mean_month", "over_mean_month", "over_mean")


class Shape(NamedTuple):
    """How many classes and roles have columns, and which features have each kind of column."""

    classes: int = 0
    roles: int = 0
    own: tuple[int, ...] = ()
    averaged: tuple[int, ...] = ()
    remembered: tuple[int, ...] = ()


class Column(NamedTuple):
    """`label`, `feature` and `role` are numbers, or -1. With `others`, it is of the entity's other roles."""

    family: str
    what: str
    label: int = -1
    feature: int = -1
    role: int = -1
    others: bool = False

    @property
    def reads_labels(self) -> bool:
        return self.label >= 0 or "labelled" in self.what

    @property
    def key(self) -> str:
        """Stands for the column in a stored model, and holds no text of a user's."""
        return f"{self.family}.{self.what}.{self.label}.{self.feature}.{self.role}.{self.others:d}"


def column_of(key: str) -> Column:
    """The column that a key stands for, even if its feature has since lost its seat."""
    family, rest = key.split(".", 1)
    what, label, feature, role, others = rest.rsplit(".", 4)
    return Column(family, what, int(label), int(feature), int(role), others == "1")


@functools.lru_cache(maxsize=16)
def columns_of(shape: Shape) -> dict[str, Column]:
    """By key."""
    classes = range(shape.classes)
    found = [Column("online", "log_odds", label) for label in classes]
    found += [Column("features", "own", feature=feature) for feature in shape.own]
    found.append(Column("features", "features"))
    found += [Column("degrees", what) for what in ("degree", "hop1.least", "hop1.most", "hop1.inflow")]
    for hop in ("hop1", "hop2"):
        found += [Column("degrees", f"{hop}.log_degree"), Column("nearby_labels", f"{hop}.labelled")]
        for what in ("count", "share"):
            found += [Column("nearby_labels", f"{hop}.{what}", label) for label in classes]
        found += [Column("nearby_features", f"{hop}.mean", feature=feature) for feature in shape.averaged]
        found.append(Column("nearby_features", f"{hop}.features"))
    hinted = classes[: REMEMBERED_CLASSES if shape.own else 0]
    found += [Column("hints", f"hint.{what}", n) for n in hinted for what in ("least", "most", "mean")]
    memory = [Column("memories", what) for what in OF_ROWS]
    memory += [Column("memories", what, n) for n in classes[:REMEMBERED_CLASSES] for what in OF_CLASS]
    memory += [Column("memories", what, -1, n) for n in shape.remembered for what in OF_FEATURE]
    for role in range(1, shape.roles + 1):
        found += [column._replace(role=role, others=others) for others in (False, True) for column in memory]
    return {column.key: column for column in found}


def feature_title(graph: Graph, feature: int) -> str:
    key = graph.columns.keys[feature]
    if key is None:
        return f"unused_{feature}"
    return key if isinstance(key, str) else f"{key[0]}={text_of(key[1])}"


def title(graph: Graph, column: Column) -> str:
    """What a hook and `Engine.inputs` call the column."""
    parts = ["online_log_odds" if column.family == "online" else column.what]
    if column.role >= 0 and graph.timeline:
        parts.insert(0, graph.timeline.roles.texts[column.role] + ".other_roles" * column.others)
    if column.label >= 0:
        parts.append(text_of(graph.classes.names[column.label]))
    if column.feature >= 0:
        parts.append(feature_title(graph, column.feature))
    return ".".join(parts)
