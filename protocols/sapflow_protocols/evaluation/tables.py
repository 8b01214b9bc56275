"""A result as rows of text, for the terminal and the report, and as rows of numbers for CSV."""

from typing import Any

from sapflow_protocols.formats.reading import counted
from sapflow_protocols.pages.parts import Table

_HEADINGS = {"error": "error %", "macro_f1": "macro F1", "mcc": "MCC", "seconds_per_round": "µs a round"}
_SCALES = {
    "error": (100, 2),
    "macro_f1": (1, 3),
    "mcc": (1, 3),
    "log_loss": (1, 3),
    "seconds_per_round": (1e6, 1),
}
_CUT = (
    "The cut is the links that join different labels. ξ is the most links of a tree that fit in a cut of"
    " that weight, lightest first. Under the adversary, it is the most that fit in the budget."
)


def describe(result: dict[str, Any]) -> str:
    data, runs = result["data"], result["runs"]
    what = f"{data['examples']:,} signs" if data["signed"] else counted(data["links"], "link")
    if not data["signed"] and result["protocol"] != "adversarial":
        what += f", {data['examples']:,} labels in {data['classes']} classes"
    how = [f"{result['protocol']} protocol"]
    if result["protocol"] in ("online", "batch"):
        how.append(f"{result['order']} order")
    if result["delay"]:
        how.append(f"labels {result['delay']:,} questions late")
    if not data["signed"]:
        how.append(
            f"{counted(result['trees'], 'forest')} ({result['tree_kind']}), coupling {result['coupling']:g}"
        )
    how += ["1 run" if runs == 1 else f"mean ± standard deviation of {runs} runs", f"seed {result['seed']}"]
    return f"{data['vertices']:,} vertices, {what}; {', '.join(how)}."


def records(result: dict[str, Any]) -> list[dict[str, Any]]:
    """One flat record a model, or one a model and training share where the protocol has several."""
    rows = [{"model": name} | figures for name, figures in result["models"].items()]
    if result["protocol"] in ("batch", "active") and "by_train" in rows[0]:
        rows = [{"model": row["model"]} | part for row in rows for part in row["by_train"]]
        rows.sort(key=lambda row: row["train"])
    keys = dict.fromkeys(k for row in rows for k, value in row.items() if not isinstance(value, list | dict))
    return [{key: row.get(key) for key in keys} for row in rows]


def tables(result: dict[str, Any]) -> list[Table]:
    rows = records(result)
    keys = [key for key in rows[0] if not key.endswith(("_sd", "_status"))]
    header = [_HEADINGS.get(key, key.replace("_", " ")) for key in keys]
    found = [Table("Models", header, [[_cell(row, key) for key in keys] for row in rows], result["notes"])]
    if "cut" in result:
        graph, tree = result["cut"]["graph"], result["cut"]["mean_tree"]
        cuts = [
            ["the graph", number(graph["size"]), number(graph["weight"]), ""],
            ["a tree, on average", *(number(tree[key]) for key in ("size", "weight", "xi"))],
        ]
        found.append(Table("Cut", ["cut of", "size", "weight", "ξ"], cuts, [_CUT]))
    if bounds := result.get("bounds"):
        header = ["bound", "value", "mistakes made", "held", "status"]
        remarks = [f"The {b['kind']} bound for {b['model']} {b['note']}." for b in bounds]
        found.append(Table("Bounds", header, [_bound_row(bound, result) for bound in bounds], remarks))
    return found


def tree_table(result: dict[str, Any]) -> Table:
    keys = ["run", "tree", "size", "weight", "xi"]
    rows = [[number(tree[key]) for key in keys] for tree in result["cut"]["trees"]]
    return Table("The cut of each tree", [*keys[:-1], "ξ"], rows, folded=True)


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") if 10 <= abs(value) < 1e12 else f"{value:.3g}"


def _bound_row(bound: dict[str, Any], result: dict[str, Any]) -> list[str]:
    """The lower bound is on every model, so it stands beside the fewest mistakes of any."""
    status, models = bound["status"], result["models"]
    if bound["kind"] == "lower":
        made = min(figures["mistakes"] for figures in models.values())
        held = "yes" if made >= bound["value"] else "not in these runs"
        held = held if result["protocol"] == "adversarial" else "does not apply"
    else:
        made = models[bound["model"]]["mistakes"]
        held = {"inapplicable": "does not apply", "order-only": "cannot be checked"}.get(status, "yes")
    if bound.get("broken_in_runs"):
        held, status = "no", "BROKEN"
    return [f"{bound['model']}, {bound['kind']}", number(bound["value"]), number(made), held, status]


def _cell(row: dict[str, Any], key: str) -> str:
    value, spread = row[key], row.get(f"{key}_sd")
    if value is None or isinstance(value, str):
        return value or ""
    values = [value] if spread is None else [value, spread]
    if key in _SCALES:
        scale, digits = _SCALES[key]
        return " ± ".join(f"{scale * v:,.{digits}f}" for v in values)
    return " ± ".join(map(number, values))
