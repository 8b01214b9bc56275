"""The handlers of `row` and `schema`, and what a schema changes about questions and labels."""

import contextlib
import logging
from collections.abc import Collection, Iterable
from math import nan
from typing import Any

import numpy as np

from sapflow.events.answers import Prediction
from sapflow.events.definition import ROW
from sapflow.events.errors import EventError, brief, briefs
from sapflow.events.kinds import Describe, Pair, Predict, Row, SetSchema, UseModel
from sapflow.events.records import Record
from sapflow.events.schema import Schema, is_row
from sapflow.events.times import check_time
from sapflow.events.values import Name, text_of
from sapflow.graph.names import NOBODY
from sapflow.graph.rows import digest_of
from sapflow.graph.types import type_of
from sapflow.runtime.machine import Machine
from sapflow.tape.steps import DATE, EXPIRY, LABEL
from sapflow.tape.tape import Call

_LOG = logging.getLogger("sapflow.duplicates")
_NO_SCHEMA = 'a row needs a schema: send {"op":"schema",...} first, or give --schema (schema in Python)'


def _taken(name: str) -> EventError:
    return EventError(
        f"{brief(name)} exists, and did not come with these values: "
        "give a new row a new id, or erase that one"
    )


def _read(schema: Schema, rows: list[Any]) -> list[tuple[object, Record, int]]:
    records = schema.reader.read(rows)
    return [*zip(rows, records, map(digest_of, records), strict=True)]


def read_ahead(machine: Machine, events: list[Any]) -> None:
    """Read the rows among these events together. If any is bad, each is read in its turn."""
    machine.read_ahead = {}
    if schema := machine.graph.rows.schema:
        given = (e.values if type(e) is Row else type(e) is dict and e.get("values") for e in events)
        if rows := [values for values in given if type(values) is dict]:
            with contextlib.suppress(EventError):
                machine.read_ahead = dict(zip(map(id, rows), _read(schema, rows), strict=True))


def add_row(machine: Machine, event: Row, answers: list[Prediction]) -> bool:
    graph, table, retention = machine.graph, machine.graph.rows, machine.retention
    if not ((schema := table.schema) and retention):
        raise EventError(_NO_SCHEMA)
    ahead = machine.read_ahead.pop(id(event.values), None)
    _, record, digest = ahead or _read(schema, [event.values])[0]
    name, time, entities, cells = record.name, record.time, record.entities, record.cells
    if vertex := graph.names.index.get(name):
        if table.digests.get(vertex) != digest:
            raise _taken(name)
        machine.ledger.duplicates += 1
        _LOG.info("skipped a duplicate: %s", brief(name))
        answer_again(machine, event, answers)
        return False
    if not graph.columns.surely_fit(cells):
        machine.describer.check(schema.numbers_in(cells))
    retention.advance(
        event.time if time is None else time, (name, *entities.values()), event.producer, entities
    )

    vertex, now = graph.names.add(name), retention.clock.now
    machine.vertices.note_row(vertex, DATE, now if time is None else time)
    if cells:
        machine.describer.describe(
            name, schema.inputs(cells, now if time is None else time), schema.verbatim(cells)
        )
    for role, entity in entities.items():
        machine.linker.link(name, entity, 1.0, role)
    if not entities:
        retention.described(vertex)
    retention.timeline.history.date(vertex, NOBODY, now)
    table.digests[vertex] = digest
    if schema.time and time != now:
        table.times[vertex] = time

    answers.append(answer := Prediction(None, {}, "", name, None, event.id, event.meta))
    if machine.watcher:
        machine.watcher.asking(answer, time)
    retention.clock.hear_question(time)
    if machine.recorder and machine.recorder.whole:
        machine.recorder.predict(
            answer, event.explain, False, event.time if time is None else time, entities, cells
        )
    else:
        machine.vertices.predict(answer, event.explain, True, False)
    answer.model = machine.vertex_retraining.registry.current
    machine.tape.write_keep(vertex, cells.get(schema.value, nan))  # type: ignore[arg-type]
    if machine.watcher:
        machine.watcher.linked_to(entities.values())
    return True


