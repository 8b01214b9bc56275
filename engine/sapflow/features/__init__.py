"""What the trees read about a vertex: a row of numbers, worked out from the facts as they stand.

Nothing is tallied ahead, so a retraction, an expiry or an erasure leaves nothing behind, and the order in
which labels came does not show. Around a hub a sample is read, so the work for a row is bounded.

A family of columns is one module here, and its name in `FAMILIES`. The module holds:

    BLOCKS   its columns, as `Block`s of `columns.py`, by name
    write    compiled: `write(source, vertex, now)` fills `source.out.BLOCK`. What it skips is NaN.
    topic    `topic(column)`: the same for all columns that make one reason
    subject  `subject(legend, topic)`: what kind of evidence that is, in a few words
    reason   `reason(facts, topic)`: the fact behind it, in a sentence

And if it needs them:

    QUOTED   by a topic's `what`: the figures that its reason reads besides the weightiest. A served answer
             keeps only those, so that it can be put in words later.
    STATE    a subclass of `FamilyState`, which compiled code finds as `source.states.MODULE`
    learn    compiled: `learn(source, vertex, truth)` is called for each training example

Families are written in this order, so each may read the states of those before it.
"""

FAMILIES = (
    "own",
    "calendar",
    "texts",
    "neighbourhood",
    "neighbour_regression",
    "entity_aggregates",
    "entity_labels",
    "entity_attributes",
    "overall",
    "categories",
    "pairs",
)
