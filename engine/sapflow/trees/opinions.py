"""Where the forests leave their answers for the predictor."""

import numpy as np

from sapflow.compiled import Array, Struct, array
from sapflow.tape import CAPACITY

VOTES, MARGINALS = 0, 1
_MOST_NUMBERS = 1 << 21


class Opinions(Struct):
    """`shares[tree, position on the tape, VOTES or MARGINALS, class]`.

    Each row sums to 1 or is all zero: the marginals when no label reaches the vertex, and the votes
    then too, or when Shazoo abstains.
    """

    shares: Array = array(np.float64, 4)

    def reserve(self, trees: int, classes: int) -> int:
        """Make room for these classes, and return how many steps of the tape fit."""
        steps = max(1, min(CAPACITY, _MOST_NUMBERS // (2 * trees * max(1, classes))))
        self.shares = np.zeros((trees, steps, 2, classes))
        return steps
