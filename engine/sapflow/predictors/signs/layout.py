"""The sign predictor's inputs: their places in a row, their names, and the expert that each belongs to."""

from typing import NamedTuple

BASELINES = (
    "majority",
    "troll-trust",
    "reverse",
    "triads",
    "path",
    "camps",
    "features",
    "online",
    "retrained",
)


class Input(NamedTuple):
    """`undirected_name` is None for an input that needs direction. The learner starts from `weight`."""

    name: str
    undirected_name: str | None
    expert: str
    weight: float
    variance: float


INPUTS: list[Input] = []


def _add(name: str, expert: str, weight: float = 0.0, variance: float = 0.1, plain: str | None = "") -> int:
    INPUTS.append(Input(name, name if plain == "" else plain, expert, weight, variance))
    return len(INPUTS) - 1


def _add_tally(name: str, expert: str, weight: float, plain: str | None) -> int:
    for measure in ("odds", "count", "recent_odds", "recent_count", "latest_odds", "latest_count"):
        start = weight if measure == "odds" else 0.0
        variance = 0.1 if "odds" in measure else 0.02
        _add(f"{name}_{measure}", expert, start, variance, plain and f"{plain}_{measure}")
    return len(INPUTS) - TALLY_WIDTH


def _add_partners(name: str, plain: str) -> int:
    for measure in ("surprise", "partners_share", "by_standing"):
        _add(f"{name}_{measure}", name, plain=f"{plain}_{measure}")
    return len(INPUTS) - PARTNERS_WIDTH


def _add_triads() -> int:
    """Each common partner counts under how the source, and how the target, stands to it."""
    ways = ("gave_negative", "gave_positive", "got_negative", "got_positive")
    plain = {(0, 0): "triads_both_negative", (0, 1): "triads_mixed", (1, 1): "triads_both_positive"}
    for i, first in enumerate(ways):
        for j, second in enumerate(ways):
            _add(f"triads_source_{first}_target_{second}", "triads", plain=plain.get((i, j)))
    return len(INPUTS) - len(ways) ** 2


TALLY_WIDTH, PARTNERS_WIDTH = 6, 3
BIAS = _add("bias", "majority", variance=0.5)
PRIOR = _add("overall_odds", "majority", 1.0, 0.02)
RECENT_PRIOR = _add("overall_recent_odds", "majority")
LATEST_PRIOR = _add("overall_latest_odds", "majority")
SOURCE_GAVE = _add_tally("source_gave", "source", 0.6, "worse_end")
SOURCE_GOT = _add_tally("source_got", "source", 0.0, None)
TARGET_GAVE = _add_tally("target_gave", "target", 0.0, None)
TARGET_GOT = _add_tally("target_got", "target", 0.6, "better_end")
SOURCE_PARTNERS = _add_partners("source", "lower")
TARGET_PARTNERS = _add_partners("target", "higher")
TROLL_TRUST = _add("troll_trust", "troll-trust")
REVERSE_NEGATIVE = _add("reverse_negative", "reverse", -1.5, 2.0, None)
REVERSE_POSITIVE = _add("reverse_positive", "reverse", 1.5, 2.0, None)
TRIADS = _add_triads()
BALANCE = _add("triads_balance", "triads", 0.5, 0.5)
PATH = _add("path_sign", "path", 1.5, 2.0)
CAMPS = _add("camps_agree", "camps", variance=2.0)
CAMPS_ROOT = _add("camps_agree_root", "camps", variance=1.0)
LINKED = _add("linked", "links", variance=1.0)
LINK_WEIGHT = _add("link_weight", "links", variance=0.5)
COMMON_LINKS = _add("common_links", "links", variance=1.0)
SOURCE_LINKS = _add("source_links", "links", variance=0.3, plain="fewer_links")
SOURCE_UNSIGNED = _add("source_unsigned_links", "links", variance=0.3, plain="fewer_links_unsigned")
TARGET_LINKS = _add("target_links", "links", variance=0.3, plain="more_links")
TARGET_UNSIGNED = _add("target_unsigned_links", "links", variance=0.3, plain="more_links_unsigned")
ALIKE = _add("features_alike", "features", variance=1.0)
UNLIKE = _add("features_unlike", "features", variance=1.0)
DESCRIBED = _add("features_log_odds", "features", 1.0, 0.1)
LEARNED = len(INPUTS)
"""The online learner reads the inputs before this place, and its answer is the last input."""
ONLINE = _add("online_log_odds", "retrained")
WIDTH = len(INPUTS)
EXPERTS = tuple(dict.fromkeys(entry.expert for entry in INPUTS))


def batch_columns(undirected: bool) -> dict[str, int]:
    """The names and places of the inputs that a training batch has."""
    names = (entry.undirected_name if undirected else entry.name for entry in INPUTS)
    return {name: place for place, name in enumerate(names) if name and place != BIAS}
