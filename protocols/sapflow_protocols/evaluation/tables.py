"""A result as rows of text, for the terminal and the report, and as rows of numbers for CSV."""

from typing import Any, NamedTuple

from sapflow_protocols.formats.reading import counted

_HEADINGS = {"error": "error %", "macro_f1": "macro F1", "mcc": "MCC", "seconds_per_round": "µs a round"}
_SCALES = {
    "error": (100, 2),
    "macro_f1": (1, 3),
    "mcc": (1, 3),
    "log_loss": (1, 3),
    "seconds_per_round": (1e6, 1),
}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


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
        how.append(f"committees of {result['trees']} ({result['tree_kind']})")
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
    found = [Table("Models", header, [[_cell(row, key) for key in keys] for row in rows])]
    if "cut" in result:
        graph, tree = result["cut"]["graph"], result["cut"]["mean_tree"]
        cuts = [
            ["the graph", number(graph["size"]), number(graph["weight"]), ""],
            ["a tree, on average", *(number(tree[key]) for key in ("size", "weight", "xi"))],
        ]
        found.append(Table("Cut", ["cut of", "size", "weight", "ξ"], cuts))
    if result.get("bounds"):
        bounds = [[f"{b['model']}, {b['kind']}", number(b["value"]), _status(b)] for b in result["bounds"]]
        found.append(Table("Bounds", ["bound", "mistakes", "status"], bounds))
    return found


def remarks(result: dict[str, Any]) -> list[str]:
    bounds = [f"The {b['kind']} bound for {b['model']} {b['note']}." for b in result.get("bounds", ())]
    return bounds + result["notes"]


def tree_table(result: dict[str, Any]) -> Table:
    keys = ["run", "tree", "size", "weight", "xi"]
    rows = [[number(tree[key]) for key in keys] for tree in result["cut"]["trees"]]
    return Table("The cut of each tree", [*keys[:-1], "ξ"], rows)


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") if 10 <= abs(value) < 1e12 else f"{value:.3g}"


def _status(bound: dict[str, Any]) -> str:
    return "BROKEN" if bound.get("broken_in_runs") else bound["status"]


def _cell(row: dict[str, Any], key: str) -> str:
    value, spread = row[key], row.get(f"{key}_sd")
    if value is None or isinstance(value, str):
        return value or ""
    values = [value] if spread is None else [value, spread]
    if key in _SCALES:
        scale, digits = _SCALES[key]
        return " ± ".join(f"{scale * v:,.{digits}f}" for v in values)
    return " ± ".join(map(number, values))
