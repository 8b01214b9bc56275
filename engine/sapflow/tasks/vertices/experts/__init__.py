"""The blend's experts, one a file; `learning/layout.py` says what such a file holds.

`inputs.NAME[class]` is an input. Its first weights are for a vertex that no label reaches, one with labels
further off, and one with a labelled neighbour. `read` returns the class that the expert would answer.
`survey`, `tallies` and `regression` are what several experts share.
"""

_ON_LINKS = ("majority", "degree", "recent", "shazoo", "dprop", "vote", "class_links", "two_hops")
EXPERTS = (*_ON_LINKS, "feature_counts", "feature_regression", "nearby_features")
