"""Draw the headline plots from the tables as they stand on their page, so that the two cannot differ."""

import re

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import IMAGES, PAGE, SECTION

OURS, THEIRS = "#1f6fb2", "#b9c0c7"


def first_table(section: str) -> dict[str, dict[str, str]]:
    """By row, and then by column. Of two columns with one title, the first counts."""
    text = dict(SECTION.findall(PAGE.read_text()))[section]
    header, _, *rows = (
        line.strip("|").split("|") for line in re.findall(r"(?m)(?:^\|.*\n)+", text)[0].splitlines()
    )
    return {row[0]: dict(reversed([*zip(header[1:], row[1:], strict=False)])) for row in rows}


def draw(name: str, section: str, measure: str, columns: dict[str, str]) -> None:
    """`columns` has sapflow's column and the peer's, by their names in the legend."""
    rows = first_table(section)
    figure = Figure(figsize=(7.5, 1.1 + 0.46 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for shift, colour, (label, column) in zip((-0.2, 0.2), (OURS, THEIRS), columns.items(), strict=True):
        shown = [re.split("[ ,]", cells[column])[0] for cells in rows.values()]
        bars = axes.barh(np.arange(len(rows)) + shift, [*map(float, shown)], 0.4, color=colour, label=label)
        axes.bar_label(bars, shown, padding=3, fontsize=9)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel=measure, xmargin=0.1, ymargin=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(IMAGES / f"{name}.png", dpi=110)


def main() -> None:
    precision, error = "average precision (higher is better)", "error, % (lower is better)"
    draw(
        "tables",
        "tables",
        precision,
        {"sapflow": "average precision", "LightGBM on aggregates": "the peer's"},
    )
    draw(
        "graphs", "accuracy", error, {"sapflow": "`blend`", "label propagation": "label propagation (orders)"}
    )
    draw("signs", "signs", error, {"sapflow": "sapflow", "River's logistic regression": "River"})


if __name__ == "__main__":
    main()
