"""The summary: counts, scores, and sentences for the operator."""

from sapflow.events.errors import brief, briefs, plural
from sapflow.events.options import Options
from sapflow.events.summaries import LeftOut, Summary
from sapflow.events.values import text_of
from sapflow.features.columns import MOST_ROLES, role_title
from sapflow.features.selection import roles_left_out
from sapflow.graph.labels import ASSUMED, Classes
from sapflow.reads.drift import drift_warnings
from sapflow.runtime.machine import Machine


def summary_of(machine: Machine) -> Summary:
    left_out = _left_out(machine)
    summary: Summary = {
        **machine.ledger.counts(),
        "waiting_predictions": len(machine.ledger.waiting),
        "model": machine.options.model,
        "graph": machine.graph.sizes(),
        "vertex": machine.vertices.scores(),
        "edge": machine.signs.scores(),
        "retraining": machine.sign_retraining.summary(),
        "vertex_retraining": machine.vertex_retraining.summary(),
        "warnings": _warnings(machine, left_out),
    }
    if machine.retention:
        summary.update(machine.retention.summary())
    if machine.watcher or machine.alerts.last:
        summary["alerts"] = machine.alerts.last
    if closed := machine.graph.cases.closed:
        summary["closed"] = len(closed)
    if left_out:
        summary["left_out"] = left_out
    return summary


def _left_out(machine: Machine) -> LeftOut:
    graph, selection, found = machine.graph, machine.vertex_retraining.inputs.selection, LeftOut()
    if graph.columns.evicted:
        found["categories"] = graph.columns.evicted
    if machine.vertex_retraining.every:
        if classes := [key for key, number in graph.classes.keys.items() if number not in selection.classes]:
            found["classes"] = sorted(map(text_of, classes))
        if roles := roles_left_out(selection, graph):
            found["roles"] = sorted(role_title(graph, role) for role in roles)
    return found


def _warnings(machine: Machine, left_out: LeftOut) -> list[str]:
    events, options = machine.ledger.events, machine.options
    found = (
        drift_warnings(machine)
        + machine.sign_retraining.warnings(events)
        + machine.vertex_retraining.warnings(events)
    )
    noun = machine.graph.rows.schema.noun if machine.graph.rows.schema else "vertex"
    found += _of_classes(machine.graph.classes, options, noun)
    if retention := machine.retention:
        found += retention.clock.warnings()
        if events and retention.expiry.waits_for_a_time:
            found.append("No event has had a time, so nothing expires and nothing is assumed.")
    elif options.max_leap:
        found.append("--max-leap does nothing without --typed, --keep-links, --keep-labels or --assume.")
    if "categories" in left_out:
        found.append(
            f"The models have room for {options.max_features:,} distinct features (--max-features), so "
            f"{left_out['categories']:,} rare categories have given way. "
            "A column of ids does better as an entity."
        )
    if "roles" in left_out:
        found.append(
            f"Only the {MOST_ROLES} most telling roles have aggregates, "
            f"and not {briefs(left_out['roles'], 10)}."
        )
    found += machine.vertices.board.warnings(plural(noun)) + machine.signs.board.warnings("edges")
    return found + (machine.watcher.warnings() if machine.watcher else [])


def _of_classes(classes: Classes, options: Options, noun: str) -> list[str]:
    known = [*classes.keys]
    if known and options.assume_after and not classes.counts[ASSUMED]:
        return [
            f"No {noun} is {brief(options.assume)} yet, so questions get no answer: "
            "wait for --assume-after, or replay that much history first."
        ]
    if len(known) == 1:
        advice = "" if options.assume_after else " If you hear only of the bad cases, see --assume."
        return [
            f"Only one class is known, so every answer will be {brief(known[0])}: "
            f"label some {plural(noun)} of the other kind too.{advice}"
        ]
    return []
