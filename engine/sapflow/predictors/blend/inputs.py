"""The blend's inputs, each of which gives one number a class, and the experts that they belong to."""

from typing import NamedTuple

import numpy as np


class Input(NamedTuple):
    """`near` and `far` are the first weights for a vertex with and without a labelled neighbour."""

    name: str
    expert: str
    near: float
    far: float
    variance: float  # of the first weights: small where the input spans a wide range


# An expert's first input is what it goes by alone. Stored weights are found by the input's name.
INPUTS = (
    Input("log_prior", "majority", 0.4, 0.4, 0.03),
    Input("degree_lift", "degree", 0.3, 0.3, 0.1),
    Input("recent_lift", "recent", 0.0, 0.0, 0.02),
    Input("votes", "shazoo", 0.6, 0.8, 0.3),
    Input("log_votes", "shazoo", 0.3, 0.3, 0.05),
    Input("marginals", "dprop", 0.3, 0.5, 0.3),
    Input("neighbours", "vote", 0.0, 0.0, 0.3),
    Input("close_neighbours", "vote", 0.7, 0.0, 0.3),
    Input("new_neighbours", "vote", 0.0, 0.0, 0.3),
    Input("unweighted_neighbours", "vote", 0.0, 0.0, 0.3),
    Input("class_links_lift", "class_links", 0.1, 0.0, 0.03),
    Input("two_hops", "two_hops", 0.5, 0.5, 0.3),
    Input("past_labelled", "two_hops", 0.3, 0.0, 0.3),
    Input("two_hops_lift", "two_hops", 0.25, 0.25, 0.03),
    Input("bayes_lift", "feature_counts", 0.7, 0.7, 0.15),
    Input("own_regression", "feature_regression", 0.3, 0.3, 0.15),
    Input("pooled_regression", "nearby_features", 0.5, 0.5, 0.15),
)
(
    LOG_PRIOR,
    DEGREE_LIFT,
    RECENT_LIFT,
    VOTES,
    LOG_VOTES,
    MARGINALS,
    NEIGHBOURS,
    CLOSE_NEIGHBOURS,
    NEW_NEIGHBOURS,
    UNWEIGHTED_NEIGHBOURS,
    CLASS_LINKS_LIFT,
    TWO_HOPS,
    PAST_LABELLED,
    TWO_HOPS_LIFT,
    BAYES_LIFT,
    OWN_REGRESSION,
    POOLED_REGRESSION,
) = range(len(INPUTS))
WIDTH = len(INPUTS)

EXPERTS = tuple(dict.fromkeys(entry.expert for entry in INPUTS))
LEADING = np.array([[entry.expert for entry in INPUTS].index(expert) for expert in EXPERTS])
IS_LIFT = np.array([entry.name.endswith("_lift") for entry in INPUTS])
"""A lift is the log of a ratio to the prior, so an expert alone adds the log prior to it."""

# Each situation has weights of its own. DESCRIBED is added where features have something to say.
UNREACHED, FAR, NEAR, DESCRIBED = range(4)
SITUATIONS = tuple(
    place + features for features in ("", "_described") for place in ("unreached", "far", "near")
)


def first_beliefs() -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each weight in each situation, before any label."""
    near, far = [entry.near for entry in INPUTS], [entry.far for entry in INPUTS]
    means = np.array([far, far, near] * 2)
    variances = np.array([[entry.variance for entry in INPUTS]] * len(SITUATIONS))
    # With nothing else to go by the answer is the classes' frequencies, whatever has been learned.
    means[UNREACHED, LOG_PRIOR], variances[UNREACHED, LOG_PRIOR] = 1, 0
    means[UNREACHED, DEGREE_LIFT] = means[UNREACHED + DESCRIBED, LOG_PRIOR] = 0.8
    return means, variances
