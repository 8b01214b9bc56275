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
from sapflow.features.words import Facts, Legend, Reason, Topic, counted, were, word_in_text
from sapflow.graph.features import cells

_TEXTS = each("field", "texts")
# The words with those lifts, each with its labelled rows, and those of them that have the class:
_HIGHEST, _LOWEST = (
    "highest_feature highest_labelled highest_count ",
    "lowest_feature lowest_labelled lowest_count",
)
BLOCKS = {
    "text": Block("words new_words", _TEXTS),
    "lifts": Block("highest_lift lowest_lift total_lift", _TEXTS, each("label", "tracked_classes")),
    "telling_words": Block(_HIGHEST + _LOWEST, _TEXTS, each("label", "tracked_classes"), is_input=False),
}
QUOTED = {"words": "words " + _HIGHEST + _LOWEST}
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
                its, telling = lifts[tracked], source.out.telling_words[place, tracked]
                count, labelled = counts[word, FIRST_CLASS + tracked], counts[word, LABELLED]
                lift = _lift(count, labelled, overall_rate(source, tracked))
                if text.words == 1 or lift > its.highest_lift:
                    its.highest_lift, telling.highest_feature = lift, word
                    telling.highest_labelled, telling.highest_count = labelled, count
                if text.words == 1 or lift < its.lowest_lift:
                    its.lowest_lift, telling.lowest_feature = lift, word
                    telling.lowest_labelled, telling.lowest_count = labelled, count
                its.total_lift = lift + (0.0 if text.words == 1 else its.total_lift)


@helper
def _lift(count: int, labelled: int, rate: float) -> float:
    if not 0 < rate < 1:
        return 0.0
    prior = _PRIOR / min(rate, 1 - rate)
    return math.log((count / rate + prior) / ((labelled - count) / (1 - rate) + prior))


def topic(column: Column) -> Topic:
    return column._replace(what="words", label=-1)


def subject(legend: Legend, topic: Topic) -> str:
    return f"the words of {legend.fields[topic.field]}"


def reason(facts: Facts, topic: Topic) -> Reason:
    title, (tracked, is_other) = facts.legend.fields[topic.field], facts.tracked()
    end = "lowest" if is_other else "highest"
    feature, labelled, count = (
        facts.read(topic, f"{end}_{what}", label=tracked) for what in ("feature", "labelled", "count")
    )
    if not (key := facts.named(feature)) or "lift" not in facts.lead(topic):
        return Reason(f"{title} has {counted(facts.read(topic, 'words'), 'word')}", feature=title)
    word, count = word_in_text(key[0]), labelled - count if is_other else count
    others = f"{count:,.0f} of the {counted(labelled, f'labelled {facts.row}')} with it {were(count)}"
    text = facts.backed_by(count / max(1, labelled), f"{word}: {others} {facts.label_name}")
    return Reason(text or word, feature=title)
