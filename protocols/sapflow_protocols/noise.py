"""How large a difference chance alone could give."""

import math

from scipy import special

from sapflow.compiled import Array

QUANTILE = 0.975


def paired_noise(differences: Array) -> float:
    """Half the width of Student's 95% interval for the mean of two or more differences."""
    count = len(differences)
    return float(special.stdtrit(count - 1, QUANTILE) * differences.std(ddof=1) / math.sqrt(count))
