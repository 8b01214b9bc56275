"""How soon broken inputs are named, how often whole ones are, and what pinning gives back."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.common import print_table
from benchmarks.rounds import QUICK
from benchmarks.tables_data import TABLES, Table, sample_table, table_named
from sapflow import Engine

STEP, PATIENCE = 50, 300  # rows
WRONG, AFTER = 0.03, 0.15  # shares of a table's rows
Steps = list[list[dict]]
BREAKS: dict[str, tuple[tuple[str, ...], Callable[[Any], Any]]] = {
    "numbers in cents": (("numbers",), lambda value: 100 * value),
    "columns gone null": (("numbers", "entities", "categories", "dates"), lambda value: None),
    "entities renamed": (("entities",), lambda value: f"new-{value}" if value == value else None),
}


def _events(steps: Steps) -> list[dict]:
    return [event for step in steps for event in step]


def _subjects(engine: Engine) -> dict[str, str]:
    """The warnings about drift, by what they are about."""
    warnings = engine.drift()["warnings"]
    return {
        text.partition(" is ")[0].partition(" during ")[0]: text
        for text in warnings
        if text.startswith("Drift")
    }


def _named_after(
    engine: Engine, steps: Steps, columns: list[str], change: Callable[[Any], Any]
) -> list[int | None]:
    """For each column, the rows until a warning names it. Each is watched alone, so all break at once."""
    engine, found = copy.deepcopy(engine), dict[str, int]()
    for count, (*labels, row) in enumerate(steps, 1):
        engine.apply(
            [*labels, row | {"values": row["values"] | {c: change(row["values"][c]) for c in columns}}]
        )
        if count % 5 == 0:
            named = " ".join(_subjects(engine))
            found = {column: count for column in columns if repr(column) in named} | found
    return [found.get(column) for column in columns]


def watch(table: Table) -> tuple[list[str], dict[str, list[tuple[str, int | None]]]]:
    """The warnings on the table as it is; and each break's results, a quarter, half and three quarters in."""
    steps, engine = table.stream(), Engine(schema=table.schema, workers=1)
    points = [len(steps) * quarter // 4 // STEP * STEP for quarter in (1, 2, 3)]
    warnings, before, results = [], dict[str, str](), {title: [] for title in BREAKS}
    for start in range(0, len(steps), STEP):
        if start in points:  # not at a comparison, so that the wait for the next one counts
            engine.apply(_events(steps[start : start + 1]))
            for title, (kinds, change) in BREAKS.items():
                columns = [column for kind in kinds for column in table.kinds.get(kind, ())]
                after = (
                    _named_after(engine, steps[start + 1 :][:PATIENCE], columns, change) if columns else []
                )
                results[title] += zip(columns, after, strict=True)
        engine.apply(_events(steps[start + (start in points) : start + STEP]))
        now = _subjects(engine)
        warnings += [f"row {start + STEP:,}: {text}" for key, text in now.items() if key not in before]
        before = now
    return warnings, results


def _cell(results: list[tuple[str, int | None]]) -> str:
    rows = [count for _, count in results if count]
    missed = sorted({column for column, count in results if not count})
    if not results:
        return "none"
    within = f", within {max(rows)} rows" if rows else ""
    return f"{len(rows)} of {len(results)}{within}" + (f"; not {', '.join(missed)}" if missed else "")


def pinning(table: Table) -> Iterator[float]:
    """Average precision after the batch: with right labels and wrong ones, without a pin and with."""
    steps, engine = table.stream(), Engine(schema=table.schema, workers=1)
    start = len(steps) // 2
    end = start + int(WRONG * len(steps))
    stop = end + int(AFTER * len(steps))
    engine.apply(_events(steps[:start]))
    earlier, right = engine.models()["current"], _events(steps[start:end])

    def precision(engine: Engine, events: Iterable[dict]) -> float:
        engine.apply(events)
        scores = [answer.probabilities[1] for answer in engine.apply(_events(steps[end:stop]))]
        return average_precision_score(table.rows["bad"][end:stop], scores)

    yield precision(copy.deepcopy(engine), right)
    pin = [{"op": "model", "use": earlier}]
    yield precision(copy.deepcopy(engine), right + pin)
    engine.apply([event | {"label": 1 - event["label"]} if "label" in event else event for event in right])
    yield precision(copy.deepcopy(engine), [])
    yield precision(copy.deepcopy(engine), pin)
    yield precision(engine, pin + [{"op": "delete", "vertex": e["vertex"]} for e in right if "label" in e])


def main() -> None:
    tables = {"sample": sample_table()} if QUICK else {name: table_named(name) for name in TABLES}
    watched = {name: watch(table) for name, table in tables.items()}
    print(
        "Each table is streamed with its labels. A quarter, a half and three quarters of the way in, "
        f"a copy of the engine gets {PATIENCE} broken rows. The cells count the columns that a warning "
        "named, over those three points. The last column counts the warnings on the table as it is.\n"
    )
    print_table(
        ["table", "rows", *BREAKS, "warnings, undisturbed"],
        [
            [name, f"{len(tables[name].rows):,}", *map(_cell, results.values()), len(warnings)]
            for name, (warnings, results) in watched.items()
        ],
    )
    print("These are all of those warnings:\n")
    print(
        "\n".join(f"- {name}, {text}" for name, (warnings, _) in watched.items() for text in warnings)
        or "None."
    )
    print(
        f"\nHalf way in, every label that comes during {WRONG:.0%} of the rows is inverted. "
        "Then the model from before them is pinned. They stay among the facts, except in the last column. "
        f"This is the average precision on the next {AFTER:.0%}:\n"
    )
    print_table(
        [
            "table",
            "right labels",
            "right labels, pinned",
            "wrong labels",
            "wrong labels, pinned",
            "pinned, and deleted",
        ],
        [[name, *np.char.mod("%.3f", list(pinning(table)))] for name, table in tables.items()],
    )


if __name__ == "__main__":
    main()
