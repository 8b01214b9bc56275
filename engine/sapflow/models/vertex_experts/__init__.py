"""The blend's experts, one a file; `models/experts.py` says what such a file holds.

`inputs.NAME[class]` is an input. Its first weights are for a vertex that no label reaches, one with labels
further off, and one with a labelled neighbour. `read` returns the class that the expert would answer.
`survey`, `tallies` and `regression` are what several experts share.

These limits keep a round short at and around hubs. At a vertex with more than:

    32 links     the experts read its neighbours' labels from a kept count, without weights, when they pass
                 through it. That count takes 4 bytes a class.
    64 links     they take the second hop through about 64 neighbours, and through any unusually heavy link.
                 Features are not averaged through it.
    2,048 links  they answer for it from the kept count alone, and leave its own label out of the kept counts
                 and of `class_links`.

`nearby_features` also leaves out a hop that would take it past 8,192 feature values. A feature takes 12 bytes
a class, or 20 if it is a number that varies, and naive Bayes keeps 128 kB a class for the sizes of numbers.
"""

EXPERTS = (
    "majority",
    "degree",
    "recent",
    "shazoo",
    "dprop",
    "vote",
    "class_links",
    "two_hops",
    "feature_counts",
    "feature_regression",
    "nearby_features",
    "push",
)
