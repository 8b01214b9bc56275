"""Which columns hold the weight, the sign, the time, the vertex and the class, if the user has not said."""

from collections.abc import Callable

from sapflow.tables import words
from sapflow.tables.cells import MISSING, is_clock, is_date, is_number, is_time, mostly
from sapflow.tables.columns import Columns, Taken

ENOUGH_ROWS = 20  # to expect that some class comes twice


def weight_column(table: Columns, ends: Taken, guess: bool = True) -> int | None:
    """Without `guess`, only the very title "weight" makes a column the weight."""
    option, titles = table.option("weight"), table.titles
    named = [c for c in table.with_role("weight", ends) if guess or (titles or [])[c].lower() == "weight"]
    if named:
        if len(named) > 1 or "weight" not in table.title(named[0]).lower():
            table.note(f"took {table.title(named[0])} as the weight; {option} names another, or none")
        return named[0]
    free = table.others([*ends, *table.with_role("time")])
    numeric = [i for i in free[:20] if mostly(lambda c: is_number(c) and not is_date(c), table.sample(i))]
    if guess and titles is None and numeric and not mostly(is_time, table.sample(numeric[0])):
        table.note(f"took column {numeric[0] + 1} as the weight; {option} names another, or none")
        return numeric[0]
    if unused := [i for i in numeric if titles[i].lower() not in ("", "id", "key")] if titles else free:
        table.note(f"every link has weight 1; {option} can name column {table.listing(unused)}")
    return None


def sign_column(table: Columns, ends: Taken) -> int | None:
    """None if there is no column left for it."""
    free = table.others([*ends, *table.with_role("time", ends)])
    if not free:
        return None
    likely = table.with_role("sign", ends) or (
        [c for c in free if table.titles[c]] if table.titles else free[:1]
    )
    if len(likely) != 1:
        choices = table.listing(likely or free)
        raise table.error(
            f"cannot tell which column is the sign; {table.option('sign')} names one of {choices}"
        )
    return likely[0]


def time_column(table: Columns, taken: Taken, is_optional: bool = True) -> int | None:
    """The column that its title names; failing that, one that holds times."""
    if named := table.with_role("time", taken):
        after_date = holds_times_of_day(table, named[0]) and mostly(is_date, table.sample(named[0] - 1))
        return named[0] - after_date
    free = table.others(taken)
    test = is_date if table.titles else is_time
    timed = [column for column in free[:20] if mostly(test, table.sample(column))]
    if len(timed) != 1 or len(free) > 3:
        return None
    instead = f"{table.option('time')} names another" + ", or none" * is_optional
    table.note(f"took column {table.title(timed[0])} as the time; {instead}")
    return timed[0]


def rating_time_column(table: Columns, taken: Taken) -> int | None:
    """SNAP and KONECT put a rating's time fourth, and it may be a small count."""
    time = time_column(table, taken)
    if time is not None or table.titles or len(table.columns) != 4 or 3 in taken:
        return time
    if not mostly(is_number, table.sample(3)):
        return None
    table.note(f"took column 4 as the time; {table.option('time')} names another, or none")
    return 3


def holds_times_of_day(table: Columns, column: int) -> bool:
    return column < len(table.columns) and mostly(is_clock, table.sample(column))


def titled_vertex_column(table: Columns, taken: Taken) -> int | None:
    named = table.with_role("vertex", taken)
    if len(named) > 1:
        table.note(f"took {table.title(named[0])} as the vertex; {table.option('vertex')} names another")
    return named[0] if named else None


def labelled_vertex_column(table: Columns, label: int | None) -> int | None:
    """The vertices in a table of labels. A table of one column has none."""
    if label is None and len(table.columns) == 2 and _only_the_first_is_unique(table):
        return 0
    if (vertex := titled_vertex_column(table, [label])) is not None or len(table.columns) < 2:
        return vertex
    free = table.others([label])
    if table.titles is None:
        return free[0]
    aside = [*table.with_role("class"), *table.with_role("time")]
    likely = [column for column in free if column not in aside] or free
    if len(likely) > 1 and len(free) > 2 and not table.titles[likely[0]]:
        likely.pop(0)  # a data frame's index
    vertex = next((c for c in likely[:20] if table.variety(c) > 0.9 * len(table)), likely[0])
    if len(table.columns) > 2 or vertex:
        table.note(f"took column {table.title(vertex)} as the vertex; {table.option('vertex')} names another")
    return vertex


def _only_the_first_is_unique(table: Columns) -> bool:
    """As in `group, is_bad` or `name, id`, where the titles alone would put the class first."""
    first, second = map(words.fold, table.titles or ("", ""))
    misleading = table.with_role("vertex") == [1] or table.with_role("class") == [0]
    if not misleading or first in ("label", "class") or second == "vertex":
        return False
    return table.variety(1) < table.variety(0) == len(table)


def has_room_for_time(table: Columns, vertex: int | None, label: int | None) -> bool:
    """Whether a table of labels has a column to spare for a time, or one so titled."""
    return len(table.others([vertex, label])) > (label is None) or bool(
        table.with_role("time", [vertex, label])
    )


def class_column(table: Columns, taken: Taken) -> int:
    free, option = table.others(taken), table.option("label")
    if not free:
        raise table.error(f"has no column for the class; {option} names one")
    if len(free) == 1:
        return free[0]
    if table.titles is None:
        likely = [column for column in free if not mostly(is_number, table.sample(column)[:20])]
    else:
        # In Gephi's files "Label" is a caption: nearly every vertex has its own.
        captions = [c for c in free[:50] if _is_caption(table, c) or not table.titles[c]]
        likely = table.with_role("class", [*taken, *captions]) or [c for c in free if c not in captions]
        if not likely:
            likely = table.with_role("class", taken)
    if len(likely) != 1:
        choices = table.choices(likely or free)
        raise table.error(f"cannot tell which column is the class; {option} names one of {choices}")
    rivals = set(table.with_role("class", [*taken, likely[0]]))
    if rivals or not table.titles or words.fold(table.titles[likely[0]]) not in ("label", "class"):
        table.note(f"took column {table.title(likely[0])} as the class; {option} names another")
    return likely[0]


def _is_caption(table: Columns, column: int) -> bool:
    if table.titles and table.titles[column] in ("label", "class") and len(table) < ENOUGH_ROWS:
        return False
    filled = [cell for cell in table.sample(column) if cell not in MISSING]
    return not filled or len(set(filled)) > max(0.9 * len(filled), 0.5 * len(table.sample(column)), 2)


def described_vertex_column(
    table: Columns, label: int | None, is_vertex: Callable[[str], bool]
) -> int | None:
    """The vertices in a table of features: a column so titled, or a first one of text or known vertices."""
    if (vertex := titled_vertex_column(table, [label])) is not None:
        return vertex
    sample = table.sample(0)
    if label == 0 or len(table.columns) < 2 or len(set(sample)) < 0.9 * len(sample):
        return None
    if mostly(is_vertex, sample) or not mostly(is_number, sample) or (table.titles and not table.titles[0]):
        table.note(f"took the first column as the vertex; {table.option('vertex')} names another, or none")
        return 0
    return None
