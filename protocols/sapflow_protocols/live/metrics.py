"""Prometheus metrics. The engine's counts are read from its summary, so they survive a restart."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sapflow_protocols.live.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_KINDS = ("vertex", "edge")


async def render(status: Status) -> bytes:
    of_engine: list[Metric] = []
    if intake := status.intake:
        summary = status.cautions.added_to(await intake.summary.recent())
        drift, models = await intake.drift.recent(), await intake.models.recent()
        of_engine += [*_engine_metrics(summary), *_drift_metrics(drift), *_model_metrics(models)]
        of_engine += _limit_metrics(drift["limits"] | status.cautions.limits)
    registry = CollectorRegistry()
    registry.register(_Given([*_service_metrics(status), *of_engine]))
    ProcessCollector(registry=registry)
    return generate_latest(registry) + generate_latest(status.monitor.registry)


def _family(kind: Any, name: str, about: str, value: Any, *labels: str) -> Metric:
    """`value` is a number, or with `labels` a map from their values to numbers."""
    family = kind(f"sapflow_{name}", about, labels=labels)
    for key, number in value.items() if isinstance(value, Mapping) else [((), value)]:
        if number is not None:
            family.add_metric([str(part) for part in (key if isinstance(key, tuple) else (key,))], number)
    return family


def counter(*arguments: Any) -> Metric:
    return _family(CounterMetricFamily, *arguments)


def gauge(*arguments: Any) -> Metric:
    return _family(GaugeMetricFamily, *arguments)


class _Given(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> list[Metric]:
        return self._metrics


def _service_metrics(status: Status) -> Iterator[Metric]:
    yield gauge("ready", "1 when /healthz answers 200.", status.text() == "ready")
    yield counter("messages", "Messages answered.", status.monitor.messages, "source")
    yield counter("past_gap", "Events left for their producer to resend.", status.monitor.past_gap)
    for part in status.parts:
        yield from part.metrics()
    if (intake := status.intake) is not None:
        yield gauge("queue_depth", "Messages that are yet to be answered.", intake.depth)
        yield gauge("queue_bytes", "The size of those messages.", intake.queued_bytes)
        yield gauge(
            "busy_seconds", "How long the engine has been at its present work.", intake.thread.busy_seconds
        )
        yield gauge("journal_stalled", "1 while the journal cannot be written.", bool(intake.stall))
        yield gauge("journal_bytes", "The journal since the last snapshot.", intake.store.journal_bytes)
        yield gauge("record_bytes", "The record of answers.", intake.store.record.size)
        yield gauge("record_stalled", "1 while that cannot be kept up.", bool(intake.store.record.problem))
        yield gauge("lag_seconds", "How far a live stream runs behind the wall clock.", status.cautions.lag)
        yield counter("snapshots", "Snapshots written.", intake.snapshots.taken)
        yield counter("snapshot_failures", "Snapshots that failed.", intake.snapshots.failed)
        has_work = any(retrainer.has_work for retrainer in intake.retrainers)
        yield gauge("retraining_running", "1 while a run is due or under way.", has_work)
        failures = sum(retrainer.scoring_failures for retrainer in intake.retrainers)
        yield counter("scoring_failures", "Failed calls to a hook's model.", failures)


def _engine_metrics(summary: Mapping[str, Any]) -> Iterator[Metric]:
    yield counter("events", "Events applied.", summary["events"])
    yield counter("rejected", "Events rejected.", summary["rejected"])
    yield counter("duplicates", "Events that came again.", summary["duplicates"])
    for name in ("vertices", "links", "labelled_vertices", "labelled_edges", "classes"):
        yield gauge(name, f"The graph's {name.replace('_', ' ')}.", summary["graph"][name])
    trials = {kind: summary[kind]["trials"] for kind in _KINDS}
    trials["vertex"] += summary.get("assumed", {}).get("closed", 0)
    yield counter("trials", "The ledger's trials, those since withdrawn included.", trials, "target")
    yield counter(
        "corrections",
        "The ledger's corrections.",
        {kind: summary[kind]["corrections"] for kind in _KINDS},
        "target",
    )
    yield from _mistake_metrics(summary)
    recent = {kind: summary[kind]["recent_error"] for kind in _KINDS}
    yield gauge("recent_error", "The share of mistakes in the latest trials.", recent, "target")
    for name in ("trials", "precision", "recall"):
        scores = {(k, label): c[name] for k in _KINDS for label, c in summary[k]["classes"].items()}
        yield gauge(f"class_{name}", f"Each label's {name}.", scores, "target", "label")
    tasks = [summary.get(key, {}) for key in ("retraining", "vertex_retraining")]
    for name in ("runs", "failures", "skipped"):
        yield counter(f"retraining_{name}", f"Retraining {name}.", sum(task.get(name, 0) for task in tasks))
    yield counter("alerts", "Alerts raised.", summary.get("alerts", 0))
    yield gauge("warnings", "The warnings in the summary.", len(summary["warnings"]))
    if "clock" in summary:
        yield from _clock_metrics(summary)


def _drift_metrics(drift: Mapping[str, Any]) -> Iterator[Metric]:
    measures = {
        (column, name): measure
        for column, its in drift["columns"].items()
        for name, measure in its.items()
        if name != "kind"
    }
    if labels := drift["labels"]:
        measures |= {("", "score"): drift["score"], ("", "label_classes"): labels["classes"]}
        measures["", "label_delay"] = labels["delay"]
        yield gauge(
            "labels_stopped", "1 while no label has come for unusually long.", labels["rate"]["broken"]
        )
    for family, name, key, about in (
        (gauge, "drift", "drift", "The distance from what the model learned from. A break is 1 or more."),
        (gauge, "drift_broken", "broken", "1 during a break."),
        (counter, "drift_breaks", "breaks", "Breaks that have begun."),
    ):
        yield family(
            name, about, {series: each[key] for series, each in measures.items()}, "column", "measure"
        )
    yield gauge("behind_seconds", "How far many rows are behind the engine's clock, or 0.", drift["behind"])
    restarts = drift["restarts"]
    yield gauge("restarted_producers", "Producers whose offsets or seqs have started again.", len(restarts))


def _model_metrics(models: Mapping[str, Any]) -> Iterator[Metric]:
    is_refused = any(one["refused"] and one["number"] != models["current"] for one in models["models"][-1:])
    yield gauge("model", "Under a schema, the number of the model in use.", models["current"])
    yield gauge("model_pinned", "1 while it is pinned.", models["pinned"])
    yield gauge("model_refused", "1 if the latest model was worse, and was not put to use.", is_refused)


def _limit_metrics(limits: Mapping[str, Any]) -> Iterator[Metric]:
    yield gauge("limit", "Each limit.", {name: one["limit"] for name, one in limits.items()}, "limit")
    yield gauge(
        "limit_used",
        "How much of it is in use.",
        {name: one["used"] for name, one in limits.items()},
        "limit",
    )


def _mistake_metrics(summary: Mapping[str, Any]) -> Iterator[Metric]:
    """The summary takes a mistake back when its assumed label goes, and Prometheus would see a reset."""
    withdrawn = Counter({("vertex", name): n for name, n in summary.get("withdrawn_mistakes", {}).items()})
    mistakes = {kind: summary[kind]["mistakes"] + withdrawn[kind, "model"] for kind in _KINDS}
    yield counter("mistakes", "Mistakes, those since withdrawn included.", mistakes, "target")
    yield counter("mistakes_withdrawn", "Mistakes that were taken back.", withdrawn["vertex", "model"])
    baselines = {
        (kind, name): baseline["mistakes"] + withdrawn[kind, name]
        for kind in _KINDS
        for name, baseline in summary[kind]["baselines"].items()
    }
    yield counter(
        "baseline_mistakes", "Mistakes of the baselines, likewise.", baselines, "target", "baseline"
    )


def _clock_metrics(summary: Mapping[str, Any]) -> Iterator[Metric]:
    yield gauge("clock_seconds", "The engine's clock, as a Unix time.", summary["clock"])
    yield counter("leaps", "Events too far ahead of the clock, and applied at it.", summary["leaps"])
    yield counter("expired", "What the clock has removed.", summary["expired"], "kind")
    if assumed := summary.get("assumed"):
        yield gauge("assumed_labels", "Vertices whose label is only assumed.", assumed["labels"])
        yield counter("assumptions", "Labels that were assumed.", assumed["total"])
        yield counter("assumptions_overturned", "Those that another label replaced.", assumed["overturned"])
    if "types" in summary:
        for name in ("vertices", "trials", "mistakes"):
            counts = {kind: each[name] for kind, each in summary["types"].items()}
            yield gauge(f"type_{name}", f"Each type's {name}.", counts, "type")
