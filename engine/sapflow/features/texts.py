"""Under a schema, what a text's words have meant in the rows that have a label.

A word's lift is the log of how much likelier a class is with it than overall, drawn towards 0 while the word
is rare. Single words can also win a place among a row's own features.
"""

import math

import numpy as np

from sapflow.compiled import Array, array, helper
from sapflow.features.aggregates import overall_rate
from sapflow.features.columns import Block, Column, Selection, each
from sapflow.features.histories import FIRST_CLASS, LABELLED
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import Facts, Reason, Topic, counted, were, word_in_text
from sapflow.graph.features import cells
from sapflow.graph.graph import Graph

_TEXTS = each("field", "texts")
BLOCKS = {
    "text": Block("words new_words", _TEXTS),
    "lifts": Block("highest_lift lowest_lift total_lift", _TEXTS, each("label", "tracked_classes")),
}
_PRIOR = 2.0  # labels of the rarer side, at the overall rate


class Texts(FamilyState):
    fields: Array = array(np.int64)

    def follow(self, old: Selection, new: Selection) -> None:
        self.fields = np.array(new.texts)


STATE = Texts


@helper
def write(source: Source, vertex: int, now: float) -> None:
    features, counts = source.features, source.by_row.word_counts
    for place, field in enumerate(source.states.texts.fields):
        text, lifts = source.out.text[place], source.out.lifts[place]
        text.words = text.new_words = 0
        for cell in cells(features, vertex):
            word = features.columns[cell]
            if source.feature_index.fields[word] != field:
                continue
            text.words, text.new_words = text.words + 1, text.new_words + (not counts[word, LABELLED])
            for tracked in range(len(lifts)):
                its, rate = lifts[tracked], overall_rate(source, tracked)
                lift = _lift(counts[word, FIRST_CLASS + tracked], counts[word, LABELLED], rate)
                if text.words == 1:
                    its.highest_lift, its.lowest_lift, its.total_lift = lift, lift, 0.0
                its.highest_lift, its.lowest_lift = max(its.highest_lift, lift), min(its.lowest_lift, lift)
                its.total_lift += lift


def lift_of(count: int, labelled: int, rate: float) -> float:
    if not 0 < rate < 1:
        return 0.0
    prior = _PRIOR / min(rate, 1 - rate)
    return math.log((count / rate + prior) / ((labelled - count) / (1 - rate) + prior))


_lift = helper(lift_of)


def topic(column: Column) -> Topic:
    return column._replace(what="words", label=-1)


def subject(graph: Graph, topic: Topic) -> str:
    return f"the words of {graph.columns.field_names[topic.field]}"


def reason(facts: Facts, topic: Topic) -> Reason:
    graph, title = facts.graph, facts.graph.columns.field_names[topic.field]
    words = [word for word in facts.features_of(facts.vertex) if graph.columns.fields[word] == topic.field]
    tracked, is_other = facts.tracked()
    if not words or tracked is None or "lift" not in facts.lead(topic):
        return Reason(f"{title} has {counted(len(words), 'word')}", feature=title)
    counts = facts.source.by_row.word_counts[words]
    labelled, own = counts[:, LABELLED], counts[:, facts.source.by_row.class_columns[tracked]]
    own, rate = labelled - own if is_other else own, graph.labels.counts[facts.label] / graph.labels.labelled
    best = int(np.argmax([lift_of(*pair, rate) for pair in zip(own, labelled, strict=True)]))
    others = (
        f"{own[best]:,} of the {counted(labelled[best], f'labelled {facts.row}')} with it {were(own[best])}"
    )
    word = word_in_text(graph, words[best])
    text = facts.backed_by(own[best] / max(1, labelled[best]), f"{word}: {others} {facts.label_name}")
    return Reason(text or word, feature=title)