def describe_row(machine: Machine, event: Describe) -> bool:
    graph, retention, name = machine.graph, machine.retention, str(event.vertex)
    schema = graph.rows.schema
    assert schema and retention
    cells = schema.cells(event.features)
    machine.describer.check(schema.numbers_in(cells))
    retention.advance(event.time, (name,), event.producer, ())
    vertex, time = graph.names.find(name), retention.clock.now
    if vertex in graph.rows.digests:
        time = graph.rows.times.get(vertex) or retention.timeline.history.time_of(vertex, NOBODY)
    is_new = not vertex
    machine.vertices.note_row(graph.names.add(name), DATE, time)
    vertex = machine.describer.describe(name, schema.inputs(cells, time), schema.verbatim(cells))
    retention.described(vertex)
    graph.rows.note_edit(vertex, is_new, cells, schema.cell_kinds)
    return True


def note_attributes(machine: Machine, entity: str, features: Collection[str]) -> None:
    """An entity has been described."""
    retraining, schema = machine.vertex_retraining, machine.graph.rows.schema
    assert schema
    if retraining.learns and retraining.lacks_attributes(roles := schema.roles_of[type_of(entity)], features):
        machine.tape.call(Call.RECLASSIFY, retraining.add_attributes, roles, features)


def answer_again(machine: Machine, event: Row, answers: list[Prediction]) -> None:
    """A duplicate gets its row's first answer, or else a new one. A bad row is refused again."""
    if not (schema := machine.graph.rows.schema):
        raise EventError(_NO_SCHEMA)
    _, record, given = _read(schema, [event.values])[0]
    name = record.name
    machine.tape.settle()
    digest = machine.graph.rows.digests.get(vertex := machine.graph.names.find(name))
    if digest not in (None, given):
        raise _taken(name)
    answers.append(answer := Prediction(None, {}, "", name, None, event.id, event.meta))
    if digest is None or not machine.vertices.give_first_answer(answer, vertex):
        _ask(machine, answer, Predict(vertex=name, record=False))


def predict(machine: Machine, answer: Prediction, event: Predict) -> None:
    """The models know only rows, so an entity's answer is its own label or none."""
    graph, schema, name = machine.graph, machine.graph.rows.schema, str(answer.vertex)
    assert schema
    vertex = graph.names.find(name)
    if graph.is_entity(name) and (vertex or type_of(name) in schema.roles_of):
        answer.basis = "none"
        if not event.fresh and (label := graph.label_of(vertex)) is not None:
            answer.label, answer.probabilities, answer.basis = label, {label: 1.0}, "known"
        if event.explain:
            answer.explanation = {"reasons": [], "experts": {}, "nearest": []}
        return
    _ask(machine, answer, event)
    missing = graph.rows.missing.get(vertex, ()) if vertex else schema.input_columns
    answer.missing = [column for column in schema.input_columns if column in missing] or None


def _ask(machine: Machine, answer: Prediction, event: Predict) -> None:
    graph, recorder = machine.graph, machine.recorder
    if recorder and recorder.whole and event.record:
        machine.tape.settle()
        vertex = graph.names.find(str(answer.vertex))
        entities = {role: graph.names.texts[other] for role, other in graph.entities_of(vertex).items()}
        cells = graph.features_of(graph.features, vertex)
        recorder.predict(answer, event.explain, event.fresh, event.time, entities, cells)
    else:
        machine.vertices.predict(answer, event.explain, event.record, event.fresh)
    if event.fresh or graph.known_label(graph.names.find(str(answer.vertex))) is None:
        answer.model = machine.vertex_retraining.registry.current


def use_model(machine: Machine, event: UseModel, answers: list[Prediction]) -> bool:
    if machine.version < 3:
        raise EventError("unknown op 'model'")
    if not (machine.graph.rows.schema and machine.retention and machine.vertices.learns):
        raise EventError("only an engine with a schema, and with the model blend, has models to pin")
    if event.time is not None:
        check_time(event.time)
    machine.tape.call(Call.RETRAIN, machine.vertex_retraining.pin, event.use)
    machine.retention.advance(event.time, ("",), event.producer)
    return True


def check_names(machine: Machine, names: Iterable[Name]) -> None:
    """Refuse a name that no vertex has or could have. An event about it would do nothing, in silence."""
    if schema := machine.graph.rows.widest:
        for name in names:
            if str(name) not in machine.graph.names.index:
                schema.check_name(name)


def absent(name: Name, verb: str) -> EventError:
    return EventError(
        f"there is no {brief(name)} to {verb}: it has not come yet, or has expired or been erased"
    )


