"""The experts on signs, one a file; `models/experts.py` says what such a file holds.

`row.NAME` is an input. `read` returns a margin, which is above 0 for a positive sign, and 0 for nothing to
say. The summary scores that by itself unless the file sets `BASELINE = False`. No expert may read the sign
that the source has given the target. `survey` is what they share.
"""

EXPERTS = ("majority", "ends", "troll-trust", "reverse", "triads", "path", "camps", "links", "features")
