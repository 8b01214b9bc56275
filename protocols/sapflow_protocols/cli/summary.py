"""An engine's summary, laid out for a person."""

from collections.abc import Iterator, Mapping
from typing import Any

from sapflow_protocols.cli.console import printable, table

_MOST_CLASSES = 20
_REMARKS = {
    "ignored_keys": "Unknown keys ignored",
    "raised_weights": "Weights raised to the least allowed",
    "dropped_predictions": "Waiting predictions dropped (past --max-waiting, or with a vertex that expired)",
}


def summary_text(summary: Mapping[str, Any]) -> str:
    graph = summary["graph"]
    parts = [
        f"Events: {summary['events']:,} applied, {summary['rejected']:,} rejected, "
        f"{summary['duplicates']:,} duplicates\n"
        f"Graph: {graph['vertices']:,} vertices, {graph['links']:,} links, "
        f"{graph['labelled_vertices']:,} labelled vertices in {graph['classes']:,} classes, "
        f"{graph['labelled_edges']:,} labelled edges" + "".join(f"\n{line}" for line in _clock(summary)),
        _types(summary.get("types", {})),
        *_scores("Vertices", summary["model"], summary["vertex"]),
        *_scores("Edges", "sign model", summary["edge"]),
        "\n".join(_remarks(summary)),
    ]
    return "\n\n".join(filter(None, parts))


def _clock(summary: Mapping[str, Any]) -> Iterator[str]:
    from sapflow.events.times import text_of_time

    if summary.get("clock") is not None:
        expired = [
            f"{count:,} {kind.replace('_', ' ')}" for kind, count in summary["expired"].items() if count
        ]
        yield f"Clock: {text_of_time(summary['clock'])}; expired: {', '.join(expired) or 'nothing'}"
    if assumed := summary.get("assumed"):
        yield (
            "Assumed: {total:,} labels, of which {overturned:,} were overturned and {labels:,} stand; "
            "{waiting:,} vertices wait"
        ).format(**assumed)


def _types(types: Mapping[str, Mapping[str, int]]) -> str:
    largest = sorted(types.items(), key=lambda item: -item[1]["vertices"])[:_MOST_CLASSES]
    rows = [(f"  {name[:40]}", *(f"{count:,}" for count in counts.values())) for name, counts in largest]
    return table(("  type", "vertices", "trials", "mistakes"), rows) + _more(len(types)) if rows else ""


def _more(count: int) -> str:
    return f"\n  and {count - _MOST_CLASSES} more: see --json" if count > _MOST_CLASSES else ""


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _scores(title: str, model: str, block: dict[str, Any]) -> Iterator[str]:
    if not block["trials"]:
        return
    served, unserved = block["served"], block["unserved"]
    yield (
        f"{title}: {block['mistakes']:,} mistakes in {block['trials']:,} trials "
        f"({_percent(block['error'])}), {block['corrections']:,} corrections\n"
        f"  asked about before the label came: {served['mistakes']:,} wrong of {served['trials']:,}; "
        f"not asked about: {unserved['mistakes']:,} wrong of {unserved['trials']:,}\n"
        f"  error over the last {block['recent_trials']:,}: {_percent(block['recent_error'])}"
    )
    rivals = sorted(block["baselines"].items(), key=lambda item: item[1]["mistakes"])
    rows = [(f"  {model}", block), *((f"  {name} alone", scores) for name, scores in rivals)]
    yield table(
        ("  predictor", "mistakes", "error"),
        [(n, f"{s['mistakes']:,}", _percent(s["error"])) for n, s in rows],
    )
    apart = {"served before the label came": "served_scores", "made as the label arrived": "unserved_scores"}
    if sum(block.get(key, {}).get("trials", 0) for key in apart.values()) < block["trials"]:
        yield _classes("of both kinds", block)  # some were scored in format 1
    yield from (_classes(kind, block[key]) for kind, key in apart.items() if block.get(key, {}).get("trials"))


def _classes(kind: str, block: dict[str, Any]) -> str:
    classes = [(name, scores) for name, scores in block["classes"].items() if scores["trials"]]
    measures = ("precision", "recall", "average_precision")
    rows = [
        (f"  {name[:40]}", f"{scores['trials']:,}", *(_percent(scores[measure]) for measure in measures))
        for name, scores in classes[:_MOST_CLASSES]
    ]
    return (
        f"  Answers {kind}: error {_percent(block['error'])}, log loss {block['log_loss']:.3f}\n"
        + table(("  class", "trials", *(measure.replace("_", " ") for measure in measures)), rows)
        + _more(len(classes))
    )


def _retraining(title: str, retraining: Mapping[str, Any] | None) -> Iterator[str]:
    if retraining and (retraining["runs"] or retraining["failures"]):
        last = retraining.get("last") or {}
        figures = "".join(
            f", {key} {last[key]:.3g}" for key in ("objective", "gap", "seconds") if last.get(key) is not None
        )
        yield (
            f"{title}: {retraining['runs']:,} runs, {retraining['failures']:,} failures"
            + figures.replace(", ", "; last run: ", 1)
        )


def _remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    yield from _retraining("Retraining", summary.get("retraining"))
    yield from _retraining("Vertex retraining", summary.get("vertex_retraining"))
    if not summary["vertex"]["trials"] and not summary["edge"]["trials"]:
        yield "No trials: a trial is an update of a target that has no label yet."
    if "alerts" in summary:
        yield f"Alerts: {summary['alerts']:,}"
    for key, remark in _REMARKS.items():
        if summary[key]:
            yield f"{remark}: {summary[key]:,}"
    for warning in summary["warnings"]:
        yield f"Warning: {printable(warning)}"