def check_label(machine: Machine, target: Name | Pair, label: Any) -> Any:
    graph, schema = machine.graph, machine.graph.rows.schema
    assert schema
    if isinstance(target, tuple):
        for end in target:
            schema.check_name(end)
        machine.signs.check(target, label)
    elif is_row(target) and target in graph.names.index:
        machine.vertices.check(target, label := schema.label(label))
    else:
        schema.check_name(target)
        if is_row(target):
            raise absent(target, "label")
        if text_of(label) not in graph.entity_classes.numbers:
            graph.entity_classes.place_for(label)
    return label


def set_schema(machine: Machine, event: SetSchema, answers: list[Prediction]) -> bool:
    if machine.version < 3:
        raise EventError("unknown op 'schema'")
    adopt(machine, Schema(event.schema))
    return True


def configure(machine: Machine, given: object) -> None:
    """Take a schema that is an option, unless it was so last time too: an event may have replaced it."""
    if (definition := Schema(given).to_dict()) != machine.graph.rows.configured:
        adopt(machine, Schema(definition))
        machine.graph.rows.configured = definition


def adopt(machine: Machine, schema: Schema) -> None:
    """The first schema turns the labels that entities have into inputs."""
    graph, vertices = machine.graph, machine.vertices
    of_entities = [] if graph.rows.schema else [v for v in graph.classes.of if not is_row(graph.names[v])]
    widest = graph.rows.widest.widened(schema) if graph.rows.widest else schema
    _check(machine, schema, set(of_entities))
    machine.tape.settle()
    if not machine.options.typed:
        machine.use_types()
    labels = {
        graph.names[vertex]: graph.label_of(vertex) for vertex in of_entities if vertex not in graph.assumed
    }
    for vertex in of_entities:
        if vertex in graph.assumed and machine.retention:
            machine.retention.deleted(graph.names[vertex])
        vertices.delete(graph.names[vertex], LABEL | EXPIRY)
    assert graph.timeline
    for text in [text for text in graph.timeline.asked if not is_row(text)]:
        del graph.timeline.asked[text]
    machine.tape.settle()
    machine.read_ahead = {}
    is_first, graph.rows.schema, graph.rows.widest = not graph.rows.schema, schema, widest
    if machine.watcher:
        machine.watcher.note_settled()
        machine.watcher.note_watches()
    graph.columns.add_fields(schema.features)
    graph.columns.hold(schema.features)
    graph.timeline.roles.expect(schema.entities)
    machine.tape.call(Call.RECLASSIFY, machine.tape.reserve)
    if is_first and vertices.learns:
        rows = np.array([vertex for text, vertex in graph.names.index.items() if is_row(text)], np.int64)
        vertices.ensemble.inputs.by_row.adopt(rows, machine.tape.now)
    vertices.retraining.reselect()
    if vertices.learns:
        vertices.learner.drift.follow()
    for text, vertex in graph.names.index.items():
        if not is_row(text) and graph.features.lengths[vertex] and type_of(text) in schema.roles_of:
            note_attributes(machine, text, graph.columns.decode(graph.features.get(vertex)))
    for name, label in labels.items():
        vertices.label_entity(name, label)  # type: ignore[arg-type]


def _check(machine: Machine, schema: Schema, of_entities: set[int]) -> None:
    graph, assumed = machine.graph, machine.options.assume
    earlier, types = graph.rows.schema, graph.names.types
    if len(schema.labels) > (most := machine.options.max_classes):
        raise EventError(
            f"the schema has more than {most} labels: raise --max-classes (max_classes in Python)"
        )
    if types and not earlier:
        in_use = [text or "(no type)" for text, count in zip(types.texts, types.counts, strict=True) if count]
        if strangers := [text for text in in_use if text not in (ROW, *schema.roles_of)]:
            raise EventError(
                f"the engine has vertices of types that the schema lacks: {briefs(strangers, 10)}"
            )
    elif len(graph.names) and not types:
        raise EventError(
            "a schema implies --typed, and this engine has vertices without that: "
            "write them out with `sapflow export`, and replay them with --typed"
        )
    if schema.labels and not (earlier and earlier.labels):
        numbers = {number for vertex, number in graph.classes.of.items() if vertex not in of_entities}
        labels = {text_of(graph.classes.names[number]) for number in numbers}
        labels |= set() if assumed is None else {text_of(assumed)}
        if lacking := sorted(labels - schema.labels.keys()):
            raise EventError(
                f"the schema's labels lack {briefs(lacking, 10)}, which rows have or --assume gives"
            )
