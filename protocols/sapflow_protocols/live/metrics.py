"""Prometheus metrics. The engine's counts are read from its summary, so they survive a restart."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

if TYPE_CHECKING:
    from sapflow_protocols.live.service import Service

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_KINDS = ("vertex", "edge")


def render(service: "Service") -> bytes:
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(registry=registry)
    return generate_latest(registry) + generate_latest(service.monitor.registry)


def _family(kind: Any, name: str, about: str, value: Any, *labels: str) -> Metric:
    """`value` is a number, or with `labels` a map from their values to numbers."""
    family = kind(f"sapflow_{name}", about, labels=labels)
    for key, number in value.items() if isinstance(value, Mapping) else [((), value)]:
        if number is not None:
            family.add_metric([str(part) for part in (key if isinstance(key, tuple) else (key,))], number)
    return family


def _counter(*arguments: Any) -> Metric:
    return _family(CounterMetricFamily, *arguments)


def _gauge(*arguments: Any) -> Metric:
    return _family(GaugeMetricFamily, *arguments)


class _ServiceCollector(Collector):
    def __init__(self, service: "Service") -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, monitor = self._service, self._service.monitor
        yield _gauge("ready", "1 when /healthz answers 200.", service.status() == "ready")
        yield _counter("messages", "Messages made durable.", monitor.messages, "source")
        yield _counter("past_gap", "Events left for their producer to resend.", monitor.past_gap)
        yield _counter("http_turned_away", "Requests turned away.", monitor.turned_away, "status")
        if service.consumer is not None:
            yield _gauge("mqtt_subscribed", "1 while subscribed.", service.consumer.subscribed)
            yield _counter(
                "mqtt_connections", "Connections made to the broker.", service.consumer.connections
            )
        if service.intake is not None:
            yield _gauge("queue_depth", "Messages that wait for the journal.", service.intake.depth)
            yield _gauge("queue_bytes", "The size of those messages.", service.intake.queued_bytes)
            yield _gauge(
                "journal_stalled", "1 while the journal cannot be written.", bool(service.intake.stall)
            )
            yield _gauge("journal_bytes", "The journal since the last snapshot.", service.store.journal_bytes)
            yield _counter("snapshots", "Snapshots written.", service.snapshots.taken)
            yield _counter("snapshot_failures", "Snapshots that failed.", service.snapshots.failed)
            yield _gauge("retraining_running", "1 during a run.", service.retrainer.is_running)
            yield _counter(
                "scoring_failures", "Failed calls to a hook's model.", service.retrainer.scoring_failures
            )
            yield from _engine_metrics(service.intake.engine.summary())


def _engine_metrics(summary: Mapping[str, Any]) -> Iterator[Metric]:
    yield _counter("events", "Events applied.", summary["events"])
    yield _counter("rejected", "Events rejected.", summary["rejected"])
    yield _counter("duplicates", "Events that came again.", summary["duplicates"])
    for name in ("vertices", "links", "labelled_vertices", "labelled_edges", "classes"):
        yield _gauge(name, f"The graph's {name.replace('_', ' ')}.", summary["graph"][name])
    for name in ("trials", "mistakes", "corrections"):
        yield _counter(
            name, f"The ledger's {name}.", {kind: summary[kind][name] for kind in _KINDS}, "target"
        )
    recent = {kind: summary[kind]["recent_error"] for kind in _KINDS}
    yield _gauge("recent_error", "The share of mistakes in the latest trials.", recent, "target")
    baselines = {(k, name): b["mistakes"] for k in _KINDS for name, b in summary[k]["baselines"].items()}
    yield _counter("baseline_mistakes", "Mistakes of the baselines.", baselines, "target", "baseline")
    for name in ("trials", "precision", "recall"):
        scores = {(k, label): c[name] for k in _KINDS for label, c in summary[k]["classes"].items()}
        yield _gauge(f"class_{name}", f"Each label's {name}.", scores, "target", "label")
    retraining = summary.get("retraining", {})
    for name in ("runs", "failures", "skipped"):
        yield _counter(f"retraining_{name}", f"Retraining {name}.", retraining.get(name, 0))
